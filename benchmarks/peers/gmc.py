"""GMC against a plain ADMM."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.data import load
from benchmarks.peers.report import Row
from benchmarks.timing import median_seconds
from fastgmc import GMC, graphs
from fastgmc.datasets import Dataset


def admm() -> Iterator[Row]:
    data = load("ml100k")
    rows, cols, values = data.train
    data = replace(data, train=(rows, cols, values - values.mean()))
    chosen = data.complete(method=GMC(standardize=False))
    exact = data.complete(method=replace(chosen.method, tol=1e-6), dtype="float64")
    goal = (1 + 1e-4) * exact.history[-1].objective

    def ours():
        method = replace(chosen.method, tol=0)
        return data.complete(method=method, callback=lambda record: record.objective <= goal)

    # The baseline is spared the search for a penalty: it is given the one that ours settles on.
    rho = ours().history[-1].step
    baseline = median_seconds(lambda: plain_admm(data, chosen.method, rho, goal))
    note = f"{ours().n_iter} iterations"
    yield Row("GMC to a 1e-4 objective gap, ML-100K", median_seconds(ours), baseline, 5, note=note)


def plain_admm(data: Dataset, method: GMC, rho: float, goal: float) -> None:
    """Full SVD and warm-started conjugate gradients, in float32, down to the objective `goal`."""
    rows, cols, values = data.train
    target = sparse.coo_array((values, (rows, cols)), data.shape, np.float32).toarray()
    mask = np.zeros_like(target)
    mask[rows, cols] = 1
    l_r, l_c = (
        (weight * graphs.laplacian(graph)).astype(np.float32)
        for weight, graph in zip(method.dirichlet, (data.row_graph, data.col_graph), strict=True)
    )

    def multiply(flat):
        y = flat.reshape(data.shape)
        return ((mask + rho) * y + l_r @ y + y @ l_c).ravel()

    operator = LinearOperator((target.size, target.size), multiply, dtype=np.float32)
    y, z = np.zeros_like(target), np.zeros_like(target)
    for _ in range(1000):
        u, s, vt = linalg.svd(y - z, full_matrices=False)
        s = np.maximum(s - method.nuclear / rho, 0)
        x = (u * s) @ vt
        smooth = np.sum((mask * (x - target)) ** 2) + np.sum(x * (l_r @ x + x @ l_c))
        if method.nuclear * s.sum() + smooth / 2 <= goal:
            return
        right_side = (target + rho * (x + z)).ravel()
        y = cg(operator, right_side, y.ravel(), rtol=1e-3)[0].reshape(data.shape)
        z += x - y
    raise RuntimeError("The baseline did not reach the goal.")
