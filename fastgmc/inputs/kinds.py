"""The `kinds` and `value_range` arguments, and what the values themselves say of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgmc.core.axes import Axes
from fastgmc.core.columns import KINDS, Column, ColumnType, Range
from fastgmc.core.entries import EntrySet, Observations
from fastgmc.core.labels import labels_of
from fastgmc.core.lines import LineStatistics
from fastgmc.core.values import MAX_LEVELS, PILE_COUNT, PILE_SHARE
from fastgmc.errors import InputError
from fastgmc.inputs.checks import is_sequence, one_of, real_array, whole_number

MAX_NAMED_LEVELS = 1000  # of a category or an ordinal column that is declared as one
GLIMPSE = 1000  # values, which show continuous data for what it is without sorting it all


@dataclass(frozen=True)
class Profile:
    """Of a column's values, or a whole matrix's. `distinct` is None if they are too many."""

    count: int
    low: float
    high: float
    n_lowest: int
    n_highest: int
    is_whole: bool
    distinct: np.ndarray | None

    @classmethod
    def of_all(cls, data: EntrySet) -> "Profile":
        distinct = data.reduce(_some_values, lambda a, b: np.union1d(a, b)[: MAX_LEVELS + 1])
        is_few, (low, high) = len(distinct) <= MAX_LEVELS, data.extremes
        is_whole = not (distinct % 1).any() and (is_few or not data.reduce(_has_fractions, max))
        n_lowest, n_highest = data.count_of(low, high).tolist()
        return cls(
            len(data), low, high, n_lowest, n_highest, is_whole, distinct if is_few else None
        )

    @classmethod
    def of_columns(cls, data: EntrySet, limits: np.ndarray) -> list["Profile"]:
        """`limits` (n,) are the most distinct values to keep of each."""
        lines, n = LineStatistics.of(data, 1), data.shape[1]

        def tallies(piece: Observations) -> np.ndarray:
            values, cols = piece.values, piece.cols
            marks = values == lines.lows[cols], values == lines.highs[cols], values % 1 != 0
            return np.array([np.bincount(cols[mark], minlength=n) for mark in marks])

        def first_pairs(pairs: np.ndarray) -> np.ndarray:
            """Complex numbers sort by their column, the real part, and then by their value."""
            pairs = np.unique(pairs)
            cols = pairs.real.astype(int)
            return pairs[np.arange(len(pairs)) - cols.searchsorted(cols) <= limits[cols]]

        def of_piece(piece: Observations) -> np.ndarray:
            pairs = piece.cols + 1j * piece.values
            early = first_pairs(pairs[: n * 4 * MAX_LEVELS])
            may_be_few = np.bincount(early.real.astype(int), minlength=n) <= limits
            return first_pairs(np.append(early, pairs[may_be_few[piece.cols]]))

        pairs = data.reduce(of_piece, lambda a, b: first_pairs(np.append(a, b)))
        distinct = np.split(pairs.imag.copy(), pairs.real.searchsorted(np.arange(1, n)))
        facts = (x.tolist() for x in (*lines[:3], *data.reduce(tallies)))
        return [
            cls(
                count, low, high, lowest, highest, not fractions, few if len(few) <= limit else None
            )
            for count, low, high, lowest, highest, fractions, few, limit in zip(
                *facts, distinct, limits, strict=True
            )
        ]

    @property
    def levels(self) -> np.ndarray | None:
        """The distinct values, if they are few and each is used often, as on a rating scale."""
        most = min(MAX_LEVELS, self.count / PILE_COUNT)
        return (
            self.distinct if self.distinct is not None and 2 <= len(self.distinct) <= most else None
        )

    @property
    def piled_bounds(self) -> Range:
        """The lowest value and the highest, each only if values pile up on it."""
        is_binary = self.levels is not None and len(self.levels) == 2
        least = 0 if is_binary else max(PILE_COUNT, PILE_SHARE * self.count)
        low = self.low if self.n_lowest >= least else -np.inf
        return low, self.high if self.n_highest >= least else np.inf

    @property
    def kind(self) -> str:
        levels, is_count = self.levels, self.is_whole and self.low >= 0
        if not self.count:
            return "real"
        if levels is not None and len(levels) == 2:
            return "binary"
        if levels is not None and not (
            is_count and self.low == 0 and self.piled_bounds[1] == np.inf
        ):
            return "ordinal"
        return "count" if is_count else "positive" if self.low >= 0 else "real"


def described(profile: Profile, kind: str | None, bounds: Range | None, name: str) -> Column:
    """With this kind and these bounds, each inferred if it is None. `name` is for errors."""
    inferred = kind or profile.kind
    levels = profile.levels if kind is None else _levels_as(kind, profile, name)
    low, high = profile.piled_bounds if kind is None else (-np.inf, np.inf)
    if kind and levels is not None and len(levels) and kind != "count":
        low, high = float(levels[0]), float(levels[-1])
    if inferred != "real" and profile.low >= 0:
        low = max(low, 0.0)
    return Column(inferred, bounds or (low, high), levels)


def described_columns(
    data: EntrySet, axes: Axes, kinds: Any, value_range: Any, first: int = 0
) -> tuple[Column, ...]:
    """Each column from `first` on, by the arguments, or else its dtype, or else its values."""
    n = data.shape[1]
    named = [read_kind(kind) for kind in per_column(kinds, None, "kinds", axes, n)]
    ranges = [read_bounds(x) for x in per_column(value_range, "auto", "value_range", axes, n)]
    types = [axes.type_of(column) for column in range(n)]
    has_levels = [kind in ("category", "ordinal") for kind in named]
    profiles = Profile.of_columns(data, np.where(has_levels, MAX_NAMED_LEVELS, MAX_LEVELS))
    columns = []
    for k in range(first, n):
        name, declared = f"Column {axes.example(1, k)!r}", types[k]
        if declared and declared.labels is not None:
            if isinstance(value_range, Mapping) and ranges[k]:
                raise InputError(f"{name} holds labels, so it takes no value_range.")
            columns.append(_of_labels(declared, named[k], name))
        else:
            kind = named[k] or (declared.kind if declared else None)
            is_blank = not (profiles[k].count or kind) and len(data) and data.extremes[0] >= 0
            columns.append(
                described(profiles[k], "positive" if is_blank else kind, ranges[k], name)
            )
    return tuple(columns)


def read_kind(kind: Any) -> str | None:
    return None if kind is None else one_of(kind, "kinds", KINDS)


def read_bounds(value_range: Any) -> Range | None:
    """Infinite where there is no bound. None stands for "auto"."""
    if value_range is None:
        return -np.inf, np.inf
    if isinstance(value_range, str) and value_range == "auto":
        return None
    if is_sequence(value_range) and len(value_range) == 2:
        given = [
            unbounded if bound is None else bound
            for bound, unbounded in zip(value_range, (-np.inf, np.inf), strict=True)
        ]
        bounds = real_array(given, "value_range")
        if bounds.ndim == 1 and bounds[0] < bounds[1]:
            return float(bounds[0]), float(bounds[1])
    raise InputError(
        'value_range must be "auto", None, (low, high) with low < high, or a dict of those by '
        f"column, not {value_range!r}."
    )


def per_column(argument: Any, default: Any, name: str, axes: Axes, n: int) -> list[Any]:
    """An argument that is one value for all n columns, or a mapping from some of them."""
    if not isinstance(argument, Mapping):
        return [argument] * n
    values, labels = [default] * n, axes.labels[1]
    for key, value in argument.items():
        if labels is None:
            place = whole_number(
                key, f"A key of {name}, as the columns have no labels,", high=n - 1
            )
        elif (place := labels.find(labels_of([key]))[0]) == len(labels):
            raise InputError(
                f"{name} has the key {key!r}, but observed has no such column; its own are like "
                f"{labels.example()!r}.{labels.mix_up(labels_of([key]))}"
            )
        values[place] = value
    return values


def _levels_as(kind: str, profile: Profile, name: str) -> np.ndarray | None:
    """Raises unless the values can be of this kind."""
    distinct, cause = profile.distinct, None
    if kind in ("positive", "count") and profile.low < 0:
        cause = f"holds {profile.low:g}"
    elif kind == "count" and not profile.is_whole:
        cause = "holds fractions"
    elif kind == "binary" and distinct is not None and np.isin(distinct, (0, 1)).all():
        return np.array([0.0, 1.0])
    elif kind == "binary" and (distinct is None or len(distinct) != 2):
        cause = "does not hold two values"
    elif kind in ("ordinal", "category") and distinct is None:
        cause = f"holds over {MAX_NAMED_LEVELS:,} distinct values"
    if cause:
        raise InputError(f'{name} {cause}, so it cannot be "{kind}". Give it another kind.')
    return {"real": None, "positive": None, "count": profile.levels}.get(kind, distinct)


def _of_labels(declared: ColumnType, named: str | None, name: str) -> Column:
    """A column of text, or a categorical one. Its levels are all of its labels, used or not."""
    levels, kind = np.sort(declared.numbers), named or str(declared.kind)
    assert declared.labels is not None
    has_order = declared.is_ordered or declared.labels.values.dtype.kind in "iuf"
    allowed = {"category": True, "ordinal": has_order, "binary": len(levels) == 2}
    if not allowed.get(kind):
        raise InputError(
            f'{name} holds {len(levels):,} labels, so it cannot be "{kind}". For "ordinal", make '
            "it an ordered categorical or a Polars Enum; for a quantity, convert it to numbers."
        )
    return Column(kind, (levels[0], levels[-1]) if len(levels) else (0.0, 0.0), levels)


def _some_values(piece: Observations) -> np.ndarray:
    """All its distinct values, or else too many for a discrete scale."""
    glimpse = np.unique(piece.values[:: 1 + len(piece) // GLIMPSE])
    distinct = glimpse if len(glimpse) > MAX_LEVELS else np.unique(piece.values)
    return distinct[: MAX_LEVELS + 1]


def _has_fractions(piece: Observations) -> bool:
    return bool((piece.values != np.rint(piece.values)).any())
