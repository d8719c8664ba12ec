"""Large problems of awkward shapes. `make test` leaves these out; `make bench` runs them."""

import numpy as np

from fastgmc import datasets, graphs
from fastgmc.inputs.problem import read_inputs

SHAPES = {
    "usual": {"shape": (50_000, 10_000), "n_entries": 5_000_000},
    "tall": {"shape": (500_000, 100), "n_entries": 5_000_000},
    "wide": {"shape": (100, 500_000), "n_entries": 5_000_000},
    "sparse": {"shape": (200_000, 200_000), "n_entries": 1_000_000},
    "hubs": {"shape": (100_000, 20_000), "n_entries": 2_000_000, "hubs": 10},
}


class _Once:
    timeout, number, repeat, rounds, warmup_time = 1800, 1, 1, 1, 0


class LargeFits(_Once):
    params = (list(SHAPES), ["auto", "sgmc-z"])
    param_names = ("shape", "method")

    def setup(self, shape, method):
        self.data = datasets.ratings(**SHAPES[shape])

    def time_fit(self, shape, method):
        self.data.complete(method=method)

    def peakmem_fit(self, shape, method):
        self.data.complete(method=method)

    def track_rmse(self, shape, method):
        return self.data.rmse(self.data.complete(method=method))


class LargeParts(_Once):
    params = (list(SHAPES),)
    param_names = ("shape",)

    def setup(self, shape):
        data = self.data = datasets.ratings(**SHAPES[shape])
        order = np.random.default_rng(0).permutation(len(data.train[0]))
        self.shuffled = tuple(part[order] for part in data.train)
        self.graph = max(data.row_graph, data.col_graph, key=lambda graph: graph.shape)

    def time_read_inputs(self, shape):
        read_inputs(self.shuffled, self.data.row_graph, self.data.col_graph)

    def time_starting_vectors(self, shape):
        graphs.spectrum(self.graph, 64, tol=0.01)
