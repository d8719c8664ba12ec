"""Read a partly observed matrix: dense, masked, sparse, or (rows, cols, values)."""

import math
from collections.abc import Set
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.columns import EXACT_INTEGERS
from fastgmc.core.entries import EntrySet, Observations
from fastgmc.core.problem import Markers
from fastgmc.errors import InputError, warn
from fastgmc.inputs.checks import (
    MAX_VALUE,
    is_sequence,
    on_host,
    positions,
    real_array,
    real_matrix,
    whole_number,
)
from fastgmc.resources import require_memory

MAX_SIDE = 2**31 - 2  # positions are int32, and the one past the end stands for "unknown"
BYTES_PER_NODE, BYTES_PER_ENTRY = 400, 20  # the least that any fit needs
SUSPECT_SHARE = 0.01  # continuous values do not repeat an extreme this often, but a marker does

Triplets = tuple[np.ndarray, np.ndarray, np.ndarray]
GraphSizes = tuple[int | None, int | None]

INDEX_NAMES = ("observed[0] (the rows)", "observed[1] (the columns)")


def is_triplets(observed: Any) -> bool:
    return isinstance(observed, tuple) and len(observed) == 3


def read_matrix(
    observed: Any,
    shape: Any = None,
    missing_values: Markers = None,
    graph_sizes: GraphSizes = (None, None),
    weights: Any = None,
    may_be_empty: bool = False,
) -> Observations:
    """The entries as given: not yet sorted or merged, and perhaps in the caller's arrays."""
    data = entries_of(observed, shape, missing_values, graph_sizes, weights)
    check_values(data)
    if not may_be_empty:
        require_entries(data)
    if not (is_triplets(observed) or sparse.issparse(on_host(observed))) and weights is None:
        question_full_matrix(data, missing_values)
    return data


def entries_of(
    observed: Any, shape: Any, missing_values: Markers, graph_sizes: GraphSizes, weights: Any
) -> Observations:
    """As `read_matrix`, but the values are not checked, and there may be none."""
    observed = on_host(observed, "observed")
    shape = None if shape is None else read_shape(shape)
    if is_triplets(observed):
        rows, cols, values = _read_triplets(observed, shape)
        own_shape = shape or infer_shape(rows, cols, graph_sizes)
    elif sparse.issparse(observed):
        own_shape = _two_dimensional(observed.shape)
        rows, cols, values = _stored_entries(observed)
    else:
        dense = real_array(observed, "observed")
        own_shape = _two_dimensional(dense.shape)
        known = ~find_gaps(dense, missing_values)
        check_size(own_shape, int(np.count_nonzero(known)))
        rows, cols = (  # half the size of what nonzero gives
            np.broadcast_to(index, own_shape)[known]
            for index in np.indices(own_shape, np.int32, sparse=True)
        )
        values = dense[known]
    if shape and shape != own_shape:
        raise InputError(f"shape is {shape}, but observed has shape {own_shape}. Leave shape out.")
    check_size(own_shape, len(values))

    kept = ~find_gaps(values, missing_values)
    if weights is not None:
        weights = _read_weights(weights, rows, cols, kept, own_shape, is_triplets(observed))
        kept &= weights > 0
        weights = weights[kept]
    if not kept.all():
        rows, cols, values = rows[kept], cols[kept], values[kept]
    return Observations(
        rows.astype(np.int32, copy=False),
        cols.astype(np.int32, copy=False),
        _narrowest(values),
        own_shape,
        weights,
    )


def _narrowest(values: np.ndarray) -> np.ndarray:
    """Float32 where that holds every value exactly, as it does ratings. Otherwise float64."""
    with np.errstate(over="ignore", under="ignore"):
        for part in (values[:100], values):  # the first few spare most data a copy
            if not np.array_equal(narrow := part.astype(np.float32, copy=False), part):
                return values.astype(np.float64, copy=False)
    return narrow


def _read_weights(
    weights: Any,
    rows: np.ndarray,
    cols: np.ndarray,
    used: np.ndarray,
    shape: tuple[int, int],
    listed: bool,
) -> np.ndarray:
    """A weight for each entry. It, `rows`, `cols` and the mask `used` have shape (n_entries,)."""
    weights = real_matrix(weights, "weights")
    if sparse.issparse(weights) and weights.shape == shape:
        weights = real_array(sparse.csr_array(weights)[rows, cols], "weights")
    elif (
        weights.ndim == 2
        and all(given in (1, size) for given, size in zip(weights.shape, shape, strict=True))
        and not sparse.issparse(weights)
    ):
        weights = np.broadcast_to(weights, shape)[rows, cols]
    elif not listed or weights.shape != rows.shape or sparse.issparse(weights):
        raise InputError(
            f"weights has shape {weights.shape}. It needs the matrix's shape, {shape}, or one item "
            "per entry of (rows, cols, values). A single row or column is repeated."
        )
    weights = weights.astype(np.float64)
    if (wrong := used & ~((weights >= 0) & (weights <= MAX_VALUE))).any():
        raise InputError(
            f"weights must be finite and 0 or more at each value; one is {weights[wrong][0]}."
        )
    return weights


def read_shape(shape: Any) -> tuple[int, int]:
    if not is_sequence(shape) or len(shape) != 2:
        raise InputError(f"shape must be (number of rows, number of columns), not {shape!r}.")
    return whole_number(shape[0], "shape[0]", low=1), whole_number(shape[1], "shape[1]", low=1)


def _two_dimensional(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise InputError(
            f"observed must be a matrix, or a tuple (rows, cols, values), but its shape is {shape}."
            + " For one series, pass a pandas series, or an array as values[:, None]."
            * (len(shape) == 1)
        )
    return int(shape[0]), int(shape[1])


def _read_triplets(observed: tuple[Any, ...], shape: tuple[int, int] | None) -> Triplets:
    rows = positions(observed[0], INDEX_NAMES[0], shape[0] if shape else None)
    cols = positions(observed[1], INDEX_NAMES[1], shape[1] if shape else None)
    values = real_array(observed[2], "observed[2] (the values)")
    if not rows.shape == cols.shape == values.shape or rows.ndim != 1:
        raise InputError(
            "observed = (rows, cols, values) must be three flat arrays of one length, "
            f"but their shapes are {rows.shape}, {cols.shape} and {values.shape}."
        )
    return rows, cols, values


def infer_shape(rows: np.ndarray, cols: np.ndarray, graph_sizes: GraphSizes) -> tuple[int, int]:
    """The least shape that holds the entries, or the graphs' sizes where those are larger."""
    least = int(rows.max(initial=0)) + 1, int(cols.max(initial=0)) + 1
    m, n = graph_sizes[0] or least[0], graph_sizes[1] or least[1]
    if m < least[0] or n < least[1]:
        return least  # the check of the graphs explains the mismatch
    check_size((m, n))
    for axis, (index, name) in enumerate(((rows, "row"), (cols, "col"))):
        if graph_sizes[axis] is None and len(index):
            seen = np.zeros(least[axis], bool)
            seen[index] = True
            used = np.count_nonzero(seen)
            if used < least[axis] / 2:
                warn(
                    f"Only {used:,} of the {least[axis]:,} {name} positions in observed are "
                    "used, so they may be ids. Number them from 0, or pass shape to confirm it."
                )
        elif graph_sizes[1 - axis] is None and graph_sizes[axis] == least[1 - axis] != least[axis]:
            warn(
                f"{name}_graph is as large as the other side of observed, so row_graph and "
                "col_graph may be swapped. If they are not, pass shape to confirm it."
            )
    return m, n


def check_size(shape: tuple[int, int], n_entries: int = 0) -> None:
    """Raise, before anything is allocated, if no fit of this size could run."""
    advice = "If the positions are ids, number them from 0"
    if max(shape) > MAX_SIDE:
        raise InputError(f"observed has shape {shape}; the limit is {MAX_SIDE:,} a side. {advice}.")
    require_memory(BYTES_PER_NODE * sum(shape), f"a matrix of shape {shape}. {advice}")
    require_memory(
        BYTES_PER_ENTRY * n_entries, f"{n_entries:,} entries. A Dask cluster can hold more"
    )


def _stored_entries(matrix: Any) -> Triplets:
    """Of a sparse matrix, stored zeros included: three arrays of shape (nnz,)."""
    if matrix.format == "dia":  # its conversion drops stored zeros, so convert their numbers
        numbers = 1 + np.arange(matrix.data.size).reshape(matrix.data.shape)
        found = sparse.dia_array((numbers, matrix.offsets), matrix.shape).tocoo()
        values = matrix.data.ravel()[found.data - 1]
    else:
        found = matrix.tocoo()
        values = found.data
    return found.row, found.col, real_array(values, "observed")


def read_markers(missing_values: Any) -> Markers:
    """The `missing_values` argument as Python numbers. None and `pd.NA` among them become NaN."""
    if missing_values is None:
        return None
    markers = list(missing_values) if isinstance(missing_values, Set) else missing_values
    try:
        return tuple(real_array(markers, "missing_values").ravel().tolist())
    except InputError:
        raise InputError(
            f"missing_values must be a number or a list of numbers, not {missing_values!r}. "
            "Where text marks a gap, replace it with NaN first."
        ) from None


def find_gaps(values: np.ndarray, markers: Markers) -> np.ndarray:
    """Where `values`, of any shape, holds NaN or a marker."""
    gaps = np.isnan(values)
    # As Python numbers, markers are compared at the data's precision, so -99.9 finds its own.
    with np.errstate(over="ignore"):
        for marker in markers or ():
            gaps |= values == marker
            if values.dtype == np.float64 and _changes_in_float32(marker):
                gaps |= values == np.float32(marker)  # in a float32 column among wider ones
    return gaps


def _changes_in_float32(marker: float) -> bool:
    """Whether it rounds to a number, such as -99.90000153, that no real value would be."""
    rounded = float(np.float32(marker))
    is_ordinary = rounded.is_integer() and abs(rounded) < EXACT_INTEGERS
    return math.isfinite(rounded) and rounded != marker and not is_ordinary


def question_full_matrix(data: EntrySet, markers: Markers) -> None:
    """A dense matrix with no gap probably marks them in some other way."""
    if markers is not None or data.density < 1:
        return
    zeros, *counts = data.count_of(0, *data.extremes)
    if zeros > len(data) / 2:
        raise InputError(
            "observed has no gaps, and most of it is zero. If zero marks a gap, pass "
            "missing_values=0; if the zeros are real values, pass missing_values=()."
        )
    advice = "Mark gaps with NaN, or pass missing_values."
    count, extreme = max(zip(counts, data.extremes, strict=True))
    if count > max(1, SUSPECT_SHARE * len(data)):
        advice = f"{extreme:g} occurs {count:,} times: if it is a gap, pass it as missing_values."
    if 3 in data.shape:
        advice += " If it lists entries, pass them as a tuple (rows, cols, values)."
    warn(f"Nothing is missing in observed. {advice}")


def require_entries(data: EntrySet) -> None:
    if not len(data):
        raise InputError(
            "observed has no entries: it is empty, or every value is a gap or has weight 0."
        )


def check_values(data: Observations) -> None:
    if not len(data):
        return
    for at in (data.values.argmin(), data.values.argmax()):
        if not abs(value := float(data.values[at])) <= MAX_VALUE:
            raise InputError(
                f"observed holds {value} at ({data.rows[at]}, {data.cols[at]}). Values must "
                f"be finite, and at most {MAX_VALUE:g} in size. If it marks a gap, pass it as "
                "missing_values."
            )
