"""Take the labels off pandas and Polars input."""

from typing import Any

import numpy as np

from fastgmc.core.axes import Axes
from fastgmc.core.columns import ColumnType
from fastgmc.core.labels import Labels, RowNumbers
from fastgmc.errors import InputError
from fastgmc.inputs.checks import library_of
from fastgmc.inputs.labels import distinct_labels, factorize
from fastgmc.inputs.matrix import INDEX_NAMES, is_triplets
from fastgmc.inputs.tables import FEWEST_IDS, read_table
from fastgmc.inputs.wrappers import as_frame


def is_frame(data: Any) -> bool:
    return library_of(data) in ("pandas", "polars") and hasattr(data, "columns")


def strip_labels(observed: Any, known: Axes | None = None) -> tuple[Any, Axes]:
    """The same entries by position, and their labels. A frame's columns may be `known` ones."""
    observed, wrapper = as_frame(observed, "observed")
    if is_frame(observed):
        types = _known_types(observed, known)
        may_have_labels = library_of(observed) == "polars" and types[:1] == [None]
        has_labels = may_have_labels and starts_with_labels(observed, "observed")
        frame, rows, cols = _split_labels(observed, "observed", has_labels)
        values, own = read_table(frame, "observed", types[len(types) - len(cols) :])
        return values, Axes((rows, cols), library_of(observed), own, wrapper)
    if not is_triplets(observed):
        return observed, Axes()
    parts, library = list(observed), None
    labels: list[Labels | None] = [None, None]
    for axis, name in enumerate(INDEX_NAMES):
        if library_of(parts[axis]) in ("pandas", "polars"):
            library = library_of(parts[axis])
            parts[axis], labels[axis] = factorize(parts[axis], name)
    return tuple(parts), Axes((labels[0], labels[1]), library)


def align_companion(companion: Any, observed: Any, axes: Axes, name: str) -> Any:
    """Weights or marks that go with `observed`. A frame is put in the order of its labels."""
    if is_triplets(observed):
        check_same_order([*observed, companion])
    else:
        companion = as_frame(companion, name)[0]
    if not is_frame(companion):
        return companion
    values, *theirs = read_frame(companion, name)
    for axis, (mine, other) in enumerate(zip(axes.labels, theirs, strict=True)):
        if mine is not None and other is not None:
            if ((places := other.find(mine)) == len(other)).any():
                raise InputError(f"{name} must have the same labels as observed.")
            values = values.take(places, axis)
    return values


def check_same_order(parts: list[Any]) -> None:
    """Raise if series that are paired by position have one index in different orders."""
    indexes = [
        part.index
        for part in parts
        if library_of(part) == "pandas" and not is_frame(part) and hasattr(part, "index")
    ]
    for other in indexes[1:]:
        first = indexes[0]
        if len(other) == len(first) and not other.equals(first) and other.isin(first).all():
            raise InputError(
                "These series have the same index in different orders, but items are paired by "
                "position. Take them from one frame, or sort each by its index."
            )


def _known_types(frame: Any, known: Axes | None) -> list[ColumnType | None]:
    """For each of the frame's columns, the type that it has in `known`, if it is there."""
    if known is None or known.labels[1] is None:
        return [None] * frame.shape[1]
    places = known.labels[1].find(distinct_labels(frame.columns, "The header of observed"))
    plain = ColumnType("float64")
    return [None if k == len(known.labels[1]) else known.type_of(k) or plain for k in places]


def starts_with_labels(frame: Any, name: str) -> bool:
    """Of a Polars frame. Text that repeats is a category, and whole-number ids look like data."""
    first = frame.to_series(0)
    is_distinct = not first.null_count() and first.n_unique() == len(first)
    if first.dtype.is_integer() and is_distinct and frame.width > 1 and len(frame) >= FEWEST_IDS:
        raise InputError(
            f"The first column of {name}, {first.name!r}, may hold ids. Cast it to String "
            "if it labels the rows, or to Float64 if it is data."
        )
    is_text = str(first.dtype.base_type()) in ("String", "Categorical", "Enum")
    return is_distinct if is_text else not _holds_numbers(first.dtype)


def read_frame(frame: Any, name: str) -> tuple[np.ndarray, Labels | None, Labels]:
    """A wide frame's numbers, shape (m, n), and the labels of its rows and columns.

    Polars has no index, so there a first column that is not numeric labels the rows.
    """
    has_labels = (
        library_of(frame) == "polars" and frame.width and not _holds_numbers(frame.dtypes[0])
    )
    frame, rows, cols = _split_labels(frame, name, has_labels)
    return read_table(frame, name, [ColumnType("float64")] * len(cols))[0], rows, cols


def _split_labels(frame: Any, name: str, has_labels: bool) -> tuple[Any, Labels | None, Labels]:
    """The columns that are data, and the labels of the rows and of those columns.

    `has_labels` says whether a Polars frame's first column holds them.
    """
    rows = None
    if library_of(frame) == "pandas":
        rows = distinct_labels(frame.index, f"The index of {name}")
    elif has_labels:
        rows = distinct_labels(frame.to_series(0), f"The first column of {name}")
        frame = frame.drop(frame.columns[0])
    return frame, rows, distinct_labels(frame.columns, f"The header of {name}")


def has_default_index(data: Any) -> bool:
    """Whether it is a pandas frame or series whose index merely counts the rows."""
    index = getattr(data, "index", None) if library_of(data) == "pandas" else None
    if index is None or type(index).__name__ != "RangeIndex":
        return False
    return index.name is None and index.start == 0 and index.step == 1


def index_labels(data: Any, name: str) -> Labels | None:
    """The index of a pandas frame or series: `RowNumbers` if it is the default one."""
    if has_default_index(data):
        return RowNumbers.of(len(data))
    if library_of(data) == "pandas" and hasattr(data, "index"):
        return distinct_labels(data.index, f"The index of {name}")
    return None


def _holds_numbers(dtype: Any) -> bool:
    return dtype.is_numeric() or str(dtype) in ("Boolean", "Null")
