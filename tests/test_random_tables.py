"""Seeded, awkward frames: every call gives values that each column could hold.

FASTGMC_PROBLEMS sets five times their number.
"""

import os

import numpy as np
import pandas as pd
import pytest
from problems import BRIEF

import fastgmc

SEEDS = range(int(os.environ.get("FASTGMC_PROBLEMS", 250)) // 5)
METHODS = ["auto", "auto", "copula", fastgmc.Copula(warp=True), BRIEF["bayes"], BRIEF["sgmc"]]
COLUMNS = [
    lambda rng, z: z * 10.0 ** rng.choice([0, 3, -100, 100]),
    lambda rng, z: 1e9 + z,
    lambda rng, z: np.exp(3 * z),
    lambda rng, z: rng.standard_cauchy(len(z)),
    lambda rng, z: np.maximum(z - 1, 0),
    lambda rng, z: np.full(len(z), rng.choice([0, 7.5])),
    lambda rng, z: pd.array(rng.poisson(np.exp(z))),
    lambda rng, z: pd.array(z > rng.choice([0, 2])),
    lambda rng, z: np.where(z > rng.choice([0, 2]), "yes", "no"),
    lambda rng, z: pd.Categorical(np.rint(rng.choice([1, 8]) * z), ordered=rng.random() < 0.5),
    lambda rng, z: pd.Categorical.from_codes(np.digitize(z, [0, 9, 10]), list("dcba"), True),
]


def random_table(rng):
    m, n = rng.choice([2, 5, 30, 150]), rng.choice([1, 2, 4, 9])
    signal, noise = rng.normal(size=m), rng.choice([0, 0.5])
    makers = (COLUMNS[k] for k in rng.integers(len(COLUMNS), size=n))
    table = pd.DataFrame(
        {f"c{k}": make(rng, signal + noise * rng.normal(size=m)) for k, make in enumerate(makers)}
    )
    gaps = rng.random((m, n)) < rng.choice([0.05, 0.3, 0.8], n)
    gaps[0, 0] = False
    return table.set_axis(range(1, m + 1)).mask(gaps)


@pytest.mark.filterwarnings("ignore::fastgmc.InputWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_every_call_fills_every_gap_of_a_column_that_has_values(seed, tmp_path):
    rng = np.random.default_rng([5, seed])
    table = random_table(rng)
    fit = fastgmc.complete(table, method=METHODS[rng.integers(len(METHODS))], missing_values=())
    fit.save(tmp_path / "fit", include_data=True)
    again = table[:1].set_axis([0])
    table, grown = pd.concat([table, again]), fastgmc.load(tmp_path / "fit").fold_in(again)
    numbers = table.dropna(axis=1, how="all").select_dtypes(["number", "boolean"]).astype(float)
    low, high = grown.filled_interval()
    assert (low[numbers.columns].astype(float) <= high[numbers.columns].astype(float)).all(
        axis=None
    )
    for frame in (grown.filled(), low, high, *grown.draws(1)):
        assert not frame.loc[:, table.notna().any()].isna().any(axis=None)
        values = frame[numbers.columns].astype(float)
        assert np.isfinite(values).all(axis=None)
        assert values.where(numbers.notna()).equals(numbers)
        assert numbers.empty or numbers.min(axis=None) < 0 or values.min(axis=None) >= 0
