"""The times of the nodes along a path, and the cycles that run on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

NEAR_USUAL = 0.12  # as a month's length is to 31 days
FINEST = 3  # cells of the grid in a usual step, where the stamps are irregular


class Cycle(NamedTuple):
    """A `period` in usual steps, and the `share` of the series' variance that repeats with it."""

    period: float
    share: float = np.nan


@dataclass(frozen=True)
class Clock:
    """Times are counted in `usual_step`s.

    Attributes
    ----------
    times : ndarray of shape (n,)
    shifts : ndarray of shape (n,), or None
        What daylight saving time adds to them, if it changes.
    cycles : tuple of Cycle, or None
        None if they are yet to be found.
    link : float
        The weight of the graph's edge over a usual step.
    tick : float
        That step in the labels' units, or in seconds. NaN unless they go with the times.
    """

    times: np.ndarray
    shifts: np.ndarray | None = None
    cycles: tuple[Cycle, ...] | None = None
    link: float = 1.0
    tick: float = np.nan

    def taking(self, nodes: np.ndarray) -> "Clock":
        shifts = None if self.shifts is None else self.shifts[nodes]
        return replace(self, times=self.times[nodes], shifts=shifts)

    def read(self, is_local: bool) -> np.ndarray:
        """The times, by the clock on the wall if `is_local`."""
        return self.times + self.shifts if is_local and self.shifts is not None else self.times


def grid_of(times: np.ndarray) -> tuple[np.ndarray, int]:
    """Each time's cell on an even grid that starts at 0, and the cells in a usual step."""
    spacings = np.diff(np.sort(times))
    short = np.quantile(spacings, 0.25) if len(spacings) else 1.0
    fineness = round(1 / np.clip(short, 1 / FINEST, 1))
    return np.rint((times - times.min()) * fineness).astype(np.int64), fineness


def lags_within(times: np.ndarray) -> tuple[list[int], list[float]]:
    """Doubling numbers of steps, up to a quarter of these ascending times, and their spans."""
    lags = [2**k for k in range(max(1, len(times).bit_length() - 2))]
    return lags, [float(np.median(times[lag:] - times[:-lag])) for lag in lags]


def usual_step(spacings: np.ndarray) -> float:
    """The mean of those near the median, so that months of any length are one step apart."""
    median = np.quantile(spacings, 0.5, method="lower")
    return float(median + np.mean(spacings[np.abs(spacings / median - 1) < NEAR_USUAL] - median))
