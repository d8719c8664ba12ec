"""Fits on a cluster of two processes, against the same fits in this one."""

import os
import pickle
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from problems import QUICK, hide, smooth, triplets
from scipy import sparse

import fastgmc
from fastgmc import SGMC, BackendError, InputError, InputWarning, complete, graphs, tune
from fastgmc.distributed import cluster, shuffle
from fastgmc.selection import subproblem

TRUTH, *GRAPHS = smooth((60, 45))
OBSERVED = hide(TRUTH, 0.25)
BRIEF = replace(QUICK, max_iter=6, offsets=False)
EXACTLY = {"dtype": "float64", "method": BRIEF}


def local_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages still need a port
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(n_workers=2) as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def frame():
    rows, cols, values = triplets(OBSERVED)
    frame = pd.DataFrame({"user": [f"u{row}" for row in rows], "film": 10 * cols, "stars": values})
    return frame.assign(trust=1.0 + rows % 3).sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def fit(client):
    return complete(chunked(OBSERVED), *GRAPHS, client=client, **EXACTLY)


def chunked(array):
    return da.from_array(array, chunks=(25, 30)[: array.ndim] if array.ndim > 1 else 300)


def columns(frame):
    return frame["user"], frame["film"], frame["stars"]


def assert_same(on_cluster, here):
    np.testing.assert_allclose(on_cluster.to_dense(), here.to_dense(), atol=1e-8)
    assert on_cluster.n_iter == here.n_iter


@pytest.mark.parametrize(
    "method",
    [
        replace(BRIEF, zoomout=(1, 2), offsets=True, basis="pattern"),
        replace(BRIEF, signal_norm=None, max_iter=2),
        SGMC(resolution=5, dirichlet=1, init=("projection", 2, 2), standardize=False, max_iter=4),
    ],
)
def test_a_dask_array_matches_one_process(method, client):
    options = EXACTLY | {"method": method}
    there = complete(chunked(OBSERVED), *GRAPHS, client=client, **options)
    here = complete(OBSERVED, *GRAPHS, **options)
    assert_same(there, here)
    np.testing.assert_allclose(there.predict_interval(3, 4), here.predict_interval(3, 4))


def test_a_frames_columns_carry_labels_weights_and_repeats(client, frame):
    frame = pd.concat([frame, frame[:7].assign(stars=1.0)], ignore_index=True)
    friends = graphs.from_edges(["u1", "u2", "newcomer"], ["u2", "u3", "u1"])
    lazy, fits = dd.from_pandas(frame, npartitions=3), []
    for source, options in ((lazy, {"client": client}), (frame, {})):
        with pytest.warns(InputWarning, match=r"repeats 7 position\(s\), such as \(u") as caught:
            fits.append(
                complete(columns(source), friends, weights=source.trust, **options, **EXACTLY)
            )
        assert len(caught) == 1
    assert_same(*fits)
    np.testing.assert_array_equal(fits[0].row_labels, fits[1].row_labels)


def test_columns_are_paired_by_position_though_the_index_restarts(client, frame, tmp_path):
    dd.from_pandas(frame, npartitions=3).to_csv(
        tmp_path / "*.csv", index=False, compute_kwargs={"scheduler": "sync"}
    )
    lazy = dd.read_csv(tmp_path / "*.csv")
    there = complete((lazy.user, lazy.film, client.persist(lazy.stars)), client=client, **EXACTLY)
    assert_same(there, complete(columns(frame), **EXACTLY))
    assert there.top_k("u1", exclude=(lazy.user, lazy.film))[0].shape == (10,)
    for stars in (lazy.stars[lazy.stars > 1], lazy.stars.repartition(npartitions=1)):
        with pytest.raises(InputError, match="from one frame"):
            complete((lazy.user, lazy.film, stars), client=client)


def test_idle_rows_are_left_out_there_too(client):
    rows, cols, values = triplets(OBSERVED)
    entries, options = (100 * rows, cols, values), EXACTLY | {"shape": (6000, 45)}
    assert_same(
        complete(tuple(map(chunked, entries)), client=client, **options),
        complete(entries, **options),
    )


def test_a_warm_start_is_used_unless_it_may_have_seen_what_is_held_out(fit, client):
    options = EXACTLY | {"warm_start": complete(hide(OBSERVED, 0.7, seed=1), method=BRIEF)}
    assert_same(
        complete(chunked(OBSERVED), client=client, **options), complete(OBSERVED, **options)
    )
    with pytest.warns(InputWarning, match="starts afresh"):
        assert_same(complete(OBSERVED, *GRAPHS, warm_start=fit, **EXACTLY), fit)


def test_flat_arrays_in_more_shards_than_workers(client, monkeypatch):
    monkeypatch.setattr(shuffle, "LARGEST_SHARD", 150)
    entries = triplets(OBSERVED.T)
    there = complete(tuple(map(chunked, entries)), client=client, **EXACTLY)
    assert_same(there, complete(entries, **EXACTLY))


@pytest.mark.parametrize("validation", ["auto", "cols", np.eye(60, 45, dtype=bool)])
def test_the_same_entries_are_held_out(validation, client):
    outages = TRUTH.copy()
    outages[18:36, ::2] = np.nan
    there = complete(chunked(outages), validation=validation, client=client, **EXACTLY)
    here = complete(outages, validation=validation, **EXACTLY)
    assert there.history[0].validation_rmse == pytest.approx(here.history[0].validation_rmse)


def test_a_large_problem_is_searched_on_the_same_sample(client, monkeypatch):
    monkeypatch.setattr(subproblem, "ENTRIES", 300)
    monkeypatch.setattr(subproblem, "PER_NODE", 1)
    options = EXACTLY | {"method": SGMC(max_iter=5)}
    there = complete(chunked(OBSERVED), *GRAPHS, client=client, **options)
    assert_same(there, complete(OBSERVED, *GRAPHS, **options))


def test_the_driver_never_gathers_the_entries(client, monkeypatch):
    fetched, gather = [], client.gather

    def counting(futures):
        fetched.append(len(pickle.dumps(results := gather(futures))))
        return results

    monkeypatch.setattr(client, "gather", counting)
    matrix = da.random.default_rng(0).random((1200, 900), chunks=300)
    fit = complete(da.where(matrix < 0.25, matrix, np.nan), client=client, method=BRIEF)
    entries = 16 * 0.25 * matrix.size
    assert max(fetched) < 0.06 * entries
    assert len(pickle.dumps(fit)) < 0.06 * entries


def test_a_worker_with_other_vectors_gives_the_same(cpu_backend, client, monkeypatch):
    options = EXACTLY | {"method": replace(BRIEF, resolution=9, zoomout=(2, 3), max_iter=3)}
    options["backend"] = cpu_backend
    monkeypatch.setenv("FASTGMC_INSTRUCTIONS", "baseline")  # here, but not on the workers
    assert_same(
        complete(chunked(OBSERVED), client=client, **options), complete(OBSERVED, **options)
    )


def test_the_result_is_the_model_alone(fit, tmp_path):
    fit.save(tmp_path / "fit")
    here = complete(OBSERVED, *GRAPHS, **EXACTLY)
    for model in (fit, fastgmc.load(tmp_path / "fit")):
        for ask in (model.filled, lambda: model.top_k(0), lambda: model.fold_in(([0], [0], [1]))):  # noqa: B023
            with pytest.raises(InputError, match="cluster"):
                ask()
        best = model.top_k([0, 5], 3, exclude=triplets(OBSERVED)[:2])[0]
        np.testing.assert_array_equal(best, here.top_k([0, 5], 3)[0])
        errors = model.fold_in(hide(TRUTH[:9], 0.5)).to_dense()[60:] - TRUTH[:9]
        assert errors.std() < 1.5 * (model.to_dense() - TRUTH).std()


def test_with_nothing_held_out_there_are_no_intervals(fit, client, tmp_path):
    options = EXACTLY | {"method": replace(BRIEF, validation_fraction=0), "warm_start": fit}
    again = complete(chunked(OBSERVED), *GRAPHS, client=client, **options)
    assert_same(again, complete(OBSERVED, *GRAPHS, **options))
    again.save(tmp_path / "fit")
    with pytest.raises(InputError, match="validation_fraction"):
        fastgmc.load(tmp_path / "fit").predict_interval(0, 0)


def test_the_current_client_is_used_and_without_one_dask_computes(client):
    with client.as_current():
        assert "cluster" in repr(complete(chunked(OBSERVED), **EXACTLY))
    np.testing.assert_array_equal(
        complete(chunked(OBSERVED), **EXACTLY).filled(), complete(OBSERVED, **EXACTLY).filled()
    )


def test_sparse_blocks_keep_their_zeros(client):
    matrix = sparse.csr_matrix((triplets(OBSERVED)[2].round(), triplets(OBSERVED)[:2]))
    lazy = da.from_array(matrix, chunks=25, asarray=False)
    assert_same(complete(lazy, client=client, **EXACTLY), complete(matrix, **EXACTLY))


@pytest.mark.parametrize(
    ("observed", "options", "message"),
    [
        (OBSERVED, {}, "must be Dask collections"),
        (chunked(OBSERVED), {"weights": np.ones(TRUTH.shape)}, "must be Dask collections"),
        (chunked(OBSERVED), {"weights": chunked(TRUTH[:9])}, "one shape"),
        (chunked(OBSERVED), {"method": "bayes"}, "does not run on a cluster"),
        (chunked(OBSERVED), {"method": "gmc"}, "does not run on a cluster"),
        (chunked(OBSERVED), {"client": "tcp://127.0.0.1:1"}, "client must be"),
        (chunked(OBSERVED), {"shape": (3, 3)}, "Leave shape out"),
        (chunked(OBSERVED), {"validation": chunked(TRUTH) > 1}, "NumPy or SciPy"),
        (chunked(OBSERVED[0]), {}, "2-D Dask array"),
        (dd.from_pandas(pd.DataFrame(OBSERVED), 2), {}, "three columns"),
        (chunked(OBSERVED * np.nan), {}, "no entries"),
        (chunked(np.eye(40)), {}, "missing_values=0"),
        (chunked(np.pad([[np.inf]], [(30, 0), (40, 0)])), {}, r"inf at \(30, 40\)"),
        ((chunked(np.array([0, -1])),) * 3, {}, "negative position"),
    ],
)
def test_bad_input_is_explained(observed, options, message, client):
    with pytest.raises(InputError, match=message):
        complete(observed, **{"client": client} | options)


def test_tune_runs_on_the_cluster(client):
    search = {"method": BRIEF, "grid": {"resolution": [2, 4]}, "folds": 2, "n_threads": 1}
    with joblib.parallel_config(backend="dask", client=client):
        there = tune.search(OBSERVED, *GRAPHS, n_jobs=-1, **search)
    here = tune.search(OBSERVED, *GRAPHS, **search)
    for remote, local in zip(there.results, here.results, strict=True):
        np.testing.assert_array_equal(remote.fold_rmse, local.fold_rmse)


def kill_a_worker(client, address=None):
    """A callback that ends one process in the middle of the descent, with no warning."""

    def callback(record):
        if (record.run, record.iteration) == (0, 2):
            victim = address or min(client.nthreads())
            os.kill(client.run(os.getpid, workers=[victim])[victim], 9)

    return callback


def test_a_fit_survives_the_loss_of_a_worker(client, frame):
    client.wait_for_workers(2)
    before, lazy = set(client.nthreads()), columns(dd.from_pandas(frame, npartitions=4))
    there = complete(lazy, client=client, callback=kill_a_worker(client), **EXACTLY)
    assert len(before - set(client.nthreads())) == 1
    assert_same(there, complete(columns(frame), **EXACTLY))


def test_entries_that_are_lost_for_good_give_a_clear_error(client):
    client.wait_for_workers(2)
    holder = min(client.nthreads())
    scattered = client.scatter(OBSERVED, workers=[holder], hash=False)
    lazy = da.from_delayed(scattered, OBSERVED.shape, float)
    with pytest.raises(BackendError, match="cannot compute them again"):
        complete(lazy, client=client, callback=kill_a_worker(client, holder), **EXACTLY)


def test_entries_that_come_out_differently_give_a_clear_error(client):
    client.wait_for_workers(2)
    unseeded = chunked(OBSERVED).map_blocks(lambda x: x + np.random.default_rng().random())
    with pytest.raises(BackendError, match="came out differently"):
        complete(unseeded, client=client, callback=kill_a_worker(client), **EXACTLY)


def test_a_client_that_is_closed_gives_a_clear_error(client):
    with (
        Client(client.cluster, set_as_default=False) as other,
        pytest.raises(BackendError, match="closed"),
    ):
        complete(chunked(OBSERVED), client=other, callback=lambda _: other.close(), **EXACTLY)


def test_a_cluster_without_workers_gives_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.1)
    monkeypatch.setattr(cluster, "POLL", 0.1)
    with (
        local_cluster(n_workers=0) as empty,
        Client(empty, set_as_default=False) as client,
        pytest.raises(BackendError, match="no worker"),
    ):
        complete(chunked(OBSERVED), client=client)


def test_columns_with_units_are_scaled_on_the_cluster(client):
    units = 10.0 ** (np.arange(45) % 7 - 3)
    observed = hide(np.exp(TRUTH), 0.7) * units
    observed[:, 3] = np.nan
    with pytest.warns(InputWarning, match="have no values"):
        far, near = (
            complete(x, GRAPHS[0], client=own, **EXACTLY)
            for x, own in ((chunked(observed), client), (observed, None))
        )
    assert far.summary().kinds == near.summary().kinds
    np.testing.assert_allclose(far.to_dense(), near.to_dense(), rtol=1e-6)
    assert (
        np.nanmax(np.abs(far.fold_in(observed[:2]).to_dense()[-2:] / units))
        < 2 * np.exp(TRUTH).max()
    )
    with pytest.raises(InputError, match="not modelled on a cluster"):
        complete(chunked(observed), kinds={0: "category"}, client=client, **EXACTLY)
