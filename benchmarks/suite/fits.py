"""Whole untuned fits: their time, peak memory and error together."""

import numpy as np

from fastgmc import datasets, graphs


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
