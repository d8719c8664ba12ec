"""A whole GMC fit: choose unset weights along a warm-started path, then solve on all entries."""

from dataclasses import dataclass, replace
from itertools import islice
from math import inf, sqrt
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.errors import InputError
from fastgmc.graphs.smoothing import fill_unknown_nodes
from fastgmc.graphs.spectral import laplacian_of
from fastgmc.inputs.observations import Observations
from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.climb import Choice, climb
from fastgmc.methods.gmc.admm import Admm
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.holdout import generous_fraction
from fastgmc.methods.job import Fit, Job, Model, Stream, root_mean_square
from fastgmc.methods.standard import Baseline, fit_baseline, graphs_in_use

DENSE_ARRAYS = 18
# The nuclear weight is noise * nuclear * the least weight that would make the estimate 0. The
# Dirichlet weights are noise * rows and noise * cols, so that less noise relaxes all three.
_DIRICHLET = [0.0, 0.008, 0.03, 0.125, 0.5, 2.0, 8.0, 32.0, 128.0]
LADDERS: dict[str, list[Any]] = {
    "noise": [0.7, 0.5, 0.35, 0.25, 0.17, 0.07, 0.03, 0.01, 4e-3, 1.5e-3, 6e-4, 2e-4],
    "rows": _DIRICHLET,
    "cols": _DIRICHLET,
    "nuclear": [1.0, 0.5, 0.2, 0.05, 0.01],
    "offsets": [True, False],
}
START = {"noise": 0.5, "rows": 0.5, "cols": 0.5, "nuclear": 1.0, "offsets": True}
TRIAL_TOL, TRIAL_STEPS = 3e-3, 100
WORTHWHILE = 0.9995


@dataclass(frozen=True)
class _Trial:
    fit: Fit
    solver: Admm
    error: float


def fit_gmc(job: Job, options: GMC) -> Fit:
    problem = _Problem(job, options)
    settled = problem.settle(START)
    other = problem.settle(START | {"noise": 1.0})
    weights_given = (settled.nuclear, settled.dirichlet) == (other.nuclear, other.dirichlet)
    train, held = job.split(
        0 if weights_given else generous_fraction(options.validation_fraction, len(job.data))
    )
    if held is None:
        return problem.solve(settled, job.data).fit

    best: _Trial | None = None
    tried: set[GMC] = set()

    def improves(candidate: Choice) -> bool | None:
        nonlocal best, settled
        method = problem.settle(candidate)
        if best and method == settled:
            return None
        if (
            method in tried
            or (best and job.monitor.stopped)
            or not (method.nuclear or any(method.dirichlet))
        ):
            return False
        tried.add(method)
        rough = replace(
            method, tol=max(method.tol, TRIAL_TOL), max_iter=min(method.max_iter, TRIAL_STEPS)
        )
        trial = problem.solve(rough, train, held, best)
        if best and not trial.error < WORTHWHILE * best.error:
            return False
        best, settled = trial, method
        return True

    improves(START)
    climb(LADDERS, START, improves)
    assert best
    fit = best.fit if job.monitor.stopped else problem.solve(settled, job.data, start=best).fit
    return job.calibrated(fit, best.fit.model, train, held)


class _Problem:
    """Translates between the caller's matrix and the scaled, wide one that ADMM sees."""

    def __init__(self, job: Job, options: GMC) -> None:
        if not isinstance(job.backend, CpuBackend):
            raise InputError('GMC runs on the CPU only. Use backend="auto", or method="sgmc".')
        self.job, self.backend, self.options = job, job.backend, options
        m, n = job.data.shape
        self.backend.require_memory(
            DENSE_ARRAYS * m * n * self.backend.dtype.itemsize,
            f"GMC, which holds dense {m:,} x {n:,} arrays. "
            'method="auto" and "sgmc" need memory only for the observed entries',
        )
        self.graphs = graphs_in_use(job.graphs, options.use_graphs, options.standardize)
        self.order = slice(None, None, -1 if m > n else 1)
        self._baselines: dict[tuple[int, bool], Baseline] = {}
        self._ceilings: dict[bool, float] = {}
        if options.nuclear == 0 and not any(self._dirichlet(START)):
            raise InputError("With nuclear=0, GMC needs a graph with a dirichlet weight above 0.")

    def settle(self, choice: Choice) -> GMC:
        options = self.options
        offsets = options.standardize and (
            choice["offsets"] if options.offsets is None else options.offsets
        )
        nuclear = options.nuclear
        if nuclear is None:
            nuclear = choice["noise"] * choice["nuclear"] * self._ceiling(offsets)
        return replace(options, nuclear=nuclear, dirichlet=self._dirichlet(choice), offsets=offsets)

    def solve(
        self,
        method: GMC,
        data: Observations,
        held: Observations | None = None,
        start: _Trial | None = None,
    ) -> _Trial:
        job, baseline = self.job, self._baseline(data, bool(method.offsets))
        observed = data.coo((data.values - baseline.at(data)) / baseline.spread)
        observed = observed if self.order.step == 1 else observed.T
        weights = (
            data.weighted(np.ones(len(data)))
            if method.standardize or data.weights is None
            else data.weights
        )
        if start and start.fit.method.offsets == method.offsets:
            solver = start.solver.fork()
            solver.observe(observed, weights)
        else:
            laplacians = [
                sparse.csr_array((size, size)) if graph is None else laplacian_of(graph)
                for graph, size in zip(self.graphs, data.shape, strict=True)
            ][self.order]
            solver = Admm(
                self.backend,
                observed,
                weights,
                (laplacians[0], laplacians[1]),
                job.rng(Stream.ROW_BASIS),
            )
            if job.warm:
                u, s, v = job.warm.model.singular_triplets(
                    baseline.row_offsets, baseline.col_offsets, baseline.spread
                )
                left, right = (u * s, v)[self.order]
                solver.y[:] = left @ right.T

        # Unstandardised values are scaled too, to suit float32; that changes the weights alike.
        unit = 1.0 if method.standardize else baseline.spread
        share = data.density if method.standardize else 1.0
        rows, cols = (share * weight for weight in method.dirichlet[self.order])
        iterates = solver.iterate((method.nuclear or 0) / unit, (rows, cols))
        history, error, converged = job.monitor.start_run(), inf, False
        factors = [np.zeros((size, 0)) for size in observed.shape]
        for count, iterate in enumerate(islice(iterates, method.max_iter), start=1):
            factors = [iterate.left, iterate.right]
            if held:
                left, right = (self.backend.adopt(factor) for factor in factors[self.order])
                estimate = baseline.spread * self.backend.sampled_product(
                    held.rows, held.cols, left, right
                ).astype(float)
                estimate = (estimate + baseline.at(held)).clip(*job.value_range)
                error = root_mean_square(held.weighted(estimate - held.values, 0.5))
            job.monitor.record(
                count, iterate.objective * unit * unit, error if held else None, iterate.rho
            )
            converged = iterate.residual <= method.tol
            if converged or job.monitor.stopped:
                break
        model = self._model(method, data, baseline, factors[self.order])
        return _Trial(Fit(model, method, tuple(history), len(history), converged), solver, error)

    def _model(
        self, method: GMC, data: Observations, baseline: Baseline, factors: list[np.ndarray]
    ) -> Model:
        host = self.job.host
        for axis, factor in enumerate(factors):
            factor = host.array(factor) if factor.size else host.zeros(len(factor), 1)
            if method.standardize:
                factor = fill_unknown_nodes(host, self.graphs[axis], factor, data.counts(axis) > 0)
            factors[axis] = factor * sqrt(baseline.spread)
        return Model(baseline.row_offsets, baseline.col_offsets, factors[0], factors[1])

    def _dirichlet(self, choice: Choice) -> tuple[float, ...]:
        weights = []
        for axis, graph in enumerate(self.graphs):
            if graph is None:
                weights.append(0.0)
            elif self.options.dirichlet:
                weights.append(self.options.dirichlet[axis])
            else:
                unit = self.job.data.density * graph.shape[0] / graph.sum()
                weights.append(
                    choice[("rows", "cols")[axis]]
                    * choice["noise"]
                    * (1 if self.options.standardize else unit)
                )
        return tuple(weights)

    def _baseline(self, data: Observations, offsets: bool) -> Baseline:
        if not self.options.standardize:
            scale = root_mean_square(data.values) or 1.0
            return Baseline(np.zeros(data.shape[0]), np.zeros(data.shape[1]), scale)
        if (len(data), offsets) not in self._baselines:
            self._baselines[len(data), offsets] = fit_baseline(self.job, data, self.graphs, offsets)
        return self._baselines[len(data), offsets]

    def _ceiling(self, offsets: bool) -> float:
        """The observed matrix's largest singular value, roughly, in the units of `nuclear`."""
        if offsets not in self._ceilings:
            data = self.job.data
            baseline = self._baseline(data, offsets)
            matrix = data.csr(data.weighted((data.values - baseline.at(data)) / baseline.spread))
            vector = self.job.rng(Stream.COL_BASIS).standard_normal(data.shape[1])
            for _ in range(20):
                vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
            largest = sqrt(np.linalg.norm(vector)) or 1.0
            self._ceilings[offsets] = largest * (1 if self.options.standardize else baseline.spread)
        return self._ceilings[offsets]
