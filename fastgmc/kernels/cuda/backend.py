"""The CUDA backend: cuBLAS through CuPy for matrix products, and Numba kernels for the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from math import isqrt

import numpy as np
from scipy import sparse

from fastgmc.core.entries import EntrySet, LocalEntries
from fastgmc.errors import TooLargeError
from fastgmc.kernels.cuda.context import CudaContext
from fastgmc.kernels.cuda.sparse import CudaEntries, CudaSparse, gradient_bytes
from fastgmc.kernels.protocol import Array, Scalar
from fastgmc.resources import require_memory

DOT_RUN = 16  # products that a thread sums at least, so that there are few sums to fetch


class CudaBackend(CudaContext):
    """`Backend` on CuPy arrays."""

    name = "cuda"
    stair_width = 4096  # a stair takes a dozen calls, which cost more than the zeros that it skips

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except self.xp.cuda.memory.OutOfMemoryError as error:
            raise TooLargeError(f"The GPU's memory ran out. {error}") from None

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
        require_memory(n_bytes, purpose, free, "the GPU")

    def gradient_bytes(self, data: EntrySet, width: int, is_packed: bool) -> int:
        return gradient_bytes(self, data, width, is_packed)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get()

    def entries(self, data: LocalEntries) -> CudaEntries:
        return CudaEntries(self, data)

    def sparse(self, matrix: sparse.csr_array) -> CudaSparse:
        return CudaSparse(self, matrix)

    def sampled_product(self, rows: Array, cols: Array, left: Array, right: Array) -> Array:
        out, factors = self.empty(len(rows)), map(self.adopt, (left, right))
        kernel, width = self.losses.sampled_product, left.shape[1]
        self.on_warps(kernel, len(out), rows, cols, *factors, width, out)
        return out

    def matmul(self, a: Array, b: Array, add_to: Array | None = None) -> Array:
        product = a.dot(b)  # `@` takes a longer way to the same cuBLAS call
        if add_to is None:
            return product
        add_to += product
        return add_to

    def gram(self, a: Array, b: Array) -> Array:
        return a.T.dot(b)

    def dot(self, a: Array, b: Array) -> Scalar:
        return self._partial_dots([(a, b)])[0].sum()

    def dots(self, pairs: Sequence[tuple[Array, Array]]) -> list[float]:
        sums, starts = self._partial_dots(pairs)
        return np.add.reduceat(sums.get(), starts, dtype=float).tolist()

    def _partial_dots(self, pairs: Sequence[tuple[Array, Array]]) -> tuple[Array, list[int]]:
        """A sum from each warp, and where those of each pair start."""
        grids = [self.blocks_for(1 + a.size // DOT_RUN) for a, _ in pairs]
        warps = (blocks * self.target.BLOCK // self.lanes for blocks in grids)
        *starts, count = accumulate(warps, initial=0)
        sums = self.empty(count)
        for (a, b), blocks, first in zip(pairs, grids, starts, strict=True):
            self.launch(self.dense.dot, blocks, a.size, a.ravel(), b.ravel(), first, sums)
        return sums, starts

    def combine(self, a: float, x: Array, b: float, y: Array, out: Array | None = None) -> Array:
        out = self.empty(*x.shape) if out is None else out
        self.on_items(self.dense.combine, x.size, a, x.ravel(), b, y.ravel(), out)
        return out

    def damp(self, x: Array, rows: Array, cols: Array) -> Array:
        out = self.empty(*x.shape)
        self.on_items(self.dense.damp, x.size, x.shape[1], x.ravel(), rows, cols, out)
        return out

    def column_squares(self, x: Array) -> Array:
        """In two rounds of equal length. CuPy's own sum would take one block for 32 columns."""
        partial, out = self.empty(isqrt(len(x)), x.shape[1]), self.empty(x.shape[1])
        self.on_items(self.dense.fold, partial.size, x.size, 2, x.ravel(), partial)
        self.on_items(self.dense.fold, out.size, partial.size, 1, partial, out)
        return out

    def transpose(self, array: Array) -> Array:
        return array.T.copy()

    def copy_columns(
        self, source: Array, source_cols: Array, target: Array, target_cols: Array
    ) -> None:
        count = len(source_cols)
        read = source.ravel(), source.shape[1], source_cols
        written = target, target.shape[1], target_cols
        self.on_items(self.dense.copy_columns, len(source) * count, count, *read, *written)
