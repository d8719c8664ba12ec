"""Hold a dense estimate as factors."""

import numpy as np
from scipy import linalg

from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.model.factors import Embedding

DROPPED = 0.04  # of the error: the size of what the factors leave out, which adds under 0.1% to it


def factorised(
    backend: CpuBackend, estimates: np.ndarray, level: float, unit: float, error: float
) -> list[Embedding]:
    """The rows and columns of ``level + unit * estimates``, whose error is `error` units.

    The estimates are overwritten.
    """
    is_wide = estimates.shape[0] < estimates.shape[1]
    estimates -= (col_offsets := estimates.mean(axis=0, dtype=float))
    estimates -= (row_offsets := estimates.mean(axis=1, dtype=float))[:, None]
    tall = estimates.T if is_wide else estimates
    squares, axes = linalg.eigh(backend.exact_gram(tall), driver="evd")
    kept = np.flatnonzero(squares.cumsum() > (DROPPED * error) ** 2 * tall.size)[::-1]
    balance = (squares[kept] * tall.shape[1] / tall.shape[0]) ** 0.25
    factors = [tall @ backend.adopt(axes[:, kept] / balance), axes[:, kept] * balance]
    left, right = factors[::-1] if is_wide else factors
    return [
        Embedding.of(0, level + unit * row_offsets, left, np.sqrt(unit)),
        Embedding.of(1, unit * col_offsets, right, np.sqrt(unit)),
    ]
