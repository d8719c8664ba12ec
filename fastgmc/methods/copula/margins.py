"""Each column's way into the normal rows, and its way out of them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastgmc.core.values import is_skewed
from fastgmc.model.likelihoods.base import normal_cdf, normal_quantile
from fastgmc.model.likelihoods.warped import Warped, quantile_table

# Of the latent deviation. Two levels that lie far apart, as a rare one does, need a small one.
LOG_STRETCHES = np.linspace(-2, 0.5, 6)
ALL_TIED = 0.999  # of the entries; beside a continuous tail, a stretch would overstate that tail
MARKS, PRIOR_WEIGHT = 8, 0.1  # for its score; the latter so that a few entries leave it near 1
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
    predicted: Predictions, spread: float, is_needed: bool
) -> tuple[Warped | None, float]:
    """The map under which the predictions, taken together, are distributed as their values are.

    That keeps totals unbiased. There is none if the normal predictions already do so, unless it
    `is_needed`. The second result is a factor for their deviations.
    """
    shares, heights = quantile_table(predicted.values)
    ties = np.diff(shares)[np.diff(heights) == 0]
    if not is_needed and not len(ties):
        distance = np.abs(_share_below(predicted, heights) - shares).max()
        if distance < UNLIKE / np.sqrt(len(predicted.values)):
            return None, 1.0
    stretch = _best_stretch(predicted) if ties.sum() > ALL_TIED else 1.0
    stretched = predicted._replace(deviations=stretch * predicted.deviations)
    quantiles = partial(_quantiles, stretched)
    return Warped.matching(predicted.values, quantiles, spread, STEEPEST), stretch


def _best_stretch(predicted: Predictions) -> float:
    """By the ranked probability score. A parabola fills in between those that are tried."""
    ordered = np.sort(predicted.values)
    marks = np.unique(
        np.append(ordered[:: 1 + len(ordered) // MARKS], ordered[ordered < ordered[-1]][-1:])
    )
    marks = marks[marks < ordered[-1], None]
    is_below = predicted.values <= marks
    shares = is_below.mean(axis=1)

    def loss(log_stretch: float) -> float:
        deviations = np.exp(log_stretch) * predicted.deviations
        cuts = _quantiles(predicted._replace(deviations=deviations), shares)
        errors = normal_cdf((cuts[:, None] - predicted.means) / deviations) - is_below
        return np.sum(errors**2) + PRIOR_WEIGHT * log_stretch**2

    losses = [loss(x) for x in LOG_STRETCHES]
    best = int(np.clip(np.argmin(losses), 1, len(losses) - 2))
    before, at, after = losses[best - 1 : best + 2]
    step = np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-9), -1, 1)
    return float(np.exp(np.interp(best + step, range(len(losses)), LOG_STRETCHES)))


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
