"""A generated table with a column of each kind, in units that differ by powers of ten."""

import numpy as np
import pandas as pd

KINDS = {
    "heat": "real",
    "mass": "positive",
    "dose": "positive",
    "visits": "count",
    "smokes": "binary",
    "grade": "ordinal",
    "site": "category",
}
NUMBERS = ["heat", "mass", "dose", "visits"]


def mixed_table(n=600, seed=0):
    rng = np.random.default_rng([seed, 7])
    first, second = rng.normal(size=(2, n))

    def near(signal):
        return signal + 0.5 * rng.normal(size=n)

    grades = np.digitize(near(second), [-0.8, 0, 0.8])
    return pd.DataFrame(
        {
            "heat": 1e-3 * near(first),
            "mass": 4000 + 500 * near(first + second),
            "dose": 50 * np.exp(0.8 * near(second)),
            "visits": pd.array(rng.poisson(np.exp(first))),
            "smokes": pd.array(near(first) > 0.6),
            "grade": pd.Categorical.from_codes(grades, ["low", "fair", "good", "top"], True),
            "site": np.array(["north", "east", "west"])[np.digitize(near(first), [-0.5, 0.5])],
        },
        pd.Index([f"p{k}" for k in range(n)], name="person"),
    )


def with_gaps(table, share=0.2, seed=0):
    return table.mask(np.random.default_rng([seed, 8]).random(table.shape) < share)


def relative_errors(filled, table, observed, columns=NUMBERS):
    """Each column's RMSE at its gaps, over that of its mean."""
    truth, known = table[columns].astype(float), observed[columns].astype(float)
    ours, plain = (
        ((x - truth) ** 2)[known.isna()].mean()
        for x in (filled[columns].astype(float), known.mean())
    )
    return np.sqrt(ours / plain)
