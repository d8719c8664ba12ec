"""The lowest eigenpairs of a connected graph's Laplacian.

Large graphs use filtered subspace iteration. Unlike Lanczos, a block method cannot miss
the repeated eigenvalues that grids, cycles and tied neighbours bring.
"""

from math import acosh, ceil, log10

import numpy as np
from scipy import linalg, sparse

from fastgmc.errors import warn
from fastgmc.graphs.banded import Band
from fastgmc.kernels.cpu import CpuBackend

DENSE_NODES = 400
FALLBACK_NODES = 6000  # up to here LAPACK takes over when iteration would cost more
MAX_PASSES = 300
MAX_DEGREE = 2000
GAIN = 1e5  # of one filter pass; much more would leave the block too ill-conditioned
INVERSE_POWER = 4


def lowest_pairs(
    backend: CpuBackend, laplacian: sparse.csr_array, count: int, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest pairs after the constant, with residuals near `tol` times the largest."""
    size = laplacian.shape[0]
    # LAPACK is faster for more than an eighth of the spectrum, or less if many digits are wanted.
    if size > DENSE_NODES and count * max(8, -3 * log10(tol)) < size:
        can_go_dense = size <= FALLBACK_NODES
        passes = size // 150 + 6 if can_go_dense else MAX_PASSES
        values, vectors, converged = _subspace_iteration(backend, laplacian, count, tol, passes)
        if not converged and not can_go_dense:
            warn(
                "The graph's lowest eigenvectors are only approximate: its eigenvalues are "
                "tightly clustered, or its edge weights span many magnitudes."
            )
        if converged or not can_go_dense:
            return values, vectors
    # Lifting the constant above the spectrum keeps it apart from eigenvalues that are nearly 0.
    lifted = laplacian.toarray() + 3 * laplacian.diagonal().max() / size
    values, vectors = linalg.eigh(lifted, driver="evd", overwrite_a=True, check_finite=False)
    return values[:count], vectors[:, :count]


def _subspace_iteration(
    backend: CpuBackend, laplacian: sparse.csr_array, count: int, tol: float, passes: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    size = laplacian.shape[0]
    width = -(-(count + max(8, count // 4)) // backend.lanes) * backend.lanes
    multiply, low_pass = backend.sparse(laplacian), _LowPass(backend, laplacian)
    block = backend.array(np.random.default_rng(0).standard_normal((size, width)))
    for _ in range(passes):
        block -= block.mean(axis=0)
        block = backend.matmul(block, _orthonormaliser(backend.gram(block, block)))
        image = multiply(block)
        values, rotation = linalg.eigh(backend.gram(block, image), backend.gram(block, block))
        block, image = backend.matmul(block, rotation), backend.matmul(image, rotation[:, :count])
        image -= block[:, :count] * values[:count]
        residual = np.sqrt(np.einsum("ij,ij->j", image, image).max())
        vectors = block[:, :count]
        if residual <= max(tol * values[count - 1], 1e-13 * low_pass.top):
            return values[:count], vectors, True
        # A margin above the last wanted value, in case it repeats past the end of the block.
        cut = max(values[-1], 1.1 * values[count - 1], 1e-13 * low_pass.top)
        block = low_pass(block.copy(), cut)
    return values[:count], vectors, False


def _orthonormaliser(gram: np.ndarray) -> np.ndarray:
    """T such that ``block @ T`` is orthonormal, given the block's Gram matrix."""
    scale = 1 / np.sqrt(gram.diagonal())
    values, vectors = linalg.eigh(gram * np.outer(scale, scale))
    return scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-15))


class _LowPass:
    """Damps the part of a block that lies above the eigenvalue `cut`."""

    def __init__(self, backend: CpuBackend, laplacian: sparse.csr_array) -> None:
        self.backend, self.laplacian = backend, laplacian
        degree = laplacian.diagonal()
        edges = sparse.triu(laplacian, 1, format="coo")
        self.top = 1.01 * float((degree[edges.row] + degree[edges.col]).max())
        self.band = Band(laplacian)

    def __call__(self, block: np.ndarray, cut: float) -> np.ndarray:
        cut = min(cut, 0.9 * self.top)
        degree = ceil(acosh(GAIN) / acosh(1 + 2 * cut / (self.top - cut)))
        # Chains, such as time, need a huge degree, but their Laplacians are cheap to factor.
        polynomial_cost = degree * self.laplacian.nnz / len(block)
        inverse_cost = INVERSE_POWER * (100 + 8 * self.band.width)
        if self.band.width <= 4 * block.shape[1] and inverse_cost < polynomial_cost:
            return self._inverse_power(block, shift=cut / 10)
        return self._chebyshev(block, cut, min(degree, MAX_DEGREE))

    def _chebyshev(self, block: np.ndarray, cut: float, degree: int) -> np.ndarray:
        """T_{k+1} = 2 S T_k - T_{k-1}, where S maps the eigenvalues cut..top to 1..-1."""
        backend, identity = self.backend, sparse.eye_array(len(block), format="csr")
        twice = backend.sparse(
            ((self.top + cut) * identity - 2 * self.laplacian) * (2 / (self.top - cut))
        )
        previous, current = block, twice(block)
        current *= 0.5
        for _ in range(degree - 1):
            previous, current = current, twice(current, add_to=previous, keep=-1)
        return current

    def _inverse_power(self, block: np.ndarray, shift: float) -> np.ndarray:
        factor = self.band.cholesky(1 / shift)
        block = np.asfortranarray(block[self.band.order])
        for _ in range(INVERSE_POWER):
            block = linalg.cho_solve_banded((factor, True), block, overwrite_b=True)
        return self.backend.array(block[self.band.place])
