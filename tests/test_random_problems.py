"""Seeded, awkward but valid problems must give finite answers. FASTGMC_PROBLEMS sets how many."""

import os
import warnings
from dataclasses import replace

import numpy as np
import pytest
from problems import QUICK

import fastgmc
from fastgmc import GMC, Bayes, complete, graphs

METHODS = [
    Bayes(n_samples=5, burn_in=12, validation_fraction=0),
    Bayes(n_samples=3, rank=2),
    replace(QUICK, max_iter=8),
    replace(QUICK, max_iter=8, zoomout=(1, 2), basis="pattern", orthogonality=1),
    GMC(nuclear=0.5, dirichlet=0.3, max_iter=10),
]
VALUES = [
    lambda rng, shape: rng.normal(size=shape),
    lambda rng, shape: rng.integers(1, 6, shape),
    lambda rng, shape: rng.random(shape) < 0.1,
    lambda rng, shape: np.full(shape, rng.integers(2)),
    lambda rng, shape: np.outer(*(rng.normal(size=size) for size in shape)),
    lambda rng, shape: np.add.outer(*(np.arange(size) for size in shape)),
    lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    lambda rng, shape: rng.normal(size=shape).clip(0, None),
]
GRAPHS = [
    lambda rng, size: None,
    lambda rng, size: np.zeros((size, size)),
    lambda rng, size: np.ones((size, size)),
    lambda rng, size: graphs.path(size),
    lambda rng, size: np.eye(size)[[0] * size],
    lambda rng, size: (
        (rng.random((size, size)) < 0.1) * 10.0 ** rng.integers(-30, 30, (size, size))
    ),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTGMC_PROBLEMS", 150))))
def test_answers_are_finite(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    shape = pick([1, 2, 3, 10, 45]), pick([1, 2, 5, 30])
    values = pick(VALUES)(rng, shape) * pick([1, 1, 1e-150, 1e150]) + pick([0, 0, 1e9])
    seen = rng.random(shape) < pick([0.03, 0.3, 0.9])
    seen[0, 0] = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastgmc.InputWarning)
        fit = complete(
            np.where(seen, values, np.nan),
            *(pick(GRAPHS)(rng, size) for size in shape),
            method=pick(METHODS),
            weights=pick([None, None, 10 ** rng.uniform(-6, 6, shape)]),
            validation=pick(["auto", "auto", "blocks", "rows", "cols"]),
            dtype=pick(["float32", "float64"]),
            missing_values=(),
        )
    low, high = fit.predict_interval(*np.indices(shape))
    fit.save(tmp_path / "fit")
    grown = fastgmc.load(tmp_path / "fit").fold_in(
        ([shape[0], 0], [0, shape[1]], [values[0, 0]] * 2)
    )
    assert np.isfinite([low, high]).all()
    assert (low <= high).all()
    assert np.abs(grown.to_dense()).max() <= 1e3 * np.abs(values).max() + 1e-90
    assert grown.top_k(0, 1)[1].shape == (1,)
