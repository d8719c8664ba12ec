# Passes over a list of entries in any order. They need no layout, and so no memory.


def add_rows(
    const int32_t[::1] targets, const int32_t[::1] sources, const double[::1] weights,
    const real[:, ::1] dense, real[:, ::1] out, Py_ssize_t first, Py_ssize_t last,
):
    """out[targets[e]] += weights[e] * dense[sources[e]] on columns first:last. None weighs 1."""
    cdef Py_ssize_t entry, t, count = last - first, depth = count // LANES
    cdef bint weighted = weights is not None
    cdef const real* source
    cdef real* target
    cdef real weight = 1
    with nogil:
        for entry in range(targets.shape[0]):
            source, target = &dense[sources[entry], first], &out[targets[entry], first]
            if weighted:
                weight = weights[entry]
            for t in range(depth):
                (<vec*>target)[t] += splat(weight) * (<const vec*>source)[t]
            for t in range(depth * LANES, count):
                target[t] += weight * source[t]


def claim_places(
    const int32_t[::1] lines, const int32_t[::1] across, int32_t tile_width,
    int64_t[:, ::1] cursors, int64_t[::1] places,
):
    """The heart of a counting sort: each entry takes the next place of its tile and line."""
    cdef Py_ssize_t entry
    cdef int64_t* cursor
    with nogil:
        for entry in range(lines.shape[0]):
            cursor = &cursors[across[entry] // tile_width, lines[entry]]
            places[entry] = cursor[0]
            cursor[0] += 1


def deal_out(const int32_t[::1] lines, const real[::1] values, int64_t[::1] cursors, real[::1] out):
    """Write each value at the next place of its line."""
    cdef Py_ssize_t entry
    with nogil:
        for entry in range(lines.shape[0]):
            out[cursors[lines[entry]]] = values[entry]
            cursors[lines[entry]] += 1
