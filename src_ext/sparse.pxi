# Products with sparse matrices.

cimport cython
from libc.string cimport memcpy


cdef inline void combine_rows(
    Py_ssize_t depth, const int32_t* cols, const real* values, Py_ssize_t count,
    const real* dense, Py_ssize_t width, real keep, real* out,
) noexcept nogil:
    """`depth` vectors of one row of a sparse product, summed in registers."""
    cdef vec[MAX_HELD] sums
    cdef Py_ssize_t entry, t
    for t in range(depth):
        sums[t] = splat(keep) * (<vec*>out)[t] if keep else splat(0)
    for entry in range(count):
        for t in range(depth):
            sums[t] += splat(values[entry]) * (<const vec*>(dense + cols[entry] * width))[t]
    for t in range(depth):
        (<vec*>out)[t] = sums[t]


cdef inline void sparse_row(
    const int32_t* cols, const real* values, Py_ssize_t count,
    const real* dense, Py_ssize_t width, real keep, real* out,
) noexcept nogil:
    """One row of a sparse product, for any width."""
    cdef Py_ssize_t entry, at = 0
    cdef real[64] tail
    while at + 8 * LANES <= width:
        combine_rows(8, cols, values, count, dense + at, width, keep, out + at)
        at += 8 * LANES
    if at + 4 * LANES <= width:
        combine_rows(4, cols, values, count, dense + at, width, keep, out + at)
        at += 4 * LANES
    if at + 2 * LANES <= width:
        combine_rows(2, cols, values, count, dense + at, width, keep, out + at)
        at += 2 * LANES
    if at + LANES <= width:
        combine_rows(1, cols, values, count, dense + at, width, keep, out + at)
        at += LANES
    if LANES < width and at < width:
        # One more vector, overlapping the last; only its new lanes are kept.
        memcpy(tail, out + width - LANES, sizeof(vec))
        combine_rows(1, cols, values, count, dense + width - LANES, width, keep, tail)
        memcpy(out + at, tail + at + LANES - width, (width - at) * sizeof(real))
        return
    for at in range(at, width):
        tail[0] = keep * out[at] if keep else 0
        for entry in range(count):
            tail[0] += values[entry] * dense[cols[entry] * width + at]
        out[at] = tail[0]


def sparse_product(
    const int64_t[::1] starts, const int32_t[::1] cols, const real[::1] values,
    const real[:, ::1] dense, real keep, real[:, ::1] out, Py_ssize_t first, Py_ssize_t last,
):
    """out = CSR matrix @ dense + keep * out, on rows first:last."""
    cdef Py_ssize_t row
    with cython.boundscheck(False):  # there may be no entries
        first_col, first_value = &cols[0], &values[0]
    with nogil:
        for row in range(first, last):
            sparse_row(
                first_col + starts[row], first_value + starts[row], starts[row + 1] - starts[row],
                &dense[0, 0], dense.shape[1], keep, &out[row, 0],
            )


def product_laplacian(
    const int64_t[::1] row_starts, const int32_t[::1] row_cols, const real[::1] row_values,
    const int64_t[::1] col_starts, const int32_t[::1] col_cols, const real[::1] col_values,
    const real[:, ::1] x, const real[:, ::1] mask, real shift, real[:, ::1] out,
    real[:, ::1] strip, Py_ssize_t first, Py_ssize_t last,
):
    """out = (mask + shift) * x + R @ x + x @ C on rows first:last, for symmetric CSR R and C.

    `strip`, of shape (columns, LANES), holds a few rows transposed: one to a lane.
    """
    cdef Py_ssize_t top = first, height, i, j, at, n = x.shape[1]
    cdef real[64] sums
    with cython.boundscheck(False):  # either graph may have no edges
        r_cols, r_values = &row_cols[0], &row_values[0]
        c_cols, c_values = &col_cols[0], &col_values[0]
    with nogil:
        while top < last:
            height = min(LANES, last - top)
            for j in range(n):
                for i in range(height):
                    strip[j, i] = x[top + i, j]
            for j in range(n):
                at = col_starts[j]
                combine_rows(
                    1, c_cols + at, c_values + at, col_starts[j + 1] - at,
                    &strip[0, 0], LANES, 0, sums,
                )
                for i in range(height):
                    out[top + i, j] = sums[i]
            for i in range(top, top + height):
                for j in range(n):
                    out[i, j] += (mask[i, j] + shift) * x[i, j]
                at = row_starts[i]
                sparse_row(
                    r_cols + at, r_values + at, row_starts[i + 1] - at,
                    &x[0, 0], n, 1, &out[i, 0],
                )
            top += height
