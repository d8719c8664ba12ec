"""The paths that large problems take, driven with small ones."""

import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from problems import BRIEF, QUICK, hide, smooth, triplets
from scipy import sparse

import fastgmc
from fastgmc import SGMC, Bayes, InputWarning, TooLargeError, complete, datasets, graphs, resources
from fastgmc.inputs import ordering
from fastgmc.inputs.matrix import read_matrix
from fastgmc.inputs.problem import read_inputs
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu import backend as cpu
from fastgmc.linalg import pattern
from fastgmc.methods.job import Job
from fastgmc.methods.sgmc import solver
from fastgmc.model.encoding import Encoding
from fastgmc.monitor import Monitor
from fastgmc.selection import holdout, subproblem

TRUTH, *GRAPHS = smooth((50, 40))
DATA = datasets.ratings((3000, 60), 36_000)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(subproblem, "ENTRIES", 8000)


@pytest.mark.parametrize("validation", ["entries", "blocks", "cols"])
@pytest.mark.parametrize("name", ["bayes", "sgmc", "sgmc-z", "gmc"])
def test_the_size_of_pieces_and_blocks_changes_nothing(name, validation, monkeypatch, rng):
    rows, cols, values = (np.tile(part, 2)[:1500] for part in triplets(hide(TRUTH, 0.5)))
    method = replace(QUICK, basis="pattern", zoomout=2) if name == "sgmc-z" else BRIEF[name]
    options = {"weights": rng.uniform(1, 3, 1500), "validation": validation, "dtype": "float64"}

    def estimate():
        with pytest.warns(InputWarning, match="repeats"):
            return complete((rows, cols, values), *GRAPHS, method=method, **options).to_dense()

    expected = estimate()
    monkeypatch.setattr("fastgmc.core.entries.PIECE", 1)
    monkeypatch.setattr(ordering, "SORTED_AT_ONCE", 200)
    monkeypatch.setattr(cpu, "ROW_BLOCK", 7)
    monkeypatch.setattr(pattern, "TALL", 5)
    np.testing.assert_allclose(estimate(), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_passes_over_entries_match_dense_algebra(seed, monkeypatch):
    monkeypatch.setattr("fastgmc.core.entries.PIECE", 1)
    rng = np.random.default_rng(seed)
    dense = hide(rng.normal(size=rng.integers(5, 30, 2)), 0.6, seed)
    weights, seen = rng.random(dense.shape), ~np.isnan(dense)
    data = read_matrix(dense, weights=weights)
    held = np.sort(rng.choice(len(data), 5, replace=False))
    kept = seen.copy()
    kept.flat[np.flatnonzero(seen)[held]] = False

    train, host = data.without(held), cpu.host_backend(2)
    for axis, matrix in enumerate((weights * kept, (weights * kept).T)):
        block = rng.normal(size=(matrix.shape[1], 1 + 9 * seed))
        np.testing.assert_allclose(train.product(host, axis, block), matrix @ block, atol=1e-12)
        np.testing.assert_array_equal(train.counts(axis), kept.sum(axis=1 - axis))
        nodes = rng.integers(len(matrix), size=4)
        np.testing.assert_array_equal(
            data.pattern_of(nodes, axis).toarray(), (seen.T if axis else seen)[nodes]
        )
    assert train.mean == pytest.approx(np.average(dense[kept], weights=weights[kept]))
    np.testing.assert_array_equal(
        train.take(train.where(lambda p: p.values > 0)).values, dense[kept & (dense > 0)]
    )
    before, found = data.search(*np.indices(dense.shape, np.int32).reshape(2, -1))
    np.testing.assert_array_equal(found, seen.ravel())
    np.testing.assert_array_equal(before, np.cumsum(seen) - seen.ravel())


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_the_kernels_reach_entries_past_2_to_the_31(cpu_backend, tmp_path):
    backend, far = choose_backends(cpu_backend, "float32", 1)[0], 2**31 + 5
    cols, values = (
        np.asarray(np.memmap(tmp_path / str(k), dtype, "w+", shape=far + 2))
        for k, dtype in enumerate((np.int32, np.float32))
    )
    cols[far:], values[far:], starts = [0, 1], [3, 5], np.array([far, far + 2])
    left, right = (backend.array(np.eye(1, backend.lanes).repeat(n, axis=0)) for n in (1, 2))
    grads = backend.zeros(*left.shape), backend.zeros(*right.shape)
    loss = backend.kernels.add_gradients(
        starts, cols, values, None, left, right, grads[0], 0, 1, grads[1]
    )
    assert (loss, grads[1][:, 0].tolist()) == (20, [-4, -8])
    backend.compiled.sparse_product(starts, cols, values, right, 0, left, 0, 1)
    assert left[0, 0] == 8
    lines, places = np.zeros(2, np.int32), np.empty(2, np.int64)
    backend.compiled.claim_places(lines, lines, 1, np.array([[far]]), places)
    assert places.tolist() == [far, far + 1]


@pytest.mark.parametrize(
    "method", [replace(BRIEF["bayes"], likelihood="ordinal"), replace(QUICK, max_iter=3, zoomout=2)]
)
def test_a_fit_needs_under_40_bytes_an_entry(method, monkeypatch):
    monkeypatch.setattr("fastgmc.core.entries.PIECE", 2**13)
    monkeypatch.setattr(holdout, "PLENTY", 1000)
    rng = np.random.default_rng(0)
    rows, cols = rng.permutation(np.argwhere(rng.random((1500, 1000)) < 0.25)).T
    entries = rows, cols, rng.integers(1, 6, len(rows)).astype(float)
    tracemalloc.start()
    complete(entries, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * len(rows)


@pytest.mark.parametrize("method", ["auto", Bayes(n_samples=40), "sgmc-z"])
def test_options_chosen_on_a_sample_do_as_well_and_repeat(method, monkeypatch):
    on_all, on_sample = [], []
    whole = DATA.complete(method=method, callback=on_all.append)
    monkeypatch.setattr(subproblem, "ENTRIES", 8000)
    fit = DATA.complete(method=method, callback=on_sample.append)
    assert on_sample[0] != on_all[0]
    assert DATA.rmse(fit) < 1.06 * DATA.rmse(whole)
    low, high = fit.predict_interval(*DATA.test[:2])
    assert np.mean((low <= DATA.test[2]) & (DATA.test[2] <= high)) == pytest.approx(0.9, abs=0.035)
    np.testing.assert_array_equal(DATA.complete(method=fit.method).to_dense(), fit.to_dense())


def sample(graph, **options):
    inputs, host = read_inputs(DATA.train, graph, shape=DATA.shape, **options), cpu.host_backend(1)
    return subproblem.sample_of(Job.of(inputs, Encoding(), host, host, 0, Monitor()))


@pytest.mark.usefixtures("small_samples")
def test_a_sample_keeps_edges_and_its_share_of_isolated_nodes():
    part = sample(sparse.block_diag([graphs.path(1000), sparse.csr_array((2000, 2000))]))
    kept = part.places[0] < part.job.data.shape[0]
    assert kept[:1000].mean() == pytest.approx(kept[1000:].mean(), abs=0.05)
    assert part.job.sides[0].graph.nnz > 0.8 * 2 * kept[:1000].sum()


@pytest.mark.usefixtures("small_samples")
def test_a_small_mask_is_not_cut_down_by_sampling():
    assert sample(None, validation=DATA.train[0] < 10) is None
    assert sample(None, validation=DATA.train[1] % 3 == 0)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("method", ["bayes", "sgmc"])
def test_a_stop_during_the_search_gives_the_samples_fit_and_says_so(method):
    with pytest.warns(InputWarning, match="rests on a sample"):
        fit = DATA.complete(method=method, callback=lambda record: record.iteration == 10)
    assert (fit.shape, fit.converged) == (DATA.shape, False)
    assert DATA.rmse(fit) < DATA.test[2].std()


def test_the_refit_is_skipped_only_if_no_row_was_held_out(monkeypatch):
    monkeypatch.setattr(solver, "NO_REFIT_FROM", 100)
    thin = np.arange(len(DATA.train[0])) % 200 == 0
    for mask, runs in ((thin, 1), (DATA.train[0] < 10, 2)):
        fit = DATA.complete(method=QUICK, validation=mask)
        assert len({record.run for record in fit.history}) == runs


def test_idle_rows_cost_nothing_and_are_average_ones():
    rows, cols, values = triplets(hide(TRUTH, 0.5))
    dense = complete((100 * rows, cols, values), shape=(5000, 40), method=QUICK).to_dense()
    np.testing.assert_allclose(
        dense[::100], complete((rows, cols, values), method=QUICK).to_dense()
    )
    np.testing.assert_allclose(dense[1], dense[::100].mean(axis=0))


@pytest.mark.usefixtures("small_samples")
def test_what_cannot_fit_is_refused_at_once_with_the_amount(monkeypatch):
    fit = DATA.complete(method=QUICK)
    monkeypatch.setattr(resources, "TRIFLE", 0)
    monkeypatch.setattr(resources, "free_memory", lambda: 1.3e6)
    steps = []
    for work in (
        fit.to_dense,
        fit.filled,
        lambda: graphs.spectrum(graphs.path(400), 50),
        *(
            lambda m=m: DATA.complete(method=m, callback=steps.append)
            for m in ("auto", "gmc", SGMC(resolution=64))
        ),
    ):
        with pytest.raises(TooLargeError, match=r"About \d.* of memory is needed"):
            work()
    assert not steps


@pytest.mark.parametrize(
    "method",
    [
        BRIEF["bayes"],
        Bayes(rank=31, burn_in=2, n_samples=11),
        SGMC(resolution=48, zoomout=8, max_iter=4),
        BRIEF["gmc"],
    ],
)
def test_the_estimate_is_near_the_real_need(method, monkeypatch):
    asked = []
    monkeypatch.setattr(cpu, "require_memory", lambda n_bytes, _: asked.append(n_bytes))
    data = datasets.ratings((6000, 500), 200_000)
    tracemalloc.start()
    fit = data.complete(method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(fit, fastgmc.Completion)
    assert 0.5 * peak < max(asked) < 2 * peak
