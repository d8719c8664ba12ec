"""The prior of one side's offsets and factors, with every weight in it learned.

Component a, a column z over the nodes, is ``F h`` plus a normal residual with precision
``lambda_a (I + g_a L)``. F holds features of the nodes, and the coefficients h of each group
of features are normal with precision ``beta_a``. The standard deviations behind lambda and
beta have half-normal priors, which let unneeded parts vanish; log g has a uniform one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastgmc.methods.bayes.structure import LOG_STRENGTHS, Features

MAX_PRECISION = 1e12
RELAXATION = 0.8  # of the coefficients' draws
LATTICE = 16  # values of g among which each draw chooses


@dataclass
class Weights:
    """The learned part of a prior. The last axis of each array runs over the components."""

    precision: np.ndarray
    log_strength: np.ndarray
    coefficients: np.ndarray
    group_precision: np.ndarray

    @classmethod
    def initial(cls, features: Features, size: int) -> "Weights":
        precision, log_strength = np.r_[5.0, np.full(size - 1, 10.0)], np.full(size, -1.0)
        if features.graph.laplacian:
            # Some components start smooth. From sparse entries, rough ones would never find
            # a signal that shows only across neighbours.
            precision[2::3], log_strength[2::3] = 1.0, 3.5
        n_features, n_groups = len(features.gram), len(features.group_sizes)
        return cls(
            precision,
            log_strength,
            np.zeros((n_features, size)),
            10 * np.tile(precision, (n_groups, 1)),
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(vars(self).values())

    def means(self, features: Features, out: np.ndarray) -> np.ndarray:
        """F H, padded with zeros."""
        padded = np.zeros((len(self.coefficients), out.shape[1]), features.matrix.dtype)
        padded[:, : len(self.precision)] = self.coefficients
        return np.matmul(features.matrix, padded, out=out)

    def draw_coefficients(
        self, features: Features, factors: np.ndarray, rng: np.random.Generator
    ) -> None:
        size = len(self.precision)
        strength = np.exp(self.log_strength)
        pull = (features.matrix.T @ factors)[:, :size].astype(float, order="C")
        if features.rough is not None:
            pull += strength * (features.rough.T @ factors)[:, :size]
        features.graph.backend.compiled.draw_coefficients(
            features.gram,
            features.rough_gram,
            strength,
            np.repeat(self.group_precision / self.precision, features.group_sizes, axis=0),
            pull,
            rng.standard_normal(self.coefficients.shape) / np.sqrt(self.precision),
            RELAXATION,
            self.coefficients,
        )

    def draw_precisions(
        self,
        features: Features,
        residuals: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Draw beta, lambda and g, given the coefficients and the factors less their means."""
        size = len(self.precision)
        halves = np.add.reduceat(self.coefficients**2, features.group_starts) / 2
        shapes = np.broadcast_to(features.group_sizes[:, None] / 2, halves.shape)
        proposed = rng.standard_gamma(shapes) / (halves + 1 / MAX_PRECISION)
        self.group_precision = np.where(
            _accepted(self.group_precision, proposed, features.deviation_scale, rng),
            proposed,
            self.group_precision,
        )

        shape, log_strength = features.size / 2, self.log_strength
        rate = features.graph.backend.column_squares(residuals)[:size] / 2 + shape / MAX_PRECISION
        if features.graph.laplacian:
            energy = np.einsum("ij,ij->j", residuals, features.graph.laplacian(residuals))[:size]
            energy = np.maximum(energy, 0) / 2
            log_strength = self._propose_strength(features, rate, energy, rng)
            rate = rate + np.exp(log_strength) * energy
        proposed = rng.standard_gamma(shape, size) / rate
        accepted = _accepted(self.precision, proposed, features.deviation_scale, rng)
        self.precision = np.where(accepted, proposed, self.precision)
        self.log_strength = np.where(accepted, log_strength, self.log_strength)

    def _propose_strength(
        self, features: Features, rate: np.ndarray, energy: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw g, with lambda integrated out, from a random lattice through its current value."""
        spacing = 0.5 * features.size ** (-0.5 * rng.random())
        candidates = (
            self.log_strength + spacing * (np.arange(LATTICE) - rng.integers(LATTICE))[:, None]
        )
        inside = np.clip(candidates, LOG_STRENGTHS[0], LOG_STRENGTHS[-1])
        scores = features.graph.log_determinant(inside) - features.size * np.log(
            rate + np.exp(inside) * energy
        )
        scores[inside != candidates] = -np.inf
        chosen = (scores / 2 + rng.gumbel(size=scores.shape)).argmax(axis=0)
        return candidates[chosen, np.arange(len(chosen))]


def log_prior(precision: np.ndarray, scale: float) -> np.ndarray:
    """The density of a log precision whose standard deviation is half-normal with this scale."""
    return -0.5 * (np.log(precision) + 1 / (precision * scale**2))


def _accepted(
    current: np.ndarray, proposed: np.ndarray, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Metropolis for precisions proposed as if their logs had a flat prior."""
    return -rng.standard_exponential(current.shape) < log_prior(proposed, scale) - log_prior(
        current, scale
    )
