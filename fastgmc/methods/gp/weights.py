"""The weights of the kernels, and the noise, in the letters of process.py.

Those of the given kernels climb the marginal likelihood, which uses every entry. A learned kernel
has seen the entries, so that likelihood would flatter it: its weight descends the error on others.
"""

from typing import NamedTuple

import numpy as np

from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.adam import Adam
from fastgmc.methods.gp.kernels import cholesky
from fastgmc.methods.gp.process import BRIEF, ROUGH, Cells, Process, mixture

MOST_NODES = 600  # a side, on which the likelihood is climbed
CLIMBS, BOLDNESS, LONGEST = 10, 1.5, 3.0  # steps; a power of each; and the most that one multiplies
PROBED_ENTRIES, MOST_PROBES = 10_000, 6  # so that a small problem's traces are as sure as others'
LEAST_NOISE, LEAST_WEIGHT = 1e-3, 1e-6  # against the signal, and the side's largest
FIRST_NOISE = 0.3
STRIDE, FLAT = 0.6, 5e-4  # of the descent in the weights' logs, and a slope that is not worth one


class Weights(NamedTuple):
    """Those of the rows' kernels and of the columns', and s."""

    rows: np.ndarray
    cols: np.ndarray
    noise: float

    @property
    def flat(self) -> np.ndarray:
        return np.concatenate([self.rows, self.cols, [self.noise]])

    def times(self, factors: np.ndarray) -> "Weights":
        """After a factor for each item of `flat`. Each side's keep their sum."""
        rows, cols, noise = np.split(self.flat * factors, [len(self.rows), -1])
        rows, cols = rows * self.rows.sum() / rows.sum(), cols * self.cols.sum() / cols.sum()
        return Weights(rows, cols, max(noise.item(), min(LEAST_NOISE, self.noise)))

    def process(
        self,
        backend: CpuBackend,
        kernels: list[np.ndarray],
        cells: Cells,
        like: Process | None = None,
    ) -> Process:
        rows, cols = mixture(self.rows, kernels[0]), mixture(self.cols, kernels[1])
        return Process(backend, rows, cols, self.noise, cells, like)


def even_weights(kernels: list[np.ndarray]) -> Weights:
    rows, cols = (np.full(len(own), 1 / len(own)) for own in kernels)
    return Weights(rows, cols, FIRST_NOISE)


def likeliest_weights(
    backend: CpuBackend, kernels: list[np.ndarray], cells: Cells, rng: np.random.Generator
) -> Weights:
    """Of the rows' and the columns' `kernels`, each of shape (k, size, size).

    The likelihood's slope in a weight is ``alpha' dK alpha`` less the mean of that for values drawn
    from the process itself. Each weight is multiplied by a power of their ratio.
    """
    nodes = [np.sort(rng.permutation(cells.nodes(axis))[:MOST_NODES]) for axis in (0, 1)]
    kernels = [own[:, kept][:, :, kept] for own, kept in zip(kernels, nodes, strict=True)]
    cells, weights = cells.taking(*nodes), even_weights(kernels)
    if not cells.values.any():
        return weights
    n_probes = int(np.clip(PROBED_ENTRIES / cells.mask.sum(), 1, MOST_PROBES))
    normals = rng.standard_normal((n_probes, 2, *cells.values.shape), backend.dtype)
    solved, process = np.zeros((1 + n_probes, *cells.values.shape), backend.dtype), None
    for step in range(CLIMBS):
        process = weights.process(backend, kernels, cells, process if step % 3 else None)
        left, right = (backend.adopt(cholesky(x)) for x in (process.rows, process.cols))
        deviations = np.sqrt(process.noise * cells.variances)
        drawn = (cells.mask * (left @ signal @ right.T) + deviations * e for signal, e in normals)
        for k, values in enumerate([cells.values, *drawn]):
            solved[k] = process.solve(values, solved[k], ROUGH)
        found, *expected = (_contractions(process, kernels, alpha, alpha) for alpha in solved)
        ratios = np.maximum(found, 1e-30) / np.maximum(np.mean(expected, axis=0), 1e-30)
        # Only the ratios between them matter, as the overall scale changes no estimate.
        ratios /= weights.rows @ ratios[: len(weights.rows)]
        factors = np.clip(ratios**BOLDNESS, 1 / LONGEST, LONGEST)
        weights = weights.times(np.maximum(factors, LEAST_WEIGHT / weights.flat))
    return weights


class Descent:
    """On the log of the squared error at `held` cells, by the slope through the solve.

    Attributes
    ----------
    weights : Weights
    is_free : ndarray
        For each item of ``weights.flat``, whether it may move.
    """

    def __init__(self, start: Weights, is_free: np.ndarray, held: Cells, n_steps: int) -> None:
        self.weights, self.is_free, self.held, self.n_steps = start, is_free, held, n_steps
        self._moved, self._adam = np.zeros(len(is_free)), Adam(len(is_free), 0.2, FLAT)
        self._adjoint: np.ndarray | None = None

    def step(
        self, process: Process, kernels: list[np.ndarray], alpha: np.ndarray, mean: np.ndarray
    ) -> float:
        """From the `process` of the current weights, and its posterior. Returns the loss."""
        errors = mean - self.held.values
        losses = (self.held.weights * errors**2).astype(float)
        if not (loss := float(losses.sum())):
            return 0.0
        errors *= self.held.weights
        pulled = process.cells.mask * process.covariance(errors)
        self._adjoint = process.solve(pulled, self._adjoint, BRIEF)
        slope = _contractions(process, kernels, errors - self._adjoint, alpha)
        slope *= 2 * self.weights.flat / loss
        # A normal prior on the logs, which counts where few entries make up most of the loss.
        slope += self._moved * np.sum(losses**2) / (6 * loss**2)

        direction = self.is_free * self._adam.direction(slope)
        move = STRIDE * (1 - self._adam.n_steps / (self.n_steps + 3)) * direction
        self._moved += move
        self.weights = self.weights.times(np.exp(move))
        return loss


def _contractions(
    process: Process, kernels: list[np.ndarray], left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """``left' dK right`` for the derivative dK in each item of `Weights.flat`."""
    product = process.backend.matmul
    of_rows = product(left, product(right, process.cols).T)
    of_cols = product(left.T, product(process.rows, right))
    of_noise = np.vdot(left * process.cells.variances, right)
    parts = np.tensordot(kernels[0], of_rows, 2), np.tensordot(kernels[1], of_cols, 2), [of_noise]
    return np.concatenate(parts, dtype=float)
