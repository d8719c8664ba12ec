"""The plain remedies against dense algebra, and the blend against known answers."""

import numpy as np
import pytest
from gaps import neighbours_mean
from reference import laplacian, random_graph
from scipy import sparse

from fastgmc import graphs
from fastgmc.core.sides import SideInformation
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.linalg import interpolation
from fastgmc.model.gaps import Gap
from fastgmc.selection.metrics import log_loss, poisson_deviance, squared_error
from fastgmc.selection.weights import Ledger, best_weights, blend_weights

GRAPHS = {
    "uneven path": lambda rng: graphs.path(rng.random(40)),
    "two paths and a stray": lambda rng: sparse.block_diag(
        [graphs.path(25), graphs.path(14), [[0]]], format="csr"
    ),
    "random": lambda rng: sparse.csr_array(random_graph(40, rng, 0.15)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_interpolation_is_harmonic(name, rng, monkeypatch):
    monkeypatch.setattr(interpolation, "BLOCK_CELLS", 1)
    monkeypatch.setattr(interpolation, "REDUCTION", 1e-6)
    graph, units = sparse.csr_array(GRAPHS[name](rng)), 10.0 ** rng.integers(-9, 9, 20)
    signals, known = units * rng.normal(3, 1, (40, 20)), rng.random((40, 20)) < 0.3
    known[0] = True
    side, filled = SideInformation(40, graph), np.where(known, signals, np.nan)
    assert (side.path is None) == (name == "random")
    interpolation.interpolate(host_backend(1), side, filled, known)

    matrix = laplacian(graph.toarray()) + 1e-11 * np.eye(40)
    for signal, seen, found, unit in zip(signals.T, known.T, filled.T, units, strict=True):
        mean, expected = signal[seen].mean(), signal.copy()
        pushed = -matrix[~seen][:, seen] @ (signal[seen] - mean)
        expected[~seen] = mean + np.linalg.solve(matrix[~seen][:, ~seen], pushed)
        np.testing.assert_allclose(found / unit, expected / unit, atol=2e-3)


def test_the_neighbours_mean_uses_only_what_is_known(rng):
    graph, observed = (
        sparse.csr_array(1.0 * (random_graph(40, rng, 0.05) > 0)),
        rng.normal(size=(40, 9)),
    )
    known = rng.random(observed.shape) < 0.5
    observed[~known] = np.nan
    expected = np.where(known, observed, neighbours_mean(observed, graph))
    interpolation.average_neighbours(host_backend(1), SideInformation(40, graph), observed, known)
    np.testing.assert_allclose(observed, expected)


@pytest.mark.parametrize("metric", [squared_error, log_loss, poisson_deviance])
def test_the_true_mean_has_the_least_loss(metric):
    truth, estimates = 1.0 * (np.arange(1000) < 30), np.linspace(0, 1, 1001)
    assert estimates[metric(truth, estimates[:, None]).mean(axis=1).argmin()] == 0.03


@pytest.mark.parametrize("metric", [log_loss, poisson_deviance])
def test_never_costs_far_more_than_rarely(metric):
    truth = 1.0 * (np.arange(1000) < 10)
    assert metric(truth, np.zeros(1)).mean() > 1.9 * metric(truth, np.full(1, 0.01)).mean()


def ledger_of(errors, columns=0, kinds=Gap.SCATTERED, roughness=0.0):
    size = len(errors[0])
    ones, numbers = np.ones(size), np.arange(size)
    cells = np.array([numbers, columns + 0 * numbers])
    kinds = (kinds + 0 * numbers).astype(np.uint8)
    given = np.array(errors), 0 * ones, ones, ones, roughness * ones, kinds, numbers, ones
    return Ledger(*given, cells, cells[:0])


def test_independent_errors_are_weighted_by_their_precision(rng):
    errors = rng.normal(size=(3, 20_000)) * [[1], [2], [30]]
    weights = best_weights(ledger_of(errors), squared_error, rng)
    np.testing.assert_allclose(weights, [0.8, 0.2, 0], atol=0.051)


def test_a_rough_trial_gets_no_help_that_the_last_fit_will_not_need(rng):
    noise, rough, other = rng.normal(size=(3, 20_000)) * [[1], [0.3], [0.5]]
    errors = noise + rough, noise + other
    naive, informed = (
        best_weights(ledger_of(errors, roughness=x), squared_error, rng) for x in (0, 0.09 / 1.09)
    )
    assert (naive[1] > 0.15, informed[1]) == (True, 0)


def test_a_kind_or_a_column_gets_the_member_that_suits_it(rng):
    columns, kinds = rng.integers(8, size=8000), rng.choice([Gap.SCATTERED, Gap.ROW], 8000)
    sizes = np.where(kinds == Gap.ROW, [[9], [1]], [[1], [9]]).astype(float)
    sizes[:, columns == 5] = [[1e-3], [1e-5]]
    ledger = ledger_of(sizes * rng.normal(size=sizes.shape), columns, kinds)
    weights = blend_weights(ledger, squared_error, (1, 1), set(), rng)
    assert weights.lines.tolist() == [5]
    expected = [[0, 0, 1, 1, 1, 0], [1, 1, 1, 1, 1, 0]]
    np.testing.assert_allclose(weights.table[:, :, 1], expected, atol=0.06)


def test_a_member_that_is_often_exact_but_sometimes_far_off_wins_no_column(rng):
    """As interpolation is on a matrix of constant blocks."""
    columns, (lead, means, misses) = rng.integers(150, size=1200), rng.normal(size=(3, 1200))
    ledger = ledger_of([1e-3 * lead, means, misses * (rng.random(1200) < 0.05)], columns)
    assert not len(blend_weights(ledger, squared_error, (1, 1), set(), rng).lines)
