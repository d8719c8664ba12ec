"""Complete a generated matrix of ratings or, given the data folder, MovieLens-100K."""

import sys
import time
from pathlib import Path

import numpy as np

import fastgmc

if len(sys.argv) > 1:
    data = fastgmc.datasets.load_movielens_100k(Path(sys.argv[1]) / "raw" / "ml-100k")
else:
    data = fastgmc.datasets.ratings()

start = time.perf_counter()
fit = fastgmc.complete(data.train, data.row_graph, data.col_graph)
print(f"{fit} in {time.perf_counter() - start:.1f} s")

rows, cols, truth = data.test
low, high = fit.predict_interval(rows, cols)
print(f"Test RMSE {data.rmse(fit):.3f}; the mean alone gets {truth.std():.3f}")
print(f"The 90% intervals hold {np.mean((low <= truth) & (truth <= high)):.1%} of the test ratings")
