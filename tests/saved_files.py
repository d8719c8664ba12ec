"""Files that a release saved, and the answers that it gave from them.

To pin a release, run this with that release installed: ``python saved_files.py FOLDER``.
"""

import json
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import fastgmc
from fastgmc import Bayes, InputError, complete, graphs

SHAPE = 14, 9


def answers(fit):
    """All that a user can ask of a fit without changing it, as JSON."""
    rows, cols = fit.row_labels, fit.col_labels
    best, scores = fit.top_k(rows[:3], 2, exclude=())
    found = {
        "repr": repr(fit),
        "method": {
            field.name: repr(getattr(fit.method, field.name)) for field in fields(fit.method)
        },
        "labels": [list(map(str, labels)) for labels in (rows, cols)],
        "history": [len(fit.history), *map(repr, fit.history[-1:])],
        "value_range": repr(fit.value_range),
        "best": list(map(str, best.ravel())),
        "scores": scores.tolist(),
        "dense": fit.to_dense().tolist(),
        "interval": np.array(fit.predict_interval(rows[:, None], cols[:2], 0.8)).tolist(),
        "unknown": np.array(fit.predict_interval(10**6, cols[:2], unknown="fallback")).tolist(),
    }
    try:
        found["unseen"] = list(map(str, fit.top_k(rows[:3], 2)[0].ravel()))
        filled = fit.filled()
        found["frame"] = type(filled).__module__.partition(".")[0]
        found["filled"] = np.asarray(filled)[:, -len(cols) :].astype(float).tolist()
    except InputError:  # saved without the values, or fitted on a cluster
        pass
    return found


def folded_in(fit):
    """The estimates for a new row with three entries, which are those of the first row."""
    rows, cols = fit.row_labels, fit.col_labels
    new = "new" if isinstance(rows[0], str) else len(rows)
    entries = [new] * 3, cols[:3], fit.predict(rows[0], cols[:3]).round()
    return fit.fold_in(entries).predict(new, cols).tolist()


def fits():
    """Each fit's name, the fit, and whether to save its values."""
    from dask import array, distributed

    rng = np.random.default_rng(0)
    latent = 3 + rng.normal(size=(SHAPE[0], 2)).cumsum(axis=0) @ rng.normal(size=(2, SHAPE[1])) / 3
    stars = np.where(rng.random(SHAPE) < 0.75, latent.round().clip(1, 5), np.nan)
    real = np.where(np.isnan(stars), np.nan, latent.clip(2.5, None))
    users = pd.Index([f"u{k:02}" for k in range(SHAPE[0])], name="user")
    hours = pd.date_range("2024-03-31", periods=SHAPE[1], freq="h", tz="Europe/Paris")
    friends = graphs.from_edges(users[:-1], users[1:])

    methods = {name: name for name in ("auto", "sgmc", "sgmc-z", "dmf", "fm", "gmc", "nuclear")}
    for likelihood in ("normal", "ordinal", "censored"):
        methods[likelihood] = Bayes(rank=2, n_samples=20, likelihood=likelihood)
    for name, method in methods.items():
        values = stars if name == "ordinal" else real
        plain = complete(values, graphs.path(SHAPE[0]), method=method)
        yield name, plain, False
        labelled = complete(pd.DataFrame(values, users, hours), friends, method=method)
        entries = ["late", "late", "u03"], hours[[0, 4, 4]], [4, 3, 5]
        edges = graphs.from_edges(["late", "quiet"], ["u01", "u02"])
        yield f"{name}_labelled_folded", labelled.fold_in(entries, edges), True

    short = Bayes(rank=2, n_samples=20)
    yield "binary", complete(np.where(np.isnan(stars), np.nan, stars > 3), method=short), False
    rows, cols = np.nonzero(~np.isnan(stars))
    long = pl.Series("user", list(users[rows])), pl.Series("film", 10 * cols), stars[rows, cols]
    yield "polars", complete(long, method=short), True
    walks = rng.normal(size=(120, 4)).cumsum(axis=0)
    walks[rng.random(walks.shape) < 0.1] = walks[30:50, 1] = walks[70] = walks[-4:] = np.nan
    yield "blend", complete(walks, graphs.path(120)), True
    cycles = np.sin(np.arange(120)[:, None] * np.pi / 4) + walks / 9
    yield "series", complete(cycles, graphs.path(120), method="series"), True
    few = fastgmc.datasets.ratings((40, 30), 280)
    yield "sparse", few.complete(method=short), False
    yield "weighted", complete(real, weights=1 + 9 * rng.random(SHAPE), method=short), True
    sizes = rng.normal(size=60)
    table = pd.DataFrame(
        {
            "mass": 4000 + 800 * sizes + 200 * rng.normal(size=60),
            "dose": np.exp(1.5 * sizes + rng.normal(size=60)),
            "visits": rng.poisson(np.exp(sizes)),
            "kind": pd.Categorical(np.digitize(sizes + rng.normal(size=60), [-0.5, 0.5])),
            "large": sizes > 0,
        }
    )
    yield "table", complete(table.mask(rng.random(table.shape) < 0.15)), True
    counts = np.where(np.isnan(stars), np.nan, rng.poisson(np.exp(latent - 2)))
    yield "warped", complete(counts, method=Bayes(rank=2, n_samples=20, likelihood="warped")), False
    yield "rows", complete(real, scales="rows", method=short), False
    traits = pd.DataFrame({"size": sizes, "kind": table["kind"]})
    values = np.where(rng.random((60, 9)) < 0.6, np.outer(sizes, rng.normal(size=9)), np.nan)
    alike = [np.exp(-np.abs(sizes - sizes[:, None])), graphs.path(60)]
    yield "features", complete(values, alike, row_features=traits, method="gp"), False
    options = {"protocol": "tcp", "n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(**options) as client:
        yield "cluster", complete(array.from_array(real, 7), method="sgmc", client=client), False


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, fit, include_data in fits():
        fit.save(folder / f"{name}.npz", include_data)
    for path in folder.glob("*.npz"):
        fit = fastgmc.load(path)
        path.with_suffix(".json").write_text(json.dumps(answers(fit) | {"folded": folded_in(fit)}))
