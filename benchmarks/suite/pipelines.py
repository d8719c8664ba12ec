"""What people do around a fit, on small and large input."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fastgmc
from fastgmc import Bayes, datasets, tune
from fastgmc.sklearn import GraphImputer

BRIEF = Bayes(rank=15, burn_in=5, n_samples=10, validation_fraction=0)


class Pipelines:
    shape, n_entries = (500, 300), 20_000

    def setup(self):
        data = datasets.ratings(self.shape, self.n_entries)
        frame = pd.DataFrame(dict(zip("uir", data.train, strict=True))).astype({"u": str})
        self.columns = frame.u, frame.i, frame.r
        self.fit = fastgmc.complete(self.columns, method=BRIEF)
        newcomers = frame[: len(frame) // 10]
        self.newcomers = "new" + newcomers.u, newcomers.i, newcomers.r
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model.npz"
        self.fit.save(self.path)
        rng = np.random.default_rng(0)
        self.table = rng.normal(size=(self.shape[0], 4)) @ rng.normal(size=(4, 20))
        self.table[rng.random(self.table.shape) < 0.2] = np.nan

    def teardown(self):
        self.folder.cleanup()

    def time_labelled_fit(self):
        fastgmc.complete(self.columns, method=BRIEF)

    def time_weighted_warm_fit(self):
        fastgmc.complete(self.columns, method=BRIEF, weights=self.columns[2], warm_start=self.fit)

    def time_predict_interval(self):
        self.fit.predict_interval(*self.columns[:2])

    def time_top_k(self):
        self.fit.top_k(self.fit.row_labels)

    def time_fold_in(self):
        self.fit.fold_in(self.newcomers)

    def time_save_and_load(self):
        self.fit.save(self.path)
        fastgmc.load(self.path)

    def time_impute(self):
        GraphImputer(BRIEF).fit(self.table[::2]).transform(self.table[1::2])

    def time_cross_validate(self):
        tune.cross_validate(self.columns, method=BRIEF, folds=2)


class LargePipelines(Pipelines):
    shape, n_entries = (50_000, 10_000), 3_000_000
    timeout, number, repeat = 600, 1, 1
