"""Principal components, found without a centred copy of the matrix."""

import numpy as np
from scipy import linalg, sparse

POWER_STEPS = 2  # the components only describe nodes, so they need not be exact


def principal_axes(matrix: np.ndarray | sparse.csr_array, count: int) -> np.ndarray:
    """Orthonormal axes (d, count) of a float32 `matrix` (n, d), the strongest first."""
    mean = np.asarray(matrix.mean(axis=0), np.float32)
    axes = np.random.default_rng(0).standard_normal((matrix.shape[1], count), np.float32)
    for _ in range(POWER_STEPS):
        axes = matrix.T @ (matrix @ axes - mean @ axes)
        axes = linalg.qr(axes, mode="economic", overwrite_a=True, check_finite=False)[0]
    scores = matrix @ axes - mean @ axes
    return axes @ linalg.eigh(scores.T @ scores)[1][:, ::-1]


def without_negative_part(symmetric: np.ndarray) -> np.ndarray:
    """The nearest positive semidefinite matrix."""
    values, vectors = linalg.eigh(symmetric, driver="evd")
    return (vectors * values.clip(0)) @ vectors.T
