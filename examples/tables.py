"""Impute a mixed table several times, and pool a regression by Rubin's rules.

python examples/tables.py
"""

import numpy as np
import pandas as pd
from scipy import stats

import fastgmc

rng, n = np.random.default_rng(0), 600
age = rng.uniform(20, 70, n).round()
job = rng.choice(["desk", "shop", "site"], n)
smokes = rng.random(n) < 0.2 + 0.3 * (job == "site")
people = pd.DataFrame(
    {
        "age": age,
        "job": job,
        "smokes": pd.array(smokes),
        "income": np.exp(9.5 + 0.02 * age + rng.normal(0, 0.5, n)),
        "pressure": 100 + 0.5 * age + 6 * smokes + rng.normal(0, 10, n),
    }
)
# People with a high blood pressure less often give their age, so dropping them would mislead.
gaps = pd.DataFrame(rng.random(people.shape) < 0.1, columns=people.columns)
gaps["age"], gaps["pressure"] = rng.random(n) < np.where(people["pressure"] > 127, 0.7, 0.05), False
table = people.mask(gaps)

fit = fastgmc.complete(table)
print(fit.summary(), fit.filled().head(), fit.probabilities("job").head(), sep="\n\n")


def slope(frame: pd.DataFrame) -> tuple[float, float]:
    """Of pressure on age, given smoking, and its variance."""
    design = frame[["age", "smokes"]].assign(level=1).to_numpy(float)
    weights, squares, *_ = np.linalg.lstsq(design, frame["pressure"].to_numpy(float))
    return weights[0], np.linalg.inv(design.T @ design)[0, 0] * squares[0] / (len(frame) - 3)


slopes, variances = np.transpose([slope(draw) for draw in fit.draws(20)])
between = (1 + 1 / len(slopes)) * slopes.var(ddof=1)
total = variances.mean() + between
reach = stats.t.ppf(0.975, (len(slopes) - 1) * (total / between) ** 2) * np.sqrt(total)
print(f"\nPooled slope {slopes.mean():.2f} +- {reach:.2f}; the truth is 0.50")
print(f"Complete rows alone give {slope(table.dropna())[0]:.2f}")
