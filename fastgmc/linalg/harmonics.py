"""The part of some gappy signals that repeats with a period: a Fourier series for each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

MAX_HARMONICS = 64
PHASES = 4096  # to which times are rounded within a cycle, so that the work is linear in them
RIDGE = 0.1  # in known values, growing with the harmonic, so that unseen phases get a smooth fill


class Profile(NamedTuple):
    """`coefficients` has shape (1 + 2 * n_harmonics, k): the means, the cosines', the sines'."""

    period: float
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, times: np.ndarray, signals: np.ndarray, known: np.ndarray, period: float
    ) -> "Profile":
        """By least squares, to `signals` of shape (len(times), k) wherever they are `known`."""
        n_harmonics = int(np.clip(min(period / 2, len(times) / 8), 1, MAX_HARMONICS))
        waves, phase_of = _waves(times, period, n_harmonics)
        steps = np.arange(len(times))
        by_phase = sparse.csr_array((np.ones(len(times), np.float32), (phase_of, steps)))
        counts, sums = by_phase @ known, by_phase @ np.where(known, signals, 0)
        orders = np.arange(1, 1 + n_harmonics) / np.sqrt(n_harmonics)
        ridge = np.diag(RIDGE * np.r_[1e-3, orders, orders] ** 2)
        grams = np.array([(waves.T * own) @ waves + ridge for own in counts.T])
        return cls(period, np.linalg.solve(grams, (sums.T @ waves)[..., None])[..., 0].T)

    def at(self, times: np.ndarray) -> np.ndarray:
        """Shape (len(times), k)."""
        waves, phase_of = _waves(times, self.period, len(self.coefficients) // 2)
        return (waves @ self.coefficients)[phase_of]


def _waves(times: np.ndarray, period: float, n_harmonics: int) -> tuple[np.ndarray, np.ndarray]:
    """The regressors at each distinct phase, and which of those each time has."""
    rounded = np.rint(times / period % 1 * PHASES).astype(np.intp) % PHASES
    occurs = np.bincount(rounded, minlength=PHASES) > 0
    angles = np.outer(np.flatnonzero(occurs), np.arange(1, 1 + n_harmonics)) * (2 * np.pi / PHASES)
    waves = np.column_stack([np.ones(len(angles)), np.cos(angles), np.sin(angles)])
    return waves, (occurs.cumsum() - 1)[rounded]


def fit_profiles(
    times: np.ndarray, signals: np.ndarray, periods: Iterable[float]
) -> Iterator[tuple[Profile, np.ndarray]]:
    """Each profile of `signals`, which have NaN for gaps, with what it and the earlier ones leave.

    Shorter ones go first, so that a week gets only what the days do not explain.
    """
    known = ~np.isnan(signals)
    for period in sorted(periods):
        profile = Profile.fit(times, signals, known, period)
        signals = signals - profile.at(times).astype(signals.dtype)
        yield profile, signals
