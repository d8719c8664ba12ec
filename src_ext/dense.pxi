# Passes over dense arrays that NumPy would make with temporary ones.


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
