"""The SGMC paper, transcribed with dense matrices. Nothing here imports fastgmc."""

from dataclasses import dataclass

import numpy as np


def random_graph(size, rng, share=0.4):
    """Connected, with unequal weights, so that no eigenvalue repeats."""
    upper = np.triu(rng.random((size, size)) * (rng.random((size, size)) < share), 1)
    upper += np.diag(0.1 + rng.random(size - 1), 1)
    return upper + upper.T


def laplacian(weights):
    return np.diag(weights.sum(axis=1)) - weights


def eigenbasis(weights, size):
    """Eigenvalues and vectors, each vector with its largest entry positive."""
    if weights is None:
        return np.zeros(size), np.eye(size)
    values, vectors = np.linalg.eigh(laplacian(weights))
    return values, vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(size)])


def zoomout(observed, a, c, b, levels):
    """The loss and its gradients, one level at a time."""
    loss, grad_a, grad_c, grad_b = 0.0, np.zeros_like(a), np.zeros_like(c), np.zeros_like(b)
    for p, q, weight in levels:
        residual = np.nan_to_num(a[:, :p] @ c[:p, :q] @ b[:, :q].T - observed)
        loss += weight * np.sum(residual**2)
        grad_a[:, :p] += 2 * weight * residual @ b[:, :q] @ c[:p, :q].T
        grad_c[:p, :q] += 2 * weight * a[:, :p].T @ residual @ b[:, :q]
        grad_b[:, :q] += 2 * weight * residual.T @ a[:, :p] @ c[:p, :q]
    return loss, grad_a, grad_c, grad_b


@dataclass
class Paper:
    """Equation (10) in the variables P, C and Q, with full eigenbases and nothing cut."""

    observed: np.ndarray
    row_graph: np.ndarray | None
    col_graph: np.ndarray | None
    resolution: tuple
    zoomout: object = None
    dirichlet: tuple = (0, 0)
    diagonalization: tuple = (0, 0)
    orthogonality: tuple = (0, 0)
    train: str = "PCQ"
    init: object = "identity"

    def __post_init__(self):
        m, n = self.observed.shape
        self.lambda_r, self.phi = eigenbasis(self.row_graph, m)
        self.lambda_c, self.psi = eigenbasis(self.col_graph, n)

    def levels(self):
        p, q = self.resolution
        if self.zoomout is None:
            return [(p, q, 1)]
        if isinstance(self.zoomout, list):
            return self.zoomout
        levels = [(1, 1, 1)]
        while levels[-1][:2] != (p, q):
            k = len(levels)
            levels.append((min(1 + k * self.zoomout[0], p), min(1 + k * self.zoomout[1], q), 1))
        return levels

    def start(self):
        (m, n), (p, q) = self.observed.shape, self.resolution
        C = np.zeros((p, q))
        if self.init == "identity":
            C[np.diag_indices(min(m, n, p, q))] = 1
        else:
            i, j = (1, 1) if self.init == "projection" else self.init[1:]
            C[:i, :j] = self.phi[:, :i].T @ np.nan_to_num(self.observed) @ self.psi[:, :j]
        return {"P": np.eye(m, p), "C": C, "Q": np.eye(n, q)}

    def objective(self, P, C, Q):
        """The value and the gradients."""
        loss, grad_a, grad_c, grad_b = zoomout(
            self.observed, self.phi @ P, C, self.psi @ Q, self.levels()
        )
        weights = self.dirichlet[0] * self.lambda_r[:, None] + self.dirichlet[1] * self.lambda_c
        spectral = P @ C @ Q.T
        loss += np.sum(weights * spectral**2)
        pull = 2 * weights * spectral
        grads = {
            "P": self.phi.T @ grad_a + pull @ Q @ C.T,
            "C": grad_c + P.T @ pull @ Q,
            "Q": self.psi.T @ grad_b + pull.T @ P @ C,
        }
        for side, (name, Z, lambdas) in enumerate(
            (("P", P, self.lambda_r), ("Q", Q, self.lambda_c))
        ):
            energy = Z.T @ np.diag(lambdas) @ Z
            off, excess = energy - np.diag(np.diag(energy)), Z.T @ Z - np.eye(Z.shape[1])
            rho, o = self.diagonalization[side], self.orthogonality[side]
            loss += rho * np.sum(off**2) + o * np.sum(excess**2)
            grads[name] += 4 * rho * np.diag(lambdas) @ Z @ off + 4 * o * Z @ excess
        return loss, grads

    def descend(self, learning_rate, steps):
        """The final estimate, and the objective after each step."""
        variables, values = self.start(), []
        for _ in range(steps):
            grads = self.objective(**variables)[1]
            for name in self.train:
                variables[name] = variables[name] - learning_rate * grads[name]
            values.append(self.objective(**variables)[0])
        P, C, Q = variables.values()
        return self.phi @ P @ C @ Q.T @ self.psi.T, values
