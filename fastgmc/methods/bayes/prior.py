"""The prior of one side's offsets and factors, with every weight in it learned.

Component a, a column z over the nodes, is ``F h`` plus a normal residual with precision
``lambda_a (I + g_a L)``. F holds features of the nodes. The coefficients h of each group of
features are normal with precision ``lambda_a beta``. Lambda and beta have Gamma priors, and
log g a uniform one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fastgmc.graphs.determinant import log_determinants
from fastgmc.graphs.spectral import laplacian_of
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.pattern import Pattern, orthonormal

PRECISION_PRIOR = (1.0, 0.1)  # shape and rate of lambda
GROUP_PRIOR = (1.0, 1.0)  # of beta
LOG_STRENGTHS = np.linspace(-6, 11, 69)
LATTICE = 16  # values of g among which each draw chooses
N_FEATURES = 64
GROUP_STARTS = (0, 2, 10, 26)
POWER_STEPS = 2
START = (5.0, 20.0, 0.0)


class Structure:
    """What is fixed about one side: its features, its graph, and the order of its draws."""

    def __init__(
        self,
        backend: CpuBackend,
        host: CpuBackend,
        features: np.ndarray,
        graph: sparse.csr_array | None,
        rng: np.random.Generator,
    ) -> None:
        self.size, count = features.shape
        self.features = backend.array(features)
        self.gram = backend.gram(self.features, self.features).astype(float)
        self.rough_gram = np.zeros_like(self.gram)
        self.group_starts = [start for start in GROUP_STARTS if start < count]
        self.group_sizes = np.diff([*self.group_starts, count])

        self.laplacian = None
        self.colours = np.zeros(self.size, np.int32)
        self.edges = backend.sparse(sparse.csr_array((self.size,) * 2) if graph is None else graph).csr
        if graph is not None:
            laplacian = laplacian_of(graph)
            self.laplacian = backend.sparse(laplacian)
            self.rough_gram = backend.gram(self.features, self.laplacian(self.features)).astype(float)
            self._log_determinants = log_determinants(host, laplacian, np.exp(LOG_STRENGTHS), rng)
            backend.compiled.colour_greedily(self.edges.starts, self.edges.cols, self.colours)

    def log_determinant(self, log_strength: np.ndarray) -> np.ndarray:
        """Cubic interpolation: g moves by far less than the table's spacing on a large graph."""
        place = (log_strength - LOG_STRENGTHS[0]) / (LOG_STRENGTHS[1] - LOG_STRENGTHS[0])
        first = np.clip(place.astype(int) - 1, 0, len(LOG_STRENGTHS) - 4)
        y0, y1, y2, y3 = (self._log_determinants[first + k] for k in range(4))
        x = place - first
        return y0 + x * (y1 - y0 + (x - 1) * ((y2 - 2 * y1 + y0) / 2 + (x - 2) * (y3 - 3 * (y2 - y1) - y0) / 6))


def pattern_features(pattern: Pattern, counts: np.ndarray, axis: int, rng: np.random.Generator) -> np.ndarray:
    """A constant, the log of each node's count, and singular vectors of which entries it has."""
    size = len(counts)
    # An empty node is taken to be like the emptiest others, rather than beyond them.
    activity = np.log(np.maximum(counts, counts[counts > 0].min()))
    activity -= activity.mean()
    basic = np.column_stack([np.ones(size), activity / max(activity.std(), 0.5)])
    count = min(N_FEATURES, size // 8, pattern.shape[1 - axis])
    if not count:
        return basic
    vectors, values = pattern.singular_vectors(axis, count, POWER_STEPS, rng)
    # Orthogonal features let their coefficients be drawn one at a time without slow mixing.
    vectors, lengths = orthonormal(np.hstack([basic, vectors], dtype=np.float32))
    values = values * lengths[2:]
    return np.hstack([basic, vectors[:, 2:] * (values * np.sqrt(size) / np.linalg.norm(values))], dtype=np.float32)


@dataclass
class Weights:
    """The learned part of a prior. The last axis of each array runs over the components."""

    precision: np.ndarray
    log_strength: np.ndarray
    coefficients: np.ndarray
    group_precision: np.ndarray

    @classmethod
    def initial(cls, structure: Structure, size: int) -> "Weights":
        precision = np.r_[START[0], np.full(size - 1, START[1])]
        n_features, n_groups = len(structure.gram), len(structure.group_sizes)
        return cls(precision, np.full(size, START[2]), np.zeros((n_features, size)), np.ones((n_groups, size)))

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(vars(self).values())

    def draw(
        self, backend: CpuBackend, structure: Structure, factors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw every weight given the factors, and return their new prior means, F H."""
        size = len(self.precision)
        strength = np.zeros(factors.shape[1], factors.dtype)
        weighted = factors
        if structure.laplacian:
            strength[:size] = np.exp(self.log_strength)
            weighted = factors + strength * structure.laplacian(factors)
        backend.compiled.draw_coefficients(
            structure.gram,
            structure.rough_gram,
            strength[:size].astype(float),
            np.repeat(self.group_precision, structure.group_sizes, axis=0),
            backend.matmul(structure.features.T, weighted)[:, :size].astype(float, order="C"),
            rng.standard_normal(self.coefficients.shape) / np.sqrt(self.precision),
            self.coefficients,
        )
        padded = np.zeros((len(self.coefficients), factors.shape[1]), factors.dtype)
        padded[:, :size] = self.coefficients
        means = backend.matmul(structure.features, padded)

        group_squares = np.add.reduceat(self.coefficients**2, structure.group_starts)
        shapes = GROUP_PRIOR[0] + structure.group_sizes[:, None] / 2
        rates = GROUP_PRIOR[1] + self.precision * group_squares / 2
        self.group_precision = rng.standard_gamma(shapes, rates.shape) / rates

        residuals = factors - means
        shape = PRECISION_PRIOR[0] + (structure.size + len(self.coefficients)) / 2
        squares = backend.column_squares(residuals)[:size] + (self.group_precision * group_squares).sum(0)
        rate = PRECISION_PRIOR[1] + squares / 2
        if structure.laplacian:
            energy = np.einsum("ij,ij->j", residuals, structure.laplacian(residuals))[:size]
            energy = np.maximum(energy, 0) / 2
            self._draw_strength(structure, shape, rate, energy, rng)
            rate = rate + np.exp(self.log_strength) * energy
        self.precision = rng.standard_gamma(shape, size) / rate
        return means

    def _draw_strength(
        self, structure: Structure, shape: float, rate: np.ndarray, energy: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Draw g, with lambda integrated out, from a random lattice through its current value."""
        spacing = 0.5 * structure.size ** (-0.5 * rng.random())
        candidates = self.log_strength + spacing * (np.arange(LATTICE) - rng.integers(LATTICE))[:, None]
        inside = np.clip(candidates, LOG_STRENGTHS[0], LOG_STRENGTHS[-1])
        scores = structure.log_determinant(inside) / 2 - shape * np.log(rate + np.exp(inside) * energy)
        scores[inside != candidates] = -np.inf
        chosen = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
        self.log_strength = candidates[chosen, np.arange(len(chosen))]
