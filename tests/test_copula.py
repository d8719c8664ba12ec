"""The copula method and the warped likelihood, against dense algebra and quadrature."""

import numpy as np
import pytest
from problems import hide, low_rank, rms
from scipy import stats

from fastgmc import Copula, InputError, complete
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.linalg.normal import condition
from fastgmc.methods.copula.augmentation import draw_joint
from fastgmc.methods.copula.covariance import Joint, fit_joint
from fastgmc.model.likelihoods import Warped
from fastgmc.monitor import Monitor

HOST = host_backend(1)


def random_covariance(rng, n):
    root = rng.normal(size=(n, n + 2))
    return root @ root.T / n


def conditional(covariance, row):
    """The mean and covariance of a row's gaps, by the textbook's formula."""
    gap = np.isnan(row)
    weights = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
    return weights @ row[~gap], covariance[gap][:, gap] - weights @ covariance[~gap][:, gap]


@pytest.mark.parametrize("n", [1, 2, 7, 33])
def test_the_kernel_gives_the_conditional_distribution(n, rng):
    covariance = random_covariance(rng, n)
    rows = np.where(
        rng.random((40, n)) < np.linspace(0, 1, 40)[:, None], np.nan, rng.normal(size=(40, n))
    )
    filled, scatter = rows.copy(), np.zeros((n, n))
    found = condition(HOST, np.linalg.inv(covariance), filled, np.isnan(rows))
    for row, own, variances in zip(rows, filled, found.variances, strict=True):
        gap, (mean, spread) = np.isnan(row), conditional(covariance, row)
        np.testing.assert_allclose(own[gap], mean, atol=1e-9)
        np.testing.assert_allclose(variances[gap], spread.diagonal(), atol=1e-9)
        np.testing.assert_array_equal(own[~gap], row[~gap])
        scatter[np.ix_(gap, gap)] += spread
    np.testing.assert_allclose(found.scatter, scatter + filled.T @ filled, atol=1e-8)


def test_gaps_that_depend_on_other_values_do_not_bias_the_fit(rng):
    scores = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 20_000)
    is_gap = np.column_stack([np.zeros(len(scores), bool), scores[:, 0] > 0.3])
    monitor = Monitor()
    monitor.start_run()
    joint = fit_joint(HOST, scores * ~is_gap, is_gap, 1.0, Joint.independent(2), monitor)
    assert joint.converged
    np.testing.assert_allclose(joint.mean, 0, atol=0.05)
    np.testing.assert_allclose(joint.covariance, [[1, 0.7], [0.7, 1]], atol=0.07)


def test_the_chain_has_the_exact_posterior_of_a_whole_table(rng):
    scores, joint, draws = rng.normal(size=(20, 2)) @ [[1, 1], [0, 1]], Joint.independent(2), []
    for _ in range(3000):
        draws.append(joint := draw_joint(HOST, scores, np.zeros((20, 2), bool), 1.0, joint, rng))
    expected = (19 * np.cov(scores.T) + np.eye(2)) / (20 - 3)
    np.testing.assert_allclose(
        np.mean([x.covariance for x in draws], 0), expected, rtol=0.06, atol=0.03
    )
    np.testing.assert_allclose(
        np.cov([x.mean for x in draws], rowvar=False), expected / 20, rtol=0.2, atol=0.005
    )


def test_a_row_that_is_folded_in_gets_the_fitted_rows_answer(rng):
    observed = hide(rng.multivariate_normal(np.zeros(5), random_covariance(rng, 5), 300), 0.7)
    fit = complete(observed, method=Copula(shrinkage=1, warp=False))
    grown, gaps = fit.fold_in(observed[:50]), np.isnan(observed[:50]).nonzero()
    for ask in (grown.predict, grown.predict_interval):
        np.testing.assert_allclose(ask(gaps[0] + 300, gaps[1]), ask(*gaps), atol=1e-4)


def test_an_exact_relation_is_found(rng):
    parts = rng.random((300, 3)) * [1, 100, 30]
    truth = np.column_stack([parts, parts.sum(axis=1)])
    observed = np.where(rng.integers(8, size=(300, 1)) == np.arange(4), np.nan, truth)
    assert rms(((complete(observed).filled() - truth) / truth.std(axis=0))[:, 1:]) < 0.03


def test_a_short_table_is_shrunk(rng):
    assert complete(hide(rng.normal(size=(60, 25)), 0.8), method="copula").method.shrinkage >= 16


@pytest.mark.parametrize(
    ("observed", "options", "message"),
    [
        (low_rank((5, 300)), {}, "at most 256 columns"),
        (low_rank(), {"weights": np.ones((40, 30))}, "no weights"),
    ],
)
def test_its_limits_are_stated(observed, options, message):
    with pytest.raises(InputError, match=message):
        complete(hide(observed, 0.9), method="copula", **options)


SAMPLES = {
    "skewed": lambda rng: np.exp(rng.normal(size=5000)),
    "zeros": lambda rng: rng.gamma(1, 3, 5000) * (rng.random(5000) < 0.3),
    "counts": lambda rng: 1.0 * rng.poisson(1.5, 5000),
    "capped": lambda rng: rng.normal(size=5000).clip(-2, 1),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_warp_gives_back_its_sample_and_has_exact_moments(kind, rng):
    sample = SAMPLES[kind](rng)
    warp = Warped.matching(sample, stats.norm.ppf, 1.0, 1.0)
    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    assert warp.measure(normal).mean() == pytest.approx(sample.mean(), abs=0.03 * sample.std())
    np.testing.assert_allclose(warp.measure(warp.latent(sample)), sample, atol=1e-9)
    for mean, deviation in ((0, 1), (1.5, 0.3), (-1, 2)):
        measured = warp.measure(mean + deviation * normal)
        found = np.ravel(warp.moments(np.array([mean]), np.array([deviation])))
        np.testing.assert_allclose(found, [measured.mean(), measured.std()], atol=3e-3)
