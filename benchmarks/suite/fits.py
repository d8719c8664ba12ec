"""Whole untuned fits: their time, peak memory and error together."""

import numpy as np

from fastgmc import complete, datasets, graphs


class Fits:
    params = (["auto", "sgmc", "sgmc-z", "gmc"],)
    param_names = ("method",)

    def setup(self, method):
        self.data = datasets.ratings((400, 300), 15_000)

    def time_fit(self, method):
        self.data.complete(method=method)

    def peakmem_fit(self, method):
        self.data.complete(method=method)

    def track_rmse(self, method):
        return self.data.rmse(self.data.complete(method=method))


class Tables:
    def setup(self):
        rng = np.random.default_rng(0)
        latent = rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 12)) + rng.normal(size=(5000, 12))
        values = np.hstack([1e3 * latent[:, :6], np.exp(latent[:, 6:9] / 2), latent[:, 9:] > 1])
        self.observed = np.where(rng.random(values.shape) < 0.2, np.nan, values)
        self.fit = complete(self.observed)

    def time_fit(self):
        complete(self.observed)

    def time_filled_interval(self):
        self.fit.filled_interval()

    def time_draws(self):
        self.fit.draws(5)

    def time_fold_in(self):
        self.fit.fold_in(self.observed[:1000])


class Graphs:
    params = ([3, 30],)
    param_names = ("dimensions",)

    def setup(self, dimensions):
        self.points = np.random.default_rng(0).random((5000, dimensions))
        self.graph = graphs.knn(self.points)

    def time_knn(self, dimensions):
        graphs.knn(self.points)

    def time_spectrum(self, dimensions):
        graphs.spectrum(self.graph, 16)


class ColdStart:
    def timeraw_import_scipy(self):
        return "import scipy.sparse.linalg"

    def timeraw_import_fastgmc(self):
        return "import fastgmc"

    def timeraw_first_completion(self):
        return """
        import fastgmc
        fastgmc.datasets.ratings((200, 200), 5000).complete()
        """
