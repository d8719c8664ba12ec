"""How the CPU backends lay out sparse matrices, and share their rows among threads."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from fastgmc.kernels.cpu import CpuBackend

TILE_BYTES = 600_000  # what a tile's entries touch should stay in the L2 cache
MIN_RUN = 8  # entries of a row per tile, below which tiling costs more than it saves
WIDE_BYTES = 512  # a wider factor row is faster in two read-only passes than in one that writes


class RowWork:
    """Cuts rows into ranges of near-equal work, however unequal their entry counts."""

    def __init__(self, counts: np.ndarray) -> None:
        self.work_before = np.concatenate([[0], np.cumsum(counts + 1)])
        self.work = int(self.work_before[-1])

    def ranges(self, parts: int) -> list[tuple[int, int]]:
        cuts = [int(self.work_before.searchsorted(self.work * k // parts)) for k in range(1, parts)]
        return list(pairwise([0, *cuts, len(self.work_before) - 1]))


class Csr(NamedTuple):
    starts: np.ndarray
    cols: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Csr":
        starts = matrix.indptr.astype(np.int64, copy=False)
        return cls(starts, matrix.indices.astype(np.int32, copy=False), matrix.data)


def _tile_count(matrix: sparse.coo_array, column_bytes: int) -> int:
    m, n = matrix.shape
    return max(1, min(-(-n * column_bytes // TILE_BYTES), matrix.nnz // (MIN_RUN * m)))


def _tiled(matrix: sparse.coo_array, values: np.ndarray, count: int) -> Csr:
    """Tiles of columns, stacked: those of tile t and row i start at ``starts[t * m + i]``."""
    m, n = matrix.shape
    stacked = (matrix.col // -(-n // count)).astype(sparse.get_index_dtype(maxval=count * m))
    stacked *= m
    stacked += matrix.row
    return Csr.of(sparse.csr_array((values, (stacked, matrix.col)), (count * m, n)))


class CpuSparse:
    """`SparseOperator` for the CPU."""

    def __init__(self, backend: "CpuBackend", matrix: sparse.csr_array) -> None:
        self.backend, self.n_rows = backend, matrix.shape[0]
        self.csr = Csr.of(matrix)._replace(values=matrix.data.astype(backend.dtype, copy=False))
        self.rows = RowWork(np.diff(matrix.indptr))

    def __call__(
        self, dense: np.ndarray, add_to: np.ndarray | None = None, keep: float = 0.0
    ) -> np.ndarray:
        """``matrix @ dense``, as a new array or added in place to ``keep * add_to``."""
        backend, width = self.backend, dense.shape[1]
        dense = np.ascontiguousarray(dense)
        out = backend.empty(self.n_rows, width) if add_to is None else add_to
        backend.team.map(
            lambda rows: backend.compiled.sparse_product(*self.csr, dense, keep, out, *rows),
            self.rows.ranges(backend.shares(self.rows.work * width // 4)),
        )
        return out


class ProductLaplacian:
    """``X -> (mask + shift) * X + L_r X + X L_c``, in one pass over X."""

    def __init__(
        self, backend: "CpuBackend", rows: sparse.csr_array, cols: sparse.csr_array
    ) -> None:
        self.backend = backend
        self.csr = (*CpuSparse(backend, rows).csr, *CpuSparse(backend, cols).csr)
        self.degrees = [side.diagonal().astype(backend.dtype) for side in (rows, cols)]

    def diagonal(self) -> np.ndarray:
        return np.add.outer(*self.degrees)

    def __call__(self, x: np.ndarray, mask: np.ndarray, shift: float) -> np.ndarray:
        backend, out = self.backend, self.backend.empty(*x.shape)

        def apply(rows: slice) -> None:
            strip = backend.empty(x.shape[1], backend.compiled.lanes)
            strip.fill(0)
            first, last, _ = rows.indices(len(x))
            backend.compiled.product_laplacian(*self.csr, x, mask, shift, out, strip, first, last)

        backend.team.map(apply, backend.split(len(x), 4 * x.size))
        return out


class CpuEntries:
    """`PackedEntries` for the CPU. Each thread owns a range of rows.

    The shorter side plays the columns. That keeps each thread's private copy of their
    gradient small, and as no row has more entries than that copy has rows, cutting between
    rows always balances the work.
    """

    def __init__(
        self, backend: "CpuBackend", matrix: sparse.coo_array, confidence: np.ndarray | None
    ) -> None:
        self.backend, self.confidence = backend, confidence
        self.flipped = matrix.shape[1] > matrix.shape[0]
        self.matrix = matrix.T if self.flipped else matrix
        self.rows, self.cols = (
            RowWork(np.bincount(index, minlength=size))
            for index, size in zip(self.matrix.coords, self.matrix.shape, strict=True)
        )
        self._fused: dict[int, tuple[Any, ...]] = {}
        self._two_pass: dict[tuple[int, int], tuple[Any, np.ndarray, Csr]] = {}

    def gradients(
        self, left: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if self.flipped:
            left, right = right, left
        width = left.shape[1]
        left, right = self._whole_vectors(left), self._whole_vectors(right)
        if weights is None and left[0].nbytes > WIDE_BYTES:
            loss, *grads = self._in_two_passes(left, right)
        else:
            loss, *grads = self._in_one_pass(left, right, weights)
        grads = [grad if grad.shape[1] == width else self._resized(grad, width) for grad in grads]
        return loss, grads[self.flipped], grads[not self.flipped]

    def _in_one_pass(
        self, left: np.ndarray, right: np.ndarray, weights: np.ndarray | None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        backend, matrix = self.backend, self.matrix
        count = _tile_count(matrix, 2 * right[0].nbytes)
        csr = self._fused.get(count) or self._by_row(count)
        self._fused = {count: csr}
        grad_left = backend.empty(*left.shape)

        def sweep(rows: tuple[int, int]) -> tuple[float, np.ndarray]:
            grad_right = backend.empty(*right.shape)
            grad_right.fill(0)
            grad_left[slice(*rows)].fill(0)
            add = backend.kernels.add_gradients
            return add(*csr, left, right, grad_left, *rows, grad_right, weights), grad_right

        # More private copies than entries per column would cost more than the sweep.
        parts = min(backend.shares(matrix.nnz * left.shape[1]), 1 + matrix.nnz // len(right))
        losses, copies = zip(*backend.team.map(sweep, self.rows.ranges(parts)), strict=True)
        for other in copies[1:]:
            backend.combine(1, copies[0], 1, other, out=copies[0])
        return sum(losses), grad_left, copies[0]

    def _in_two_passes(
        self, left: np.ndarray, right: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        backend, n = self.backend, len(right)
        by_row, places, by_col = self._two_pass_layout(left[0].nbytes)
        grad_left, grad_right = backend.empty(*left.shape), backend.empty(*right.shape)
        slopes = np.empty(self.matrix.nnz, backend.dtype)

        def sweep_rows(rows: tuple[int, int]) -> float:
            grad_left[slice(*rows)].fill(0)
            add = backend.kernels.add_gradients
            return add(*by_row, left, right, grad_left, *rows, places=places, slopes=slopes)

        def sweep_cols(cols: tuple[int, int]) -> None:
            for tile in range(0, len(by_col.starts) - 1, n):
                csr = by_col.starts[tile:], by_col.cols, slopes
                backend.compiled.sparse_product(*csr, left, tile > 0, grad_right, *cols)

        parts = backend.shares(self.matrix.nnz * left.shape[1])
        loss = sum(backend.team.map(sweep_rows, self.rows.ranges(parts)))
        backend.team.map(sweep_cols, self.cols.ranges(parts))
        return loss, grad_left, grad_right

    def _by_row(self, tiles: int) -> tuple[Any, ...]:
        """The kernels' first four arguments."""
        matrix, confidence = self.matrix, self.confidence
        if confidence is not None:
            confidence = _tiled(matrix, confidence.astype(matrix.dtype), tiles).values
        return *_tiled(matrix, matrix.data, tiles), confidence

    def _two_pass_layout(self, row_bytes: int) -> tuple[Any, np.ndarray, Csr]:
        """The entries by row, each one's place among them by column, and the latter."""
        matrix = self.matrix
        counts = _tile_count(matrix, row_bytes), _tile_count(matrix.T, row_bytes)
        if not (layout := self._two_pass.get(counts)):
            numbers = np.arange(matrix.nnz, dtype=np.int64)
            by_row, by_col = (
                _tiled(matrix, numbers, counts[0]),
                _tiled(matrix.T, numbers, counts[1]),
            )
            places = np.empty_like(numbers)
            places[by_col.values] = numbers
            layout = self._by_row(counts[0]), places[by_row.values], by_col
            self._two_pass = {counts: layout}
        return layout

    def _whole_vectors(self, factor: np.ndarray) -> np.ndarray:
        """The factor, aligned and padded with zero columns to a whole number of vectors."""
        backend, width = self.backend, factor.shape[1]
        padding = -width % backend.lanes
        aligned = not backend.compiled.bytes_to_alignment(factor)
        if aligned and not padding and factor.flags.c_contiguous:
            return factor
        return self._resized(factor, width + padding)

    def _resized(self, factor: np.ndarray, width: int) -> np.ndarray:
        backend, kept = self.backend, min(width, factor.shape[1])
        out = backend.empty(len(factor), width)

        def copy(rows: slice) -> None:
            out[rows, :kept] = factor[rows, :kept]
            out[rows, kept:] = 0

        backend.team.map(copy, backend.split(len(factor), 4 * factor.size))
        return out
