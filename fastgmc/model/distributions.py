"""How sure the answers are: intervals, the probabilities of levels, and whole distributions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastgmc.core.columns import Column, nearest_level
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.model.answers import Answers
from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.model.intervals import Calibration, latent_shifts, multiples_by_kind
from fastgmc.model.likelihoods import Likelihood, Normal, Warped
from fastgmc.model.likelihoods.margins import Margins
from fastgmc.model.outcomes import Outcomes

NEAR_A_BOUND = 0.1  # standard deviations, within which an interval takes in the values on it
ROUNDING = 1e-6  # of that, for quantiles, which miss a bound only through a change of units


@dataclass(frozen=True)
class Distributions(Answers):
    """`weights` are those of the blend, if there is one."""

    weights: BlendWeights | None = None

    def moments(
        self, host: CpuBackend, rows: np.ndarray, cols: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of entries that are no category: their estimates, and their standard deviations."""
        mean, deviation = self.predictor.moments(host, rows, self.standard(cols))
        if units := self.encoding.units:
            deviation *= self._flattening(rows, cols, deviation)
            deviation *= units.spreads[(rows, cols)[units.axis]]
            deviation = np.hypot(deviation, self._errors(rows, cols))
        return self.restored(rows, cols, mean), deviation

    def intervals(
        self,
        host: CpuBackend,
        rows: np.ndarray,
        cols: np.ndarray,
        calibrations: Mapping[Gap, Calibration],
        level: float,
    ) -> list[np.ndarray]:
        """The lower bounds and the upper."""
        mean, deviation = self.moments(host, rows, cols)
        if self.encoding.units is None:  # it was calibrated as it is clipped
            mean.clip(*self.whole.bounds, out=mean)
        multiples = self.by_cell(multiples_by_kind(calibrations, level), rows, cols)
        multiples = multiples * self.growth(calibrations, rows, cols)
        if any(x.is_latent for x in calibrations.values()):
            cells = rows, self.standard(cols)
            own = self.model.quantiles(host, *cells, multiples + self._shifts(host, *cells))
            low, high = self.restored(rows, cols, own) + multiples * self._errors(rows, cols)
            low, high = np.minimum(low, mean), np.maximum(high, mean)
            deviation = deviation * ROUNDING
        else:
            low, high = (mean + k * deviation for k in multiples)
        low, high = self.clipped(low, cols), self.clipped(high, cols)
        if self.encoding.columns is None:
            has_edge = self.whole.kind in ("positive", "count", "binary")
            return list(_widened(low, high, deviation, self.whole)) if has_edge else [low, high]
        for position, own in self.by_column(cols):
            column = self.column(position)
            if position in self.categories_among(cols[own][:1]):
                low[own], high[own] = self._likely_levels(host, rows[own], position, level)
            else:
                low[own], high[own] = _widened(low[own], high[own], deviation[own], column)
        return [low, high]

    def by_cell(self, table: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Look up an array whose last axes are the kind of gap and the standard column."""
        if (table == table[..., :1, :1]).all():
            return table[..., 0, :1]
        cols = self.standard(cols)
        kinds = self.predictor.gaps.kinds(rows, cols)
        return table[..., kinds, np.minimum(cols, table.shape[-1] - 1)]

    def growth(
        self, calibrations: Mapping[Gap, Calibration], rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray | float:
        """How many times as large each cell's errors are for lying deep in a run."""
        if Gap.RUN not in calibrations or not (power := calibrations[Gap.RUN].growth):
            return 1.0
        gaps, cols, factors = self.predictor.gaps, self.standard(cols), np.ones(len(rows))
        in_run = gaps.kinds(rows, cols) == Gap.RUN
        factors[in_run] = gaps.depths(rows[in_run], cols[in_run]) ** power
        return factors

    def by_column(self, cols: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each column among these, with its places. All are one if they are all alike."""
        is_alike = self.encoding.columns is None and self.model.cells is None
        if is_alike or not len(cols):
            return [(int(cols[0]), np.arange(len(cols)))] if len(cols) else []
        order = np.argsort(cols, kind="stable")
        groups = np.split(order, 1 + np.flatnonzero(np.diff(cols[order])))
        return [(int(cols[group[0]]), group) for group in groups]

    def outcomes(
        self, host: CpuBackend, rows: np.ndarray, cols: np.ndarray, stretches: np.ndarray | float
    ) -> Outcomes:
        """Of cells in one of the groups of `by_column`, with deviations so many times as large."""
        position, units, standard = int(cols[0]), self.encoding.units, self.standard(cols)
        column, own = self.column(position), self.model.likelihood.of_column(int(standard[0]))
        mean, deviation = self.moments(host, rows, cols)
        likelihood: Likelihood = own
        if units and units.axis == 1 and isinstance(own, Warped):
            likelihood = replace(own, heights=units.restored(cols[0], own.heights))
        elif units:
            likelihood = Normal()
        latent = mean, np.maximum(deviation, 1e-300)
        if not likelihood.is_linear:
            latent = self.model.latent(host, rows, standard), self.model.deviation(rows, standard)
            if units and self.model.cells is None:
                stretches = stretches * self._flattening(rows, cols, own.moments(*latent)[1])
        latent = latent[0], stretches * latent[1]
        outcomes = Outcomes.on_support(likelihood, *latent, column.bounds, column.levels)
        margins = self.model.likelihood
        if (
            isinstance(margins, Margins)
            and not likelihood.is_linear
            and margins.is_only_reshaped(int(standard[0]))
        ):
            # A regression on draws needs the linear model's own mean and variance, in any shape.
            means = self.restored(rows, cols, latent[0])
            spreads = self.restored(rows, cols, latent[0] + latent[1]) - means
            means = np.maximum(means, column.bounds[0] + NEAR_A_BOUND * spreads)
            return outcomes.with_moments(self.clipped(means, cols), spreads)
        return outcomes.with_means(self.clipped(mean, cols))

    def probabilities(self, host: CpuBackend, rows: np.ndarray, position: int) -> np.ndarray:
        """Shape (len(rows), n_levels), for a column that has levels."""
        levels, units = self.column(position).levels, self.encoding.units
        assert levels is not None
        if units and units.axis == 1 and np.isnan(units.centres[position]):
            return np.full((len(rows), len(levels)), np.nan)
        if len(levels) == 1:
            return np.ones((len(rows), 1))
        if position not in self.encoding.categories:
            cols = np.full(len(rows), position, np.int32)
            return self.outcomes(host, rows, cols, 1.0).probabilities()
        return self.category_chances(host, rows, position)

    def likeliest(self, host: CpuBackend, rows: np.ndarray, position: int) -> np.ndarray:
        """The likeliest level in each of these rows, of a column that is modelled."""
        chances = self.probabilities(host, rows, position)
        return self.encoding.levels(position)[chances.argmax(axis=1)]

    def _shifts(self, host: CpuBackend, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | float:
        """The blend's corrections at cells of the standard matrix, in latent deviations."""
        if self.predictor.blend is None:
            return 0.0
        deviations = self.model.moments(host, rows, cols)[1]
        return latent_shifts(self.predictor.correction(host, rows, cols), deviations)

    def _flattening(
        self, rows: np.ndarray, cols: np.ndarray, deviation: np.ndarray
    ) -> np.ndarray | float:
        """`BlendWeights.flattening`, where the intervals were calibrated with it."""
        units, cols = self.encoding.units, self.standard(cols)
        if not (units and units.axis == 1 and self.weights and self.model.cells is None):
            return 1.0
        return self.weights.flattening(deviation, self.predictor.gaps.kinds(rows, cols), rows, cols)

    def _errors(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | float:
        """That come of guessing units."""
        units = self.encoding.units
        return units.errors[(rows, cols)[units.axis]] if units else 0.0

    def _likely_levels(
        self, host: CpuBackend, rows: np.ndarray, position: int, level: float
    ) -> np.ndarray:
        """Shape (2, len(rows)): the first and the last of the fewest levels that are so likely."""
        chances, levels = self.probabilities(host, rows, position), self.encoding.levels(position)
        ordered = -np.sort(-chances, axis=1)
        needed = np.minimum((ordered.cumsum(axis=1) < level).sum(axis=1), len(levels) - 1)
        is_likely = chances >= np.take_along_axis(ordered, needed[:, None], 1)
        return np.array([levels[is_likely.argmax(1)], levels[::-1][is_likely[:, ::-1].argmax(1)]])


def _widened(
    low: np.ndarray, high: np.ndarray, deviation: np.ndarray, column: Column
) -> tuple[np.ndarray, np.ndarray]:
    """To a level or a bound that lies just outside. Many values would else be missed by a hair."""
    (least, most), levels = column.bounds, column.levels
    if levels is not None and len(levels):
        low = np.minimum(low, np.maximum(levels[nearest_level(levels, low)], least))
        high = np.maximum(high, np.minimum(levels[nearest_level(levels, high)], most))
    margin = NEAR_A_BOUND * deviation
    return np.where(low - least < margin, least, low), np.where(most - high < margin, most, high)
