"""Sparse matrices on the device, cut into segments so that no full row holds up the rest."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.entries import EntrySet, LocalEntries
from fastgmc.kernels.cuda.context import CudaContext
from fastgmc.kernels.protocol import Array, Scalar

SEGMENT = 256  # the most entries in one
SEGMENT_BYTES = 48  # its line of the table, its loss, and its part in a merge
SORT_BYTES = 36  # an entry, while CuPy sorts them by column


class Segments:
    """The rows of a CSR matrix with these `counts` of entries, in parts of near-equal length.

    A row's first segment writes that row of the output. The others write spare rows below,
    which are then added to it.
    """

    def __init__(self, context: CudaContext, counts: np.ndarray) -> None:
        self.context, self.n_rows, counts = context, len(counts), counts.astype(np.int64)
        parts = _parts(counts)
        rows = np.repeat(np.arange(self.n_rows), parts)
        rank = np.arange(len(rows)) - (np.cumsum(parts) - parts)[rows]
        targets = np.where(rank, self.n_rows + np.cumsum(rank > 0) - 1, rows)
        starts = (np.cumsum(counts) - counts)[rows]
        begins, ends = (starts + counts[rows] * k // parts[rows] for k in (rank, rank + 1))
        # Segments that lie equally far along their rows read the same factors, from the cache.
        order = np.argsort((rank + 0.5) / parts[rows], kind="stable")
        self.table = context.xp.asarray(np.column_stack([rows, targets, begins, ends])[order])

        cut_rows = np.flatnonzero(parts > 1)
        spare_starts = self.n_rows + np.append(0, np.cumsum(parts[cut_rows] - 1))
        self.merges = context.array(cut_rows), context.array(spare_starts)

    def __len__(self) -> int:
        return len(self.table)

    def merged(self, out: Array) -> Array:
        """The sum for each row, given a kernel's output of shape (n_segments, width)."""
        context, width = self.context, out.shape[1]
        size = len(self.merges[0]) * width
        context.on_items(context.losses.merge_segments, size, *self.merges, width, out)
        return out[: self.n_rows]


class CudaSparse:
    """`SparseOperator` for CUDA."""

    def __init__(self, context: CudaContext, matrix: sparse.csr_array) -> None:
        self.context, self.segments = context, Segments(context, np.diff(matrix.indptr))
        self.cols = context.array(matrix.indices)
        self.values = context.array(matrix.data.astype(context.dtype, copy=False))

    def __call__(self, dense: Array) -> Array:
        context, width = self.context, dense.shape[1]
        out, csr = context.empty(len(self.segments), width), (self.cols, self.values)
        arguments = self.segments.table, *csr, context.adopt(dense), width, out
        context.on_items(context.losses.sparse_product, out.size, *arguments)
        return self.segments.merged(out)


class CudaEntries:
    """`PackedEntries` for CUDA: the entries by row and by column, one copy for each gradient."""

    def __init__(self, context: CudaContext, data: LocalEntries) -> None:
        self.context, self.has_weights = context, data.has_weights
        self.segments = [Segments(context, data.counts(axis)) for axis in (0, 1)]
        rows, cols, *numbers = _uploaded(context, data)
        by_column = cols.argsort()  # stable, so rows stay in order within a column
        self.layouts = [cols, *numbers], [x.take(by_column) for x in (rows, *numbers)]

    def gradients(
        self, left: Array, right: Array, weights: Array | None = None
    ) -> tuple[Scalar, Array, Array]:
        context, width = self.context, left.shape[1]
        depth = -(-width // context.lanes)
        left, right = (self._resized(factor, depth * context.lanes) for factor in (left, right))
        kernel = context.losses.gradient_kernel(
            context.dtype.type, depth, weights is not None, self.has_weights
        )
        weights = left if weights is None else weights  # a pointer that will not be read
        losses, grad_left = self._sweep(kernel, 0, weights, left, right)
        _, grad_right = self._sweep(kernel, 1, weights, right, left)
        return losses.sum(), self._resized(grad_left, width), self._resized(grad_right, width)

    def _sweep(
        self, kernel: Any, axis: int, weights: Array, own: Array, other: Array
    ) -> tuple[Array, Array]:
        """Each segment's loss, and the gradient for `own`, the factor of this axis."""
        context, segments = self.context, self.segments[axis]
        cols, values, *confidence = self.layouts[axis]
        losses = context.xp.empty(len(segments), np.float64)
        out = context.empty(len(segments), own.shape[1])
        entries = segments.table, cols, values, confidence[0] if confidence else values
        context.on_warps(kernel, len(segments), *entries, weights, own, other, losses, out)
        return losses, segments.merged(out)

    def _resized(self, factor: Array, width: int) -> Array:
        context, factor = self.context, self.context.adopt(factor)
        if factor.shape[1] == width:
            return factor
        out = context.empty(len(factor), width)
        context.on_items(context.dense.resize, out.size, factor, factor.shape[1], out, width)
        return out


def gradient_bytes(context: CudaContext, data: EntrySet, width: int, is_packed: bool) -> int:
    """As `Backend.gradient_bytes`, for `CudaEntries`."""
    n_segments = sum(int(_parts(data.counts(axis)).sum()) for axis in (0, 1))
    row_bytes = (width + -width % context.lanes) * context.dtype.itemsize
    # Two iterates' padded factors, and the kernels' outputs for both.
    working = 2 * (sum(data.shape) + n_segments) * row_bytes
    if is_packed:
        return working
    entry_bytes = 4 + (1 + data.has_weights) * context.dtype.itemsize
    resident = 2 * entry_bytes * len(data) + SEGMENT_BYTES * n_segments
    return resident + max(working, (SORT_BYTES - entry_bytes) * len(data))


def _parts(counts: np.ndarray) -> np.ndarray:
    """How many segments rows with so many entries have. An empty one too must write its row."""
    return np.maximum(-(-counts // SEGMENT), 1)


def _uploaded(context: CudaContext, data: LocalEntries) -> list[Array]:
    """Rows, columns, values and any weights, sent a piece at a time to spare the host's memory."""
    dtypes = [np.int32, np.int32] + [context.dtype] * (1 + data.has_weights)
    arrays, first = [context.xp.empty(len(data), dtype) for dtype in dtypes], 0
    for piece in data.pieces():
        parts = piece.rows, piece.cols, piece.values, piece.weights
        for array, part in zip(arrays, parts, strict=False):
            array[first : first + len(piece)].set(np.ascontiguousarray(part, array.dtype))
        first += len(piece)
    return arrays
