"""Similar rows in a narrow table, and the trees that find them."""

import numpy as np
import pytest
from problems import coverage, gap_rmse, hide, rms
from scipy.spatial import KDTree

from fastgmc import complete
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.linalg.forest import LEAST_LEAF, local_means

HOST = host_backend(1)


def test_a_tree_gives_each_point_the_mean_of_a_box_around_it(rng):
    """Its leaves are read off the estimates at the known points, which are all distinct."""
    points, targets = rng.random((200, 3), np.float32), rng.normal(size=200)
    found = local_means(HOST, points, targets, points, np.array([1]))
    for value in np.unique(found):
        leaf = found == value
        inside = ((points >= points[leaf].min(0)) & (points <= points[leaf].max(0))).all(axis=1)
        np.testing.assert_array_equal(inside, leaf)
        assert leaf.sum() >= LEAST_LEAF
        assert value == pytest.approx(targets[leaf].mean(), abs=1e-5)
    assert len(np.unique(found)) > 40


def test_points_that_cannot_be_told_apart_get_the_mean(rng):
    targets = rng.normal(size=50)
    found = local_means(HOST, np.ones((50, 2)), targets, np.zeros((3, 2)), np.arange(4))
    np.testing.assert_allclose(found, targets.mean(), atol=1e-6)


def test_the_trees_ignore_features_that_tell_nothing(rng):
    points = rng.uniform(-1, 1, (2000, 10))
    targets = np.abs(points[:, 0])
    found = local_means(HOST, points[:1500], targets[:1500], points[1500:], np.arange(20))
    nearest = KDTree(points[:1500]).query(points[1500:], 10)[1]
    assert rms(found - targets[1500:]) < 0.4 * rms(targets[nearest].mean(axis=1) - targets[1500:])


def test_a_table_with_an_interaction_beats_the_linear_model_and_keeps_its_coverage(rng):
    x, y, z = rng.uniform(-1, 1, (3, 6000))
    truth = np.column_stack([x, y, x * y, z, z**2]) + 0.03 * rng.normal(size=(6000, 5))
    observed = hide(truth, 0.85)
    fit, linear = complete(observed), complete(observed, method="copula")
    assert gap_rmse(fit, truth, observed) < 0.95 * gap_rmse(linear, truth, observed)
    shares = []
    for column in (2, 4):
        rows = np.flatnonzero(np.isnan(observed[:, column]))
        ours, theirs = (rms(x.predict(rows, column) - truth[rows, column]) for x in (fit, linear))
        assert ours < 0.75 * theirs
        shares.append(coverage(fit, rows, column, truth[rows, column]))
    # Each varies by 0.02 between seeds, about a mean of 0.915.
    assert min(shares) > 0.84
    assert np.mean(shares) < 0.96
