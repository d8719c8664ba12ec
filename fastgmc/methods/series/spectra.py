"""Two Gaussian models of a table of steps by series, each diagonal in some basis.

The coefficients in that basis are independent, so the precision matrix is a transform, a division
by their variances, and the transform back. Bases and variances are learned from a complete table.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft, linalg

# In steps, or for a cycle in repeats: how long its shape lasts. Mixtures cover what lies between.
DRIFTS, SMOOTH_DRIFTS, LIFETIMES = (1, 4, 16, 64, 256, 2000), (1.5, 6, 24), (1.5, 10, 200, 5000)
N_BANDS = 10  # broad bumps, for oscillations that keep no phase
STRONG = 0.8  # the quantile of power from which a coefficient counts as signal
# For `_shrunk_covariance`. Noise is more nearly independent than signal is.
SIGNAL_SHRINKAGE, NOISE_SHRINKAGE = (1, 0.3), (3, 1.0)
POOLING = 1.0  # in times of the spread that chance gives the mixtures' strengths
FIRST_UPDATES, UPDATES = 50, 12  # multiplicative ones of the variances
FLOOR = 1e-7  # of a variance, over the largest: what float32 can tell from 0
RANK = 2  # of the folded variances: one term for signal, and one for noise


class Spectrum(Protocol):
    """Tables are float32, of shape (n_steps, n_series)."""

    n_lessons: int
    local_variances: np.ndarray
    """Of each cell, given all the others. It broadcasts to a table."""

    def learn(self, table: np.ndarray) -> None:
        """Move towards the model under which this table is likeliest."""

    def precision(self, table: np.ndarray) -> np.ndarray:
        """The inverse covariance times the table."""

    def draw(self, noise: np.ndarray) -> np.ndarray:
        """A table from the model, given one of standard normal numbers."""


class Stationary:
    """Mixtures of the series are independent, each with a power spectrum of its own.

    Time is a ring of `length` steps. A spectrum is a non-negative mixture of fixed shapes.
    """

    variances: np.ndarray
    mixing: np.ndarray

    def __init__(self, length: int, periods: list[float]) -> None:
        self.length, self.shapes = length, _shapes(length, periods)
        self.n_lessons = 0

    def learn(self, table: np.ndarray) -> None:
        waves = fft.rfft(table, axis=0, norm="ortho")
        if not self.n_lessons:
            levels = np.convolve((np.abs(waves) ** 2).mean(axis=1), np.ones(5), "same")
        else:
            levels = self.variances @ (self.mixing**2).sum(axis=1)
        parts = np.vstack([waves.real, waves.imag])
        self.unmixing, self.mixing, pooling = _independent_axes(parts, np.tile(levels, 2))
        power = ((parts @ self.unmixing) ** 2).reshape(2, len(waves), -1).sum(axis=0)
        # Mixtures that were picked by chance would each get a spectrum that fits only that chance.
        sizes = _floored((power / _floored(levels)[:, None]).mean(axis=0))
        power = pooling.T @ (power / sizes).T * sizes[:, None]
        if not self.n_lessons:
            n_shapes = self.shapes.shape[1]
            self.weights = np.tile(power.mean(axis=1)[:, None] / n_shapes, n_shapes)
        for _ in range(UPDATES if self.n_lessons else FIRST_UPDATES):
            self.weights = _likelier(self.weights, self.shapes, power)
        self.variances = _floored(self.shapes @ self.weights.T)
        self.inverses, self.n_lessons = 1 / self.variances, self.n_lessons + 1
        self.local_variances = 1 / (self.unmixing**2 @ self.inverses.mean(axis=0))

    def precision(self, table: np.ndarray) -> np.ndarray:
        return self._filtered(table @ self.unmixing, self.inverses) @ self.unmixing.T

    def draw(self, noise: np.ndarray) -> np.ndarray:
        return self._filtered(noise, np.sqrt(self.variances)) @ self.mixing

    def _filtered(self, table: np.ndarray, gains: np.ndarray) -> np.ndarray:
        waves = fft.rfft(table, axis=0)
        waves *= gains
        return fft.irfft(waves, self.length, axis=0, overwrite_x=True)


class Folded:
    """The table as a block of (cycle, phase, series), with a learned basis along each axis.

    It finds which cycles are alike, however far apart. The variances are a block of low rank.
    """

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.shape, self.n_lessons = shape, 0
        self.unmixings = self.mixings = [np.eye(size, dtype=np.float32) for size in shape]

    def learn(self, table: np.ndarray) -> None:
        self.unmixings, self.mixings = list(self.unmixings), list(self.mixings)
        for axis, size in enumerate(self.shape):
            others = [None if k == axis else x for k, x in enumerate(self.unmixings)]
            samples = self._along(axis, self._transformed(table, others)).T
            if self.n_lessons:
                sizes = (self.mixings[axis] ** 2).sum(axis=1)
                axes = _independent_axes(samples, sizes @ self._along(axis, self.variances))[:2]
            else:
                vectors = linalg.eigh(samples.T @ samples + np.eye(size, dtype=np.float32))[1]
                axes = vectors, vectors.T
            self.unmixings[axis], self.mixings[axis] = axes
        self._learn_variances(self._transformed(table, self.unmixings) ** 2)
        self.inverses, self.n_lessons = 1 / self.variances, self.n_lessons + 1
        self.local_variances = 1 / self._transformed(
            self.inverses, [x.T**2 for x in self.unmixings]
        )

    def precision(self, table: np.ndarray) -> np.ndarray:
        scaled = self._transformed(table, self.unmixings) * self.inverses
        return self._transformed(scaled, [x.T for x in self.unmixings])

    def draw(self, noise: np.ndarray) -> np.ndarray:
        return self._transformed(noise * np.sqrt(self.variances), self.mixings)

    def _learn_variances(self, power: np.ndarray) -> None:
        powers, count = [self._along(axis, power) for axis in range(3)], UPDATES // 2
        if self.n_lessons < 2:  # the second bases are the first of their kind
            level = power.mean() + np.float32(1e-10)
            exponents, count = np.linspace(0, 1.5, RANK, dtype=np.float32), FIRST_UPDATES // 2
            self.factors = [_floored(x.mean(axis=1) / level)[:, None] ** exponents for x in powers]
            self.factors[0] *= level / RANK
        for _ in range(count):
            for axis in range(3):
                others = linalg.khatri_rao(*(x for k, x in enumerate(self.factors) if k != axis))
                self.factors[axis] = _likelier(self.factors[axis], others, powers[axis])
        self.variances = _floored(linalg.khatri_rao(*self.factors[:2]) @ self.factors[2].T)

    def _along(self, axis: int, table: np.ndarray) -> np.ndarray:
        """The block, as a matrix with a row for each place on this axis."""
        return np.moveaxis(table.reshape(self.shape), axis, 0).reshape(self.shape[axis], -1)

    def _transformed(self, table: np.ndarray, bases: list) -> np.ndarray:
        """Times a matrix along each axis, or None."""
        cycles, phases, series = bases
        block = (table if series is None else table @ series).reshape(self.shape)
        block = (block if phases is None else phases.T @ block).reshape(len(block), -1)
        return (block if cycles is None else cycles.T @ block).reshape(table.shape)


def _shapes(length: int, periods: list[float]) -> np.ndarray:
    """Power spectra with a mean of 1, as the columns of a (1 + length // 2, k) array."""
    angles = 2 * np.pi * np.arange(1 + length // 2) / length

    def drift(lag: float, angles: np.ndarray = angles) -> np.ndarray:
        """Of the correlation exp(-steps / lag)."""
        return 1 / (np.cosh(1 / lag) - np.cos(angles))

    flat, places = np.ones(len(angles)), np.log1p(np.arange(len(angles)))
    shapes = [flat, *map(drift, DRIFTS), *(drift(lag) ** 2 for lag in SMOOTH_DRIFTS)]
    places *= N_BANDS / places[-1]
    shapes += [np.exp(-2 * (places - band) ** 2) for band in range(2, N_BANDS + 1)]
    for period in periods:
        repeats = max(1, round(length / period))  # it must close the ring
        turns, harmonics = angles * length / repeats, np.arange(len(angles)) / repeats
        outlines = (
            flat,
            drift(1.5),
            drift(4) ** 2,
            drift(16) ** 2,
            np.exp(-4 * (harmonics - 1) ** 2),
        )
        shapes += [drift(life, turns) * outline for life in LIFETIMES for outline in outlines]
    table = np.transpose(shapes)
    return (table / table.mean(axis=0)).clip(1e-12).astype(np.float32)


class _Axes(NamedTuple):
    """Arrays of shape (n, n).

    Attributes
    ----------
    unmixing, mixing
        The mixtures as columns, and the inverse of that.
    pooling
        Columns that sum to 1, over the mixtures that may differ from each only by chance.
    """

    unmixing: np.ndarray
    mixing: np.ndarray
    pooling: np.ndarray


def _independent_axes(samples: np.ndarray, levels: np.ndarray) -> _Axes:
    """The mixtures that are uncorrelated both in the strong samples and in the weak.

    `samples` is (k, n), and `levels` (k,) are their expected powers.
    """
    levels = _floored(levels)
    samples, order = samples / np.sqrt(levels / levels.mean())[:, None], np.argsort(levels)
    weak, strong = np.split(order, [int(STRONG * len(order))])
    noise = _shrunk_covariance(samples[weak], *NOISE_SHRINKAGE)
    ratios, unmixing = linalg.eigh(_shrunk_covariance(samples[strong], *SIGNAL_SHRINKAGE), noise)
    distances = np.subtract.outer(*[np.log(ratios.clip(1e-30))] * 2)
    likeness = np.exp(-(distances**2) * len(strong) / (2 * POOLING**2 * len(ratios)))
    arrays = unmixing, unmixing.T @ noise, likeness / likeness.sum(axis=0)
    return _Axes(*(array.astype(np.float32) for array in arrays))


def _shrunk_covariance(samples: np.ndarray, weight: float, most: float) -> np.ndarray:
    """Towards its diagonal: by `weight` samples for each dimension, but by a share of at `most`.

    Correlations that are no more than chance go altogether.
    """
    count, size = max(len(samples), 1), samples.shape[1]
    covariance = (samples.T @ samples).astype(float) / count
    diagonal = covariance.diagonal() + 1e-5 * covariance.diagonal().mean() + 1e-12
    np.fill_diagonal(covariance, 0)
    by_chance = size * (size - 1) / count / (1 / diagonal @ covariance**2 @ (1 / diagonal) + 1e-30)
    covariance *= 1 - np.clip(max(by_chance, min(weight * size / count, most)), 1e-4, 1)
    np.fill_diagonal(covariance, diagonal)
    return covariance


def _likelier(weights: np.ndarray, shapes: np.ndarray, power: np.ndarray) -> np.ndarray:
    """One step towards the variances ``weights @ shapes.T`` that best explain these squares."""
    inverses = 1 / _floored(weights @ shapes.T)
    weights = weights * ((power * inverses * inverses) @ shapes) / (inverses @ shapes)
    return weights + FLOOR * weights.max(axis=1, keepdims=True) + np.float32(1e-12)


def _floored(variances: np.ndarray) -> np.ndarray:
    return variances + np.float32(1e-4 * FLOOR * variances.max() + 1e-12)
