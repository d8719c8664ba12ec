"""Each column's way into the normal rows, and its way out of them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmc.core.values import is_skewed
from fastgmc.model.likelihoods.base import normal_cdf, normal_quantile
from fastgmc.model.likelihoods.warped import Warped, quantile_table

# Of the latent deviation. Two levels that lie far apart, as a rare one does, need a small one.
STRETCHES = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18)
FEW_LEVELS = 1 / 3  # of the entries on one value, for a stretch to be worth searching
MAX_MIXED, GRID = 1000, 32  # predictions and points from which latent quantiles are interpolated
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
    values: np.ndarray, predicted: Predictions, spread: float, is_needed: bool
) -> tuple[Warped | None, float]:
    """The map under which the predictions, taken together, are distributed as `values` are.

    That keeps totals unbiased. There is none if the normal predictions already do so, unless it
    `is_needed`. The second result is the factor for their deviations.
    """
    shares, heights = quantile_table(values)
    ties = np.diff(shares)[np.diff(heights) == 0]
    if not is_needed and not len(ties):
        distance = np.abs(_share_below(heights, predicted) - shares).max()
        if distance < UNLIKE / np.sqrt(len(predicted.values)):
            return None, 1.0

    best: tuple[Warped | None, float] = (None, 1.0)
    least = np.inf
    for stretch in STRETCHES if ties.max(initial=0) > FEW_LEVELS else STRETCHES[:1]:
        stretched = predicted._replace(deviations=stretch * predicted.deviations)
        warp = Warped.matching(values, partial(_quantiles, stretched), spread)
        errors = (
            warp.moments(stretched.means, stretched.deviations)[0] - predicted.values
        ) / spread
        if (loss := errors @ errors) >= least:
            break
        best, least = (warp, stretch), loss
    return best


def _share_below(points: np.ndarray, predicted: Predictions) -> np.ndarray:
    """The distribution function of the predictions' mixture."""
    step = 1 + len(predicted.means) // MAX_MIXED
    order = np.argsort(predicted.means)[step // 2 :: step]
    return normal_cdf(
        (points[:, None] - predicted.means[order]) / predicted.deviations[order]
    ).mean(1)


def _quantiles(predicted: Predictions, shares: np.ndarray) -> np.ndarray:
    """Its inverse. In normal scores it is nearly straight, so few points serve."""
    means, reach = predicted.means, 4 * np.median(predicted.deviations)
    among = np.quantile(means, normal_cdf(np.linspace(-3, 3, GRID)))
    points = np.union1d(among, np.linspace(means.min() - reach, means.max() + reach, GRID))
    below = _share_below(points, predicted).clip(1e-12, 1 - 1e-12)
    return np.interp(normal_quantile(shares), normal_quantile(below), points)
