"""The posterior mean and spread, gathered from the samples in memory that does not grow."""

import numpy as np
from scipy import linalg

from fastgmc.kernels.cpu import CpuBackend
from fastgmc.methods.bayes.chain import Chain
from fastgmc.methods.model import Model, Spread

BLOCK = 10  # the factors barely rotate in this many sweeps, so they can be averaged directly
RANK_FACTOR = 3


class Summary:
    def __init__(self, chain: Chain) -> None:
        self.chain, self.sides = chain, (chain.rows, chain.cols)
        self.count, self.pending, self.snapshots = 0, 0, 0
        self.block = [np.zeros_like(side.factors) for side in self.sides]
        self.product = [np.zeros((len(side.factors), 0), side.factors.dtype) for side in self.sides]
        self.offsets, self.scales, self.squares = (
            [np.zeros(len(side.factors)) for side in self.sides] for _ in range(3)
        )
        self.noise = 0.0
        self.last: list[np.ndarray] = []
        self._add_doubts()

    def add(self) -> None:
        """Take in the chain's current sample."""
        self.count, self.pending = self.count + 1, self.pending + 1
        self.noise += 1 / self.chain.precision
        for k, side in enumerate(self.sides):
            self.block[k] += side.factors
            self.scales[k] += 1 / side.scales
        if self.pending == BLOCK:
            self._close_block()

    def _spread(self, scale: float) -> Spread:
        noise = [total / self.count for total in self.scales]
        doubts = [total / max(1, self.snapshots) for total in self.squares]
        # A node's doubt includes that of the nodes it meets; count it once.
        shared = float(doubts[0] @ self.sides[0].counts) / len(self.chain.data) / 2
        doubts = [np.maximum(doubt - shared, doubt / 10) for doubt in doubts]
        for side, other, doubt in zip(self.sides, self.sides[::-1], doubts, strict=True):
            # An empty node has no pattern yet, so what patterns explain is in doubt too.
            means = np.asarray(side.sampler.means)[side.counts > 0].var(axis=0)
            sizes = np.append(1, other.counts @ other.factors[:, 1:] ** 2 / len(self.chain.data))
            doubt[side.counts == 0] += means @ sizes
        return Spread(scale, noise[0] * self.noise / self.count, noise[1], doubts[0], doubts[1])

    def _add_doubts(self) -> None:
        """Each node's posterior variance, averaged over the nodes that it may meet.

        That is half the mean squared difference between two samples, a block apart.
        """
        backend, size = self.chain.backend, self.sides[0].size
        now = [
            np.column_stack([side.factors[:, :size], np.ones(len(side.factors), backend.dtype)])
            for side in self.sides
        ]
        now[1][:, [0, -1]] = now[1][:, [-1, 0]]
        if self.last:
            factors = [np.hstack([now[0], self.last[0]]), np.hstack([now[1], -self.last[1]])]
            for k in (0, 1):
                other = (
                    factors[1 - k]
                    * np.sqrt(self.sides[1 - k].counts / len(self.chain.data), dtype=backend.dtype)[
                        :, None
                    ]
                )
                spread = backend.matmul(factors[k], backend.gram(other, other))
                self.squares[k] += np.maximum(np.einsum("ij,ij->i", spread, factors[k]), 0) / 2
            self.snapshots += 1
        self.last = now

    def _close_block(self) -> None:
        self._add_doubts()
        size, backend = self.sides[0].size, self.chain.backend
        for k, block in enumerate(self.block):
            self.offsets[k] += block[:, 0]
            self.product[k] = np.hstack([self.product[k], block[:, 1:size] * self.pending**-0.5])
            block[:] = 0
        self.product = truncated(
            backend, self.product[0], self.product[1], RANK_FACTOR * (size - 1)
        )
        self.pending = 0

    def model(self, mean: float, scale: float) -> Model:
        """The posterior mean, in the data's units."""
        if not self.count:
            self.add()
        if self.pending:
            self._close_block()
        rows, cols = (scale * total / self.count for total in self.offsets)
        left, right = (
            np.sqrt(scale / self.count) * factor.astype(float) for factor in self.product
        )
        return Model(
            mean + rows,
            cols,
            left,
            right,
            self.chain.likelihood.link(mean, scale),
            self._spread(scale),
        )


def truncated(
    backend: CpuBackend, left: np.ndarray, right: np.ndarray, rank: int
) -> list[np.ndarray]:
    """Factors of the best approximation of ``left @ right.T`` of at most this rank."""
    if left.shape[1] <= rank:
        return [left, right]
    # Successive blocks are nearly parallel, which float32 Gram matrices could not resolve.
    host = CpuBackend("cython", np.float64, backend.team)
    left, right = host.adopt(left), host.adopt(right)
    squares, axes = linalg.eigh(host.gram(right, right), driver="evd")
    lengths = np.sqrt(np.maximum(squares, 1e-13 * squares[-1] + 1e-300))
    # ``right @ axes / lengths`` is orthonormal, so the rest of the product decides what to keep.
    root = axes * lengths
    values, vectors = linalg.eigh(root.T @ host.gram(left, left) @ root, driver="evd")
    # Directions that are mere rounding would be scaled up into huge factors.
    rank = int(np.clip(np.count_nonzero(values > 1e-11 * values[-1]), 1, rank))
    balance = np.maximum(values[::-1][:rank], 1e-60) ** 0.25
    vectors = vectors[:, ::-1][:, :rank]
    return [
        backend.adopt(host.matmul(left, root @ vectors / balance)),
        backend.adopt(host.matmul(right, axes / lengths @ vectors * balance)),
    ]
