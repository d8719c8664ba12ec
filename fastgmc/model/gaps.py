"""The kinds of gap. Each is judged, blended and calibrated by itself."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np


class Gap(IntEnum):
    """A cell that is of several kinds counts as the last of them."""

    SCATTERED = 0
    """Any cell that is of no other kind, observed ones too."""
    RUN = 1
    """In a stretch of gaps that is too long for chance: an outage."""
    ROW = 2
    COLUMN = 3
    """In a row, or a column, that has no entries."""
    END = 4
    """In an empty row or column beyond the last one with entries, along a path."""
    NEW = 5
    """In a row or column that the fit did not have: unknown, or folded in."""

    @classmethod
    def of_empty(cls, axis: int) -> "Gap":
        return cls.COLUMN if axis else cls.ROW


@dataclass(frozen=True)
class GapMap:
    """Which kind of gap each cell of a fitted matrix is.

    Attributes
    ----------
    node_kinds : uint8 arrays of shapes (m,) and (n,)
        The kind that each row, and each column, gives its cells.
    runs : uint8 array of shape (m, ceil(n / 8)), or None
        A bit for each cell, as `numpy.packbits` lays them out: whether it lies in a run.
    places : two int32 arrays, or None
        If only a part of the matrix was fitted, each node's place in it or one past its end.
    run_steps : (int, ndarray), or None
        If the runs lie along a path, its axis, and its nodes with entries in their order.
    """

    node_kinds: tuple[np.ndarray, np.ndarray]
    runs: np.ndarray | None = None
    places: tuple[np.ndarray, np.ndarray] | None = None
    run_steps: tuple[int, np.ndarray] | None = None

    def within(self, places: list[np.ndarray]) -> "GapMap":
        """For a larger matrix, whose nodes have these places in this one."""
        rows, cols = (self._place(axis, places[axis]).astype(np.int32) for axis in (0, 1))
        return replace(self, places=(rows, cols))

    def _place(self, axis: int, nodes: np.ndarray) -> np.ndarray:
        size = len(self.node_kinds[axis])
        if self.places is None:
            return np.minimum(nodes, size)
        known = self.places[axis]
        return np.where(nodes < len(known), known.take(nodes, mode="clip"), size)

    def locate(self, axis: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These nodes' kinds, and their places in the fitted matrix. A new one gets the last."""
        kinds, places = self.node_kinds[axis], self._place(axis, nodes)
        valid = np.minimum(places, len(kinds) - 1)
        return np.where(places == valid, kinds[valid], np.uint8(Gap.NEW)), valid

    def kinds(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Of the cells at these positions, which broadcast."""
        (row_kinds, rows), (col_kinds, cols) = self.locate(0, rows), self.locate(1, cols)
        kinds = np.maximum(row_kinds, col_kinds)
        if self.runs is None:
            return kinds
        in_run = (self.runs[rows, cols >> 3] >> (7 - (cols & 7)).astype(np.uint8)) & 1
        return np.maximum(kinds, in_run * np.uint8(Gap.RUN))

    def depths(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """`depths_within` for cells in runs, whose positions have one shape."""
        if self.run_steps is None:
            return np.ones(rows.shape)
        (axis, steps), cells = self.run_steps, (self.locate(0, rows)[1], self.locate(1, cols)[1])
        step_of = np.zeros(len(self.node_kinds[axis]), np.int64)
        step_of[steps] = np.arange(len(steps))
        keys = cells[1 - axis].astype(np.int64) * (len(steps) + 2) + step_of[cells[axis]]
        after = self._run_edges.searchsorted(keys, "right")
        return depths_within(keys, *self._run_edges.take([after - 1, after], mode="clip"))

    @cached_property
    def _run_edges(self) -> np.ndarray:
        """Where each run starts and stops, with the lines laid end to end and 2 cells apart."""
        assert self.run_steps
        assert self.runs is not None
        (axis, steps), n = self.run_steps, len(self.node_kinds[1])
        lines = np.moveaxis(np.unpackbits(self.runs, 1, n), axis, 1)[:, steps]
        return np.flatnonzero(np.diff(np.pad(lines, [(0, 0), (1, 1)]).ravel()))


def depths_within(places: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """How far places are from the values on both sides of their runs: 1 if they are alone.

    A random walk's variance there is in proportion to it.
    """
    before, after = np.maximum(places - starts + 1, 1), np.maximum(stops - places, 1)
    return 2 * before * after / (before + after)
