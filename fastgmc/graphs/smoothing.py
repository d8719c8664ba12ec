"""Linear solves with a Laplacian: smoothing on a graph, and filling in its unknown nodes."""

import numpy as np
from scipy import sparse

from fastgmc.graphs.spectral import laplacian_of
from fastgmc.kernels.cpu import CpuBackend

GROUNDING = 1e-6  # the pull of the mean on unknown nodes, which decides where no path helps


class Smoother:
    """Solves ``(diag(anchor) + strength * L) X = rhs`` by preconditioned conjugate gradients."""

    def __init__(self, backend: CpuBackend, laplacian: sparse.csr_array) -> None:
        self.backend = backend
        self.laplacian = backend.sparse(laplacian)
        self.degree = laplacian.diagonal()

    def solve(
        self,
        anchor: np.ndarray,
        strength: float,
        rhs: np.ndarray,
        start: np.ndarray,
        tol: float,
        max_iter: int,
    ) -> np.ndarray:
        anchor = anchor[:, None] / strength
        inverse_diagonal = 1 / (anchor + self.degree[:, None])

        def multiply(x: np.ndarray) -> np.ndarray:
            return self.laplacian(x, add_to=anchor * x, keep=1)

        def dots(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return np.einsum("ij,ij->j", x, y) + 1e-300  # a solved column must not divide by 0

        solution, rhs = start.copy(), rhs / strength
        goal = tol**2 * dots(rhs, inverse_diagonal * rhs) + 1e-290
        residual = rhs - multiply(solution)
        direction = inverse_diagonal * residual
        size = dots(residual, direction)
        for _ in range(max_iter):
            if (size <= goal).all():
                break
            image = multiply(direction)
            length = size / dots(direction, image)
            solution += length * direction
            residual -= length * image
            scaled = inverse_diagonal * residual
            size, previous = dots(residual, scaled), size
            direction *= size / previous
            direction += scaled
        return solution


def fill_unknown_nodes(
    backend: CpuBackend, adjacency: sparse.csr_array | None, signal: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Give each unknown node the average of its neighbours or, if none is known, of all nodes."""
    if known.all():
        return signal
    mean = signal[known].mean(axis=0)
    centred = np.where(known[:, None], signal - mean, 0)
    if adjacency is not None:
        edges = adjacency[~known]
        anchor = edges @ known + GROUNDING * edges.sum(axis=1)
        pull = edges @ centred
        centred[~known] = Smoother(backend, laplacian_of(edges[:, ~known])).solve(
            np.where(anchor > 0, anchor, 1), 1, pull, np.zeros_like(pull), tol=1e-5, max_iter=2000
        )
    return np.where(known[:, None], signal, centred + mean)


def neighbour_average(adjacency: sparse.csr_array, known: np.ndarray) -> sparse.csr_array:
    """A one-hop `fill_unknown_nodes` as a matrix, cheap enough to apply at every step."""
    select = sparse.diags_array(known.astype(float), format="csr")
    weights = select + sparse.diags_array((~known).astype(float)) @ adjacency @ select
    totals = weights.sum(axis=1)
    weights = weights + sparse.diags_array((totals == 0).astype(float))
    return (sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ weights).tocsr()
