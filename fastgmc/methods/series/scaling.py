"""Bring each series to one scale, on which its noise does not grow with its level."""

from typing import NamedTuple

import numpy as np

LEAST_GAIN = 0.02  # in log-likelihood for each value, for square roots to be taken
MARGIN = 0.01  # of the spread, by which the origin of the roots lies below the lowest value
JUDGED_STEPS = 20_000


class Scaling(NamedTuple):
    """Arrays of shape (n_series,). Where `is_rooted`, values become ``sqrt(value - origin)``."""

    is_rooted: np.ndarray
    origins: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def learn(cls, table: np.ndarray, are_alike: bool) -> "Scaling":
        """From (n_steps, n_series) with NaN for gaps. Series that `are_alike` share one choice."""
        origins = np.nanmin(table, axis=0) - MARGIN * np.nanstd(table, axis=0) - np.float32(1e-6)
        gains = np.array([_gain_of_roots(x) for x in (table - origins).T])
        is_rooted = (
            np.full(len(gains), gains.mean()) > LEAST_GAIN if are_alike else gains > LEAST_GAIN
        )
        bent = cls(is_rooted, origins, np.zeros_like(origins), np.ones_like(origins))(table)
        spreads = np.nanstd(bent, axis=0, dtype=float).astype(np.float32)
        centres = np.nanmean(bent, axis=0, dtype=float).astype(np.float32)
        return cls(is_rooted, origins, centres, np.maximum(spreads, np.float32(1e-6)))

    def __call__(self, table: np.ndarray) -> np.ndarray:
        bent = np.where(self.is_rooted, np.sqrt(np.abs(table - self.origins)), table)
        return (bent - self.centres) / self.spreads

    def restored(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values' means and variances, from those on this scale."""
        means, variances = self.centres + self.spreads * means, self.spreads**2 * variances
        squares = np.maximum(means, 0) ** 2
        return (
            np.where(self.is_rooted, self.origins + squares + variances, means),
            np.where(self.is_rooted, 4 * squares + 2 * variances, 1) * variances,
        )


def _gain_of_roots(series: np.ndarray) -> float:
    """Box and Cox's criterion, with each change from one value to the next taken as normal."""
    values = series[~np.isnan(series)][:JUDGED_STEPS].astype(float).clip(1e-12)
    if len(values) < 10 or not (plain := np.mean(np.diff(values) ** 2)):
        return 0.0
    rooted = np.mean(np.diff(np.sqrt(values)) ** 2)
    return float(np.log(plain / rooted) / 2 - np.mean(np.log(2 * np.sqrt(values))))
