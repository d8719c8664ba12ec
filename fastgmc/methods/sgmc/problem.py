"""One set of training entries, ready for any number of runs with settled options."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, sqrt

import numpy as np

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.errors import OVERFLOW, DivergenceError, InputError
from fastgmc.kernels.protocol import PackedEntries, SparseOperator
from fastgmc.kernels.zoomout import Level
from fastgmc.linalg.smoothing import neighbour_average
from fastgmc.methods.job import Job, Stream
from fastgmc.methods.sgmc.descent import Descent, Score, descend
from fastgmc.methods.sgmc.levels import effective_levels
from fastgmc.methods.sgmc.objective import Evaluation, Objective, Point, SideTerms
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.start import Geometry, pattern_basis, resumed_start, starting_core
from fastgmc.methods.sgmc.steps import Accelerated, FixedStep, first_step
from fastgmc.methods.standard import Baseline, fit_baseline, no_baseline, with_empty_nodes_filled
from fastgmc.model.factors import Model

LIVE_COPIES = 12  # of the variables during a run: points, gradients and momentum
BLOW_UP = 1e4  # a caller's fixed step has diverged once the objective rises this many times
WAVER = 1.01  # a fixed step of our own choosing is halved as soon as it rises this much


@dataclass(frozen=True)
class Run:
    """A finished descent. Its estimate is ``baseline + scale * A C B^T``."""

    options: SGMC
    descent: Descent
    baseline: Baseline
    scale: float


class Problem:
    """The entries `data`, and any that are `held` out to score each step."""

    def __init__(
        self,
        job: Job,
        geometry: tuple[Geometry, Geometry],
        data: EntrySet,
        held: Observations | None = None,
    ) -> None:
        self.job, self.geometry, self.data, self.held = job, geometry, data, held
        self.graphs = geometry[0].graph, geometry[1].graph
        self.counts = data.counts(0), data.counts(1)
        self._baselines: dict[bool, Baseline] = {}
        self._pattern_bases: dict[tuple[int, int], np.ndarray] = {}
        self._packed: dict[tuple[bool | None, float], PackedEntries] = {}

    def run(self, options: SGMC) -> Run:
        """Descend from the start, with options in which only the step may be unset."""
        levels = effective_levels(options.zoomout, options.resolution, self.data.shape)
        self._require_memory(levels)
        baseline = self._baseline(options)
        scale = baseline.spread
        if options.signal_norm:
            scale *= sqrt(self.data.shape[0] * self.data.shape[1]) / options.signal_norm
        sides = self._side(options, levels, 0), self._side(options, levels, 1)
        # Each column of P or Q beyond the matrix's size stays zero, and so misses unit length by 1.
        padding = sum(
            side.orthogonality * (asked - kept)
            for side, asked, kept in zip(sides, options.resolution, levels[-1][:2], strict=True)
        )
        entries = self._entries(options, baseline, scale)
        objective = Objective(self.job.backend, entries, levels, sides, options.train, padding)
        start = objective(self._start(options, levels[-1], baseline, scale))
        step = options.learning_rate or first_step(objective, start)
        if not isfinite(start.value + step):
            raise InputError(OVERFLOW.format(self.job.backend.dtype))
        validate = self._validator(options, baseline, scale) if self.held else None
        limits = (validate, options.max_iter or 0, options.tol, self.job.monitor)

        if options.optimizer == "accelerated":
            descent = descend(objective, start, Accelerated(objective, step), *limits)
            return Run(replace(options, learning_rate=step), descent, baseline, scale)
        ceiling = BLOW_UP if options.learning_rate else WAVER
        while True:
            rule = FixedStep(objective, step, ceiling, floor=start.value / BLOW_UP)
            try:
                descent = descend(objective, start, rule, *limits)
                return Run(replace(options, learning_rate=step), descent, baseline, scale)
            except DivergenceError:
                if options.learning_rate:
                    raise
                step /= 2

    def model(self, run: Run) -> Model:
        """A run's estimate, in the caller's units."""
        host = self.job.host
        a, c, b = (host.array(self.job.backend.to_host(run.descent.point[name])) for name in "PCQ")
        # C goes into whichever factor leaves the two narrower.
        factors = [host.matmul(a, c), b] if c.shape[1] <= c.shape[0] else [a, host.matmul(b, c.T)]
        if run.options.standardize:
            factors = with_empty_nodes_filled(host, self.data, self.graphs, factors)
        left, right = (factor * sqrt(run.scale) for factor in factors)
        return Model.of(run.baseline.row_offsets, run.baseline.col_offsets, left, right)

    def _require_memory(self, levels: list[Level]) -> None:
        """Options are no use if the whole problem cannot take them, so a sample asks for that."""
        data, backend = self.job.sample_of or self.data, self.job.backend
        (m, n), (p, q, _) = data.shape, levels[-1]
        variables = LIVE_COPIES * (m * p + p * q + n * q) * backend.dtype.itemsize
        is_packed = bool(self._packed) and not self.job.sample_of
        backend.require_memory(
            variables + backend.gradient_bytes(data, q if len(levels) == 1 else p + q, is_packed),
            f"SGMC at resolution {p:,} x {q:,} on {len(data):,} entries",
        )

    def _baseline(self, options: SGMC) -> Baseline:
        if not options.standardize:
            return no_baseline(self.data)
        offsets = bool(options.offsets)
        if offsets not in self._baselines:
            self._baselines[offsets] = fit_baseline(self.job, self.data, self.graphs, offsets)
        return self._baselines[offsets]

    def _entries(self, options: SGMC, baseline: Baseline, scale: float) -> PackedEntries:
        """What the baseline leaves, in the kernels' layout. Only the latest is kept."""
        key = options.offsets, scale
        if key not in self._packed:
            self._packed.clear()
            data = self.data.relative() if options.standardize else self.data
            self._packed[key] = baseline.removed(data, scale).packed(self.job.backend)
        return self._packed[key]

    def _side(self, options: SGMC, levels: list[Level], axis: int) -> SideTerms:
        """The weights of the rows (axis 0) or the columns, as the objective takes them."""
        geometry, total = self.geometry[axis], sum(level.weight for level in levels)
        # Standardised weights are relative to the data term, whatever its entries and levels.
        unit = self.data.density * total if options.standardize else 1.0
        on_graph = 0.0 if geometry.graph is None else unit
        dirichlet = on_graph * options.dirichlet[axis]
        curvature = (
            self.counts[axis] / self.data.shape[1 - axis] + geometry.degree * dirichlet / total
        )
        return SideTerms(
            self.job.backend.array(curvature),
            geometry.laplacian,
            dirichlet,
            on_graph * options.diagonalization[axis],
            unit * options.orthogonality[axis],
        )

    def _start(self, options: SGMC, top: Level, baseline: Baseline, scale: float) -> Point:
        """The first A, C and B, at the resolution of the level `top`."""
        a, b = self._basis(options, 0, top.p), self._basis(options, 1, top.q)
        core = starting_core(self.job.host, options.init, a, b, baseline.removed(self.data, scale))
        if self.job.warm:
            triplets = self.job.warm.model.singular_triplets(
                baseline.row_offsets, baseline.col_offsets, scale
            )
            a, core, b = resumed_start(a, b, *triplets)
        return dict(zip("PCQ", map(self.job.backend.array, (a, core, b)), strict=True))

    def _basis(self, options: SGMC, axis: int, count: int) -> np.ndarray:
        """The first A (axis 0) or B, shape (n_nodes, count), with orthonormal columns."""
        if not options.standardize:
            return self.geometry[axis].paper_basis(count)
        smooth = self.geometry[axis].smooth_basis(count) if options.basis == "graph" else None
        if smooth is not None:
            return smooth
        if (axis, count) not in self._pattern_bases:
            rng = self.job.rng(Stream.COL_BASIS if axis else Stream.ROW_BASIS)
            backend = self.job.host.at_precision(self.job.backend.dtype)
            self._pattern_bases[axis, count] = pattern_basis(backend, self.data, axis, count, rng)
        return self._pattern_bases[axis, count]

    def _validator(
        self, options: SGMC, baseline: Baseline, scale: float
    ) -> Callable[[Evaluation], Score]:
        """A function that scores an iterate on the held-out entries."""
        assert self.held
        backend, held = self.job.backend, self.held
        rows, cols, offsets = backend.array(held.rows), backend.array(held.cols), baseline.at(held)
        targets, low, high = (
            backend.array((values - offsets) / scale)
            for values in (held.values, *self.job.value_range)
        )
        root_weights = backend.array(held.noise_scaled(np.ones(len(held))))
        fills = self._fills if options.standardize else (None, None)
        in_empty_node = (self.counts[0][held.rows] == 0) | (self.counts[1][held.cols] == 0)
        is_borrowed = backend.array(in_empty_node.astype(float))

        def validate(evaluation: Evaluation) -> Score:
            factors = (
                fill(factor) if fill else factor
                for fill, factor in zip(fills, (evaluation.left, evaluation.right), strict=True)
            )
            products = backend.sampled_product(rows, cols, *factors)
            if any(fills):
                # The model will trust the neighbours only as far as they prove right.
                borrowed = products * is_borrowed
                slope = backend.dot(borrowed, targets) / (backend.dot(borrowed, borrowed) + 1e-30)
                shrinkage = (abs(slope) - abs(slope - 1) + 1) / 2  # clipped to 0..1, on the device
                products -= (1 - shrinkage) * borrowed
            errors = products.clip(low, high) - targets
            errors *= root_weights
            return Score(scale * sqrt(float(backend.dot(errors, errors)) / len(held)), errors)

        return validate

    @cached_property
    def _fills(self) -> list[SparseOperator | None]:
        """Held-out entries of empty rows are judged as the model will predict them."""
        assert self.held
        return [
            self.job.backend.sparse(neighbour_average(side.graph, counts > 0))
            if side.graph is not None and not counts[self.held.index(axis)].all()
            else None
            for axis, (side, counts) in enumerate(zip(self.geometry, self.counts, strict=True))
        ]
