"""Bring each series to one scale, on which it has no trend and an even noise."""

from typing import NamedTuple

import numpy as np

from fastgmc.linalg.trends import lasting_slopes

LEAST_GAIN = 0.02  # in log-likelihood for each value, for square roots to be taken
MARGIN = 0.2  # of the spread, by which the origin of the roots lies below the lowest value
WILD = 3  # times the range of nearly all of a series' values, beyond it
EVENT = 4  # wild values in a row
JUDGED_STEPS = 20_000


class Scaling(NamedTuple):
    """Arrays of shape (n_series,). Tables have a row for each step, from the first on.

    Where `is_rooted`, values become ``sqrt(value - origin)``. Then a line is taken out.
    """

    is_rooted: np.ndarray
    origins: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray
    spreads: np.ndarray

    @classmethod
    def learn(cls, table: np.ndarray, periods: list[float], are_alike: bool) -> "Scaling":
        """From a table with NaN for gaps. Series that `are_alike` all get roots, or none does."""
        origins = np.nanmin(table, axis=0) - MARGIN * np.nanstd(table, axis=0) - np.float32(1e-6)
        gains = np.array([_gain_of_roots(x) for x in (table - origins).T])
        is_rooted = (np.full(len(gains), gains.mean()) if are_alike else gains) > LEAST_GAIN
        zeros = np.zeros_like(origins)
        scaling = cls(is_rooted, origins, zeros, zeros, zeros + 1)
        slopes = lasting_slopes(np.arange(len(table)), scaling(table), periods)
        scaling = scaling._replace(slopes=slopes.astype(np.float32))
        centres, spreads = (f(scaling(table), 0, float) for f in (np.nanmean, np.nanstd))
        spreads = np.maximum(spreads, 1e-6).astype(np.float32)
        return scaling._replace(centres=centres.astype(np.float32), spreads=spreads)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        bent = np.where(self.is_rooted, np.sqrt(np.abs(table - self.origins)), table)
        return (bent - self._lines(len(table))) / self.spreads

    def restored(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values' means and variances, from those on this scale."""
        means = self._lines(len(means)) + self.spreads * means
        squares, variances = np.maximum(means, 0) ** 2, self.spreads**2 * variances
        return (
            np.where(self.is_rooted, self.origins + squares + variances, means),
            np.where(self.is_rooted, 4 * squares + 2 * variances, 1) * variances,
        )

    def _lines(self, length: int) -> np.ndarray:
        steps = np.arange(length, dtype=np.float32)[:, None] - length // 2
        return self.centres + steps * self.slopes if self.slopes.any() else self.centres


def without_wild_values(table: np.ndarray) -> np.ndarray:
    """Drawn in to where they are still spikes, but no longer set a series' scale.

    Several in a row are an event, such as a flood, and stay.
    """
    table = table.copy()
    for column in table.T:
        steps = np.flatnonzero(~np.isnan(column))
        low, high = np.quantile(column[steps], [0.01, 0.99], method="nearest")
        tamed = column[steps].clip(low - WILD * (high - low), high + WILD * (high - low))
        wild = np.flatnonzero((tamed != column[steps]) & (high > low))
        is_lone = wild.searchsorted(wild + EVENT) - wild.searchsorted(wild - EVENT + 1) < EVENT
        column[steps[wild[is_lone]]] = tamed[wild[is_lone]]
    return table


def _gain_of_roots(series: np.ndarray) -> float:
    """Box and Cox's criterion, with each change from one value to the next taken as normal."""
    values = series[~np.isnan(series)][:JUDGED_STEPS].astype(float).clip(1e-12)
    if len(values) < 10 or not (plain := np.mean(np.diff(values) ** 2)):
        return 0.0
    rooted = np.mean(np.diff(np.sqrt(values)) ** 2)
    return float(np.log(plain / rooted) / 2 - np.mean(np.log(2 * np.sqrt(values))))
