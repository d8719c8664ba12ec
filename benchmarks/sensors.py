"""Print the default's error on real series, given only a path for time, beside plain remedies.

With the argument "scale", print its time and memory on long generated series instead.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.data import data_folder
from fastgmc import complete, graphs

Case = tuple[str, np.ndarray, np.ndarray, np.ndarray, int]
"""A name; steps by stations as given, and in truth; the cells that are scored; a day's steps."""

MASKS = ("random_30", "random_70", "random_90", "days_30", "days_70", "blackout_30")
FEWEST_IN_STATION = 200  # test entries, for its own coverage to be shown


def cases() -> Iterator[Case]:
    folder = data_folder() / "sensors"
    with np.load(folder / "hangzhou.npz") as file:
        truth = np.where(file["flow"] > 0, file["flow"], np.nan).T
        for name in MASKS:
            hidden = file[name].T & np.isfinite(truth)
            yield f"Hangzhou, {name}, RMSE", np.where(hidden, np.nan, truth), truth, hidden, 108
    given, truth = (
        pd.read_csv(folder / f"aqi36_{name}.csv", index_col=0, parse_dates=True)
        for name in ("missing", "ground")
    )
    scored = (given.isna() & truth.notna()).to_numpy() & (given.index.month % 3 == 0).reshape(-1, 1)
    yield "AQI-36, MAE", given.to_numpy(), truth.to_numpy(), scored, 24


def line(name: str, given: np.ndarray, truth: np.ndarray, scored: np.ndarray, day: int) -> str:
    def error(estimates: np.ndarray) -> float:
        misses = np.abs(estimates - truth)[scored]
        return float(misses.mean() if name.endswith("MAE") else np.sqrt(np.mean(misses**2)))

    cells, errors, seconds, covered = scored.nonzero(), [], [], []
    for seed in range(3):
        start = time.perf_counter()
        fit = complete(given, graphs.path(len(given)), random_state=seed, progress=False)
        seconds.append(time.perf_counter() - start)
        low, high = fit.predict_interval(*cells)
        errors.append(error(fit.to_dense()))
        covered.append((low <= truth[cells]) & (truth[cells] <= high))
    counts, frame = scored.sum(axis=0), pd.DataFrame(given)
    by_station = np.bincount(cells[1], np.mean(covered, axis=0), len(counts)) / counts.clip(1)
    by_station = by_station[counts >= FEWEST_IN_STATION]
    linear = frame.interpolate(limit_direction="both").to_numpy()
    seasonal = frame.groupby(frame.index % day).transform("mean").fillna(frame.mean()).to_numpy()
    return (
        f"| {name} | {np.mean(errors):.2f}, {np.mean(seconds):.1f} s | {error(linear):.1f} | "
        f"{error(seasonal):.1f} | {np.mean(covered):.0%} | "
        f"{by_station.min():.0%} to {by_station.max():.0%} |"
    )


def long_series(n_steps: int) -> None:
    """Twenty sensors with a daily cycle, three shared drifts, noise of 0.2, gaps and outages."""
    rng, shape = np.random.default_rng(0), (n_steps, 20)
    drifts = lfilter([0.1], [1, -0.98], rng.normal(size=(n_steps, 3)), 0)
    truth = np.sin(np.arange(n_steps)[:, None] * np.pi / 12 + np.arange(20))
    truth += drifts @ rng.normal(size=(3, 20)) + rng.normal(0, 0.2, shape)
    hidden = (rng.random(shape) < 0.1) | (rng.random((n_steps // 50, 20)) < 0.05).repeat(50, 0)
    given, start = np.where(hidden, np.nan, truth), time.perf_counter()
    fit = complete(given, graphs.path(n_steps), progress=False)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rmse = np.sqrt(np.mean((fit.to_dense() - truth)[hidden] ** 2))
    print(f"| {n_steps:,} x 20 | {seconds:.1f} s | {peak / 1e6:.2f} GB | {rmse:.3f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["scale"]:
        print("| Steps by sensors | Time | Peak memory | RMSE |\n|" + " --- |" * 4, flush=True)
        for size in (100_000, 1_000_000):  # a process each, for its own peak
            process = multiprocessing.get_context("spawn").Process(target=long_series, args=[size])
            process.start()
            process.join()
    else:
        header = "Data | Default | Interpolation | Seasonal mean | 90% intervals hold | By station"
        print(f"| {header} |\n|" + " --- |" * 6)
        for case in cases():
            print(line(*case), flush=True)
