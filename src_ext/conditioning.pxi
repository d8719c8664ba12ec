# The gaps of rows that are jointly normal, given the rest of each row.
#
# With mean 0 and precision P, the values z at a row's gaps G, given those at O, are normal with
#
#     covariance  C = inverse(P[G, G])
#     mean        -C P[G, O] z[O]


cdef inline void invert(real* matrix, Py_ssize_t size) noexcept nogil:
    """In place, by Gauss-Jordan steps. A positive definite matrix needs no pivoting."""
    cdef Py_ssize_t pivot, i, j
    cdef real factor
    cdef real* top
    cdef real* row
    for pivot in range(size):
        top = matrix + pivot * size
        factor, top[pivot] = 1 / top[pivot], 1
        for j in range(size):
            top[j] *= factor
        for i in range(size):
            if i != pivot:
                row = matrix + i * size
                factor, row[pivot] = row[pivot], 0
                for j in range(size):
                    row[j] -= factor * top[j]


def condition_rows(
    const real[:, ::1] precision,
    const uint8_t[:, ::1] is_gap,
    real[:, ::1] values,
    real[:, ::1] variances,
    real[:, ::1] covariance_sum,
    real[:, ::1] spare,
    int32_t[::1] gaps,
):
    """At the gaps, overwrite `values` and `variances`. Add each row's C to `covariance_sum`.

    The first three arrays after `precision` are (m, n). `spare`, (n + 1, n), and `gaps`, (n,),
    are scratch. A row with the same gaps as the one before is far quicker.
    """
    cdef Py_ssize_t row, a, b, size, n = precision.shape[0]
    cdef real mean
    cdef bint is_new
    cdef real* covariance = &spare[1, 0]
    cdef real* coupled = &spare[0, 0]
    with nogil:
        for row in range(values.shape[0]):
            size, is_new = 0, row == 0
            for a in range(n):
                is_new = is_new or is_gap[row, a] != is_gap[row - 1, a]
                if is_gap[row, a]:
                    gaps[size], values[row, a] = a, 0
                    size += 1
            if is_new:
                for a in range(size):
                    for b in range(size):
                        covariance[a * size + b] = precision[gaps[a], gaps[b]]
                invert(covariance, size)
            for a in range(size):
                coupled[a] = 0
                for b in range(n):
                    coupled[a] += precision[gaps[a], b] * values[row, b]
            for a in range(size):
                mean = 0
                for b in range(size):
                    mean -= covariance[a * size + b] * coupled[b]
                    covariance_sum[gaps[a], gaps[b]] += covariance[a * size + b]
                values[row, gaps[a]] = mean
                variances[row, gaps[a]] = covariance[a * size + a]
