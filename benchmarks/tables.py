"""Print the default's error on real tables beside `IterativeImputer`'s, and test its draws."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.data import data_folder
from fastgmc import complete

N_TABLES, N_DRAWS, SLOPE = 300, 10, 0.7


def iterative(observed: pd.DataFrame) -> pd.DataFrame:
    """On standardised columns, with a 0/1 column for each level of any text."""
    numbers = observed.select_dtypes("number")
    parts = [(numbers - numbers.mean()) / numbers.std()]
    for _, text in observed.drop(columns=numbers.columns).items():
        parts.append(pd.get_dummies(text, dtype=float).mask(text.isna(), axis=0))
    with warnings.catch_warnings(action="ignore"):
        filled = IterativeImputer().fit_transform(pd.concat(parts, axis=1).to_numpy())
    return numbers.mean() + numbers.std() * pd.DataFrame(
        filled[:, : numbers.shape[1]], numbers.index, numbers.columns
    )


def scores(table: pd.DataFrame, seed: int) -> tuple[list[float], pd.Series]:
    """Both errors and times, and the worst column against its mean; each column's coverage."""
    observed = table.mask(np.random.default_rng(seed).random(table.shape) < 0.2)
    truth = table.select_dtypes("number")
    gaps = observed[truth.columns].isna()

    def squares(estimates: pd.DataFrame) -> pd.DataFrame:
        return (((estimates[truth.columns] - truth) / truth.std()) ** 2)[gaps]

    start = time.perf_counter()
    fit = complete(observed, random_state=seed)
    ours, middle = squares(fit.filled()), time.perf_counter()
    theirs, end = squares(iterative(observed)), time.perf_counter()
    worst = (ours.mean() / squares(observed[truth.columns].mean()).mean()).max() ** 0.5
    low, high = (bound[truth.columns] for bound in fit.filled_interval())
    held = ((low <= truth) & (truth <= high))[gaps].astype(float).mean()
    errors = (np.sqrt(np.nanmean(x)) for x in (ours, theirs))
    return [*errors, middle - start, end - middle, worst], held


def generated(seed: int) -> pd.DataFrame:
    """y on x and z, beside further columns. Gaps depend on y or on z, whichever is whole."""
    rng = np.random.default_rng([1, seed])
    n = rng.choice([100, 300, 1000])
    z, group = rng.normal(size=n), rng.integers(3, size=n)
    x = 0.5 * z + rng.normal(size=n)
    x = [x, np.exp(0.6 * x), 1.0 * (x > 0)][rng.integers(3)]
    table = pd.DataFrame({"y": SLOPE * x + 0.5 * z + rng.normal(size=n), "x": x, "z": z})
    if rng.random() < 0.5:
        table["count"] = rng.poisson(np.exp(0.5 * z))
        table["group"] = np.array(list("abc"))[group]
    whole = rng.choice(["y", "z"])
    chance = stats.logistic.cdf(stats.zscore(table[whole]) - 1)
    for name in table.columns.drop(whole):
        table[name] = table[name].mask(rng.random(n) < chance)
    return table


def covers(table: pd.DataFrame) -> bool:
    """Whether the 95% interval by Rubin's rules holds the true slope."""
    slopes, variances = [], []
    for draw in complete(table).draws(N_DRAWS):
        design = draw[["x", "z"]].assign(level=1).to_numpy(float)
        weights, squares, *_ = np.linalg.lstsq(design, draw["y"].to_numpy())
        slopes.append(weights[0])
        variances.append(np.linalg.inv(design.T @ design)[0, 0] * squares[0] / (len(draw) - 3))
    between = (1 + 1 / N_DRAWS) * np.var(slopes, ddof=1)
    total = np.mean(variances) + between
    reach = stats.t.ppf(0.975, (N_DRAWS - 1) * (total / between) ** 2) * np.sqrt(total)
    return abs(np.mean(slopes) - SLOPE) < reach


if __name__ == "__main__":
    print("| Table | Shape | Default | `IterativeImputer` | Worst column | 90% intervals hold |")
    print("|" + " --- |" * 6)
    for path in sorted((data_folder() / "tables").glob("*.csv")):
        table = pd.read_csv(path)
        figures, held = zip(*(scores(table, seed) for seed in range(3)), strict=True)
        ours, theirs, our_time, their_time, worst = np.mean(figures, axis=0)
        low, high = np.percentile(np.mean(held, axis=0), [0, 100])
        print(
            f"| {path.stem} | {len(table):,} x {table.shape[1]} | {ours:.3f}, {our_time:.2f} s "
            f"| {theirs:.3f}, {their_time:.2f} s | {worst:.2f} | {low:.0%} to {high:.0%} |"
        )
    share = np.mean([covers(generated(seed)) for seed in range(N_TABLES)])
    print(f"\nPooled 95% intervals hold the slope in {share:.1%} of {N_TABLES} generated tables.")
