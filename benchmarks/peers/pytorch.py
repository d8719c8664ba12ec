"""The PyTorch baselines: sparse kernels, and the paper's formula under dense autograd."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

import fastgmc
from benchmarks.timing import HARMLESS_STEP
from fastgmc.datasets import Dataset

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def masked_residual(data: Dataset, left, right, device: str = "cpu") -> Callable[[], tuple]:
    """`sampled_addmm` and two CSR products, with the transposed layout prepared beforehand."""
    rows, cols, values = data.train
    matrix = sparse.csr_array((values.astype(np.float32), (rows, cols)), data.shape)
    flipped = sparse.csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), data.shape)
    flipped = flipped.T.tocsr()

    def index(array):
        return torch.as_tensor(array, dtype=torch.int32, device=device)

    observed = torch.sparse_csr_tensor(
        index(matrix.indptr), index(matrix.indices), matrix.data, data.shape, device=device
    )
    starts, indices, order = index(flipped.indptr), index(flipped.indices), index(flipped.data)
    left, right = torch.as_tensor(left, device=device), torch.as_tensor(right, device=device)

    def evaluate():
        slope = torch.sparse.sampled_addmm(observed, left, right.T, beta=-2.0, alpha=2.0)
        slopes = slope.values()
        slope_t = torch.sparse_csr_tensor(
            starts, indices, slopes.index_select(0, order), flipped.shape
        )
        grad_left, grad_right = slope @ right, slope_t @ left
        return float(slopes @ slopes) / 4, grad_left, grad_right

    return evaluate


def paper_step(data: Dataset, method: fastgmc.SGMC, device: str = "cpu") -> Callable[[], float]:
    """One gradient step on the paper's equation (10), leaving out terms whose weight is 0."""

    def tensor(array):
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    (lambda_r, phi), (lambda_c, psi) = (
        map(tensor, fastgmc.graphs.spectrum(graph)) for graph in (data.row_graph, data.col_graph)
    )
    rows, cols, values = data.train
    target = tensor(sparse.coo_array((values, (rows, cols)), data.shape).toarray())
    mask = tensor(sparse.coo_array((np.ones(len(rows)), (rows, cols)), data.shape).toarray())
    (m, n), (p, q) = data.shape, method.resolution
    variables = {"P": tensor(np.eye(m, p)), "C": tensor(np.eye(p, q)), "Q": tensor(np.eye(n, q))}
    variables["C"][min(m, n) :] = 0
    optimizer = torch.optim.SGD(
        [variables[name].requires_grad_() for name in method.train], lr=HARMLESS_STEP
    )
    levels = [(1, 1)] if method.zoomout else [(p, q)]
    while levels[-1] != (p, q):
        last_p, last_q = levels[-1]
        levels.append((min(last_p + method.zoomout[0], p), min(last_q + method.zoomout[1], q)))

    def step():
        P, C, Q = variables.values()
        A, B = phi @ P, psi @ Q
        loss = sum(
            ((A[:, :i] @ C[:i, :j] @ B[:, :j].T - target) * mask).square().sum() for i, j in levels
        )
        if any(method.dirichlet):
            weights = method.dirichlet[0] * lambda_r[:, None] + method.dirichlet[1] * lambda_c
            loss = loss + (weights * (P @ C @ Q.T).square()).sum()
        for side, (Z, lambdas) in enumerate(((P, lambda_r), (Q, lambda_c))):
            if rho := method.diagonalization[side]:
                energy = Z.T @ (lambdas[:, None] * Z)
                loss = loss + rho * (energy - torch.diag(energy.diagonal())).square().sum()
            if o := method.orthogonality[side]:
                loss = loss + o * (Z.T @ Z - torch.eye(Z.shape[1], device=device)).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
