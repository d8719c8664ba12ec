# Greedy passes over a graph's nodes, which cannot be written with whole arrays.


def colour_greedily(const int64_t[::1] starts, const int32_t[::1] cols, int32_t[::1] colours):
    """Give each node the lowest colour that no earlier neighbour has."""
    cdef int32_t[::1] taken_by = colours.copy()
    cdef int32_t node, colour
    cdef int64_t edge
    taken_by[:] = -1
    with nogil:
        for node in range(colours.shape[0]):
            for edge in range(starts[node], starts[node + 1]):
                if cols[edge] < node:
                    taken_by[colours[cols[edge]]] = node
            colour = 0
            while taken_by[colour] == node:
                colour += 1
            colours[node] = colour


def group_greedily(
    const int64_t[::1] starts, const int32_t[::1] cols, const real[::1] weights, int32_t[::1] groups
):
    """Split the nodes into small connected groups, and return how many there are.

    A node whose neighbours are all free founds a group with them. Each other node then joins
    the founded group to which it has the heaviest edge.
    """
    cdef int32_t[::1] founded = groups.copy()
    cdef int32_t node, count = 0
    cdef int64_t edge
    cdef real heaviest
    founded[:] = -1
    with nogil:
        for node in range(groups.shape[0]):
            edge = starts[node]
            while edge < starts[node + 1] and founded[cols[edge]] < 0:
                edge += 1
            if edge == starts[node + 1] and founded[node] < 0:
                founded[node] = count
                for edge in range(starts[node], starts[node + 1]):
                    founded[cols[edge]] = count
                count += 1
        for node in range(groups.shape[0]):
            groups[node], heaviest = founded[node], -1
            if founded[node] < 0:
                for edge in range(starts[node], starts[node + 1]):
                    if founded[cols[edge]] >= 0 and weights[edge] > heaviest:
                        groups[node], heaviest = founded[cols[edge]], weights[edge]
    return count
