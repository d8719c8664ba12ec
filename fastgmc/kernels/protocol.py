"""What a method may ask of a backend. Everything above this is written once."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from fastgmc.core.entries import EntrySet, LocalEntries

Array: TypeAlias = Any
"""A NumPy or CuPy array, whichever the backend works on."""

Scalar: TypeAlias = Any
"""A number that may still be on the device. `float` fetches it."""


class PackedEntries(Protocol):
    """Observed entries, laid out for a backend's kernels."""

    def gradients(
        self, left: Array, right: Array, weights: Array | None = None
    ) -> tuple[Scalar, Array, Array]:
        """The loss of ``left @ right.T`` on the entries, and its gradient for each factor.

        The loss is the sum of squared residuals or, given the `weights` of a
        `fastgmc.kernels.zoomout.Zoomout`, the zoomout loss.
        """


class SparseOperator(Protocol):
    """A sparse matrix that lives with the backend."""

    def __call__(self, dense: Array) -> Array:
        """``matrix @ dense``."""


class Backend(Protocol):
    """Kernels and dense algebra at one precision, on one kind of processor."""

    name: str
    dtype: np.dtype
    lanes: int
    """How many numbers the kernels load at once: a SIMD vector, or a warp."""
    stair_width: int
    """The fewest columns of a product that pay for a call of their own."""

    def running(self) -> AbstractContextManager[None]:
        """Claim threads or a device, and leave the process as it was afterwards."""

    def require_memory(self, n_bytes: int, purpose: str) -> None:
        """Raise `TooLargeError` unless this much can be allocated."""

    def gradient_bytes(self, data: EntrySet, width: int, is_packed: bool) -> int:
        """The memory for gradients of this width and, unless `is_packed`, for the entries."""

    def array(self, host: np.ndarray) -> Array:
        """A copy on the backend: int32 if `host` holds integers, else the working precision."""

    def adopt(self, array: Array) -> Array:
        """A contiguous array on the backend, in the working precision, copied only if need be."""

    def to_host(self, array: Array) -> np.ndarray: ...

    def zeros(self, *shape: int) -> Array: ...

    def entries(self, data: LocalEntries) -> PackedEntries:
        """An entry's weight multiplies its squared residual."""

    def sparse(self, matrix: sparse.csr_array) -> SparseOperator: ...

    def sampled_product(self, rows: Array, cols: Array, left: Array, right: Array) -> Array:
        """``(left @ right.T)[rows, cols]``, without the rest of the product."""

    def matmul(self, a: Array, b: Array, add_to: Array | None = None) -> Array:
        """``a @ b``, as a new array or added to `add_to`."""

    def gram(self, a: Array, b: Array) -> Array:
        """``a.T @ b``, where the caller knows the result to be symmetric."""

    def dot(self, a: Array, b: Array) -> Scalar:
        """The sum of ``a * b``."""

    def dots(self, pairs: Sequence[tuple[Array, Array]]) -> list[float]:
        """The `dot` of each pair, all fetched at once."""

    def combine(self, a: float, x: Array, b: float, y: Array, out: Array | None = None) -> Array:
        """``a * x + b * y``. `out` must be contiguous, and may be `x` or `y`."""

    def damp(self, x: Array, rows: Array, cols: Array) -> Array:
        """``x / (1 + outer(rows, cols))``."""

    def column_squares(self, x: Array) -> Array:
        """The sum of squares of each column."""

    def transpose(self, array: Array) -> Array:
        """A contiguous copy of ``array.T``."""

    def copy_columns(
        self, source: Array, source_cols: Array, target: Array, target_cols: Array
    ) -> None:
        """``target[:, target_cols] = source[:, source_cols]``."""
