"""Netflix-size fits, eigenvectors of large graphs, a cold start, and what a cluster costs."""

import multiprocessing
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.sparse.linalg import eigsh

from benchmarks.peers.report import Row
from benchmarks.timing import median_seconds, step_seconds
from fastgmc import SGMC, Bayes, complete, datasets, graphs
from fastgmc.methods.sgmc import start as sgmc_start

SIZES = {"10M": ((48_000, 1_777), 10**7), "100M": ((480_000, 17_770), 10**8)}
# At width 32, which the default chooses here by itself.
METHODS = {'"sgmc-z"': SGMC(zoomout="auto", resolution=32), 'the default, which is "bayes"': "auto"}
TOLERANCE = 0.01
GIVE_UP = 4  # a baseline is stopped once it has taken this many times as long as fastgmc


class Fit(NamedTuple):
    seconds: float
    step: float
    peak: float
    """Bytes beyond what the process held before the call, the factors included."""
    rmse: float
    method: SGMC | Bayes


def scale() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder) / name for name in SIZES}
        for name, path in paths.items():
            _in_new_process(_generate, path, *SIZES[name])
        for label, method in METHODS.items():
            large = _in_new_process(_fit, paths["100M"], method)
            alike = method
            if method == "auto":  # with the same choices, whichever it would make on less data
                alike = replace(large.method, burn_in=10, n_samples=20)
            small = _in_new_process(_fit, paths["10M"], alike)
            print(large.method, file=sys.stderr)
            note = f"{large.seconds:.0f} s in all; RMSE {large.rmse:.4f}"
            yield Row(f"Peak memory, 100M entries, {label}", large.peak / 1e8, 40, 1, "B", note)
            for what, ours, tenth, limit, unit in (
                ("A step", large.step, small.step, 13, "s"),
                ("Memory", large.peak / 1e6, small.peak / 1e6, 11, "MB"),
            ):
                note = f"{ours / tenth:.1f} times that at 10M"
                yield Row(f"{what} at 100M, {label}", ours, limit * tenth, 1, unit, note)


def _generate(path: Path, shape: tuple[int, int], n_entries: int) -> None:
    with path.open("wb") as file:
        pickle.dump(datasets.ratings(shape, n_entries, rank=20), file, protocol=5)


def _fit(path: Path, method: object) -> Fit:
    with path.open("rb") as file:
        data = pickle.load(file)
    process, done, stamps = psutil.Process(), threading.Event(), {}
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.01):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    fit = data.complete(
        method=method,
        callback=lambda record: stamps.setdefault(record.run, []).append(time.perf_counter()),
    )
    seconds = time.perf_counter() - start
    done.set()
    step = float(np.median(np.diff(stamps[max(stamps)])))
    return Fit(seconds, step, peak - before, data.rmse(fit), fit.method)


def _in_new_process(work: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def spectrum() -> Iterator[Row]:
    for dimensions in (2, 3):
        graph = graphs.knn(np.random.default_rng(0).random((500_000, dimensions)))
        laplacian, start = graphs.laplacian(graph), time.perf_counter()
        values, vectors = graphs.spectrum(graph, 64, tol=TOLERANCE)
        ours = time.perf_counter() - start
        residual = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0).max()
        assert residual <= 1.01 * TOLERANCE * values[-1]
        times = {
            name: _eigsh_seconds(laplacian, values[-1], name == "shift-invert", GIVE_UP * ours)
            for name in ("SA", "shift-invert")
        }
        note = "; ".join(
            f"{name} {'stopped' if t is None else f'{t:.0f} s'}" for name, t in times.items()
        )
        baseline = min(t or GIVE_UP * ours for t in times.values())
        yield Row(
            f"64 eigenvectors, 500,000 points in {dimensions}-D", ours, baseline, 3, note=note
        )


def spectrum_share() -> Iterator[Row]:
    """Where it weighs most: few entries a node, no search, and a descent that ends early."""
    data, spent, solve = (
        datasets.ratings((500_000, 2000), 5 * 10**6),
        [],
        sgmc_start.lowest_spectrum,
    )

    def timed(*arguments):
        began = time.perf_counter()
        result = solve(*arguments)
        spent.append(time.perf_counter() - began)
        return result

    method = SGMC(resolution=64, dirichlet=0.3, basis="graph", offsets=False, signal_norm=40)
    with mock.patch.object(sgmc_start, "lowest_spectrum", timed):
        began = time.perf_counter()
        data.complete(method=method)
    seconds, work = (
        time.perf_counter() - began,
        "Eigenvectors in a fit, 500,000 x 2,000, 5M entries",
    )
    yield Row(work, sum(spent), seconds, 2, note="against the whole fit")


def _eigsh_seconds(laplacian, last: float, invert: bool, limit: float) -> float | None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_eigsh, (laplacian[:200, :200], last, invert))  # so that imports do not count
        try:
            return pool.apply_async(_eigsh, (laplacian, last, invert)).get(limit + 1)
        except multiprocessing.TimeoutError:
            return None


def _eigsh(laplacian, last: float, invert: bool) -> float:
    """Its tolerance is relative to each eigenvalue, so they are lifted to make it ours."""
    start = time.perf_counter()
    if invert:
        eigsh(laplacian.tocsc(), 64, sigma=-last / 100, tol=TOLERANCE)
    else:
        lifted = laplacian + 9 * last * sparse.eye_array(laplacian.shape[0])
        eigsh(lifted, 64, which="SA", tol=TOLERANCE / 10)
    return time.perf_counter() - start


def cold_start() -> Iterator[Row]:
    make = "r = np.random.default_rng(0); x = r.normal(size=(200, 3)) @ r.normal(size=(3, 200)); "
    make += "x += r.normal(size=x.shape); x[r.random(x.shape) < 0.8] = np.nan"

    def process(program: str) -> float:
        return median_seconds(
            lambda: subprocess.run([sys.executable, "-c", program], check=True), 5
        )

    exec(make, names := {"np": np})
    warm = median_seconds(lambda: complete(names["x"]))
    cold = process(f"import fastgmc, numpy as np; {make}; fastgmc.complete(x)")
    bound = 2 * process("import scipy.sparse.linalg") + warm
    yield Row(
        "Import and a first 200 x 200 completion", cold, bound, 1, note=f"warm fit {warm:.2f} s"
    )


def cluster() -> Iterator[Row]:
    """Two workers of one thread against one process of two, so the difference is all overhead."""
    method = SGMC(resolution=32, dirichlet=0, offsets=False, basis="pattern", signal_norm=40)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as workers, Client(workers) as client:
        for shape, count in (((1000, 600), 50_000), ((480_000, 17_770), 10**7), SIZES["100M"]):
            data = replace(datasets.ratings(shape, count), row_graph=None, col_graph=None)
            here = step_seconds(data, method, 10)
            with tempfile.TemporaryDirectory() as folder:
                paths = [f"{folder}/{k}" for k in range(3)]
                with dask.config.set(scheduler="synchronous"):
                    for path, part in zip(paths, data.train, strict=True):
                        da.to_npy_stack(path, da.from_array(part, 5 * 10**6, name=False))
                lazy = replace(data, train=tuple(map(da.from_npy_stack, paths)))
                there = step_seconds(lazy, method, 10, client=client)
            note = f"{1e9 * here / count:.1f} ns an entry in one process"
            yield Row(
                f"A step, {count:,} entries, {shape[0]:,} x {shape[1]:,}",
                there,
                here,
                None,
                note=note,
            )
