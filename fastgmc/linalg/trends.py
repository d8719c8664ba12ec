"""Straight lines through series. `signals` have shape (len(times), k), with NaN for gaps."""

from collections.abc import Sequence

import numpy as np

from fastgmc.core.clock import lags_within
from fastgmc.linalg.harmonics import fit_profiles

FEWEST_VALUES = 16
STEEP = 4  # standard errors, for a trend to be carried on


def slopes_of(times: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """By least squares."""
    slopes = np.zeros(signals.shape[1])
    for k, signal in enumerate(signals.T):
        if len(own := times[~np.isnan(signal)]) > 1:
            own = own - own.mean()
            slopes[k] = own @ signal[~np.isnan(signal)] / (own @ own + 1e-300)
    return slopes


def lasting_slopes(times: np.ndarray, signals: np.ndarray, periods: Sequence[float]) -> np.ndarray:
    """As far as they are steeper than a random walk's are by chance. The `times` ascend."""
    slopes = slopes_of(times, signals)
    rest = signals - np.outer(times - times.mean(), slopes).astype(signals.dtype)
    for _, left in fit_profiles(times, rest, periods):
        rest = left
    for k, column in enumerate(rest.T):
        known = ~np.isnan(column)
        chance = _chance_slope(times[known], column[known])
        slopes[k] *= max(1 - (STEEP * chance / (abs(slopes[k]) + 1e-100)) ** 2, 0)
    return slopes


def _chance_slope(times: np.ndarray, values: np.ndarray) -> float:
    """The standard error of the slope of a walk that strays as these values do over a long span."""
    if len(times) < FEWEST_VALUES or not np.ptp(times):
        return np.inf
    lags, spans = lags_within(times)
    rate = np.mean((values[lags[-1] :] - values[: -lags[-1]]) ** 2) / max(spans[-1], 1)
    return float(np.sqrt(rate / np.ptp(times)))
