"""Timers shared by the benchmarks."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastgmc import SGMC
from fastgmc.datasets import Dataset

SETTLE = 0.3  # seconds for the previous contestant's idle threads to stop spinning
HARMLESS_STEP = 1e-12  # a step costs the same at any length, and this one cannot diverge


def median_seconds(work: Callable[[], object], budget: float = 1.5) -> float:
    """The median of as many calls as fit the budget, after one that is dropped if another fits."""
    time.sleep(SETTLE)
    times: list[float] = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 10 * budget):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:] or times))


def taking_turns(contestants: list[Callable[[], object]], rounds: int = 7) -> list[float]:
    """Each one's median time. Taking turns spreads a shared machine's slow spells evenly."""
    times = [[median_seconds(work, budget=0.3) for work in contestants] for _ in range(rounds)]
    return np.median(times, axis=0).tolist()


def step_seconds(data: Dataset, method: SGMC, steps: int = 30, **options) -> float:
    """The median time of one fixed step inside `complete`."""
    time.sleep(SETTLE)
    stamps: list[float] = []
    method = replace(
        method,
        optimizer="gd",
        learning_rate=HARMLESS_STEP,
        max_iter=steps,
        tol=0,
        validation_fraction=0,
    )
    data.complete(method=method, callback=lambda _: stamps.append(time.perf_counter()), **options)
    return float(np.median(np.diff(stamps)))
