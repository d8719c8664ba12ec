"""What an untuned call promises."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from problems import QUICK, gap_rmse, hide, low_rank, smooth

import fastgmc
from fastgmc import complete


@pytest.fixture(scope="module")
def problem():
    truth, *graphs = smooth()
    return truth, hide(truth, 0.15), graphs


@pytest.fixture(scope="module")
def fit(problem):
    return complete(problem[1], *problem[2], method=QUICK)


@pytest.mark.parametrize("method", ["auto", "sgmc", "sgmc-z", "fm"])
def test_smooth_data_is_recovered_and_the_choices_reproduce_it(method, problem):
    truth, observed, graphs = problem
    fit = complete(observed, *graphs, method=method)
    assert gap_rmse(fit, truth, observed) < 0.2 * truth.std()
    runs = set()
    again = complete(observed, *graphs, method=fit.method, callback=lambda r: runs.add(r.run))
    np.testing.assert_array_equal(again.to_dense(), fit.to_dense())
    assert runs == {0}


def test_graphs_help_where_entries_are_few():
    truth, *graphs = smooth((300, 250))
    observed = hide(truth, 0.008)
    with_graphs, without = (complete(observed, *graphs, method=name) for name in ("sgmc", "dmf"))
    assert gap_rmse(with_graphs, truth, observed) < 0.6 * gap_rmse(without, truth, observed)
    np.testing.assert_array_equal(without.to_dense(), complete(observed, method="dmf").to_dense())


@pytest.mark.parametrize("method", ["auto", "sgmc", "sgmc-z"])
def test_low_rank_needs_no_graph(method):
    truth = low_rank((80, 60), 3)
    observed = hide(truth, 0.4)
    assert gap_rmse(complete(observed, method=method), truth, observed) < 0.02


def test_noise_is_not_fitted(rng):
    observed = hide(rng.normal(size=(80, 60)), 0.3)
    assert complete(observed).to_dense().std() < 0.2


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-3, 0), (1e6, 0), (-2, 1e5), (1e200, 0), (1e-200, 0)]
)
def test_units_do_not_matter(scale, shift, problem, fit):
    _, observed, graphs = problem
    scaled = complete(scale * observed + shift, *graphs, method=QUICK)
    np.testing.assert_allclose((scaled.to_dense() - shift) / scale, fit.to_dense(), atol=1e-3)


def test_a_graphs_scale_does_not_matter(problem, fit):
    _, observed, (rows, cols) = problem
    scaled = complete(observed, rows * 1e-30, cols * 1e30, method=QUICK)
    np.testing.assert_allclose(scaled.to_dense(), fit.to_dense(), atol=1e-3)


def test_the_seed_fixes_the_result(problem, fit):
    _, observed, graphs = problem
    same, other = (complete(observed, *graphs, method=QUICK, random_state=seed) for seed in (0, 1))
    np.testing.assert_array_equal(same.to_dense(), fit.to_dense())
    assert not np.array_equal(other.to_dense(), fit.to_dense())


def test_backends_and_thread_counts_agree(backend):
    truth, *graphs = smooth((700, 500))
    method = replace(QUICK, resolution=32, zoomout=(4, 4), max_iter=12)
    one, other = (
        complete(hide(truth, 0.1), *graphs, method=method, dtype="float64", **options).to_dense()
        for options in ({"n_threads": 1}, {"n_threads": 3, "backend": backend})
    )
    np.testing.assert_allclose(one, other, atol=1e-8)


@pytest.mark.parametrize("method", ["auto", "sgmc-z", "gmc"])
def test_empty_rows_and_columns_follow_their_neighbours(method, problem):
    truth, _, graphs = problem
    observed = hide(truth, 0.25)
    observed[:9], observed[:, :7] = np.nan, np.nan
    errors = complete(observed, *graphs, method=method).to_dense() - truth
    assert np.sqrt(np.mean(errors[:9] ** 2)) < 0.35 * truth.std()
    assert np.sqrt(np.mean(errors[:, :7] ** 2)) < 0.35 * truth.std()


@pytest.mark.parametrize("offsets", [True, False])
def test_an_empty_row_with_no_neighbours_is_an_average_row(offsets):
    observed = hide(low_rank() + np.arange(30), 0.6)
    observed[3] = np.nan
    dense = complete(observed, method=replace(QUICK, offsets=offsets)).to_dense()
    # The offsets are solved to a tolerance, on values that run up to 30.
    np.testing.assert_allclose(dense[3], np.delete(dense, 3, axis=0).mean(axis=0), atol=5e-3)


@pytest.mark.parametrize("method", ["auto", "sgmc", "sgmc-z", "dmf", "fm", "gmc", "nuclear"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2), (3, 5)])
def test_tiny_matrices(method, shape, rng):
    observed = hide(rng.normal(size=shape), 0.7)
    observed[0, 0] = 1
    graphs = [np.ones((size, size)) for size in shape]
    assert np.isfinite(
        complete(observed, *graphs, method=method, missing_values=()).to_dense()
    ).all()


def test_predict_to_dense_and_filled_agree(problem, fit):
    observed, dense = problem[1], fit.to_dense()
    seen = ~np.isnan(observed)
    np.testing.assert_allclose(
        fit.predict(np.arange(90)[:, None], np.arange(70)), dense, atol=1e-12
    )
    np.testing.assert_array_equal(fit.filled(), np.where(seen, observed, dense))
    assert fit.predict(3, 4) == pytest.approx(dense[3, 4])
    assert fit.predict([], []).shape == (0,)
    assert dense.dtype == fit.predict([0], [0]).dtype == np.float64


def test_unknown_positions(fit):
    dense = fit.to_dense()
    with pytest.raises(fastgmc.InputError, match="position 90, but the last one is 89"):
        fit.predict([90], [0])
    with pytest.raises(fastgmc.InputError, match="negative"):
        fit.predict([-1], [0], unknown="nan")
    np.testing.assert_allclose(fit.predict([0, 90], [0, 0], unknown="nan"), [dense[0, 0], np.nan])
    np.testing.assert_allclose(
        fit.predict([2**40, 5, 90], [2, 70, 70], unknown="fallback"),
        [dense[:, 2].mean(), dense[5].mean(), dense.mean()],
    )


def test_a_completion_pickles(fit):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).filled(), fit.filled())


def test_a_huge_matrix_is_never_formed():
    size = 700_000
    entries = np.array([0, 5, size - 1]), np.array([1, 2, size - 1]), np.array([1.0, 2.0, 3.0])
    fit = complete(entries, shape=(size, size), method=replace(QUICK, resolution=1, max_iter=1))
    assert np.isfinite(fit.predict(size - 1, size - 1))
    with pytest.raises(fastgmc.TooLargeError, match="GiB"):
        fit.to_dense()


def test_show_config(capsys):
    fastgmc.show_config()
    assert "compiled kernels" in capsys.readouterr().out
