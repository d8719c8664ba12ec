"""From the posterior on each tile to one factor model."""

from dataclasses import replace

import numpy as np

from fastgmc.core.values import Values
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.methods.factorised import factorised
from fastgmc.methods.gp.tile import Posterior
from fastgmc.model.factors import Model
from fastgmc.model.likelihoods import Ordinal
from fastgmc.model.likelihoods.base import normal_quantile

PRIOR_ENTRIES = 8  # of the usual size, that a node's noise is averaged with
# For two values: the chance of the rarer one where the estimate is just 0, over its share.
SOFTNESS = 1 / 6


class Summary:
    """Takes in the tiles of a matrix whose values were standardised by `mean` and `spread`."""

    def __init__(
        self, backend: CpuBackend, shape: tuple[int, int], mean: float, spread: float
    ) -> None:
        self.backend, self.mean, self.spread = backend, mean, spread
        self.estimates = np.zeros(shape, backend.dtype)
        self.squares, self.counts = ([np.zeros(size) for size in shape] for _ in range(2))
        self.novelties, self.converged = [np.ones(size) for size in shape], True

    def add(self, nodes: tuple[np.ndarray, np.ndarray], posterior: Posterior) -> None:
        self.estimates[np.ix_(*nodes)] = posterior.mean
        self.converged &= posterior.converged
        squares = posterior.surprises.astype(float) ** 2
        squares *= np.count_nonzero(squares) / (squares.sum() or 1.0)
        for axis, own in enumerate(nodes):
            self.squares[axis][own] += squares.sum(axis=1 - axis)
            self.counts[axis][own] += np.count_nonzero(squares, axis=1 - axis)
            self.novelties[axis][own] = posterior.novelties[axis]

    def model(self, values: Values, error: float) -> Model:
        """`error` is that of a gap, over the spread. The estimates are overwritten."""
        if values.are_binary and values.levels is not None:
            return self._of_two_values(values.levels)
        variance, sides = float(self.estimates.var()), []
        factors = factorised(self.backend, self.estimates, self.mean, self.spread, error)
        for axis, side in enumerate(factors):
            counts = self.counts[axis]
            noise = (self.squares[axis] + PRIOR_ENTRIES) / (counts + PRIOR_ENTRIES)
            unknown = self.novelties[axis] * variance / error**2 / (1 + counts)
            popularity = counts if counts.any() else None
            sides.append(replace(side, noise=noise, variance=unknown, popularity=popularity))
        return Model(sides[0], sides[1], scale=self.spread * error)

    def _of_two_values(self, levels: np.ndarray) -> Model:
        """The estimates are bent into 0 to 1, in their order, and held as a probit model."""
        span = float(levels[1] - levels[0])
        share = float(self.mean - levels[0]) / span
        chances = share + self.estimates.astype(float) * (self.spread / span)
        width = 2 * SOFTNESS * max(min(share, 1 - share), 1e-4)
        chances = (1 + np.hypot(chances, width) - np.hypot(chances - 1, width)) / 2
        self.estimates[:] = normal_quantile(chances.clip(1e-9, 1 - 1e-9))
        cut = levels[:1] + span / 2
        rows, cols = factorised(self.backend, self.estimates, cut.item(), span, 1 / 4)
        return Model(rows, cols, Ordinal(levels, cut), span)
