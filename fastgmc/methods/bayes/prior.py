"""The prior of one side's offsets and factors, with every weight in it learned.

Component a, a column z over the nodes, is ``F h`` plus a normal residual with precision
``lambda_a (I + g_a L)``. F holds features of the nodes, and the coefficients h of each group
of features are normal with precision ``beta_a``. The standard deviations behind lambda and
beta have half-normal priors, which let unneeded parts vanish; log g has a uniform one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fastgmc.graphs.determinant import log_determinants
from fastgmc.graphs.spectral import laplacian_of
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.pattern import Pattern, orthonormal

DEVIATION_SCALE = 1.0  # of the half-normal priors
MAX_PRECISION = 1e12
RELAXATION = 0.8  # of the coefficients' draws
LOG_STRENGTHS = np.linspace(-6, 11, 69)
LATTICE = 16  # values of g among which each draw chooses

N_FEATURES, POWER_STEPS = 64, 3
GROUP_STARTS = (0, 2, 10, 26)
FEW_ENTRIES = 5  # per node; with so few, a node's pattern tells of those entries and no others


class GraphPrior:
    """What the sampler needs of one side's graph, which may be absent."""

    def __init__(
        self,
        backend: CpuBackend,
        host: CpuBackend,
        graph: sparse.csr_array | None,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self.laplacian = None
        self.edges = backend.sparse(sparse.csr_array((size, size)) if graph is None else graph).csr
        self.colours = np.zeros(size, np.int32)
        if graph is not None:
            laplacian = laplacian_of(graph)
            self.laplacian = backend.sparse(laplacian)
            self._log_determinants = log_determinants(host, laplacian, np.exp(LOG_STRENGTHS), rng)
            backend.compiled.colour_greedily(self.edges.starts, self.edges.cols, self.colours)

    def log_determinant(self, log_strength: np.ndarray) -> np.ndarray:
        """Cubic interpolation: g moves by far less than the table's spacing on a large graph."""
        place = (log_strength - LOG_STRENGTHS[0]) / (LOG_STRENGTHS[1] - LOG_STRENGTHS[0])
        first = np.clip(place.astype(int) - 1, 0, len(LOG_STRENGTHS) - 4)
        y0, y1, y2, y3 = (self._log_determinants[first + k] for k in range(4))
        x = place - first
        return y0 + x * (
            y1 - y0 + (x - 1) * ((y2 - 2 * y1 + y0) / 2 + (x - 2) * (y3 - 3 * (y2 - y1) - y0) / 6)
        )


class Features:
    """One side's features F, their groups, and their products with its graph."""

    def __init__(self, backend: CpuBackend, matrix: np.ndarray, graph: GraphPrior) -> None:
        self.matrix, self.graph = backend.array(matrix), graph
        self.size, count = matrix.shape
        self.gram = backend.gram(self.matrix, self.matrix).astype(float)
        self.rough_gram = np.zeros_like(self.gram)
        if graph.laplacian:
            self.rough_gram += backend.gram(self.matrix, graph.laplacian(self.matrix))
        self.group_starts = [start for start in GROUP_STARTS if start < count]
        self.group_sizes = np.diff([*self.group_starts, count])
        self.membership = np.repeat(np.eye(len(self.group_sizes)), self.group_sizes, axis=0)


def pattern_features(
    pattern: Pattern, counts: np.ndarray, axis: int, rng: np.random.Generator
) -> np.ndarray:
    """A constant, the log of each node's count, and singular vectors of which entries it has."""
    size = len(counts)
    # An empty node is taken to be like the emptiest others, rather than beyond them.
    activity = np.log(np.maximum(counts, counts[counts > 0].min()))
    activity -= activity.mean()
    basic = np.column_stack([np.ones(size), activity / max(activity.std(), 0.5)])
    count = min(N_FEATURES, size // 8, pattern.shape[1 - axis])
    if not count or counts[counts > 0].mean() < FEW_ENTRIES:
        return basic
    vectors, values = pattern.singular_vectors(axis, count, POWER_STEPS, rng)
    vectors *= (counts**2 / (counts**2 + (2 * FEW_ENTRIES) ** 2))[:, None]
    # Orthogonal features let their coefficients be drawn one at a time without slow mixing.
    vectors, lengths = orthonormal(np.hstack([basic, vectors], dtype=np.float32))
    values = values * lengths[2:]
    return np.hstack(
        [basic, vectors[:, 2:] * (values * np.sqrt(size) / np.linalg.norm(values))],
        dtype=np.float32,
    )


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

    def draw_means(
        self, backend: CpuBackend, features: Features, factors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the coefficients given the factors, and return their new prior means, F H."""
        size = len(self.precision)
        strength = np.zeros(factors.shape[1], factors.dtype)
        weighted = factors
        if features.graph.laplacian:
            strength[:size] = np.exp(self.log_strength)
            weighted = factors + strength * features.graph.laplacian(factors)
        backend.compiled.draw_coefficients(
            features.gram,
            features.rough_gram,
            strength[:size].astype(float),
            np.repeat(self.group_precision / self.precision, features.group_sizes, axis=0),
            backend.matmul(features.matrix.T, weighted)[:, :size].astype(float, order="C"),
            rng.standard_normal(self.coefficients.shape) / np.sqrt(self.precision),
            RELAXATION,
            self.coefficients,
        )
        padded = np.zeros((len(self.coefficients), factors.shape[1]), factors.dtype)
        padded[:, :size] = self.coefficients
        return backend.matmul(features.matrix, padded)

    def draw_precisions(
        self,
        backend: CpuBackend,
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
            _accepted(self.group_precision, proposed, rng), proposed, self.group_precision
        )

        shape, log_strength = features.size / 2, self.log_strength
        rate = backend.column_squares(residuals)[:size] / 2 + shape / MAX_PRECISION
        if features.graph.laplacian:
            energy = np.einsum("ij,ij->j", residuals, features.graph.laplacian(residuals))[:size]
            energy = np.maximum(energy, 0) / 2
            log_strength = self._propose_strength(features, rate, energy, rng)
            rate = rate + np.exp(log_strength) * energy
        proposed = rng.standard_gamma(shape, size) / rate
        accepted = _accepted(self.precision, proposed, rng)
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

    def rescale(
        self,
        features: Features,
        component: int,
        values: np.ndarray,
        curvature: np.ndarray,
        slope: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Stretch each part of one component together with its deviation; return the change.

        Where entries are few, values and their precision pin each other, and drawing them in
        turn barely moves either. This draw (Yu and Meng's interweaving) answers to the data
        alone, whose log-likelihood has the given curvature and slope in each node's value.
        """
        coefficients = self.coefficients[:, component]
        by_group = (features.membership * coefficients[:, None]).astype(values.dtype)
        parts = np.empty((features.size, by_group.shape[1] + 1))
        parts[:, :-1] = features.matrix @ by_group
        parts[:, -1] = values - parts[:, :-1].sum(axis=1)
        variances = 1 / np.append(self.group_precision[:, component], self.precision[component])
        deviations = np.sqrt(variances)
        parts /= deviations

        lower = np.linalg.cholesky(
            (parts.T * curvature) @ parts * (1 + 1e-9 * np.eye(len(deviations)))
            + np.eye(len(deviations)) / DEVIATION_SCALE**2
        )
        pull = np.linalg.solve(lower, slope @ parts - deviations / DEVIATION_SCALE**2)
        moves = np.linalg.solve(lower.T, pull + rng.standard_normal(len(pull)))
        stretch = 1 + moves / deviations
        precisions = np.minimum(1 / (variances * stretch**2), MAX_PRECISION)
        self.group_precision[:, component], self.precision[component] = (
            precisions[:-1],
            precisions[-1],
        )
        coefficients *= features.membership @ stretch[:-1]
        return parts @ moves


def _accepted(current: np.ndarray, proposed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Metropolis for precisions proposed as if their logs had a flat prior."""

    def log_prior(precision: np.ndarray) -> np.ndarray:
        return -0.5 * (np.log(precision) + 1 / (precision * DEVIATION_SCALE**2))

    return -rng.standard_exponential(current.shape) < log_prior(proposed) - log_prior(current)
