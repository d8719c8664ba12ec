"""Factors, neighbours and the summary."""

import numpy as np
import pandas as pd
import pytest
from problems import BRIEF, QUICK, gap_rmse, hide, low_rank, neighbours, smooth

import fastgmc
from fastgmc import Bayes, InputError, complete

TRUTH, *GRAPHS = smooth((40, 30))
OBSERVED = hide(TRUTH, 0.5)


@pytest.mark.parametrize("name", ["bayes", "sgmc", "gmc"])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_factors_are_orthogonal_and_give_the_estimate(name, scale):
    fit = complete(scale * OBSERVED, *GRAPHS, method=BRIEF[name])
    rows, cols = fit.row_factors / np.sqrt(scale), fit.col_factors / np.sqrt(scale)
    np.testing.assert_allclose(rows @ cols.T, fit.to_dense() / scale, atol=1e-9)
    strengths = np.sort(np.diag(rows.T @ rows))[::-1]
    for factors in (rows, cols):
        np.testing.assert_allclose(factors.T @ factors, np.diag(strengths), atol=1e-9)


@pytest.mark.parametrize("axis", [0, 1])
def test_similar_is_the_correlation_of_the_centred_estimate(axis):
    frame = pd.DataFrame(OBSERVED).add_prefix("u", axis=0).add_prefix("f", axis=1)
    fit = complete(frame, method=QUICK)
    dense, labels = fit.to_dense().T if axis else fit.to_dense(), frame.axes[axis].to_numpy()
    correlations = np.corrcoef(dense - dense.mean(axis=0)) - 9 * np.eye(len(dense))
    found, scores = fit.similar(labels, k=4, axis=axis)
    np.testing.assert_allclose(scores, -np.sort(-correlations)[:, :4], atol=1e-9)
    np.testing.assert_array_equal(found[:, 0], labels[correlations.argmax(axis=1)])
    assert fit.similar(labels[0], k=1000, axis=axis)[0].shape == (len(labels) - 1,)
    with pytest.raises(InputError, match="does not know"):
        fit.similar("nobody", axis=axis)


def test_a_model_with_no_factors_finds_nothing_alike():
    fit = complete(OBSERVED, method=Bayes(rank=0, n_samples=5))
    assert fit.similar(0, 3)[1].tolist() == [0, 0, 0]
    assert fit.row_factors.shape == (40, 2)


def test_the_summary_tells_the_error_and_which_graph_matters(rng, tmp_path):
    truth, graph, _ = smooth((200, 80))
    values = truth + 0.2 * rng.normal(size=truth.shape)
    observed = hide(values, 0.6)
    fit = complete(observed, graph, neighbours(rng.random((80, 2))))
    summary = fit.summary()
    card = summary.gaps["scattered"]
    assert card.rmse == pytest.approx(gap_rmse(fit, values, observed), rel=0.1)
    assert card.rmse < card.remedy_rmse < 2 * card.rmse
    assert card.coverage == pytest.approx(0.9, abs=0.03)
    assert sum(summary.weights["scattered"].values()) == pytest.approx(1)
    assert summary.shares["row graph"] > 0.7 > 0.2 > summary.shares["column graph"]
    assert str(summary).splitlines()[3].startswith("scattered")
    fit.save(tmp_path / "fit")
    assert fastgmc.load(tmp_path / "fit").summary() == summary


def test_what_is_handed_out_cannot_change_the_fit():
    fit = complete(hide(low_rank((40, 30)), 0.5), *GRAPHS, method=QUICK)
    before = fit.filled(), fit.row_factors, fit.graphs[0].toarray()
    fit.observed.data[:], fit.observed.row[:], fit.row_factors[:], fit.graphs[0].data[:] = (
        0,
        0,
        0,
        0,
    )
    np.testing.assert_equal((fit.filled(), fit.row_factors, fit.graphs[0].toarray()), before)
