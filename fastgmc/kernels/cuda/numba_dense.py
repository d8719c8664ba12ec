"""The CUDA kernels on dense arrays. Each does in one launch what takes CuPy several.

All arrays are C-ordered. Sums are taken in a fixed order, so results repeat exactly.
"""

from fastgmc.kernels.cuda.target import (
    ONE,
    WARP_BITS,
    ZERO,
    Count,
    Indices,
    Real,
    Reals,
    items,
    total,
    warp_and_thread,
)


def combine(size: Count, a: Real, x: Reals, b: Real, y: Reals, out: Reals) -> None:
    for i in items(size):
        out[i] = a * x[i] + b * y[i]


def damp(size: Count, width: Count, x: Reals, rows: Reals, cols: Reals, out: Reals) -> None:
    for i in items(size):
        out[i] = x[i] / (ONE + rows[i // width] * cols[i % width])


def dot(size: Count, x: Reals, y: Reals, first: Count, sums: Reals) -> None:
    """Each warp's part of ``x @ y``, in `sums` from the place `first` on."""
    own = ZERO
    for i in items(size):
        own += x[i] * y[i]
    own = total(own, 0, WARP_BITS)
    warp, thread = warp_and_thread()
    if thread == 0:
        sums[first + warp] = own


def fold(size: Count, length: Count, power: Count, x: Reals, out: Reals) -> None:
    """``out[i] = sum(x[i:length:size] ** power)``, for a power of 1 or 2."""
    for i in items(size):
        own = ZERO
        for j in range(i, length, size):
            own += x[j] * x[j] if power == 2 else x[j]
        out[i] = own


def copy_columns(
    size: Count,
    count: Count,
    source: Reals,
    source_width: Count,
    source_cols: Indices,
    target: Reals,
    target_width: Count,
    target_cols: Indices,
) -> None:
    """``target[:, target_cols] = source[:, source_cols]``: `count` columns, `size` numbers."""
    for i in items(size):
        row, k = i // count, i % count
        target[row * target_width + target_cols[k]] = source[row * source_width + source_cols[k]]


def resize(size: Count, source: Reals, source_width: Count, out: Reals, width: Count) -> None:
    """Each row, cut or padded with zeros to `width`."""
    for i in items(size):
        row, col = i // width, i % width
        out[i] = source[row * source_width + col] if col < source_width else ZERO
