"""The default on every kind of gap: finite, calibrated, and never clearly behind the plain.

FASTGMC_GAP_PROBLEMS sets how many generated problems the property test takes.
"""

import json
import os
from dataclasses import asdict, replace

import gaps
import numpy as np
import pandas as pd
import pytest
from problems import coverage, gap_rmse, hide, low_rank, neighbours, rms, smooth
from sklearn.metrics import roc_auc_score

import fastgmc
from fastgmc import SGMC, Bayes, DivergenceError, complete, datasets, graphs
from fastgmc.methods.bayes.summary import Summary

SEEDS = range(int(os.environ.get("FASTGMC_GAP_PROBLEMS", 48)))
OVERFITTED_NOISE = 1709  # a short chain that loses to the means, and a long one that does too


@pytest.mark.filterwarnings("ignore:.* have no values")
@pytest.mark.parametrize("seed", sorted({*SEEDS, OVERFITTED_NOISE}))
def test_no_kind_of_gap_is_clearly_behind_a_plain_remedy(seed):
    problem = gaps.generate(seed)
    fit = complete(problem.observed, *problem.graphs, n_threads=1)
    estimate = fit.to_dense()
    low, high = fit.predict_interval(*np.indices(estimate.shape))
    assert (np.isfinite([estimate, low, high]) | problem.unknowable).all()
    assert not (np.maximum(low - estimate, estimate - high) > 1e-9 * (1 + abs(estimate))).any()
    assert problem.truth.min() < 0 or not (low < 0).any()
    found = list(gaps.comparisons(problem, estimate))
    assert [x for x in found if x.is_clearly_behind] == []
    # One empty column proves nothing by itself, but luck does not explain losing to them all.
    for kind in {x.kind for x in found}:
        assert min(x.ratio for x in found if x.kind == kind) < 2


def walks(rng, steps=600, sensors=10):
    return rng.normal(size=(steps, sensors)).cumsum(axis=0)


def interpolated(observed):
    return pd.DataFrame(observed).interpolate(limit_direction="both").to_numpy()


@pytest.mark.parametrize("method", ["auto", "bayes"])
@pytest.mark.parametrize("graph", [None, graphs.path(200)])
def test_rows_that_are_whole_or_empty(method, graph, rng):
    observed = walks(rng, 200)
    observed[70:90] = np.nan
    filled = complete(observed, graph, method=method).filled()[70:90]
    assert (
        np.abs(filled - np.nanmean(observed, axis=0)) < 2 * np.ptp(interpolated(observed), 0)
    ).all()


@pytest.mark.parametrize("gap", ["steps", "ends", "outages"])
def test_random_walks_are_filled_as_well_as_by_interpolation(gap, rng):
    truth = walks(rng, sensors=30)
    lost = np.zeros(truth.shape, bool)
    if gap == "steps":
        lost[rng.random(600) < 0.1] = True
    elif gap == "ends":
        lost[:8] = lost[-8:] = True
    else:
        lost = (rng.random((40, 30)) < 0.1).repeat(15, axis=0)
    observed = np.where(lost, np.nan, truth)
    fit = complete(observed, graphs.path(600))
    assert gap_rmse(fit, truth, observed) < 1.1 * rms((interpolated(observed) - truth)[lost])
    assert coverage(fit, *lost.nonzero(), truth[lost]) == pytest.approx(0.88, abs=0.11)


def test_each_kind_of_gap_has_its_own_intervals(rng):
    truth = walks(rng, 1500, 12)
    runs = (rng.random((30, 12)) < 0.12).repeat(50, axis=0)
    scattered = (rng.random(truth.shape) < 0.1) & ~runs
    fit = complete(np.where(runs | scattered, np.nan, truth), graphs.path(1500))
    for lost, margin in ((scattered, 0.05), (runs, 0.12)):
        assert coverage(fit, *lost.nonzero(), truth[lost]) == pytest.approx(0.9, abs=margin)
    assert {"scattered", "runs"} <= fit.summary().gaps.keys()


def test_stations_that_were_never_observed_follow_their_neighbours(rng):
    places, hours = rng.random((60, 2)), np.linspace(0, 4, 200)[:, None]
    truth = 50 + 10 * gaps.low_rank_field(rng, hours, places)
    observed, graph = hide(truth, 0.9), neighbours(places, 5)
    observed[:, ::5] = np.nan
    estimate = complete(observed, graphs.path(200), graph).to_dense()
    plain = gaps.neighbours_mean(observed.T, graph).T
    assert rms((estimate - truth)[:, ::5]) < 1.1 * rms((plain - truth)[:, ::5])


@pytest.mark.parametrize("axis", [0, 1])
def test_new_drugs_and_targets_are_ranked_by_their_graphs(axis):
    field, *pair = smooth((150, 100))
    truth = 1.0 * (field > np.quantile(field, 0.92))
    new = np.indices(truth.shape)[axis] % 5 == 0
    estimate = complete(np.where(new, np.nan, truth), *pair).to_dense()
    assert roc_auc_score(truth[new], estimate[new]) > 0.95


@pytest.mark.parametrize("method", ["auto", "bayes", "sgmc", "gmc"])
def test_a_useless_graph_does_not_harm_empty_rows(method, rng):
    truth = low_rank((300, 40), 3) + 0.3 * rng.normal(size=(300, 40))
    observed = hide(truth, 0.4)
    observed[:100] = np.nan
    with_graph, without = (
        rms((complete(observed, graph, method=method).to_dense() - truth)[:100])
        for graph in (neighbours(rng.random((300, 2)), 2), None)
    )
    assert with_graph < 1.03 * without


def test_new_films_are_not_taken_for_obscure_ones(rng):
    """Here the films that few have rated are bad ones."""
    quality = rng.normal(size=300)
    truth = 3 + quality + 0.5 * rng.normal(size=(400, 300))
    rated = rng.random(truth.shape) < 0.05 * np.exp(quality)
    new = rated & (np.arange(300) < 90)
    fit = complete(np.where(rated & ~new, truth, np.nan))
    assert fit.to_dense()[new].mean() == pytest.approx(truth[rated & ~new].mean(), abs=0.4)


def test_a_column_that_the_model_cannot_serve_gets_its_remedy(rng):
    truth = 1000 * (low_rank((500, 8)) + 0.3 * rng.normal(size=(500, 8)))
    truth[:, 3] = 1e-3 * rng.normal(size=500)
    observed = hide(truth, 0.8)
    lost = np.isnan(observed[:, 3])
    assert rms(complete(observed).to_dense()[lost, 3] - truth[lost, 3]) < 1.1 * rms(truth[lost, 3])


@pytest.mark.parametrize("method", ["auto", "bayes"])
@pytest.mark.parametrize(("share", "low", "high"), [(0.02, 0, 1), (0.005, 0, 1), (0.02, 7, -3)])
def test_rare_values_get_probabilities(method, share, low, high, rng):
    field = low_rank((500, 120)) / 2 + rng.normal(size=120) + rng.normal(size=(500, 120))
    rare = field > np.quantile(field, 1 - share)
    observed = hide(np.where(rare, high, low), 0.5)
    lost = np.isnan(observed)
    chances = (complete(observed, method=method).to_dense()[lost] - low) / (high - low)
    assert 0 <= chances.min() <= chances.max() <= 1
    assert chances.sum() / rare[lost].sum() == pytest.approx(1, abs=0.45)
    assert roc_auc_score(rare[lost], chances) > 0.8


def test_counts_that_are_mostly_zero_do_not_collapse(rng):
    counts = 1.0 * rng.poisson(np.exp(np.tanh(low_rank((400, 60))) * 2 - 3))
    observed = hide(counts, 0.5)
    lost = np.isnan(observed)
    assert complete(observed).filled()[lost].sum() / counts[lost].sum() == pytest.approx(
        1, abs=0.25
    )


@pytest.mark.parametrize("method", ["auto", "bayes", "sgmc", SGMC(refit=False)])
def test_options_passed_back_give_the_same_estimates_and_intervals(method, rng):
    observed = walks(rng, 200)
    observed[(rng.random((10, 10)) < 0.15).repeat(20, axis=0)] = observed[-3:] = np.nan
    graph, cells, runs = graphs.path(200), np.indices(observed.shape), set()
    first = complete(observed, graph, method=method)
    again = complete(observed, graph, method=first.method, callback=lambda r: runs.add(r.run))
    np.testing.assert_array_equal(again.to_dense(), first.to_dense())
    np.testing.assert_array_equal(again.predict_interval(*cells), first.predict_interval(*cells))
    assert len(runs) <= 1 + len(first.method.evidence.methods)


def test_options_passed_to_other_data_are_judged_anew(rng):
    first = complete(hide(low_rank((300, 10)) + rng.normal(size=(300, 10)), 0.8), graphs.path(300))
    truth = 1000 * walks(rng, 300)
    observed = np.where(rng.random((300, 1)) < 0.15, np.nan, truth)
    fit, lost = complete(observed, graphs.path(300), method=first.method), np.isnan(observed)
    assert gap_rmse(fit, truth, observed) < 1.1 * rms((interpolated(observed) - truth)[lost])
    assert coverage(fit, *lost.nonzero(), truth[lost]) == pytest.approx(0.9, abs=0.09)


def runs_of_sgmc(data):
    """Only its records have a held-out error."""
    runs = {}
    fit = data.complete(callback=lambda record: runs.update({record.run: record.validation_rmse}))
    return fit, sum(error is not None for error in runs.values())


def test_no_time_goes_on_other_methods_where_the_error_is_noise():
    fit, n_runs = runs_of_sgmc(datasets.ratings((300, 200), 15_000, noise=0.6))
    assert (type(fit.method), n_runs) == (Bayes, 0)


def test_sgmc_joins_in_where_only_the_graphs_reveal_the_signal():
    data = datasets.communities((300, 400), observed=0.006, wrong_edges=0.02)
    fit, n_runs = runs_of_sgmc(data)
    assert n_runs
    assert data.rmse(fit) < 1.15 * min(
        data.rmse(data.complete(method=x)) for x in ("bayes", "sgmc")
    )


def test_a_model_that_is_not_finite_is_never_returned(monkeypatch):
    model_of = Summary.model

    def spoiled(summary):
        model = model_of(summary)
        return replace(model, rows=replace(model.rows, noise=model.rows.noise * np.nan))

    monkeypatch.setattr(Summary, "model", spoiled)
    with pytest.raises(DivergenceError, match="not finite"):
        complete(hide(low_rank(), 0.5), method=Bayes(n_samples=2, validation_fraction=0))


@pytest.fixture(scope="module", params=["interpolation", "means"])
def blend(request):
    """One that is held as a table, and one that is held as factors."""
    rng = np.random.default_rng(5)
    if request.param == "means":
        observed, graph = hide(low_rank((150, 8)) * np.where(np.arange(8), 1e3, 0), 0.7), None
        observed += rng.normal(size=observed.shape) * np.where(np.arange(8), 300, 1e-3)
    else:
        observed, graph = hide(walks(rng, 150, 30), 0.7), graphs.path(150)
    observed[60:64] = np.nan
    fit = complete(observed, graph)
    assert fit.method.evidence.members
    return observed, fit


def test_every_call_gives_a_blends_one_estimate(blend, tmp_path):
    observed, fit = blend
    dense, cells = fit.to_dense(), np.indices(fit.shape)
    np.testing.assert_allclose(fit.predict(*cells), dense)
    best = np.sort(np.where(np.isnan(observed), dense, -np.inf))[:, -1]
    np.testing.assert_allclose(np.ma.filled(fit.top_k(np.arange(150), 1)[1], -np.inf)[:, 0], best)
    fit.save(tmp_path / "fit")
    for other in (fastgmc.load(tmp_path / "fit"), fit.fold_in(observed[:2])):
        np.testing.assert_allclose(other.predict_interval(*cells), fit.predict_interval(*cells))


def test_a_saved_blend_holds_no_observed_value(rng, tmp_path):
    """Past the end, interpolation repeats the last values exactly."""
    observed = walks(rng, 200)
    observed[-5:] = np.nan
    weights = rng.uniform(1, 1.1, observed.shape)  # so that Bayes leads, and needs interpolation
    complete(observed, graphs.path(200), weights=weights).save(tmp_path / "fit")
    with np.load(tmp_path / "fit") as archive:
        assert archive["estimate/correction"].any()
        assert not any(np.isin(observed, x).any() for x in archive.values() if x.dtype == float)


@pytest.mark.parametrize("change", ["adds a graph", "drops the graph", "follows bayes"])
def test_a_warm_start_keeps_the_floor(change, rng):
    truth = walks(rng, 300, 30)
    observed, graph = hide(truth, 0.5), graphs.path(300)
    method = "bayes" if change == "follows bayes" else "auto"
    earlier = complete(observed, None if change == "adds a graph" else graph, method=method)
    fit = complete(observed, None if change == "drops the graph" else graph, warm_start=earlier)
    plain = gaps.column_means(observed) if change == "drops the graph" else interpolated(observed)
    assert gap_rmse(fit, truth, observed) < 1.05 * rms((plain - truth)[np.isnan(observed)])


def test_options_that_carry_a_blend_are_still_plain_data(blend):
    method = blend[1].method
    assert type(method)(**json.loads(json.dumps(asdict(method)))) == method
    assert replace(method).evidence is None


def test_a_line_whose_few_held_out_values_are_zeros_is_not_taken_for_all_zeros(rng):
    observed = hide(1.0 * (low_rank((60, 30)) + rng.normal(size=(60, 30)) > 2.5), 0.9)
    assert np.mean(complete(observed).to_dense() == 0) < 0.02
