"""Inputs that broke other libraries, under every method and CPU backend."""

import multiprocessing
import signal
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import BRIEF, gap_rmse, hide, low_rank, smooth, triplets
from scipy import sparse

from fastgmc import GMC, SGMC, Bayes, InputError, InputWarning, complete

TRUTH, *GRAPHS = smooth((24, 18))
OBSERVED = hide(TRUTH, 0.5)


def with_options(method, *, rank, steps):
    """A method of `BRIEF` at this rank, for exactly this many steps."""
    if isinstance(method, SGMC):
        return replace(method, resolution=rank, max_iter=steps, tol=0, validation_fraction=0)
    if isinstance(method, GMC):
        return replace(method, nuclear=0.01, max_iter=steps, tol=0)
    return Bayes(rank=rank, n_samples=steps)


def test_a_rank_above_the_size(method_name, cpu_backend):
    method = with_options(BRIEF[method_name], rank=15, steps=50)
    fit = complete(hide(low_rank((10, 10)), 0.6), method=method, backend=cpu_backend)
    assert np.abs(fit.to_dense()).max() < 20


def test_exact_rank_one_over_thousands_of_steps(method_name, cpu_backend):
    truth = np.outer(np.linspace(1, 2, 12), np.linspace(1, 3, 10)).astype(np.float32)
    method = with_options(BRIEF[method_name], rank=4, steps=2000)
    fit = complete(observed := hide(truth, 0.7), method=method, backend=cpu_backend)
    assert fit.n_iter >= 2000 or fit.converged
    assert gap_rmse(fit, truth, observed) < 0.5 * truth.std()


@pytest.mark.parametrize("seed", [0, 5])
def test_a_few_huge_values(seed, complete_untuned):
    rng = np.random.default_rng(seed)
    truth = np.where(rng.random((50, 40)) < 0.01, rng.normal(660, 5, (50, 40)), 1)
    observed = hide(truth, 0.5, 100 + seed)
    of_the_mean = np.sqrt(np.mean((truth - np.nanmean(observed))[np.isnan(observed)] ** 2))
    assert gap_rmse(complete_untuned(observed), truth, observed) <= 1.02 * of_the_mean


def test_zeros_are_values(complete_untuned):
    observed = hide(np.add.outer(np.arange(12) % 3, np.zeros(16)) * 4, 0.7)
    rows, cols, values = triplets(observed)
    fit = complete_untuned(sparse.csr_array((values, (rows, cols)), observed.shape))
    assert (fit.filled()[0][~np.isnan(observed[0])] == 0).all()
    assert np.abs(fit.to_dense()[0]).max() < 1


def test_indices_past_32_bits_when_flattened(complete_briefly):
    last = 69_999
    entries = np.array([0, 5, last]), np.array([1, 2, last]), np.array([1.0, 2.0, 9.0])
    for observed in (entries, sparse.csr_array((entries[2], entries[:2]))):
        fit = complete_briefly(observed, shape=(last + 1, last + 1))
        assert (np.abs(fit.predict([last, 100], [last, 100]) - 4) < 8).all()
        assert fit.top_k(last, 3, candidates=[0, 1, last])[0].count() == 2


@pytest.mark.parametrize("values", [[1, 5, 2], [5, 1, 2]])
def test_a_repeat_is_averaged(values, complete_briefly):
    with pytest.warns(InputWarning, match="averaged"):
        assert complete_briefly(([0, 0, 1], [0, 0, 1], values)).filled()[0, 0] == 3


def test_labels_are_neither_text_nor_positions(complete_briefly):
    frame = pd.DataFrame({"user": [1, 2, 3, 1], "film": [10, 20, 30, 20], "stars": [1, 2, 3, 4]})
    fit = complete_briefly((frame.user, frame.film, frame.stars))
    with pytest.raises(InputError, match="'1' and 1 are different labels"):
        fit.predict("1", 10)
    with pytest.raises(InputError, match="such as 0; its own are like 10"):
        fit.predict(1, 0)


def test_an_empty_column_is_kept_and_filled(complete_briefly):
    observed = OBSERVED.copy()
    observed[:, [4, -1]] = np.nan
    filled = complete_briefly(observed).filled()
    assert filled.shape == observed.shape
    assert (np.abs(filled[:, [4, -1]] - TRUTH.mean()) < np.ptp(TRUTH)).all()


def test_top_k_of_a_huge_matrix_needs_little_memory(method_name, cpu_backend):
    """Ranking sees only the model, so a small fit that is grown by fold-in serves for all."""
    fit = complete(OBSERVED, method=BRIEF[method_name], backend=cpu_backend)
    fit = fit.fold_in(([9_999, 0], [0, 99_999], [1.0, 1.0]))
    tracemalloc.start()
    columns, _ = fit.top_k(np.arange(0, 10_000, 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert columns.shape == (1000, 10)
    assert peak < 0.25 * 8 * 1000 * 100_000


def test_a_flat_loss_stops(complete_untuned):
    steps = []
    fit = complete_untuned(hide(np.full((15, 12), 3.0), 0.5), callback=steps.append)
    np.testing.assert_allclose(fit.to_dense(), 3)
    assert fit.converged
    assert len(steps) < 1500


def fit_and_predict(complete):
    return complete(OBSERVED, *GRAPHS, n_threads=2).predict(0, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_fit_then_fork_then_fit(complete_briefly):
    expected = fit_and_predict(complete_briefly)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_predict, [complete_briefly]).get(60) == expected


def test_ctrl_c_ends_a_fit_within_a_step(complete_untuned):
    steps = []

    def press(record):
        steps.append(record)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            complete_untuned(OBSERVED, *GRAPHS, callback=press)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(steps) == 3


def test_read_only_memory_maps(complete_briefly, tmp_path):
    def mapped(array):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode="r")

    graph, expected = GRAPHS[0], complete_briefly(OBSERVED, GRAPHS[0]).filled()
    graph = sparse.csr_array(
        tuple(map(mapped, (graph.data, graph.indices, graph.indptr))), graph.shape
    )
    rows, cols, values = triplets(OBSERVED)
    listed = tuple(map(mapped, (rows.astype(np.int32), cols.astype(np.int32), values)))
    for observed in (mapped(OBSERVED), listed):
        np.testing.assert_array_equal(complete_briefly(observed, graph).filled(), expected)
