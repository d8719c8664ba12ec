"""Prediction intervals: a model's own deviations, corrected by its errors on held-out entries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fastgmc.core.entries import EntrySet
from fastgmc.core.sides import Sides
from fastgmc.model.factors import Model
from fastgmc.model.gaps import Gap
from fastgmc.model.remoteness import variances_of_empty

MAX_SCORES = 5000  # enough for the quantiles of a 99.9% interval
MIN_FOR_QUANTILES = 40  # with fewer errors, a normal distribution of their size is a better guide
MIN_FOR_SIZE = 8  # with fewer, the model's own deviation is
OUTLYING = 6  # standard deviations, beyond which an error does not widen every draw
LONGEST_SHIFT = 3  # the same; where a likelihood is flat, a small correction is many of them


@dataclass(frozen=True)
class Calibration:
    """`scores` are held-out values less their estimates, in standard deviations, ascending.

    `columns` holds the column of each, if the columns differ and each is calibrated by itself.
    If `is_latent`, they are `Model.scores` instead, and intervals are the model's own quantiles.
    Those reach equally far each way, as ties may leave one way with nothing to miss.
    In runs, the scores are over each cell's depth to the power `growth`.
    """

    scores: np.ndarray
    columns: np.ndarray | None = None
    is_latent: bool = False
    growth: float = 0.0

    @classmethod
    def of(
        cls, scores: np.ndarray, columns: np.ndarray | None = None, is_latent: bool = False
    ) -> "Calibration":
        limit = MAX_SCORES * (1 if columns is None else len(np.unique(columns)))
        kept = np.linspace(0, len(scores) - 1, min(len(scores), limit))
        kept = np.argsort(scores)[kept.round().astype(int)]
        return cls(
            scores[kept], None if columns is None else columns[kept].astype(np.int32), is_latent
        )

    @property
    def n_columns(self) -> int:
        return 0 if self.columns is None else 1 + int(self.columns.max(initial=-1))

    def by_column(self, statistic: Callable[["Calibration"], Any], n: int) -> np.ndarray:
        """Shape (..., n + 1). A column with few scores leans on all, and the last has none."""
        pooled = np.asarray(statistic(self), float)
        found = np.repeat(pooled[..., None], n + 1, axis=-1)
        if self.columns is not None:
            counts = np.bincount(self.columns)
            parts = np.split(self.scores[np.argsort(self.columns, kind="stable")], counts.cumsum())
            for column in np.flatnonzero(counts >= MIN_FOR_SIZE):
                own = np.asarray(statistic(Calibration(parts[column], None, self.is_latent)))
                if counts[column] < MIN_FOR_QUANTILES:  # in logs, as they may differ a hundredfold
                    trust = counts[column] / (counts[column] + MIN_FOR_SIZE)
                    own = np.sign(own) * np.abs(own) ** trust * np.abs(pooled) ** (1 - trust)
                found[..., column] = own
        return found

    def stretch(self) -> float:
        """The errors' size in standard deviations, if it is clearly not 1."""
        if (count := len(self.scores)) < MIN_FOR_SIZE or self.is_latent:
            return 1.0
        squares = np.minimum(self.scores**2, OUTLYING**2 * max(np.median(self.scores**2), 1))
        is_clear = abs(squares.mean() - 1) > 3 * squares.std() / np.sqrt(count)
        return max(float(np.sqrt(squares.mean())), 1e-6) if is_clear else 1.0

    @property
    def has_quantiles(self) -> bool:
        return len(self.scores) >= MIN_FOR_QUANTILES

    def multiples(self, level: float) -> tuple[float, float]:
        """How many standard deviations the interval reaches, below (negative) and above."""
        tail, count, normal = (1 - level) / 2, len(self.scores), NormalDist()
        if not self.has_quantiles:
            size = float(np.sqrt(np.mean(self.scores**2))) if count >= MIN_FOR_SIZE else 1.0
            return size * normal.inv_cdf(tail), -size * normal.inv_cdf(tail)
        # Beyond the most extreme error seen, a normal tail takes over.
        seen = max(tail, 1 / (count + 1))
        low, high = np.quantile(self.scores, [seen, 1 - seen], method="weibull")
        if self.is_latent:
            high = np.quantile(np.abs(self.scores), 1 - 2 * seen, method="weibull")
            low = -high
        stretch = normal.inv_cdf(tail) / normal.inv_cdf(seen) if tail < seen else 1.0
        return min(low, 0.0) * stretch, max(high, 0.0) * stretch


def latent_shifts(corrections: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """How many latent deviations a blend's corrections come to, given the entries' deviations."""
    return np.clip(corrections / deviations, -LONGEST_SHIFT, LONGEST_SHIFT)


def multiples_by_kind(calibrations: Mapping[Gap, Calibration], level: float) -> np.ndarray:
    """`Calibration.multiples` in shape (2, len(Gap), n + 1), for n calibrated columns."""
    return _by_kind(calibrations, lambda calibration: calibration.multiples(level))


def stretches_by_kind(calibrations: Mapping[Gap, Calibration]) -> np.ndarray:
    """`Calibration.stretch` in shape (len(Gap), n + 1)."""
    return _by_kind(calibrations, Calibration.stretch)


def _by_kind(
    calibrations: Mapping[Gap, Calibration], statistic: Callable[[Calibration], Any]
) -> np.ndarray:
    """A kind with no calibration takes the nearest one's."""
    n = max(calibration.n_columns for calibration in calibrations.values())
    found = {
        kind: calibration.by_column(statistic, n) for kind, calibration in calibrations.items()
    }
    return np.stack([found[_nearest_kind(kind, set(found))] for kind in Gap], axis=-2)


def _nearest_kind(kind: Gap, measured: set[Gap]) -> Gap:
    """This kind if it was measured, or else the hardest of the easier ones, or else the easiest.

    New nodes have variances of their own, so they follow the easiest.
    """
    easier = {other for other in measured if other == kind or other < kind < Gap.NEW}
    return max(easier, default=min(measured))


def with_deviations(model: Model, data: EntrySet, sides: Sides, error: float) -> Model:
    """Give a model with no posterior one error everywhere, but more in empty rows and columns."""
    if model.scale is not None:
        return model
    model = replace(model, scale=max(error, 1e-300))
    rows, cols = (
        replace(side, variance=variances_of_empty(model, axis, data.counts(axis) == 0, sides))
        for axis, side in enumerate(model.sides)
    )
    return replace(model, rows=rows, cols=cols)
