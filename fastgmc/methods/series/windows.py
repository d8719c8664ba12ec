"""Lay a long series out in windows, each on a ring, so that time and memory stay linear."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from fastgmc.core.clock import Clock, Cycle, grid_of

# In steps: a window that stays in the cache, and the longest, for the sake of a long cycle.
WINDOW, LONGEST_WINDOW, REPEATS = 2**13, 2**16, 6
OVERLAP = 1 / 16  # of a window, at each end
MAX_SPAN = 4  # in times of the steps; beyond it, the longest breaks between stamps are shortened
LEAST_PADDING = 0.08  # of a window
SLIP_COST = 200  # of a cycle that misses its phase by a whole turn, against a ring twice as long


class Window(NamedTuple):
    """Cells of the grid: those that are `seen`, and within them those that it answers for."""

    seen: slice
    own: slice


class Grid(NamedTuple):
    """Each step's cell, shape (n_steps,), and the cycles with their periods in cells."""

    cells: np.ndarray
    cycles: list[Cycle]

    @classmethod
    def of(cls, clock: Clock) -> "Grid":
        cells, fineness = grid_of(clock.times)
        cycles = [Cycle(fineness * period, share) for period, share in clock.cycles or ()]
        cycles.sort(key=lambda cycle: -cycle.share)
        distinct, place = np.unique(cells, return_inverse=True)
        breaks, room = np.diff(distinct), MAX_SPAN * fineness * len(distinct)
        longest = breaks.max(initial=1)
        while np.minimum(breaks, longest).sum() > room:
            longest //= 2
        # What is cut is whole repeats of the strongest cycle, if that is not itself too long.
        unit = cycles[0].period if cycles and cycles[0].period <= longest else 1
        breaks -= np.rint(np.maximum(breaks - longest, 0) // unit * unit).astype(int)
        return cls(np.append(0, breaks.cumsum())[place], cycles)

    @property
    def length(self) -> int:
        return int(self.cells.max()) + 1

    def windows(self) -> list[Window]:
        """All see equally many cells."""
        wanted = (REPEATS * cycle.period for cycle in self.cycles)
        length, size = self.length, int(max([WINDOW, *(x for x in wanted if x <= LONGEST_WINDOW)]))
        if length <= 2 * size:
            return [Window(slice(0, length), slice(0, length))]
        margin = int(OVERLAP * size)
        count = -(-length // (size - 2 * margin))
        size, cuts = (
            2 * margin + -(-length // count),
            [length * k // count for k in range(count + 1)],
        )
        starts = np.clip(np.array(cuts[:-1]) - margin, 0, length - size).tolist()
        return [
            Window(slice(start, start + size), slice(first, last))
            for start, first, last in zip(starts, cuts, cuts[1:], strict=False)
        ]


def ring_length(size: int, reach: int, cycles: list[Cycle]) -> int:
    """With about `reach` steps from the end round to the start, and closing each cycle in phase."""
    least = size + 8 + int(max(LEAST_PADDING * size, min(size, reach)))
    lengths = np.arange(least, 2 * least)
    costs = lengths / least
    for period, share in cycles:
        costs += SLIP_COST * share * ((lengths / period + 0.5) % 1 - 0.5) ** 2
    best = lengths[np.argsort(costs, kind="stable")[:200]].tolist()
    return min(best, key=lambda x: costs[x - least] + 0.5 * (fft.next_fast_len(x) != x))
