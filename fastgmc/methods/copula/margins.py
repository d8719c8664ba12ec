"""Each column's way into the normal rows, and its way out of them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmc.core.values import is_skewed
from fastgmc.model.likelihoods.base import normal_cdf, normal_quantile
from fastgmc.model.likelihoods.warped import Warped, quantile_table

# Of the latent deviation. Two levels that lie far apart, as a rare one does, need a small one.
LOG_STRETCHES = (-0.2, -0.5, -0.9, -1.4, -2.0), (0.2, 0.5)
ALL_TIED = 0.999  # of the entries; beside a continuous tail, a stretch makes intervals unsteady
PRIOR_WEIGHT = 0.1  # so that a few entries, or useless predictions, leave it near 1
MAX_MIXED, GRID = 400, 32  # predictions and points from which latent quantiles are interpolated
STEEPEST = 0.3  # beyond the observed values, where only a row with an outlier would be predicted
UNLIKE = 1.0  # a Kolmogorov distance, times the root of the count, that chance seldom reaches


class Predictions(NamedTuple):
    """Of some observed `values` of a column from the rest of their rows: normal, and all (k,)."""

    values: np.ndarray
    means: np.ndarray
    deviations: np.ndarray


def inward_map(values: np.ndarray, mean: float, spread: float) -> Warped | None:
    """For a skewed column, one whose `latent` gives normal scores of this mean and spread."""
    shares, heights = quantile_table(values)
    heights, which = np.unique(heights, return_inverse=True)
    if len(heights) < 3 or not is_skewed(values):
        return None
    scores = normal_quantile(np.bincount(which, shares) / np.bincount(which))
    taken = np.interp(values, heights, scores)
    return Warped(mean + spread * ((scores - taken.mean()) / taken.std()), heights)


def outward_map(
    predicted: Predictions, spread: float, is_needed: bool, keeps_covariance: bool
) -> tuple[Warped | None, float]:
    """The map under which the predictions, taken together, are distributed as their values are.

    That keeps totals unbiased. There is none if the normal predictions already do so, unless it
    `is_needed`. The second result is a factor for their deviations. On levels, or with any ties
    if the map `keeps_covariance`, the column then varies with the others as it was seen to.
    """
    shares, heights = quantile_table(predicted.values)
    ties = np.diff(shares)[np.diff(heights) == 0]
    if not is_needed and not len(ties):
        distance = np.abs(_share_below(predicted, heights) - shares).max()
        if distance < UNLIKE / np.sqrt(len(predicted.values)):
            return None, 1.0

    def mapped(log_stretch: float) -> Warped:
        stretched = predicted._replace(deviations=np.exp(log_stretch) * predicted.deviations)
        return Warped.matching(predicted.values, partial(_quantiles, stretched), spread, STEEPEST)

    def excess(log_stretch: float) -> float:
        """How much more the estimates vary with the predictions than the values do."""
        deviations = np.exp(log_stretch) * predicted.deviations
        errors = mapped(log_stretch).moments(predicted.means, deviations)[0] - predicted.values
        centred = (predicted.means - predicted.means.mean()) / spread
        return float(errors / spread @ centred - PRIOR_WEIGHT * log_stretch)

    is_searched = ties.sum() > (0 if keeps_covariance else ALL_TIED)
    log_stretch = _root(excess) if is_searched else 0.0
    return mapped(log_stretch), float(np.exp(log_stretch))


def _root(falling: Callable[[float], float]) -> float:
    """Between the two of `LOG_STRETCHES` nearest to 0 that enclose it, or else the last tried."""
    point, value = 0.0, falling(0.0)
    for following in LOG_STRETCHES[int(value > 0)]:
        if (found := falling(following)) * value <= 0:
            return point + (following - point) * value / (value - found or 1.0)
        point, value = following, found
    return point


def _share_below(predicted: Predictions, points: np.ndarray) -> np.ndarray:
    """The distribution function of the predictions' mixture. One stands for its neighbours."""
    count = len(predicted.means)
    edges = np.unique(np.rint(count * normal_cdf(np.linspace(-6, 6, 2 * MAX_MIXED))).astype(int))
    kept = np.argsort(predicted.means)[(edges[:-1] + edges[1:]) // 2]
    below = normal_cdf((points[:, None] - predicted.means[kept]) / predicted.deviations[kept])
    return below @ np.diff(edges) / count


def _quantiles(predicted: Predictions, shares: np.ndarray) -> np.ndarray:
    """Its inverse. In normal scores it is nearly straight, so few points serve."""
    means, reach = predicted.means, 4 * np.median(predicted.deviations)
    among = np.quantile(means, normal_cdf(np.linspace(-3, 3, GRID)))
    points = np.union1d(among, np.linspace(means.min() - reach, means.max() + reach, GRID))
    below = _share_below(predicted, points).clip(1e-12, 1 - 1e-12)
    return np.interp(normal_quantile(shares), normal_quantile(below), points)
