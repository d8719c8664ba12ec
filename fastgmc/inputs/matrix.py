"""Read a partly observed matrix: dense, masked, sparse, or (rows, cols, values)."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.errors import InputError, warn
from fastgmc.inputs.checks import is_sequence, on_host, positions, real_array, whole_number
from fastgmc.inputs.observations import Observations
from fastgmc.memory import require_memory

MAX_SIDE = 2**31 - 2
MAX_VALUE = 1e300  # leaves room for sums and differences in float64
BYTES_PER_NODE = 400  # the least that a fit needs for each row and column

Triplets = tuple[np.ndarray, np.ndarray, np.ndarray]
GraphSizes = tuple[int | None, int | None]


def is_triplets(observed: Any) -> bool:
    return isinstance(observed, tuple) and len(observed) == 3


def read_matrix(
    observed: Any,
    shape: Any = None,
    missing_values: tuple[float, ...] | None = None,
    graph_sizes: GraphSizes = (None, None),
    weights: Any = None,
    may_be_empty: bool = False,
) -> Observations:
    """The entries as given: not yet sorted or merged, and perhaps in the caller's arrays."""
    observed = on_host(observed)
    shape = None if shape is None else _read_shape(shape)
    if is_triplets(observed):
        rows, cols, values = _read_triplets(observed, shape)
        own_shape = shape or _infer_shape(rows, cols, graph_sizes)
    elif sparse.issparse(observed):
        own_shape = _two_dimensional(observed.shape)
        rows, cols, values = _stored_entries(observed)
    else:
        dense = real_array(observed, "observed")
        own_shape = _two_dimensional(dense.shape)
        known = ~_gaps(dense, missing_values)
        if known.size and known.all() and missing_values is None and weights is None:
            _question_full_matrix(dense)
        (rows, cols), values = known.nonzero(), dense[known]
    if shape and shape != own_shape:
        raise InputError(f"shape is {shape}, but observed has shape {own_shape}. Leave shape out.")
    check_size(own_shape)

    kept = ~_gaps(values, missing_values)
    if weights is not None:
        weights = _read_weights(weights, rows, cols, kept, own_shape, is_triplets(observed))
        kept &= weights > 0
        weights = weights[kept]
    if not kept.all():
        rows, cols, values = rows[kept], cols[kept], values[kept]
    if len(values) or not may_be_empty:
        _check_values(rows, cols, values)
    return Observations(
        rows.astype(np.int32, copy=False),
        cols.astype(np.int32, copy=False),
        values.astype(np.float64, copy=False),
        own_shape,
        weights,
    )


def _read_weights(
    weights: Any,
    rows: np.ndarray,
    cols: np.ndarray,
    used: np.ndarray,
    shape: tuple[int, int],
    listed: bool,
) -> np.ndarray:
    weights = on_host(weights)
    weights = weights if sparse.issparse(weights) else real_array(weights, "weights")
    if sparse.issparse(weights) and weights.shape == shape:
        weights = real_array(sparse.csr_array(weights)[rows, cols], "weights")
    elif (
        weights.ndim == 2
        and all(given in (1, size) for given, size in zip(weights.shape, shape, strict=True))
        and not sparse.issparse(weights)
    ):
        weights = np.broadcast_to(weights, shape)[rows, cols]
    elif not listed or weights.shape != rows.shape:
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


def _read_shape(shape: Any) -> tuple[int, int]:
    if not is_sequence(shape) or len(shape) != 2:
        raise InputError(f"shape must be (number of rows, number of columns), not {shape!r}.")
    return whole_number(shape[0], "shape[0]", low=1), whole_number(shape[1], "shape[1]", low=1)


def _two_dimensional(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise InputError(
            f"observed must be a matrix, or a tuple (rows, cols, values), but its shape is {shape}."
        )
    return int(shape[0]), int(shape[1])


def _read_triplets(observed: tuple[Any, ...], shape: tuple[int, int] | None) -> Triplets:
    rows = positions(observed[0], "observed[0] (the rows)", shape[0] if shape else None)
    cols = positions(observed[1], "observed[1] (the columns)", shape[1] if shape else None)
    values = real_array(observed[2], "observed[2] (the values)")
    if not rows.shape == cols.shape == values.shape or rows.ndim != 1:
        raise InputError(
            "observed = (rows, cols, values) must be three flat arrays of one length, "
            f"but their shapes are {rows.shape}, {cols.shape} and {values.shape}."
        )
    return rows, cols, values


def _infer_shape(rows: np.ndarray, cols: np.ndarray, graph_sizes: GraphSizes) -> tuple[int, int]:
    """The least shape that holds the entries, or the graphs' sizes where those are larger."""
    least = int(rows.max(initial=0)) + 1, int(cols.max(initial=0)) + 1
    m, n = graph_sizes[0] or least[0], graph_sizes[1] or least[1]
    if m < least[0] or n < least[1]:
        return least  # the check of the graphs explains the mismatch
    check_size((m, n))
    for axis, (index, name) in enumerate(((rows, "row"), (cols, "col"))):
        if graph_sizes[axis] is None and len(index):
            used = np.count_nonzero(np.bincount(index.astype(np.int32, copy=False)))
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


def check_size(shape: tuple[int, int]) -> None:
    advice = "If the positions are ids, number them from 0"
    if max(shape) > MAX_SIDE:
        raise InputError(f"observed has shape {shape}; the limit is {MAX_SIDE:,} a side. {advice}.")
    require_memory(BYTES_PER_NODE * sum(shape), f"a matrix of shape {shape}. {advice}")


def _stored_entries(matrix: Any) -> Triplets:
    if matrix.format == "dia":  # its conversion drops stored zeros, so convert their numbers
        numbers = 1 + np.arange(matrix.data.size).reshape(matrix.data.shape)
        found = sparse.dia_array((numbers, matrix.offsets), matrix.shape).tocoo()
        values = matrix.data.ravel()[found.data - 1]
    else:
        found = matrix.tocoo()
        values = found.data
    return found.row, found.col, real_array(values, "observed")


def read_markers(missing_values: Any) -> tuple[float, ...] | None:
    if missing_values is None:
        return None
    markers = list(missing_values) if isinstance(missing_values, set) else missing_values
    return tuple(real_array(markers, "missing_values").ravel().tolist())


def _gaps(values: np.ndarray, markers: tuple[float, ...] | None) -> np.ndarray:
    gaps = np.isnan(values)
    # As Python numbers, markers are compared at the data's precision, so -99.9 finds its own.
    for marker in markers or ():
        gaps |= values == marker
    return gaps


def _question_full_matrix(dense: np.ndarray) -> None:
    if np.count_nonzero(dense) < dense.size / 2:
        raise InputError(
            "observed has no gaps, and most of it is zero. If zero marks a gap, pass "
            "missing_values=0; if the zeros are real values, pass missing_values=()."
        )
    if not np.isfinite(dense).all():
        return  # an error follows
    advice = "Mark gaps with NaN, or pass missing_values."
    count, extreme = max((np.count_nonzero(dense == x), x) for x in (dense.min(), dense.max()))
    if count > max(1, dense.size / 100):
        advice = f"{extreme:g} occurs {count:,} times: if it is a gap, pass it as missing_values."
    if 3 in dense.shape:
        advice += " If it lists entries, pass them as a tuple (rows, cols, values)."
    warn(f"Nothing is missing in observed. {advice}")


def _check_values(rows: np.ndarray, cols: np.ndarray, values: np.ndarray) -> None:
    if not len(values):
        raise InputError(
            "observed has no entries: it is empty, or every value is a gap or has weight 0."
        )
    for at in (values.argmin(), values.argmax()):
        if not abs(float(values[at])) <= MAX_VALUE:
            raise InputError(
                f"observed holds {values[at]} at ({rows[at]}, {cols[at]}). Values must be finite, "
                f"and at most {MAX_VALUE:g} in size. If it marks a gap, pass it as missing_values."
            )
