"""The CUDA backend. Tests that take `cupy` need a GPU, and run under `make gpu`."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from problems import QUICK, gap_rmse, hide, low_rank, smooth, triplets
from test_kernels import assert_close

from fastgmc import BackendError, TooLargeError, complete, datasets, kernels
from fastgmc.kernels.cuda import context
from fastgmc.kernels.cuda.backend import CudaBackend

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="where the tests have numba-cuda")


def run_apart(file):
    """The folder's stand-in for CuPy must not be seen by other tests."""
    assert find_spec("numba_cuda"), "install the dev extra"
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).parent / "cuda_checks" / file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@linux_only
def test_without_a_gpu_the_backend_runs_in_simulation():
    run_apart("check_simulated.py")


@linux_only
def test_without_a_gpu_every_kernel_compiles():
    run_apart("check_ptx.py")


@pytest.mark.parametrize("missing", ["cupy", "numba_cuda"])
def test_a_missing_package_is_named(missing, monkeypatch):
    monkeypatch.setattr(context, "find_spec", lambda name: name != missing)
    with pytest.raises(BackendError, match=rf"needs {missing}\..*\[cuda\]"):
        complete(hide(low_rank(), 0.5), backend="cuda")


@pytest.fixture
def cupy(request):
    if not request.config.getoption("gpu"):
        pytest.skip("needs --gpu")
    import cupy

    yield cupy
    cupy.get_default_memory_pool().set_limit(0)


@pytest.fixture(scope="module")
def ratings():
    return datasets.ratings((6000, 900), 400_000, hubs=3)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("width", [3, 32, 100, 256, 700])
def test_long_rows_match_the_cpu(ratings, width, rng):
    a, c, b = (rng.normal(size=(size, width)) / width**0.5 for size in (6000, width, 900))
    levels, weights = [(1, 2, 0.5), (width, width, 2)], 0.1 + rng.random(400_000)
    ours, theirs = (
        kernels.Entries(ratings.train, shape=ratings.shape, weights=weights, **options)
        for options in ({"backend": "cuda"}, {"dtype": "float64"})
    )
    for loss in (
        lambda entries: kernels.masked_residual(entries, a, b),
        lambda entries: kernels.zoomout_gradient(entries, a, c, b, levels),
    ):
        assert_close(loss(ours), loss(theirs), "float32")


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("method", ["auto", "sgmc", "sgmc-z", "dmf", "fm"])
def test_a_search_ends_as_well_as_on_the_cpu(method):
    truth, *graphs = smooth()
    observed = hide(truth + 0.1 * np.random.default_rng(1).normal(size=truth.shape), 0.3)
    observed[:5] = np.nan
    ours = complete(observed, *graphs, method=method, backend="cuda")
    theirs = complete(observed, *graphs, method="sgmc" if method == "auto" else method)
    assert gap_rmse(ours, truth, observed) < 1.2 * gap_rmse(theirs, truth, observed)


def test_threads_and_streams_give_one_answer(cupy, ratings):
    def fit(has_own_stream):
        with cupy.cuda.Stream(non_blocking=True) if has_own_stream else cupy.cuda.Stream.null:
            done = ratings.complete(method=replace(QUICK, zoomout="auto"), backend="cuda")
        return done.predict(*ratings.test[:2])

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(fit, [False, False, True, True])
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_input_may_be_on_the_device(cupy):
    from cupyx.scipy.sparse import csr_matrix

    truth, graph, _ = smooth((30, 20))
    observed = hide(truth, 0.5)
    expected = complete(observed, graph, method=QUICK, backend="cuda").to_dense()
    for given in (cupy.asarray(observed), tuple(map(cupy.asarray, triplets(observed)))):
        fit = complete(given, csr_matrix(graph), method=QUICK, backend="cuda")
        np.testing.assert_array_equal(fit.to_dense(), expected)


@pytest.mark.parametrize(("resolution", "zoomout"), [(2, None), (32, None), (128, "auto")])
def test_a_fit_needs_about_the_memory_that_it_asks_for(
    cupy, ratings, resolution, zoomout, monkeypatch
):
    method, asked = replace(QUICK, resolution=resolution, zoomout=zoomout, max_iter=5), []
    monkeypatch.setattr(CudaBackend, "require_memory", lambda _, size, __: asked.append(size))
    ratings.complete(method=method, backend="cuda")
    needed, pool = max(asked), cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + needed // 3)
    with pytest.raises(TooLargeError, match="GPU's memory ran out"):
        ratings.complete(method=method, backend="cuda")
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + needed * 5 // 4)  # the pool's blocks are not all full
    assert ratings.complete(method=method, backend="cuda").n_iter
