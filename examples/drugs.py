"""Drugs by targets, with two similarity matrices: cross-validate, then predict for a new drug.

    python examples/drugs.py [affinities.csv drug_similarity.csv target_similarity.csv]

Each file has labels in its first row and column. Or give davis.npz, which holds all three.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastgmc
from fastgmc import graphs


def table(rows, cols, values, prefixes):
    frame = pd.Series(values, [rows, cols]).unstack()
    return frame.add_prefix(prefixes[0], axis=0).add_prefix(prefixes[1], axis=1)


if len(sys.argv) == 4:
    affinities, alike_drugs, alike_targets = (
        pd.read_csv(path, index_col=0) for path in sys.argv[1:]
    )
elif len(sys.argv) == 2:
    file = np.load(sys.argv[1])
    affinities = table(file["train_rows"], file["train_cols"], file["train_values"], "DT")
    alike_drugs, alike_targets = (
        table(file[f"{side}_i"], file[f"{side}_j"], file[f"{side}_w"], prefixes).fillna(0)
        for side, prefixes in (("row_graph", "DD"), ("col_graph", "TT"))
    )
else:
    rng = np.random.default_rng(0)
    drugs, targets = (
        pd.DataFrame(rng.normal(size=(n, 3))).add_prefix(p, axis=0)
        for n, p in ((50, "D"), (70, "T"))
    )
    affinities = (6 + drugs @ targets.T / 2 + rng.normal(0, 0.2, (50, 70))).mask(
        rng.random((50, 70)) < 0.5
    )
    alike_drugs, alike_targets = (np.exp(x.T.corr()) for x in (drugs, targets))

# The last drug plays one that was never measured: only its similarities are known.
new_drug, affinities = affinities.index[-1], affinities.iloc[:-1]
drug_graph, target_graph = (
    graphs.from_similarity(alike_drugs),
    graphs.from_similarity(alike_targets),
)

for split, meaning in (("entries", "a new pair"), ("rows", "a new drug")):
    scores = fastgmc.tune.cross_validate(affinities, drug_graph, target_graph, split=split, folds=3)
    print(f"RMSE for {meaning}: {scores.rmse:.3f}")

fit = fastgmc.complete(affinities, drug_graph, target_graph)
best, predicted = fit.top_k(new_drug, k=5)
low, high = fit.predict_interval(new_drug, best)
print(pd.DataFrame({"predicted": predicted, "low": low, "high": high}, index=best).round(2))

figure, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
fastgmc.plot.learning_curves(fit, axes[0])
fastgmc.plot.functional_map(fit, ax=axes[1])
fastgmc.plot.spectrum(target_graph, ax=axes[2])
figure.savefig("drugs.png", dpi=80)
