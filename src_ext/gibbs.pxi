# The Gibbs sampler's kernels. fastgmc.methods.bayes.chain has the model.

from libc.math cimport logf, sqrt, sqrtf
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset


cdef extern from "counters.h" nogil:
    long count_up(long* counter)
    long read_count(long* counter)
    void give_way()


cdef enum:
    GRAM_ROWS = 8  # rows of a Gram matrix summed at once, in registers
    CHUNK = 128  # entries visited several times over, while they are in the L1 cache


cdef real JITTER = 2e-6 if sizeof(real) == 4 else 1e-14  # keeps Cholesky clear of rounding


def draw_coefficients(
    const double[:, ::1] gram, const double[:, ::1] rough_gram, const double[::1] strength,
    const double[:, ::1] ridge, const double[:, ::1] pull, const double[:, ::1] noise,
    double relaxation, double[:, ::1] coefficients,
):
    """One over-relaxed Gibbs scan over the rows of `coefficients`.

    Column a has the precision ``gram + strength[a] * rough_gram + diag(ridge[:, a])``, and
    `pull` is that precision times its mean.
    """
    cdef Py_ssize_t f, other, a, count = gram.shape[0], size = strength.shape[0]
    cdef double[::1] rest = strength.copy()
    cdef double precision
    with nogil:
        for f in range(count):
            for a in range(size):
                rest[a] = pull[f, a] - ridge[f, a] * coefficients[f, a]
            for other in range(count):
                for a in range(size):
                    rest[a] -= coefficients[other, a] * (
                        gram[f, other] + strength[a] * rough_gram[f, other]
                    )
            for a in range(size):
                precision = gram[f, f] + strength[a] * rough_gram[f, f] + ridge[f, a]
                coefficients[f, a] += (1 + relaxation) * rest[a] / precision
                coefficients[f, a] += noise[f, a] * sqrt((1 - relaxation**2) / precision)


cdef inline uint64_t random_bits(uint64_t seed, uint64_t counter) noexcept nogil:
    """SplitMix64. Each entry has its own counter, so threads do not change the draws."""
    cdef uint64_t x = seed + counter * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline real slice_step(
    real value, real mean, real variance, real low, real high, uint64_t bits
) noexcept nogil:
    """A slice sampler's step on a normal cut to low..high: far cheaper than inverting its CDF."""
    cdef float unit = 1.0 / (1 << 24)
    cdef real distance = min(max(value, low), high) - mean
    cdef real reach = sqrtf(
        distance * distance - <real>2 * variance * logf(<int32_t>((bits >> 40) + 1) * unit)
    )
    low, high = max(low, mean - reach), min(high, mean + reach)
    return low + (high - low) * (<int32_t>(bits & 0xFFFFFF) * unit)


cdef inline void prefetch_row(const real* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(width * <Py_ssize_t>sizeof(real) // 64):
        prefetch(<const char*>row + 64 * line)


cdef inline void add_gram(
    const real* design, Py_ssize_t width, Py_ssize_t size,
    const int32_t* cols, const real* confidence, Py_ssize_t count, Py_ssize_t ahead, real* gram,
) noexcept nogil:
    """Add the outer products of some rows of `design` to the upper triangle of `gram`.

    The `ahead` rows after those are fetched meanwhile.
    """
    cdef vec[GRAM_ROWS] sums
    cdef const real* row
    cdef vec part
    cdef Py_ssize_t top = 0, t, entry, a
    while top < size:
        for entry in range(ahead * top // size, ahead * min(top + GRAM_ROWS, size) // size):
            prefetch_row(design + cols[count + entry] * width, width)
        for t in range(top // LANES, (size + LANES - 1) // LANES):
            for a in range(GRAM_ROWS):
                sums[a] = (<vec*>(gram + (top + a) * width))[t]
            for entry in range(count):
                row = design + cols[entry] * width
                part = (<const vec*>row)[t]
                if confidence:
                    part *= splat(confidence[entry])
                for a in range(GRAM_ROWS):
                    sums[a] += splat(row[top + a]) * part
            for a in range(GRAM_ROWS):
                (<vec*>(gram + (top + a) * width))[t] = sums[a]
        top += GRAM_ROWS


cdef inline void factor_and_solve(
    real* matrix, Py_ssize_t width, Py_ssize_t size, const real* least, real* rhs, real* out
) noexcept nogil:
    """Turn `matrix` into its Cholesky factor U, with 1 / U on the diagonal; solve U^T out = rhs.

    No pivot can be below `least` but by rounding. `rhs` is destroyed.
    """
    cdef Py_ssize_t a, b, t, depth = (size + LANES - 1) // LANES
    cdef real* row
    cdef real inverse
    cdef vec part
    for a in range(size):
        row = matrix + a * width
        inverse = <real>1 / <real>sqrt(max(row[a], least[a]))
        out[a] = rhs[a] * inverse
        for t in range(a // LANES, depth):
            part = (<vec*>row)[t] * splat(inverse)
            (<vec*>row)[t] = part
            (<vec*>rhs)[t] -= splat(out[a]) * part
            for b in range(a + 1, min(size, (t + 1) * LANES)):
                (<vec*>(matrix + b * width))[t] -= splat(row[b]) * part
        row[a] = inverse


cdef class RowSampler:
    """Draws rows of `factors` given the other side, their graph neighbours and their entries.

    The arrays are the caller's, who updates them in place between sweeps.
    """

    cdef public const int64_t[::1] starts, edge_starts
    cdef public const int32_t[::1] cols, neighbours, order
    cdef public const real[::1] edge_weights
    cdef public real[::1] values
    cdef public const real[::1] confidence  # of each entry; empty if they are all alike
    # Each value lies within bounds[levels[entry]].
    cdef public const uint8_t[::1] levels
    cdef public const real[:, ::1] bounds
    cdef public uint64_t seed
    # The other side. `columns` has, for each, the root of its weight and its offset, and
    # `design` that root times (1, its factors).
    cdef public const real[:, ::1] design, columns
    # This side. Row 0 of `prior` is lambda for each component, and row 1 is lambda * g.
    cdef public real[:, ::1] factors
    cdef public const real[:, ::1] means, prior, noise
    cdef public const real[::1] weights
    cdef public double[::1] squares
    # For the component `focus`, each row's curvature and slope of the squared error, halved.
    cdef public real[:, ::1] response
    cdef public bint far_apart  # whether `design` is too large for the cache
    cdef public Py_ssize_t size, focus
    cdef public real least_relaxation
    # Each batch is (first, last, after): the rows order[first:last], which may be drawn once
    # `after` batches are done. Until then, some of their neighbours may still be changing.
    cdef public const int64_t[:, ::1] batches
    cdef public long taken, done

    def draw(self, real[:, ::1] scratch):
        """Draw batches until none is left. Any number of threads may join in, at any time."""
        cdef Py_ssize_t k, batch, width = self.factors.shape[1]
        with nogil:
            batch = count_up(&self.taken)
            while batch < self.batches.shape[0]:
                while read_count(&self.done) < self.batches[batch, 2]:
                    give_way()
                for k in range(self.batches[batch, 0], self.batches[batch, 1]):
                    if width == 16:
                        draw_row(self, self.order[k], 16, &scratch[0, 0])
                    elif width == 32:
                        draw_row(self, self.order[k], 32, &scratch[0, 0])
                    else:
                        draw_row(self, self.order[k], width, &scratch[0, 0])
                count_up(&self.done)
                batch = count_up(&self.taken)


cdef inline double read_entries(
    RowSampler s, Py_ssize_t row, Py_ssize_t width, real* gram, real* slope
) noexcept nogil:
    """Redraw the row's latent values; sum its Gram matrix and slope; return its squared error."""
    cdef real[CHUNK] residuals
    cdef const vec* own = <const vec*>&s.factors[row, 0]
    cdef const real* design = &s.design[0, 0]
    cdef const real* columns = &s.columns[0, 0]
    cdef const int32_t* cols
    cdef real* values
    cdef const real* confidence = NULL
    cdef Py_ssize_t k, t, count, ahead, level, depth = width // LANES
    cdef int64_t begin = s.starts[row], end = s.starts[row + 1]
    cdef real root, residual, inverse, variance = 1 / s.weights[row], part
    cdef double squares = 0
    cdef vec sums
    while begin < end:
        count, cols, values = min(<int64_t>CHUNK, end - begin), &s.cols[begin], &s.values[begin]
        if s.confidence.shape[0]:
            confidence = &s.confidence[begin]
        for k in range(count):
            residuals[k] = LANE(dot(depth, own, <const vec*>(design + cols[k] * width)), 0)
        if s.levels.shape[0]:
            for k in range(count):
                level = s.levels[begin + k]
                if level:
                    inverse = <real>1 / columns[2 * cols[k]]
                    values[k] = slice_step(
                        values[k], residuals[k] * inverse + columns[2 * cols[k] + 1],
                        variance * inverse * inverse / (confidence[k] if confidence else 1),
                        s.bounds[level, 0], s.bounds[level, 1], random_bits(s.seed, begin + k),
                    )
        part = 0
        for k in range(count):
            root = columns[2 * cols[k]]
            residual = root * (values[k] - columns[2 * cols[k] + 1]) - residuals[k]
            residuals[k] = residual * confidence[k] if confidence else residual
            part += residuals[k] * residual
        squares += part
        for t in range(depth):
            sums = (<vec*>slope)[t]
            for k in range(count):
                sums += splat(residuals[k]) * (<const vec*>(design + cols[k] * width))[t]
            (<vec*>slope)[t] = sums
        begin += count
        ahead = min(<int64_t>CHUNK, end - begin) if s.far_apart else 0
        if confidence:
            add_gram(design, width, s.size, cols, confidence, count, ahead, gram)
        else:
            add_gram(design, width, s.size, cols, NULL, count, ahead, gram)
    return squares


cdef inline void draw_row(
    RowSampler s, Py_ssize_t row, Py_ssize_t width, real* gram
) noexcept nogil:
    """Work with the move from the current row, so that rounding cannot build up."""
    cdef real* slope = gram + width * width
    cdef real* rhs = slope + width
    cdef real* ridge = rhs + width
    cdef real* move = ridge + width
    cdef real* focused = move + width
    cdef real* own = &s.factors[row, 0]
    cdef Py_ssize_t a, b, t, other, size = s.size
    cdef real weight = s.weights[row], degree = 0, coupling = 0, relaxation, scatter
    cdef int64_t edge
    for edge in range(s.edge_starts[row], s.edge_starts[row + 1]):
        prefetch_row(&s.factors[s.neighbours[edge], 0], width)
        prefetch_row(&s.means[s.neighbours[edge], 0], width)
    memset(gram, 0, (width + 2) * width * sizeof(real))
    cdef double squares = read_entries(s, row, width, gram, slope)
    for a in range(size):
        focused[a] = gram[min(a, s.focus) * width + max(a, s.focus)]
    cdef real focused_slope = slope[s.focus]

    for edge in range(s.edge_starts[row], s.edge_starts[row + 1]):
        other = s.neighbours[edge]
        degree += s.edge_weights[edge]
        for t in range(width // LANES):
            (<vec*>rhs)[t] += splat(s.edge_weights[edge]) * (
                (<vec*>&s.factors[other, 0])[t] - (<const vec*>&s.means[other, 0])[t]
            )
    # Everything is divided by the row's weight, which spares scaling the Gram matrix.
    cdef real variance = 1 / weight
    for a in range(size):
        ridge[a] = (s.prior[0, a] + degree * s.prior[1, a]) * variance
        rhs[a] = slope[a] + s.prior[1, a] * variance * rhs[a]
        rhs[a] -= ridge[a] * (own[a] - s.means[row, a])
        ridge[a] += JITTER * gram[a * width + a]
        gram[a * width + a] += ridge[a]
        coupling = max(coupling, degree * s.prior[1, a] * variance / gram[a * width + a])
    factor_and_solve(gram, width, size, ridge, rhs, move)

    # Over-relaxation (Adler, 1981) carries a change along a chain of length n in about n
    # sweeps, not n squared. This is the best amount for the neighbours' share of the precision.
    relaxation = 2 / (1 + sqrt(max(1 - coupling * coupling, 1e-4))) - 1
    relaxation = max(relaxation, s.least_relaxation)
    scatter = sqrt((1 - relaxation * relaxation) * variance)
    for a in range(size):
        move[a] = (1 + relaxation) * move[a] + scatter * s.noise[row, a]
        squares += move[a] * move[a]
    for a in range(size - 1, -1, -1):
        move[a] *= gram[a * width + a]
        for b in range(a):
            move[b] -= gram[b * width + a] * move[a]
        own[a] += move[a]
        focused_slope -= focused[a] * move[a]
        squares -= move[a] * (2 * slope[a] + ridge[a] * move[a])
    s.response[row, 0], s.response[row, 1] = focused[s.focus], focused_slope
    s.squares[row] = max(squares, 0.0)
