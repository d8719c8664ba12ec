# The masked residual and the zoomout loss, with their gradients, and the sampled product.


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
    if not cols.shape[0]:  # a shard whose entries are all held out
        return 0.0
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
