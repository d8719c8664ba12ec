"""The CPU backends: dense algebra and kernels, split by rows over a team of threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastgmc.core.entries import EntrySet, LocalEntries
from fastgmc.kernels.cpu.blas import single_threaded_blas
from fastgmc.kernels.cpu.context import ALIGNMENT, CpuContext
from fastgmc.kernels.cpu.entries import CpuEntries
from fastgmc.kernels.cpu.sparse import CpuSparse
from fastgmc.kernels.cpu.threads import Team
from fastgmc.resources import default_thread_count, require_memory

GRAM_STRIP = 192  # columns at a time; by symmetry, each strip starts at the diagonal
TRANSPOSE_STRIP = 256  # rows at a time, so that the lines read across them stay in the cache
ROW_BLOCK = 4096  # of a tall array, so that temporary ones stay in the cache
BLAS_GRAIN = 2_000_000  # multiply-adds in BLAS that pay for waking a thread


class CpuBackend(CpuContext):
    """`Backend` on NumPy arrays. The two CPU backends differ only in `kernels`."""

    stair_width = 256  # narrower products than this lose more in BLAS than their zeros save

    def at_precision(self, dtype: DTypeLike) -> "CpuBackend":
        """The compiled kernels on the same threads."""
        return CpuBackend("cython", dtype, self.team)

    @contextmanager
    def running(self) -> Iterator[None]:
        with single_threaded_blas(), np.errstate(under="ignore"):  # whatever the caller has set
            try:
                yield
            finally:
                self.team.close()

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        require_memory(n_bytes, purpose)

    def gradient_bytes(self, data: EntrySet, width: int, is_packed: bool) -> int:
        numbers = 3 * sum(data.shape) * width
        if isinstance(data, LocalEntries) and not is_packed:
            numbers += (2 + data.has_weights + 4 * (width > 128)) * len(data)
        return numbers * self.dtype.itemsize

    def array(self, host: np.ndarray) -> np.ndarray:
        if host.dtype.kind in "iu":
            return np.array(host, dtype=np.int32, order="C")
        out = self.empty(*host.shape)
        out[...] = host
        return out

    def adopt(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, self.dtype)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def entries(self, data: LocalEntries) -> CpuEntries:
        return CpuEntries(self, data)

    def sparse(self, matrix: sparse.csr_array) -> CpuSparse:
        return CpuSparse(self, matrix)

    def sampled_product(
        self, rows: np.ndarray, cols: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> np.ndarray:
        if not left.shape[1]:
            return np.zeros(len(rows), self.dtype)
        out = np.empty(len(rows), self.dtype)
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        self.team.map(
            lambda s: self.kernels.sampled_product(rows[s], cols[s], left, right, out[s]),
            self.split(len(rows), len(rows) * left.shape[1]),
        )
        return out

    def add_rows(
        self,
        targets: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray | None,
        dense: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """``out[targets] += weights * dense[sources]``. Each thread takes some of the columns."""
        width, line = dense.shape[1], ALIGNMENT // self.dtype.itemsize
        parts = min(self.shares(len(targets) * width // 4), max(1, width // line))
        cuts = [width // line * k // parts * line for k in range(parts)]
        self.team.map(
            lambda cols: self.compiled.add_rows(targets, sources, weights, dense, out, *cols),
            list(pairwise([*cuts, width])),
        )

    def matmul(self, a: np.ndarray, b: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
        (m, inner), n = a.shape, b.shape[1]
        out = self.empty(m, n) if add_to is None else add_to

        def block(where: tuple[slice, slice]) -> None:
            if add_to is None:
                np.matmul(a[where[0]], b[:, where[1]], out=out[where])
                return
            first, last, _ = where[0].indices(m)
            for rows in _row_blocks(first, last):
                out[rows, where[1]] += a[rows] @ b[:, where[1]]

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

    def exact_gram(self, a: np.ndarray) -> np.ndarray:
        """``a.T @ a`` in float64."""
        return self.sum_over_rows(lambda rows: (part := a[rows].astype(float)).T @ part, len(a))

    def sum_over_rows(self, work: Callable[[slice], Any], length: int) -> Any:
        """The sum of what `work` gives for each block of rows, always in one order."""
        blocks = _row_blocks(0, length)
        shares = [blocks[share] for share in self.split(len(blocks), len(blocks), 1)]
        return sum(self.team.map(lambda share: sum(map(work, share)), shares))

    def for_rows(self, work: Callable[[slice], Any], length: int) -> None:
        """Do `work` on each block of rows."""
        self.team.map(work, _row_blocks(0, length))

    def dot(self, a: np.ndarray, b: np.ndarray) -> float:
        shares = self.split(len(a), a.size)
        return sum(self.team.map(lambda s: float(np.dot(a[s].ravel(), b[s].ravel())), shares))

    def dots(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[float]:
        return [self.dot(a, b) for a, b in pairs]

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


def _row_blocks(first: int, last: int) -> list[slice]:
    """The rows first:last, in blocks of at most `ROW_BLOCK`."""
    return [slice(top, min(top + ROW_BLOCK, last)) for top in range(first, last, ROW_BLOCK)]


def host_backend(n_threads: int | None = None) -> CpuBackend:
    """Float64 on the compiled kernels, for work outside the main loop of a fit."""
    return CpuBackend("cython", np.float64, Team(n_threads or default_thread_count()))
