"""The SGMC family's speed against its baselines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.data import load
from benchmarks.paper_settings import TABLE_5
from benchmarks.peers import pytorch
from benchmarks.peers.report import Row
from benchmarks.timing import median_seconds, step_seconds, taking_turns
from fastgmc import SGMC, Completion, DivergenceError, kernels
from fastgmc.datasets import Dataset

BACKENDS = ("cython", "numba")


def kernel() -> Iterator[Row]:
    data, rng = load("ml1m"), np.random.default_rng(0)
    square = rng.standard_normal((2000, 2000), np.float32)
    peak = 2 * len(square) ** 3 / median_seconds(lambda: square @ square) / 1e9
    entries = {
        name: kernels.Entries(data.train, shape=data.shape, backend=name) for name in BACKENDS
    }
    for width in (32, 128, 256):
        left, right = (rng.standard_normal((size, width), np.float32) for size in data.shape)
        baseline = pytorch.masked_residual(data, left, right)
        ours = {
            backend: partial(kernels.masked_residual, entries[backend], left, right)
            for backend in BACKENDS
        }
        for work in ours.values():
            np.testing.assert_allclose(work()[2], baseline()[2], atol=1e-4 * abs(work()[2]).max())
        baseline_seconds, *times = taking_turns([baseline, *ours.values()])
        (fast, faster), (slow, slower) = sorted(zip(times, BACKENDS, strict=True))
        note = f"{6 * width * len(data.train[0]) / fast / 1e9:.0f} GFLOP/s; BLAS {peak:.0f}"
        yield Row(
            f"Masked residual, ML-1M, width {width}, {faster}", fast, baseline_seconds, 3, "s", note
        )
        yield Row(f"The same, {slower}", slow, fast, 1 / 1.5, note=f"against {faster}")


@cache
def _paper_step_seconds(name: str, method: SGMC) -> float:
    return median_seconds(pytorch.paper_step(load(name), method))


def steps() -> Iterator[Row]:
    for work, name, method, target in (
        ("SGMC-Z step, Flixster, Table 5", "flixster", TABLE_5["flixster", "sgmc-z"], 500),
        ("SGMC-Z step, ML-100K, Table 5", "ml100k", TABLE_5["ml100k", "sgmc-z"], 60),
        ("SGMC step, ML-100K, Table 5", "ml100k", TABLE_5["ml100k", "sgmc"], 25),
    ):
        yield Row(work, step_seconds(load(name), method), _paper_step_seconds(name, method), target)


def small_step() -> Iterator[Row]:
    data, method = load("ml100k"), replace(TABLE_5["ml100k", "sgmc"], resolution=200)
    baseline = pytorch.paper_step(data, method)
    turns = [(step_seconds(data, method, 60), median_seconds(baseline, 0.6)) for _ in range(5)]
    yield Row("SGMC step, ML-100K, 200 x 200", *np.median(turns, axis=0), 5)


def zoomout() -> Iterator[Row]:
    data = load("ml1m")
    plain = replace(TABLE_5["ml1m", "sgmc"], resolution=128, train="PCQ")
    for count in (8, 32, 128):
        levels = [(size, size, 1) for size in range(128 // count, 129, 128 // count)]
        seconds = step_seconds(data, replace(plain, zoomout=levels), 60)
        baseline = step_seconds(data, plain, 60)
        work, note = f"Zoomout step, ML-1M, 128 x 128, {count} levels", "against our one-level step"
        yield Row(work, seconds, baseline, 1 / 3, note=note)


def whole_call() -> Iterator[Row]:
    data = load("ml100k")
    seconds = median_seconds(lambda: data.complete(method="sgmc-z"))
    baseline = _paper_step_seconds("ml100k", TABLE_5["ml100k", "sgmc-z"])
    yield Row('Whole "sgmc-z" call, ML-100K', seconds, baseline, 1, note="against one dense step")


def evaluations() -> Iterator[Row]:
    for label, name, variant, init in (
        ("ML-100K, SGMC", "ml100k", "sgmc", "identity"),
        ("Flixster, SGMC", "flixster", "sgmc", "identity"),
        ("Flixster, SGMC-Z", "flixster", "sgmc-z", "projection"),
    ):
        data = load(name)
        method = replace(TABLE_5[name, variant], resolution=200, init=init, refit=False)
        fit = data.complete(method=replace(method, optimizer="accelerated", learning_rate=None))
        count, step, goal = _best_fixed_step(data, method, _errors(fit))
        work, note = f"Gradient evaluations, {label}, 200 x 200", f"to {goal:.4f}; step {step:.1e}"
        yield Row(work, _evaluations_to(goal, _errors(fit)), count, 10, "", note)


def _errors(fit: Completion) -> np.ndarray:
    return np.array([record.validation_rmse for record in fit.history])


def _evaluations_to(goal: float, errors: np.ndarray) -> float:
    return 2 + np.argmax(errors <= goal) if errors.min() <= goal else np.inf


def _best_fixed_step(data: Dataset, method: SGMC, ours: np.ndarray) -> tuple[float, float, float]:
    """Evaluations, step and goal for the best of the three longest steps that do not diverge.

    The goal is within 0.2% of the lowest validation error that both optimisers reach.
    """
    curves, step = {}, 1e-3
    while len(curves) < 3:
        with suppress(DivergenceError):
            fit = data.complete(
                method=replace(method, learning_rate=step, max_iter=1500, tol=0),
                callback=lambda record: record.validation_rmse <= ours.min(),
            )
            curves[step] = _errors(fit)
        step /= 2**0.5
    goal = 1.002 * max(ours.min(), min(curve.min() for curve in curves.values()))
    return *min((_evaluations_to(goal, curve), step) for step, curve in curves.items()), goal
