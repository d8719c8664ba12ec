# The selection behind top_k.

from libc.math cimport INFINITY


cdef inline void replace_least(
    const real* scores, int32_t* heap, Py_ssize_t size, int32_t newcomer
) noexcept nogil:
    """`heap` holds columns, the lowest score first. An empty place is -1, and lowest of all."""
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size and heap[child] >= 0 and (
            heap[child + 1] < 0 or scores[heap[child + 1]] < scores[heap[child]]
        ):
            child += 1
        if heap[child] >= 0 and scores[heap[child]] >= scores[newcomer]:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = newcomer


def largest_in_rows(
    real[:, ::1] scores, const int64_t[::1] starts, const int32_t[::1] left_out, int32_t[:, ::1] out
):
    """The columns of each row's largest scores, in no order, bar those that the CSR pattern marks.

    Spare places get -1. `scores` is overwritten.
    """
    cdef Py_ssize_t row, first, last, j, n = scores.shape[1]
    cdef int64_t entry
    cdef int above
    cdef real bar
    cdef real* values
    out[:, :] = -1
    with nogil:
        for row in range(scores.shape[0]):
            values, bar, first = &scores[row, 0], -INFINITY, 0
            for entry in range(starts[row], starts[row + 1]):
                values[left_out[entry]] = -INFINITY
            while first < n:
                last, above = min(first + 64, n), 0
                for j in range(first, last):  # this vectorises, and mostly finds nothing
                    above |= values[j] > bar
                for j in range(first, last if above else first):
                    if values[j] > bar:
                        replace_least(values, &out[row, 0], out.shape[1], j)
                        bar = values[out[row, 0]] if out[row, 0] >= 0 else -INFINITY
                first = last
