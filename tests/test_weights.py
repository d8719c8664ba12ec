from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import QUICK, gap_rmse, hide, low_rank, triplets
from scipy import sparse

from fastgmc import GMC, Bayes, InputError, InputWarning, complete

METHODS = [Bayes(n_samples=30), QUICK, replace(QUICK, zoomout=1), GMC(nuclear=0.5)]
OBSERVED = hide(low_rank(), 0.6)
WEIGHTS = np.random.default_rng(1).integers(0, 4, OBSERVED.shape)


@pytest.mark.parametrize("method", METHODS)
def test_weight_0_is_absence_and_only_ratios_matter(method):
    expected = complete(
        np.where(WEIGHTS, OBSERVED, np.nan), method=method, weights=WEIGHTS
    ).filled()
    spoiled = np.where(WEIGHTS, OBSERVED, 1e9)
    np.testing.assert_array_equal(
        complete(spoiled, method=method, weights=WEIGHTS * 2.0**80).filled(), expected
    )


@pytest.mark.parametrize("method", ["bayes", "sgmc", "sgmc-z", "gmc"])
def test_noisy_entries_can_be_trusted_less(method, rng):
    truth = low_rank((60, 50))
    noise = np.where(rng.random(truth.shape) < 0.4, 2, 0.05)
    observed = hide(truth + noise * rng.normal(size=truth.shape), 0.6, seed=1)
    weighted, plain = (complete(observed, method=method, weights=w) for w in (noise**-2, None))
    assert gap_rmse(weighted, truth, observed) < 0.35 * gap_rmse(plain, truth, observed)


def test_every_form_of_weights():
    rows, cols, values = triplets(OBSERVED)
    expected = complete(OBSERVED, method=QUICK, weights=WEIGHTS).to_dense()
    for observed, weights in (
        ((rows, cols, values), WEIGHTS[rows, cols]),
        (sparse.csc_array((values, (rows, cols))), sparse.csr_array(WEIGHTS)),
        (pd.DataFrame(OBSERVED), pd.DataFrame(WEIGHTS).iloc[::-1, ::-1]),
    ):
        np.testing.assert_array_equal(
            complete(observed, method=QUICK, weights=weights).to_dense(), expected
        )


def test_repeats_are_averaged_by_weight():
    with pytest.warns(InputWarning, match="averaged"):
        fit = complete(([0, 0, 1], [0, 0, 1], [1, 5, 2]), weights=[3, 1, 1], method=QUICK)
    assert fit.filled()[0, 0] == 2


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-WEIGHTS, "0 or more"), (WEIGHTS.T, "has shape"), (0 * WEIGHTS, "no entries")],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        complete(OBSERVED, weights=weights)
