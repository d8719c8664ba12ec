"""The one form in which methods see the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.errors import InputError, warn
from fastgmc.inputs.checks import is_sequence, real_array

Range = tuple[float, float]

PILE_SHARE = 0.005  # of the values, and at least PILE_COUNT, must sit on a bound
PILE_COUNT = 3
MAX_LEVELS = 20


@dataclass(frozen=True)
class Observations:
    """Distinct entries, sorted by row and then column: int32 positions, finite float64 values."""

    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]
    weights: np.ndarray | None = None
    """Above 0, where there are any."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def density(self) -> float:
        return len(self) / (self.shape[0] * self.shape[1])

    def index(self, axis: int) -> np.ndarray:
        return (self.rows, self.cols)[axis]

    def counts(self, axis: int) -> np.ndarray:
        """The number of entries in each row (axis 0) or column (axis 1)."""
        return np.bincount(self.index(axis), minlength=self.shape[axis])

    def relative_weights(self) -> np.ndarray | None:
        """The weights, scaled to a mean of 1."""
        if self.weights is None:
            return None
        weights = self.weights / self.weights.max()
        return weights / weights.mean()

    def weighted(self, values: np.ndarray, power: float = 1.0) -> np.ndarray:
        weights = self.relative_weights()
        return values if weights is None else values * weights**power

    def subset(self, keep: np.ndarray) -> "Observations":
        weights = None if self.weights is None else self.weights[keep]
        return Observations(
            self.rows[keep], self.cols[keep], self.values[keep], self.shape, weights
        )

    def transposed(self) -> "Observations":
        flipped = replace(self, rows=self.cols, cols=self.rows, shape=self.shape[::-1])
        return flipped.subset(self.csr(np.arange(len(self))).tocsc().data)

    def pattern_of(self, rows: np.ndarray) -> sparse.csr_array:
        """Which entries these rows have. A row past the end has none."""
        begins, ends = (self.rows.searchsorted(rows, side) for side in ("left", "right"))
        starts = np.concatenate([[0], np.cumsum(ends - begins)])
        cols = self.cols[np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins)]
        return sparse.csr_array(
            (np.ones(len(cols), bool), cols, starts), (len(rows), self.shape[1])
        )

    def coo(self, values: np.ndarray) -> sparse.coo_array:
        """A matrix with these values in the observed places."""
        return sparse.coo_array((values, (self.rows, self.cols)), self.shape)

    def csr(self, values: np.ndarray) -> sparse.csr_array:
        starts = self.rows.searchsorted(np.arange(self.shape[0] + 1, dtype=np.int32))
        starts = starts.astype(sparse.get_index_dtype(maxval=len(self)))
        return sparse.csr_array((values, self.cols, starts), self.shape)


def flat_positions(rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return rows.astype(np.int64) * shape[1] + cols.astype(np.int64, copy=False)


def sort_and_merge(
    raw: Observations, duplicates: str, label: Callable[[int, Any], Any] = lambda _, at: at
) -> Observations:
    """Put entries in order, in arrays of our own, and resolve repeated positions."""
    matrix = raw.coo(raw.values).tocsr()
    if matrix.nnz == len(raw):  # else SciPy has summed the repeats
        rows = np.repeat(np.arange(raw.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        weights = None if raw.weights is None else raw.coo(raw.weights).tocsr().data
        return Observations(
            rows, matrix.indices.astype(np.int32, copy=False), matrix.data, raw.shape, weights
        )

    keys = flat_positions(raw.rows, raw.cols, raw.shape)
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts = np.diff(firsts, append=len(raw))
    example = order[firsts[np.argmax(counts > 1)]]
    found = (
        f"observed repeats {np.count_nonzero(counts > 1):,} position(s), "
        f"such as ({label(0, raw.rows[example])}, {label(1, raw.cols[example])})"
    )
    if duplicates == "error":
        raise InputError(f'{found}. Remove the repeats, or pass duplicates="mean" or "last".')
    merged = raw.subset(order[firsts + counts - 1])
    if duplicates == "mean":
        warn(f'{found}; their values were averaged. duplicates="last" keeps the last instead.')
        weights = np.ones(len(raw)) if raw.weights is None else raw.weights[order]
        totals = np.add.reduceat(weights, firsts)
        values = np.add.reduceat(raw.values[order] * (weights / np.repeat(totals, counts)), firsts)
        return replace(
            merged, values=values, weights=None if raw.weights is None else totals / counts
        )
    return merged


def discrete_levels(values: np.ndarray) -> np.ndarray | None:
    """The distinct values, if they are few and each is used often, as on a rating scale."""
    if len(np.unique(values[:: 1 + len(values) // 1000])) > MAX_LEVELS:
        return None
    starts = range(0, len(values), 2**20)
    levels = np.unique(np.concatenate([np.unique(values[at : at + 2**20]) for at in starts]))
    return levels if 2 <= len(levels) <= min(MAX_LEVELS, len(values) / PILE_COUNT) else None


def read_value_range(value_range: Any, values: np.ndarray) -> Range:
    """The bounds for predictions; infinite where there is none."""
    if value_range is None:
        return -np.inf, np.inf
    if isinstance(value_range, str) and value_range == "auto":
        pile = max(PILE_COUNT, PILE_SHARE * len(values))
        low, high = (
            float(extreme) if np.count_nonzero(values == extreme) >= pile else unbounded
            for extreme, unbounded in ((values.min(), -np.inf), (values.max(), np.inf))
        )
        return low, high
    if is_sequence(value_range) and len(value_range) == 2:
        given = [
            unbounded if bound is None else bound
            for bound, unbounded in zip(value_range, (-np.inf, np.inf), strict=True)
        ]
        bounds = real_array(given, "value_range")
        if bounds.ndim == 1 and bounds[0] < bounds[1]:
            return float(bounds[0]), float(bounds[1])
    raise InputError(
        f'value_range must be "auto", None or (low, high) with low < high, not {value_range!r}.'
    )
