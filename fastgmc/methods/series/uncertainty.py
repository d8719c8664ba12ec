"""How sure a fill of series is, as a factor for each step times one for each series."""

from typing import NamedTuple

import numpy as np

from fastgmc.methods.series.imputation import Filled
from fastgmc.methods.series.scaling import Scaling

PRIOR_VALUES = 8  # of the usual size, that the noise of a step or a series is averaged with
BURST = np.array([1, 2, 4, 8, 4, 2, 1]) / 8  # how far the steps around one tell of its noise
PRIOR_GAPS = 60  # of the usual hardship, that a series' own are averaged with
TINY = 1e-12


class Noise(NamedTuple):
    """A cell's error variance is ``steps[t] * series[j]``, if its neighbours are known.

    `usual` is each series' variance on the standard scale.
    """

    steps: np.ndarray
    series: np.ndarray
    usual: np.ndarray

    @classmethod
    def of(cls, filled: Filled, known: np.ndarray, scaling: Scaling) -> "Noise":
        """From how well the known values are predicted. Under roots, it grows with the level."""
        squares = filled.departures**2 * known
        usual = _shrunk_means(squares, known)
        variances = scaling.restored(filled.means, usual)[1] + TINY
        series = variances.mean(axis=0, dtype=float)
        hardships = _hardships(filled.departures**2 / usual, ~known)
        surprises, counts = (
            np.convolve(x.sum(axis=1), BURST)[len(BURST) // 2 :][: len(x)]
            for x in (squares / usual, known)
        )
        bursts = (surprises + PRIOR_VALUES) / (counts + PRIOR_VALUES)
        return cls(bursts * (variances / series).mean(axis=1), series * hardships, usual)


def _hardships(squares: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """How much harder each series' gaps are than its known values, against the others'.

    It is taken in logs, so that one long outage does not widen all of a series' intervals.
    """
    logs, counts = np.log(squares + 0.01) * gaps, gaps.sum(axis=0)
    pooled = logs.sum() / max(counts.sum(), 1)
    return np.exp((logs.sum(axis=0) - counts * pooled) / (counts + PRIOR_GAPS))


def gap_variances(filled: Filled, known: np.ndarray) -> np.ndarray:
    """Roughly, for each cell: one for each series in empty steps, and one in its other gaps."""
    squares, is_empty = filled.departures**2, ~known.any(axis=1, keepdims=True)
    variances = np.zeros_like(squares)
    for alike in (known, ~known & ~is_empty, ~known & is_empty):
        variances += alike * _shrunk_means(squares * alike, alike)
    return variances


def _shrunk_means(squares: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Of each column's `counted` cells. The others must be 0."""
    totals, counts = squares.sum(axis=0, dtype=float), counted.sum(axis=0)
    pooled = totals.sum() / max(counts.sum(), 1)
    means = (totals + pooled * PRIOR_VALUES / (1 + counts)) / (counts + PRIOR_VALUES / (1 + counts))
    return (means + TINY).astype(np.float32)
