"""Run the CUDA backend on the stand-in for CuPy, with its kernels simulated."""

import gc
import pickle
from dataclasses import replace

import cupy
import numpy as np
import pytest
import simulator
from problems import QUICK, hide, smooth, triplets
from test_kernels import (
    assert_close,
    check_algebra,
    check_masked_residual,
    check_weights,
    check_zoomout,
)
from test_paper import WEIGHTS, check

from fastgmc import BackendError, TooLargeError, complete, kernels
from fastgmc.kernels.cuda import sparse, target
from fastgmc.kernels.cuda.backend import CudaBackend
from fastgmc.methods.sgmc import search


@pytest.fixture(autouse=True)
def small_device(monkeypatch):
    simulator.install(monkeypatch)
    monkeypatch.setattr(sparse, "SEGMENT", 11)
    monkeypatch.setattr(target, "MAX_BLOCKS", 2)


@pytest.fixture
def problem():
    truth, *graphs = smooth((9, 8))
    return hide(truth, 0.5), *graphs


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 64, 150, 300])
def test_kernels(dtype, width, rng):
    check_masked_residual(rng, (3, 26), width, dtype, backend="cuda")
    check_zoomout(rng, (22, 3), (width, 3), 4, dtype, backend="cuda")


def test_weights(rng):
    check_weights(rng, "cuda", (4, 7), 3)


def test_algebra(rng):
    check_algebra(rng, "cuda", 6)


def test_factors_may_be_views_that_are_not_aligned(rng):
    entries = kernels.Entries(np.ones((3, 2)), backend="cuda")
    left, right = rng.random((3, 4), np.float32), rng.random((2, 4), np.float32)
    shifted = cupy.asarray(np.append(left[0, 0], left))[1:]
    views = cupy.ndarray(shifted.numbers.reshape(3, 4)), cupy.asarray(right.T).T
    expected = kernels.masked_residual(entries, left, right)
    assert_close(kernels.masked_residual(entries, *views), expected)


@pytest.mark.parametrize(("zoomout", "stair_width"), [(None, 99), ((3, 2), 99), ((3, 2), 2)])
def test_descent_follows_the_paper(zoomout, stair_width, rng, monkeypatch):
    monkeypatch.setattr(CudaBackend, "stair_width", stair_width)
    check(rng, "cuda", steps=2, **WEIGHTS, resolution=(12, 5), zoomout=zoomout)


@pytest.mark.parametrize("validation", ["entries", "rows"])
def test_a_validated_fit_matches_the_cpu_and_repeats(problem, validation):
    method = replace(QUICK, zoomout=(2, 2), max_iter=3)
    fit, again, on_cpu = (
        complete(*problem, method=method, validation=validation, backend=name)
        for name in ("cuda", "cuda", "auto")
    )
    np.testing.assert_array_equal(fit.to_dense(), again.to_dense())
    np.testing.assert_allclose(fit.to_dense(), on_cpu.to_dense(), atol=1e-5)
    assert b"cuda" not in pickle.dumps(fit)
    assert b"cupy" not in pickle.dumps(fit)


@pytest.mark.parametrize(("zoomout", "most_calls"), [(None, 90), ((2, 2), 120)])
def test_a_step_makes_few_calls_and_waits_four_times(problem, zoomout, most_calls):
    seen = []
    complete(
        *problem,
        method=replace(QUICK, zoomout=zoomout, refit=False, max_iter=3),
        backend="cuda",
        callback=lambda _: seen.append((cupy.counts["calls"], cupy.counts["fetches"])),
    )
    calls, fetches = np.diff(seen[:3], axis=0).max(axis=0)
    assert calls <= most_calls
    assert fetches == 4


def test_device_input_is_accepted(problem):
    observed, graph, _ = problem
    expected = complete(observed, graph, method=QUICK)
    for given in (cupy.asarray(observed), tuple(map(cupy.asarray, triplets(observed)))):
        fit = complete(given, cupy.asarray(graph.toarray()), method=QUICK)
        assert fit.predict(cupy.asarray([3]), [4]) == expected.predict([3], [4])


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("status", 35, "driver is missing"),
        ("status", 100, "no NVIDIA GPU"),
        ("capability", "70", r"compute capability 7\.0, and CUDA 13 needs 7\.5"),
    ],
)
def test_an_unusable_card_is_named(trait, value, message, problem, monkeypatch):
    monkeypatch.setattr(cupy.card, trait, value)
    with pytest.raises(BackendError, match=message):
        complete(*problem, backend="cuda")


@pytest.mark.parametrize("bound", ["capacity", "limit"])
def test_the_callers_arrays_are_not_free_memory(bound, monkeypatch):
    monkeypatch.setattr(cupy.card, "capacity", 2**40)
    monkeypatch.setattr(cupy.card, bound, 4 * 2**30)
    monkeypatch.setattr(cupy.card, "used", 2 * 2**30)
    with pytest.raises(TooLargeError, match=r"3\.00 GiB .* but the GPU has room for 2\.00"):
        CudaBackend(np.dtype("float32")).require_memory(3 * 2**30, "a fit")


@pytest.mark.parametrize(("resolution", "zoomout"), [(1, None), (1, (1, 1)), (6, (2, 2))])
def test_the_memory_estimate_is_near_the_peak(resolution, zoomout, rng, monkeypatch):
    asked = []
    monkeypatch.setattr(CudaBackend, "require_memory", lambda _, size, __: asked.append(size))
    gc.collect()
    before = cupy.card.peak = cupy.card.used
    method = replace(QUICK, resolution=resolution, zoomout=zoomout, max_iter=3)
    method = replace(method, validation_fraction=0)
    complete(hide(rng.normal(size=(20, 12)), 0.5), method=method, backend="cuda")
    assert max(asked) / 2 < cupy.card.peak - before <= max(asked)


def test_running_out_of_memory_skips_a_candidate(problem, monkeypatch):
    gradients, refused = sparse.CudaEntries.gradients, []

    def only_if_narrow(self, left, right, weights=None):
        if left.shape[1] > 4:
            refused.append(left.shape[1])
            raise cupy.OutOfMemoryError("Out of memory allocating 9 bytes")
        return gradients(self, left, right, weights)

    monkeypatch.setattr(sparse.CudaEntries, "gradients", only_if_narrow)
    monkeypatch.setitem(search.LOW_RANK, "resolution", 2)
    method = replace(QUICK, resolution=None, max_iter=1)
    assert max(complete(*problem, method=method, backend="cuda").method.resolution) <= 4
    assert refused
    with pytest.raises(TooLargeError, match="GPU's memory ran out"):
        complete(*problem, method=replace(method, resolution=8), backend="cuda")
