"""The kernels, and one descent step, on each CPU backend."""

import time

import numpy as np

from fastgmc import SGMC, datasets, kernels

BACKENDS = ["cython", "numba"]


class Kernels:
    params = (BACKENDS, ["float32", "float64"], [32, 128])
    param_names = ("backend", "dtype", "width")

    def setup_cache(self):
        return datasets.ratings((6000, 3700), 900_000)

    def setup(self, data, backend, dtype, width):
        rng = np.random.default_rng(0)
        self.entries = kernels.Entries(data.train, shape=data.shape, backend=backend, dtype=dtype)
        self.a, self.c, self.b = (
            rng.standard_normal((size, width), dtype)
            for size in (data.shape[0], width, data.shape[1])
        )
        self.levels = [(size, size, 1) for size in range(1, width + 1)]
        # Numba compiles here, and the entries are laid out.
        self.time_masked_residual()
        self.time_zoomout_gradient()

    def time_masked_residual(self, *_):
        kernels.masked_residual(self.entries, self.a, self.b)

    def time_zoomout_gradient(self, *_):
        kernels.zoomout_gradient(self.entries, self.a, self.c, self.b, self.levels)


class Step:
    params = (BACKENDS, [None, 8])
    param_names = ("backend", "zoomout")
    unit = "seconds"

    def track_step(self, backend, zoomout):
        method = SGMC(resolution=128, zoomout=zoomout, max_iter=20, tol=0, validation_fraction=0)
        stamps = []
        datasets.ratings((1000, 1700), 80_000).complete(
            method=method, backend=backend, callback=lambda _: stamps.append(time.perf_counter())
        )
        return float(np.median(np.diff(stamps)))
