"""The CPU backends: dense algebra and kernels, split by rows over a team of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from math import prod
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastgmc.kernels import compiled
from fastgmc.kernels.threads import Team, default_thread_count, single_threaded_blas
from fastgmc.memory import require_memory

ALIGNMENT = 64
TILE_BYTES = 400_000  # a tile's factor rows and their gradients should stay in the L2 cache
MIN_RUN = 8  # entries of a row per tile, below which tiling costs more than it saves
GRAM_STRIP = 192
TRANSPOSE_STRIP = 256

# The work that pays for waking a thread: multiply-adds in BLAS, or numbers read elsewhere.
BLAS_GRAIN = 2_000_000
STREAM_GRAIN = 200_000


class CpuBackend:
    """`Backend` on NumPy arrays. The two CPU backends differ only in `kernels`."""

    def __init__(self, name: str, dtype: DTypeLike, team: Team) -> None:
        self.name = name
        self.dtype = np.dtype(dtype)
        self.team = team
        self.compiled = compiled.load(self.dtype.name)
        self.kernels: ModuleType = self.compiled
        self.lanes: int = self.compiled.lanes
        if name == "numba":
            from fastgmc.kernels import numba_cpu, numba_vectors  # Numba is slow to import

            self.kernels = numba_cpu
            self.lanes = numba_vectors.VECTOR_BYTES // self.dtype.itemsize

    @contextmanager
    def running(self) -> Iterator[None]:
        with single_threaded_blas():
            try:
                yield
            finally:
                self.team.close()

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        require_memory(n_bytes, purpose)

    def array(self, host: np.ndarray) -> np.ndarray:
        if host.dtype.kind in "iu":
            return np.array(host, dtype=np.int32, order="C")
        out = self.empty(*host.shape)
        out[...] = host
        return out

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def empty(self, *shape: int) -> np.ndarray:
        """An array that starts on a cache line, so that no vector load straddles two."""
        buffer = np.empty(prod(shape) * self.dtype.itemsize + ALIGNMENT, np.uint8)
        return np.ndarray(shape, self.dtype, buffer, self.compiled.bytes_to_alignment(buffer))

    def zeros(self, *shape: int) -> np.ndarray:
        out = self.empty(*shape)
        self.team.map(lambda rows: out[rows].fill(0), self.split(len(out), out.size))
        return out

    def entries(self, matrix: sparse.coo_array) -> "CpuEntries":
        return CpuEntries(self, matrix)

    def sparse(self, matrix: sparse.csr_array) -> "CpuSparse":
        return CpuSparse(self, matrix)

    def sampled_product(
        self, rows: np.ndarray, cols: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> np.ndarray:
        out = np.empty(len(rows), self.dtype)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        self.team.map(
            lambda s: self.kernels.sampled_product(rows[s], cols[s], left, right, out[s]),
            self.split(len(rows), len(rows) * left.shape[1]),
        )
        return out

    def matmul(self, a: np.ndarray, b: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
        (m, inner), n = a.shape, b.shape[1]
        out = self.empty(m, n) if add_to is None else add_to

        def block(where: tuple[slice, slice]) -> None:
            if add_to is None:
                np.matmul(a[where[0]], b[:, where[1]], out=out[where])
            else:
                out[where] += a[where[0]] @ b[:, where[1]]

        shares = self.split(max(m, inner // 2, n), m * inner * n, BLAS_GRAIN)
        if len(shares) > 1 and inner // 2 > max(m, n):
            shares = self.split(inner, m * inner * n, BLAS_GRAIN)
            product = reduce(np.add, self.team.map(lambda s: a[:, s] @ b[s], shares))
            out[...] = product if add_to is None else product + out
        else:
            whole = slice(None)
            self.team.map(block, [(s, whole) if m >= n else (whole, s) for s in shares])
        return out

    def gram(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        width = a.shape[1]
        if width < 2 * self.team.size * GRAM_STRIP:
            return self.matmul(a.T, b)
        out = self.empty(width, width)

        def strip(start: int) -> None:
            stop = start + GRAM_STRIP
            np.matmul(a[:, start:stop].T, b[:, start:], out=out[start:stop, start:])
            out[stop:, start:stop] = out[start:stop, stop:].T

        self.team.map(strip, range(0, width, GRAM_STRIP))
        return out

    def dot(self, a: np.ndarray, b: np.ndarray) -> float:
        shares = self.split(len(a), a.size)
        return sum(self.team.map(lambda s: float(np.dot(a[s].ravel(), b[s].ravel())), shares))

    def combine(
        self, a: float, x: np.ndarray, b: float, y: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        out = self.empty(*x.shape) if out is None else out
        x, y, flat = x.ravel(), y.ravel(), out.ravel()
        self.team.map(
            lambda s: self.compiled.combine(a, x[s], b, y[s], flat[s]), self.split(x.size, x.size)
        )
        return out

    def damp(self, x: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        out = self.empty(*x.shape)
        self.team.map(
            lambda s: self.compiled.damp(x[s], rows[s], cols, out[s]), self.split(len(x), x.size)
        )
        return out

    def column_squares(self, x: np.ndarray) -> np.ndarray:
        shares = self.split(len(x), x.size)
        return reduce(np.add, self.team.map(lambda s: np.einsum("ij,ij->j", x[s], x[s]), shares))

    def transpose(self, array: np.ndarray) -> np.ndarray:
        out = self.empty(*array.T.shape)

        def copy(rows: slice) -> None:
            for start in range(0, len(array), TRANSPOSE_STRIP):
                strip = slice(start, start + TRANSPOSE_STRIP)
                out[rows, strip] = array[strip, rows].T

        self.team.map(copy, self.split(len(out), out.size))
        return out

    def copy_columns(
        self,
        source: np.ndarray,
        source_cols: np.ndarray,
        target: np.ndarray,
        target_cols: np.ndarray,
    ) -> None:
        self.team.map(
            lambda s: self.compiled.copy_columns(source[s], source_cols, target[s], target_cols),
            self.split(len(source), 4 * len(source) * len(source_cols)),
        )

    def shares(self, work: int, grain: int = STREAM_GRAIN) -> int:
        """How many threads this much work can keep busy."""
        return max(1, min(self.team.size, work // grain))

    def split(self, length: int, work: int, grain: int = STREAM_GRAIN) -> list[slice]:
        """Equal ranges, one for each thread that the work can keep busy."""
        if work < 2 * grain:
            return [slice(None)]
        parts = self.shares(work, grain)
        return [slice(length * k // parts, length * (k + 1) // parts) for k in range(parts)]


def host_backend(n_threads: int | None = None) -> CpuBackend:
    """Float64 on the compiled kernels, for work outside the main loop of a fit."""
    return CpuBackend("cython", np.float64, Team(n_threads or default_thread_count()))


def balanced_ranges(work_before: np.ndarray, parts: int) -> list[tuple[int, int]]:
    """Ranges of rows with near-equal work, given the work before each row and in all."""
    if parts == 1:
        return [(0, len(work_before) - 1)]
    cuts = work_before.searchsorted([work_before[-1] * k // parts for k in range(1, parts)])
    return list(pairwise([0, *cuts.tolist(), len(work_before) - 1]))


class CpuSparse:
    """`SparseOperator` for the CPU."""

    def __init__(self, backend: CpuBackend, matrix: sparse.csr_array) -> None:
        self.backend = backend
        self.csr = _csr_arrays(matrix, backend.dtype)
        self.work_before = matrix.indptr + np.arange(len(matrix.indptr))

    def __call__(
        self, dense: np.ndarray, add_to: np.ndarray | None = None, keep: float = 0.0
    ) -> np.ndarray:
        """``matrix @ dense``, as a new array or added in place to ``keep * add_to``."""
        backend, width = self.backend, dense.shape[1]
        dense = np.ascontiguousarray(dense)
        out = backend.empty(len(self.work_before) - 1, width) if add_to is None else add_to
        backend.team.map(
            lambda rows: backend.compiled.sparse_product(*self.csr, dense, keep, out, *rows),
            balanced_ranges(self.work_before, backend.shares(self.work_before[-1] * width // 4)),
        )
        return out


def _csr_arrays(matrix: sparse.csr_array, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(dtype, copy=False),
    )


class CpuEntries:
    """`PackedEntries` for the CPU.

    Each thread owns a range of rows, and a private copy of the columns' gradient. The
    shorter side plays the columns: that keeps the copies small, and no row can hold more
    entries than a copy has rows, so cutting between rows always balances the work.

    The columns are cut into tiles that fit the cache. Entries are stored as one CSR matrix
    with the tiles stacked: those of tile t and row i start at ``starts[t * n_rows + i]``.
    """

    def __init__(self, backend: CpuBackend, matrix: sparse.coo_array) -> None:
        self.backend = backend
        self.flipped = matrix.shape[1] > matrix.shape[0]
        self.matrix = matrix.T if self.flipped else matrix
        counts = np.bincount(self.matrix.row, minlength=self.matrix.shape[0])
        self.work_before = np.concatenate([[0], np.cumsum(counts + 2 * (counts > 0))])
        self._tiled: dict[int, tuple[np.ndarray, ...]] = {}

    def gradients(
        self, left: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if self.flipped:
            left, right = right, left
        backend, width = self.backend, left.shape[1]
        left, right = self._whole_vectors(left), self._whole_vectors(right)
        csr = self._tiles(left.shape[1])
        grad_left = backend.empty(*left.shape)

        def sweep(rows: tuple[int, int]) -> tuple[float, np.ndarray]:
            grad_right = backend.empty(*right.shape)
            grad_right.fill(0)
            grad_left[slice(*rows)].fill(0)
            factors = (left, right, grad_left, grad_right)
            return backend.kernels.add_gradients(*csr, weights, *factors, *rows), grad_right

        # More private copies than entries per column would cost more than the sweep.
        parts = min(backend.shares(self.matrix.nnz * width), 1 + self.matrix.nnz // len(right))
        losses, copies = zip(
            *backend.team.map(sweep, balanced_ranges(self.work_before, parts)), strict=True
        )
        for other in copies[1:]:
            backend.combine(1, copies[0], 1, other, out=copies[0])
        grads = [np.ascontiguousarray(grad[:, :width]) for grad in (grad_left, copies[0])]
        return sum(losses), grads[self.flipped], grads[not self.flipped]

    def _whole_vectors(self, factor: np.ndarray) -> np.ndarray:
        """The factor, aligned and padded with zero columns to a whole number of vectors."""
        width = factor.shape[1]
        padding = -width % self.backend.lanes
        aligned = not self.backend.compiled.bytes_to_alignment(factor)
        if aligned and not padding and factor.flags.c_contiguous:
            return factor
        padded = self.backend.empty(len(factor), width + padding)
        padded[:, :width] = factor
        padded[:, width:] = 0
        return padded

    def _tiles(self, width: int) -> tuple[np.ndarray, ...]:
        (m, n), matrix = self.matrix.shape, self.matrix
        wanted = -(-2 * n * width * self.backend.dtype.itemsize // TILE_BYTES)
        count = max(1, min(wanted, matrix.nnz // (MIN_RUN * m)))
        if count not in self._tiled:
            stacked_rows = (matrix.col // -(-n // count)).astype(np.int64) * m + matrix.row
            stacked = sparse.csr_array((matrix.data, (stacked_rows, matrix.col)), (count * m, n))
            self._tiled = {count: _csr_arrays(stacked, self.backend.dtype)}
        return self._tiled[count]
