# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False
"""CPU kernels, built once per precision and instruction set.

Each releases the GIL and works on a range of rows. Arguments are trusted:
the CPU backend prepares them, and fastgmc.kernels.layout describes the entries' order.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy


cdef extern from "vectors.h" nogil:
    # Cython is told "double" so that it allows arithmetic; C knows the true types.
    ctypedef double real
    ctypedef double vec
    const int LANES
    const bint HAS_AVX2
    const bint HAS_AVX512
    real LANE(vec v, int i)
    vec splat(real x)
    vec swap(vec v, int distance)
    vec upper(int bit)
    void prefetch(const void* address)


cdef enum:
    MAX_HELD = 16  # the most vectors of a row that are worth copying to registers

lanes = LANES


def supported_instruction_sets():
    """The builds that this processor can run, widest first."""
    return ["avx512"] * bool(HAS_AVX512) + ["avx2"] * bool(HAS_AVX2) + ["baseline"]


def bytes_to_alignment(array):
    """How far the array's start is from the next cache line."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef size_t address = <size_t>view.buf
    PyBuffer_Release(&view)
    return -address % 64


cdef inline vec total(vec v) noexcept nogil:
    """The sum of all lanes, in every lane."""
    cdef int distance = LANES // 2
    while distance:
        v += swap(v, distance)
        distance //= 2
    return v


cdef inline vec scan(vec v, bint from_top) noexcept nogil:
    """In each lane, the sum of the lanes below it, or of those above it."""
    cdef vec other, sums = splat(0)
    cdef int distance = 1
    while distance < LANES:
        other = swap(v, distance)
        sums += other * (splat(1) - upper(distance) if from_top else upper(distance))
        v += other
        distance *= 2
    return sums


cdef inline vec dot(Py_ssize_t depth, const vec* left, const vec* right) noexcept nogil:
    """The dot product of two rows, in every lane."""
    cdef Py_ssize_t t
    cdef vec other, products = left[0] * right[0]
    if depth > 1:  # two running sums, so that each waits half as long for its last result
        other = left[1] * right[1]
        for t in range(2, depth):
            products, other = other, products + left[t] * right[t]
        products += other
    return total(products)


cdef inline vec zoomout_entry(
    Py_ssize_t depth, real value, real confidence, const vec* weights,
    const vec* left, const vec* right, vec* grad_left, vec* grad_right,
) noexcept nogil:
    """Add one entry's gradients at all levels; return twice its loss, spread over lanes.

    fastgmc.kernels.zoomout describes the order of the columns and their weights.
    """
    cdef Py_ssize_t t
    cdef vec running = splat(0), weighted = splat(0), loss = splat(0)
    cdef vec residual, slope, pull, factor
    for t in range(depth):
        running += left[t] * right[t]
        weighted += weights[t] * running
    residual = scan(running, False) - splat(value)
    slope = scan(weighted + weights[depth] * residual, True)
    residual += running
    for t in range(depth - 1, -1, -1):
        factor = right[t]
        pull = weights[t] * residual
        loss += pull * residual
        slope += pull
        residual -= left[t] * factor
        pull = slope * splat(confidence)  # free where the confidence is a constant 1
        grad_left[t] += pull * factor
        grad_right[t] += pull * left[t]
    return loss * splat(confidence)


cdef enum Task:
    BOTH_SIDES  # the masked residual, with both gradients
    LEFT_SIDE  # the same, but each entry's slope is stored in place of the right gradient
    ZOOMOUT
    WEIGHTED_ZOOMOUT


cdef struct Sweep:
    const int64_t* starts
    const int32_t* cols
    const real* values
    const real* confidence
    const vec* weights
    const vec* left
    const vec* right
    vec* grad_left
    vec* grad_right
    const int64_t* places
    real* slopes
    Py_ssize_t n_rows, n_tiles, first, last


cdef inline vec visit(
    Sweep s, Task task, Py_ssize_t depth, int64_t entry, const vec* left, vec* grad_left
) noexcept nogil:
    """Add one entry's gradients, and return its loss."""
    cdef Py_ssize_t t, at = s.cols[entry] * depth
    cdef const vec* right = s.right + at
    if task >= ZOOMOUT:
        return zoomout_entry(
            depth, s.values[entry], s.confidence[entry] if task == WEIGHTED_ZOOMOUT else 1,
            s.weights, left, right, grad_left, s.grad_right + at,
        )
    cdef vec residual = dot(depth, left, right) - splat(s.values[entry])
    cdef vec weighted = residual * splat(s.confidence[entry]) if s.confidence else residual
    cdef vec slope = weighted + weighted
    for t in range(depth):
        grad_left[t] += slope * right[t]
        if task == BOTH_SIDES:
            s.grad_right[at + t] += slope * left[t]
    if task == LEFT_SIDE:
        s.slopes[s.places[entry]] = LANE(slope, 0)
    return weighted * residual


cdef inline double sweep(Sweep s, Task task, Py_ssize_t depth, bint held) noexcept nogil:
    """Visit the entries of some rows, tile by tile. `held` copies each row to registers."""
    cdef vec[MAX_HELD] held_left, held_grad
    cdef const vec* left
    cdef vec* grad
    cdef vec squares
    cdef double loss = 0
    cdef Py_ssize_t tile, row, t
    cdef int64_t entry, begin, end
    for tile in range(s.n_tiles):
        for row in range(s.first, s.last):
            begin = s.starts[tile * s.n_rows + row]
            end = s.starts[tile * s.n_rows + row + 1]
            if begin == end:
                continue
            left, grad = s.left + row * depth, s.grad_left + row * depth
            if held:
                for t in range(depth):
                    held_left[t], held_grad[t] = left[t], grad[t]
                left, grad = held_left, held_grad
            squares = splat(0)
            for entry in range(begin, end):
                squares += visit(s, task, depth, entry, left, grad)
            if held:
                for t in range(depth):
                    s.grad_left[row * depth + t] = held_grad[t]
            loss += LANE(total(squares), 0) / 2 if task >= ZOOMOUT else LANE(squares, 0)
    return loss


cdef inline double sweep_unrolled(Sweep s, Task task, Py_ssize_t depth) noexcept nogil:
    if depth == 1:
        return sweep(s, task, 1, True)
    if depth == 2:
        return sweep(s, task, 2, True)
    if depth == 4:
        return sweep(s, task, 4, True)
    if depth == 7:  # 100 and 200 columns are common choices too
        return sweep(s, task, 7, True)
    if depth == 13:
        return sweep(s, task, 13, True)
    if depth == 8:
        return sweep(s, task, 8, True)
    if depth == 16:
        return sweep(s, task, 16, True)
    return sweep(s, task, depth, False)


def add_gradients(
    const int64_t[::1] starts, const int32_t[::1] cols, const real[::1] values,
    const real[::1] confidence,
    const real[:, ::1] left, const real[:, ::1] right, real[:, ::1] grad_left,
    Py_ssize_t first, Py_ssize_t last,
    real[:, ::1] grad_right=None, const real[:, ::1] weights=None,
    const int64_t[::1] places=None, real[::1] slopes=None,
):
    """Add the gradients of rows first:last and return their loss.

    That is the zoomout loss if there are `weights`, else the masked residual. Without
    `grad_right`, the derivative for each entry's estimate goes to ``slopes[places[entry]]``.
    `confidence` weighs each entry, and may be None.
    """
    cdef Sweep s
    cdef Py_ssize_t depth = left.shape[1] // LANES
    cdef double loss
    s.starts, s.cols, s.values = &starts[0], &cols[0], &values[0]
    s.confidence = NULL
    if confidence is not None:
        s.confidence = &confidence[0]
    s.left, s.right = <const vec*>&left[0, 0], <const vec*>&right[0, 0]
    s.grad_left = <vec*>&grad_left[0, 0]
    s.n_rows, s.n_tiles = left.shape[0], (starts.shape[0] - 1) // left.shape[0]
    s.first, s.last = first, last
    with nogil:
        if grad_right is None:
            s.places, s.slopes = &places[0], &slopes[0]
            loss = sweep_unrolled(s, LEFT_SIDE, depth)
        elif weights is None:
            s.grad_right = <vec*>&grad_right[0, 0]
            loss = sweep_unrolled(s, BOTH_SIDES, depth)
        else:
            s.grad_right, s.weights = <vec*>&grad_right[0, 0], <const vec*>&weights[0, 0]
            if s.confidence:
                loss = sweep(s, WEIGHTED_ZOOMOUT, depth, False)
            else:
                loss = sweep_unrolled(s, ZOOMOUT, depth)
    return loss


def sampled_product(
    const int32_t[::1] rows, const int32_t[::1] cols,
    const real[:, ::1] left, const real[:, ::1] right, real[::1] out,
):
    """out[e] = left[rows[e]] . right[cols[e]], for any width."""
    cdef Py_ssize_t entry, t, width = left.shape[1], depth = width // LANES
    cdef const real* a
    cdef const real* b
    cdef vec products
    cdef real result
    with nogil:
        for entry in range(rows.shape[0]):
            a, b = &left[rows[entry], 0], &right[cols[entry], 0]
            products = splat(0)
            for t in range(depth):
                products += (<const vec*>a)[t] * (<const vec*>b)[t]
            result = LANE(total(products), 0)
            for t in range(depth * LANES, width):
                result += a[t] * b[t]
            out[entry] = result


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
    with nogil:
        for row in range(first, last):
            sparse_row(
                &cols[starts[row]], &values[starts[row]], starts[row + 1] - starts[row],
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
    with nogil:
        while top < last:
            height = min(LANES, last - top)
            for j in range(n):
                for i in range(height):
                    strip[j, i] = x[top + i, j]
            for j in range(n):
                at = col_starts[j]
                combine_rows(
                    1, &col_cols[at], &col_values[at], col_starts[j + 1] - at,
                    &strip[0, 0], LANES, 0, sums,
                )
                for i in range(height):
                    out[top + i, j] = sums[i]
            for i in range(top, top + height):
                for j in range(n):
                    out[i, j] += (mask[i, j] + shift) * x[i, j]
                at = row_starts[i]
                sparse_row(
                    &row_cols[at], &row_values[at], row_starts[i + 1] - at,
                    &x[0, 0], n, 1, &out[i, 0],
                )
            top += height


def copy_columns(
    const real[:, ::1] source, const int32_t[::1] source_cols,
    real[:, ::1] target, const int32_t[::1] target_cols,
):
    """target[:, target_cols] = source[:, source_cols]."""
    cdef Py_ssize_t row, c
    cdef const real* origin
    cdef real* destination
    with nogil:
        for row in range(source.shape[0]):
            origin, destination = &source[row, 0], &target[row, 0]
            for c in range(source_cols.shape[0]):
                destination[target_cols[c]] = origin[source_cols[c]]


def combine(real a, const real[::1] x, real b, const real[::1] y, real[::1] out):
    """out = a * x + b * y."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = a * x[i] + b * y[i]


def damp(const real[:, ::1] x, const real[::1] rows, const real[::1] cols, real[:, ::1] out):
    """out = x / (1 + outer(rows, cols))."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = x[i, j] / (<real>1 + rows[i] * cols[j])


include "entries.pxi"
include "gibbs.pxi"
include "graphs.pxi"
include "ranking.pxi"
