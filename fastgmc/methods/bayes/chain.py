"""The Gibbs sampler. On standardised values, or their latent counterparts, the model is::

    M[i, j] ~ Normal(b_i + c_j + u_i . v_j,  1 / (tau s_i t_j))

Each side's offsets and factors, (b, u) and (c, v), have the prior in prior.py. The noise
scales s and t are 1, or Gamma-distributed around 1. src_ext/gibbs.pxi draws the rows.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from fastgmc.inputs.observations import Observations
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.kernels.cpu_sparse import Csr, RowWork
from fastgmc.methods.bayes.likelihood import Likelihood, OrdinalLikelihood
from fastgmc.methods.bayes.prior import Features, Weights

NOISE_PRIOR = (1.0, 1e-4)  # shape and rate of tau
MAX_PRECISION = 1e7  # of tau: exact data would otherwise drive it past what float32 resolves
SCALE_PRIOR = 8.0  # shape and rate of s and t
RELAXATION = 0.7  # the least over-relaxation: successive samples then err in opposite ways
HOLD = 10  # sweeps for components to take shape before their priors adapt to them
FIRST_SPREAD = 0.1
CUT_SAMPLE = 10_000  # entries from which the cuts are fitted
ROW_COST = 40  # of a row's solve, counted in entries
GRAIN = 150_000  # entries times width that pay for waking a thread


class Side:
    """The state of the rows, or of the columns. Column 0 of `factors` holds the offsets."""

    def __init__(
        self, backend: CpuBackend, features: Features, rank: int, rng: np.random.Generator
    ) -> None:
        self.backend, self.features = backend, features
        self.scales = np.ones(features.size)
        self.squares = np.zeros(features.size)
        self.sampler = backend.compiled.RowSampler()
        self.sampler.edge_starts, self.sampler.neighbours, self.sampler.edge_weights = (
            features.graph.edges
        )
        self.sampler.squares, self.sampler.levels = self.squares, Likelihood.codes
        self.response = self.sampler.response = backend.zeros(features.size, 2)
        self.order = self.sampler.order = np.argsort(features.graph.colours, kind="stable").astype(
            np.int32
        )
        self.weights = Weights.initial(features, 1)
        self.factors = self.means = backend.zeros(features.size, 1)
        self.resize(rank, rng)

    @property
    def size(self) -> int:
        return len(self.weights.precision)

    def resize(self, rank: int, rng: np.random.Generator) -> None:
        """Add components, which start small."""
        old, fresh = self.size, Weights.initial(self.features, rank + 1)
        for new, kept in zip(fresh, self.weights, strict=True):
            new[..., :old] = kept
        # The kernel works on whole vectors, and on eight rows of a Gram matrix at a time.
        width = rank + 1 + -(rank + 1) % max(8, self.backend.lanes)
        factors, means = (self.backend.zeros(self.features.size, width) for _ in range(2))
        factors[:, :old], means[:, :old] = self.factors[:, :old], self.means[:, :old]
        factors[:, old : rank + 1] = FIRST_SPREAD * rng.standard_normal(
            (len(factors), rank + 1 - old)
        )
        self.weights, self.factors, self.means = fresh, factors, means
        self._plan: list[list[tuple[int, int]]] = []

    def observe(self, entries: Csr) -> None:
        self.sampler.starts, self.sampler.cols, self.sampler.values = self.entries = entries
        self.counts = np.diff(entries.starts)
        self._plan = []

    def draw_factors(self, other: "Side", precision: float, rng: np.random.Generator) -> None:
        backend, sampler, width = self.backend, self.sampler, self.factors.shape[1]
        roots = np.sqrt(other.scales).astype(backend.dtype)
        design = np.multiply(other.factors, roots[:, None], out=backend.empty(*other.factors.shape))
        design[:, 0] = roots
        sampler.design, sampler.columns = design, np.column_stack([roots, other.factors[:, 0]])
        sampler.factors, sampler.means, sampler.size = self.factors, self.means, self.size
        lambdas = self.weights.precision
        sampler.prior = np.array(
            [lambdas, lambdas * np.exp(self.weights.log_strength)], backend.dtype
        )
        sampler.weights = (precision * self.scales).astype(backend.dtype)
        sampler.noise = rng.standard_normal((len(self.factors), self.size), self.factors.dtype)
        sampler.seed, sampler.least_relaxation = int(rng.integers(2**63)), RELAXATION

        self._plan = self._plan or self._share_out()
        scratch = backend.empty(backend.team.size, width + 5, width)
        for ranges in self._plan:
            backend.team.map(partial(self._draw_range, ranges, scratch), range(len(ranges)))

    def rescale(self, component: int, precision: float, rng: np.random.Generator) -> None:
        """Follows `draw_factors` with this component as its focus."""
        weights, (curvature, slope) = precision * self.scales, self.response.T
        values = self.factors[:, component]
        change = self.weights.rescale(
            self.features, component, values, weights * curvature, weights * slope, rng
        )
        values += change
        np.maximum(self.squares + change * (curvature * change - 2 * slope), 0, out=self.squares)

    def _draw_range(self, ranges: list[tuple[int, int]], scratch: np.ndarray, k: int) -> None:
        self.sampler.draw(*ranges[k], scratch[k])

    def _share_out(self) -> list[list[tuple[int, int]]]:
        """For each colour, the threads' ranges of `order`. Small colours run as one, in turn."""
        plan: list[list[tuple[int, int]]] = []
        work = self.counts[self.order] + ROW_COST
        for first, last in pairwise(
            [0, *np.cumsum(np.bincount(self.features.graph.colours)).tolist()]
        ):
            rows = RowWork(work[first:last])
            ranges = rows.ranges(self.backend.shares(rows.work * self.factors.shape[1], GRAIN))
            if len(ranges) == 1 and plan and len(plan[-1]) == 1:
                plan[-1] = [(plan[-1][0][0], last)]
            else:
                plan.append([(first + begin, first + end) for begin, end in ranges])
        return plan


class Chain:
    def __init__(
        self, backend: CpuBackend, features: list[Features], rank: int, rng: np.random.Generator
    ) -> None:
        self.backend, self.rng = backend, rng
        self.rows, self.cols = (Side(backend, side, rank, rng) for side in features)
        self.precision = 1.0
        self.sweeps, self.adapt_after = 0, HOLD
        self.squares = 0.0

    @property
    def rank(self) -> int:
        return self.rows.size - 1

    def observe(
        self, data: Observations, values: np.ndarray, likelihood: Likelihood, scaled_noise: bool
    ) -> None:
        """Condition on these standardised values, in `data`'s positions."""
        self.data, self.likelihood, self.scaled_noise = data, likelihood, scaled_noise
        if not scaled_noise:
            self.rows.scales[:], self.cols.scales[:] = 1, 1
        by_row = Csr.of(data.csr(values.astype(self.backend.dtype)))
        numbers = np.arange(len(data), dtype=sparse.get_index_dtype(maxval=len(data)))
        by_col = Csr.of(data.csr(numbers).T.tocsr())
        self.rows.observe(by_row)
        self.cols.observe(by_col._replace(values=by_row.values[by_col.values]))
        sampler = self.rows.sampler
        sampler.levels = likelihood.codes
        if len(likelihood.codes):
            places = np.empty(len(data), np.int64)
            places[by_col.values] = numbers
            sampler.places, sampler.twin = places, self.cols.entries.values

    def sweep(self) -> None:
        rng, self.sweeps = self.rng, self.sweeps + 1
        adapt = self.sweeps > self.adapt_after
        # The offsets get every third turn at rescaling, and the other components share the rest.
        focus = (
            0
            if self.sweeps % 3 == 0 or not self.rank
            else 1 + (self.sweeps - self.sweeps // 3) % self.rank
        )
        self.rows.sampler.bounds = self.likelihood.bounds().astype(self.backend.dtype)
        for side, other in ((self.rows, self.cols), (self.cols, self.rows)):
            side.sampler.focus = focus
            side.draw_factors(other, self.precision, rng)
            if adapt:
                side.rescale(focus, self.precision, rng)
            if self.scaled_noise:
                rates = SCALE_PRIOR + self.precision * side.squares / 2
                side.scales = rng.standard_gamma(SCALE_PRIOR + side.counts / 2) / rates
            side.means = side.weights.draw_means(self.backend, side.features, side.factors, rng)
            if adapt:
                side.weights.draw_precisions(
                    self.backend, side.features, side.factors - side.means, rng
                )
        self.squares = float(self.cols.scales @ self.cols.squares)
        drawn = rng.standard_gamma(NOISE_PRIOR[0] + len(self.data) / 2) / (
            NOISE_PRIOR[1] + self.squares / 2
        )
        self.precision = min(float(drawn), MAX_PRECISION)

    def widen(self, rank: int) -> None:
        for side in (self.rows, self.cols):
            side.resize(rank, self.rng)
        self.adapt_after = self.sweeps + HOLD

    def signal_to_noise(self) -> np.ndarray:
        """Of each component. Above 1, it would stand out in the observed matrix's spectrum."""
        (m, n), size = self.data.shape, self.rank + 1
        variances = self.rows.factors[:, 1:size].var(axis=0) * self.cols.factors[:, 1:size].var(
            axis=0
        )
        return variances * self.precision * len(self.data) / np.sqrt(m * n)

    def fit_cuts(self) -> None:
        if isinstance(self.likelihood, OrdinalLikelihood):
            every = slice(None, None, 1 + len(self.data) // CUT_SAMPLE)
            rows, cols = self.data.rows[every].copy(), self.data.cols[every].copy()
            weights = self.precision * self.rows.scales[rows] * self.cols.scales[cols]
            self.likelihood.fit_cuts(self.at(rows, cols), weights**-0.5)

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The current sample's latent means."""
        left, right = self.rows.factors, self.cols.factors
        b, c = left[rows, 0], right[cols, 0]
        return self.backend.sampled_product(rows, cols, left, right) - b * c + b + c
