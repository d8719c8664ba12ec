"""Seeded, awkward problems. FASTGMC_PROBLEMS sets how many of each kind.

Valid ones must give finite answers, and invalid ones our own error, which names the fault.
"""

import os
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import BRIEF, QUICK, triplets
from scipy import sparse

import fastgmc
from fastgmc import Bayes, InputError, complete, graphs

SEEDS = range(int(os.environ.get("FASTGMC_PROBLEMS", 200)))
EXACT_ON_HELD_OUT = 8719  # a rare kind: all zeros but one, and no error to scale anything by

METHODS = [
    Bayes(n_samples=5, burn_in=12, validation_fraction=0),
    Bayes(n_samples=3, rank=2),
    replace(QUICK, max_iter=8, zoomout=(1, 2), basis="pattern", orthogonality=1),
    *(method for name, method in BRIEF.items() if name != "auto"),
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
FORMS = [
    lambda dense: dense,
    lambda dense: np.ma.masked_invalid(dense),
    lambda dense: sparse.coo_array((triplets(dense)[2], triplets(dense)[:2]), dense.shape),
    lambda dense: tuple(part[::-1] for part in triplets(dense)),
    lambda dense: pd.DataFrame(dense),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def valid_problem(rng):
    """The whole matrix, and arguments for `complete` in which `observed` is still dense."""
    shape = pick(rng, [1, 2, 3, 10, 45]), pick(rng, [1, 2, 5, 30])
    values = pick(rng, VALUES)(rng, shape) * pick(rng, [1, 1, 1e-150, 1e150]) + pick(
        rng, [0, 0, 1e9]
    )
    seen = rng.random(shape) < pick(rng, [0.03, 0.3, 0.9])
    seen[0, 0] = True
    return values, {
        "observed": np.where(seen, values, np.nan),
        "row_graph": pick(rng, GRAPHS)(rng, shape[0]),
        "col_graph": pick(rng, GRAPHS)(rng, shape[1]),
        "shape": shape,
        "method": pick(rng, list(BRIEF) if rng.random() < 0.05 else METHODS),  # names are slow
        "weights": pick(rng, [None, None, 10 ** rng.uniform(-6, 6, shape)]),
        "validation": pick(rng, ["auto", "auto", "blocks", "rows", "cols"]),
        "backend": pick(rng, ["cython", "numba"]),
        "dtype": pick(rng, ["float32", "float64"]),
        "missing_values": (),
    }


def complete_in_any_form(rng, observed, **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastgmc.InputWarning)
        is_matrix = (
            isinstance(observed, np.ndarray) and observed.ndim == 2 and observed.dtype == float
        )
        finite = is_matrix and not np.isinf(observed).any()
        return complete(pick(rng, FORMS)(observed) if finite else observed, **arguments)


@pytest.mark.parametrize("seed", sorted({*SEEDS, EXACT_ON_HELD_OUT}))
def test_valid_problems_give_finite_answers(seed, tmp_path):
    rng = np.random.default_rng(seed)
    values, arguments = valid_problem(rng)
    fit, shape = complete_in_any_form(rng, **arguments), values.shape
    low, high = fit.predict_interval(*np.indices(shape))
    fit.save(tmp_path / "fit")
    grown = fastgmc.load(tmp_path / "fit").fold_in(
        ([shape[0], 0], [0, shape[1]], [values[0, 0]] * 2)
    )
    # Only an empty line with units of its own may go without an answer.
    is_gap, scales = np.isnan(arguments["observed"]), fit.summary().scales
    is_excused = is_gap.all(axis=int(scales == "rows"), keepdims=True) & (scales != "shared")
    assert (np.isfinite([low, high]) | is_excused).all()
    assert (np.isfinite(np.asarray(fit.draws(1)[0], float)) | is_excused).all()
    assert not (low > high).any()
    assert np.nanmax(np.abs(grown.to_dense())) <= 1e3 * np.abs(values).max() + 1e-90
    assert grown.top_k(0, 1)[1].shape == (1,)


def spoiled(rng, array, value):
    """With `value` in one place where there was a number."""
    array = np.array(array, np.result_type(array, np.array(value)))
    array.flat[pick(rng, np.flatnonzero(array == array))] = value
    return array


def listed(rng, observed, part, value):
    entries = list(triplets(observed))
    entries[part] = spoiled(rng, entries[part], value)
    return tuple(entries)


def graph(rng, size, value):
    return pick(rng, [np.asarray, sparse.csr_array])(spoiled(rng, np.ones((size, size)), value))


def faults(rng, x):
    """The words that the error must hold, and the arguments that are at fault."""
    (m, n), seen = x.shape, ~np.isnan(x)
    return [
        ("must be finite", {"observed": spoiled(rng, x, pick(rng, [np.inf, -np.inf, 1e305]))}),
        ("array of numbers", {"observed": spoiled(rng, x, "n/a")}),
        ("real numbers", {"observed": spoiled(rng, x, 1j)}),
        ("must be a matrix", {"observed": pick(rng, [x.ravel(), x[None]])}),
        ("no entries", {"observed": x * np.nan}),
        ("no entries", {"weights": np.zeros((m, n))}),
        ("no entries", {"missing_values": np.unique(x[seen])}),
        ("negative position", {"observed": listed(rng, x, rng.integers(2), -rng.integers(1, 9))}),
        (
            "no whole position",
            {"observed": listed(rng, x, rng.integers(2), pick(rng, [0.5, np.nan]))},
        ),
        ("the last one is", {"observed": listed(rng, x, 0, m + pick(rng, [0, 2**32]))}),
        ("one length", {"observed": (*triplets(x)[:2], np.ones(seen.sum() + 1))}),
        ("repeats", {"observed": tuple(np.tile(p, 2) for p in triplets(x)), "duplicates": "error"}),
        ("shape", {"shape": pick(rng, [(m, 0), (m, n, 1), (m, n + 0.5), m])}),
        ("row_graph has NaN or inf", {"row_graph": graph(rng, m, pick(rng, [np.nan, np.inf]))}),
        ("col_graph has negative", {"col_graph": graph(rng, n + 3, -1.0)}),
        ("row_graph has .* nodes", {"row_graph": graphs.path(m + rng.integers(1, 5))}),
        ("col_graph must be a square", {"col_graph": np.ones((n, n + 1))}),
        ("like a Laplacian", {"row_graph": graphs.laplacian(graphs.path(m + 1))}),
        ("row_graph has", {"row_graph": graphs.from_edges(["a"], ["b"])}),
        ("weights must be", {"weights": spoiled(rng, x * 0, pick(rng, [-1, np.inf, np.nan]))}),
        ("weights has shape", {"weights": np.ones((m + 1, n + 1))}),
        (
            "validation",
            {"validation": pick(rng, ["time", seen, ~seen, np.ones((m + 1, n)), 2 * seen])},
        ),
        ("value_range", {"value_range": pick(rng, [(2, 1), (0, np.nan), 5, "none", (1, 2, 3)])}),
        ("method", {"method": pick(rng, ["svd", "SGMC", None, fastgmc.SGMC])}),
        ("n_threads", {"n_threads": pick(rng, [0, -1, 1.5, 10**6])}),
        ("dtype", {"dtype": pick(rng, ["float16", int, None])}),
        ("warm_start", {"warm_start": x}),
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_invalid_problems_give_our_own_errors(seed):
    rng = np.random.default_rng([1, seed])
    arguments = valid_problem(rng)[1]
    message, fault = pick(rng, faults(rng, arguments["observed"]))
    with pytest.raises(InputError, match=message):
        complete_in_any_form(rng, **arguments | fault)
