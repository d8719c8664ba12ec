"""The CUDA kernels on sparse matrices.

They work on segments: bounded runs of one row's entries, which sparse.py lays out. Each segment
writes a row of its own, with no atomics, so results repeat exactly.
"""

from functools import cache
from typing import Any

import numpy as np

from fastgmc.kernels.cuda.target import (
    LOAD_BYTES,
    ONE,
    WARP,
    WARP_BITS,
    ZERO,
    Count,
    Doubles,
    Indices,
    Kernel,
    Offsets,
    Reals,
    cuda,
    inlined,
    items,
    load,
    swap,
    total,
    warp_and_thread,
)

MAX_HELD = 16  # numbers of a row in one thread; with more, registers would limit the warps
IN_FLIGHT = 8  # numbers that a thread loads before it uses the first, to hide the latency


@inlined
def _segment(segments: Offsets, k: int) -> tuple[int, int, int, int]:
    """Its row of the matrix, its row of the output, and the bounds of its entries."""
    return segments[4 * k], segments[4 * k + 1], segments[4 * k + 2], segments[4 * k + 3]


@inlined
def _read(source: Reals, start: int, depth: int, lanes: int, out: Any) -> None:
    """A thread's `lanes` of a row of `depth` vectors, one lane after another."""
    for t in range(depth):
        numbers = load(source, start + t * WARP, lanes)
        for lane in range(lanes):
            out[lane * depth + t] = numbers[lane]


@inlined
def _scan(value: Any, thread: int, bits: int, from_top: bool) -> Any:
    """In each thread, the sum of those below it in its group, or of those above it."""
    sums = ZERO
    for bit in range(bits):
        other = swap(value, bit)
        if (thread >> bit) & 1 != from_top:
            sums += other
        value += other
    return sums


@cache
def gradient_kernel(real: Any, depth: int, zoomout: bool, confident: bool) -> Kernel:
    """The loss and the left factor's gradient, for rows of `depth` vectors of `WARP` lanes.

    The right factor's gradient is the same kernel on the transpose. A warp takes a segment.
    Each thread holds as many neighbouring lanes as it can load at once, so a group of threads
    covers a row, and the warp's groups take an entry each. The zoomout arithmetic is that of
    src_ext/losses.pxi; `weights` is not read without it, nor `confidence` without `confident`.
    """
    lanes = LOAD_BYTES // np.dtype(real).itemsize
    while lanes > 1 and lanes * depth > MAX_HELD:
        lanes //= 2
    n_groups, group_size, held, width = lanes, WARP // lanes, lanes * depth, WARP * depth
    group_bits, batch = group_size.bit_length() - 1, max(1, IN_FLIGHT // held)

    def gradient(
        count: Count,
        segments: Offsets,
        cols: Indices,
        values: Reals,
        confidence: Reals,
        weights: Reals,
        left: Reals,
        right: Reals,
        losses: Doubles,
        out: Reals,
    ) -> None:
        warp, thread = warp_and_thread()
        if warp >= count:
            return
        row, target, begin, end = _segment(segments, warp)
        group, first_lane = thread >> group_bits, (thread & (group_size - 1)) * lanes

        own, grad = cuda.local.array(held, real), cuda.local.array(held, real)
        others, level_weights = cuda.local.array((batch, held), real), cuda.local.array(held, real)
        _read(left, row * width + first_lane, depth, lanes, own)
        loss = total_weight = real(0)
        if zoomout:
            _read(weights, first_lane, depth, lanes, level_weights)
            for lane in range(lanes):
                total_weight += weights[width + first_lane + lane]
        for k in range(held):
            grad[k] = ZERO

        for first in range(begin, end, batch * n_groups):
            # Past the end, a group repeats the last entry with no weight: all must join each swap.
            for b in range(batch):
                col = cols[min(first + b * n_groups + group, end - 1)]
                _read(right, col * width + first_lane, depth, lanes, others[b])
            for b in range(batch):
                entry, other = first + b * n_groups + group, others[b]
                trust = ONE if entry < end else ZERO
                entry = min(entry, end - 1)
                if confident:
                    trust *= confidence[entry]
                running = weighted = real(0)
                for k in range(held):
                    running += own[k] * other[k]
                    if zoomout:
                        weighted += level_weights[k] * running
                if zoomout:
                    residual = _scan(running, thread, group_bits, False) - values[entry]
                    slope = _scan(weighted + total_weight * residual, thread, group_bits, True)
                    residual += running
                    entry_loss = real(0)
                    for k in range(held - 1, -1, -1):
                        pull = level_weights[k] * residual
                        entry_loss += pull * residual
                        slope += pull
                        residual -= own[k] * other[k]
                        grad[k] += trust * slope * other[k]
                    loss += trust * entry_loss
                else:
                    residual = total(running, 0, group_bits) - values[entry]
                    slope = trust * (residual + residual)
                    loss += slope * residual
                    for k in range(held):
                        grad[k] += slope * other[k]

        for k in range(held):
            grad[k] = total(grad[k], group_bits, WARP_BITS)
        if group == 0:
            for t in range(depth):
                for lane in range(lanes):
                    out[target * width + first_lane + t * WARP + lane] = grad[lane * depth + t]
        # With zoomout each thread has its own levels' loss; without, a group's threads agree.
        loss = total(loss, 0 if zoomout else group_bits, WARP_BITS)
        if thread == 0:
            losses[warp] = loss / real(2)

    gradient.__qualname__ = f"gradient_{depth}_{zoomout}_{confident}"  # for `target.loaded`
    return gradient


def sparse_product(
    size: Count,
    segments: Offsets,
    cols: Indices,
    values: Reals,
    dense: Reals,
    width: Count,
    out: Reals,
) -> None:
    """Each segment's part of ``matrix @ dense``. cuSPARSE's own is not always repeatable."""
    for i in items(size):
        _, target, begin, end = _segment(segments, i // width)
        column, own = i % width, ZERO
        for entry in range(begin, end):
            own += values[entry] * dense[cols[entry] * width + column]
        out[target * width + column] = own


def merge_segments(size: Count, rows: Indices, starts: Indices, width: Count, out: Reals) -> None:
    """Add ``out[starts[k]:starts[k + 1]]``, in order, to ``out[rows[k]]``."""
    for i in items(size):
        k, column = i // width, i % width
        own = ZERO
        for part in range(starts[k], starts[k + 1]):
            own += out[part * width + column]
        out[rows[k] * width + column] += own


def sampled_product(
    count: Count, rows: Indices, cols: Indices, left: Reals, right: Reals, width: Count, out: Reals
) -> None:
    """``out[e] = left[rows[e]] @ right[cols[e]]``, with a warp for each entry."""
    entry, thread = warp_and_thread()
    if entry >= count:
        return
    own = ZERO
    for column in range(thread, width, WARP):
        own += left[rows[entry] * width + column] * right[cols[entry] * width + column]
    own = total(own, 0, WARP_BITS)
    if thread == 0:
        out[entry] = own
