"""Hold out entries so that they are as hard to predict as the real gaps, kind by kind."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.methods.job import Job, Stream
from fastgmc.model.gaps import Gap, depths_within
from fastgmc.selection.runs import Outages, steps_of
from fastgmc.selection.survey import Survey

PATTERNS = {"entries": Gap.SCATTERED, "blocks": Gap.RUN, "rows": Gap.ROW, "cols": Gap.COLUMN}
PLENTY = 100_000  # entries; more would tell nothing new, or ten times as many in runs or lines
ENOUGH_UNITS = 30  # independent entries, outages or patches, to judge a kind of gap by
MINOR_SHARE = 0.1  # the most of the entries that a kind gets merely to have enough units
FRESH_SHARE = 0.3  # the most of the new entries that are held out, as the fit needs them too
LARGEST_PART = 0.25  # the most of a side, or of a line, that is held out in one piece


@dataclass(frozen=True)
class HeldOut:
    """Entries that a trial does not see.

    Attributes
    ----------
    train : EntrySet
        Those that it does see.
    entries : Observations
    kinds : ndarray
        The kind of gap that each entry was drawn as.
    units : ndarray
        Entries of one outage or patch share a number, as their errors are not independent.
    depths : ndarray
        In an outage along a path, as `depths_within` gives them. Elsewhere 1.
    """

    train: EntrySet
    entries: Observations
    kinds: np.ndarray
    units: np.ndarray
    depths: np.ndarray

    def actual_kinds(self, present: set[Gap]) -> np.ndarray:
        """The entries of a node that lost them all stand for an empty one, however drawn."""
        kinds = self.kinds
        for axis in (0, 1):
            if Gap.of_empty(axis) in present:
                emptied = self.train.counts(axis)[self.entries.index(axis)] == 0
                kinds = np.maximum(kinds, emptied * np.uint8(Gap.of_empty(axis)))
        return kinds


class HoldOuts:
    """Draws one hold-out after another. Later ones take other nodes, and earlier ends."""

    def __init__(self, job: Job, survey: Survey) -> None:
        self.job, self.data, self.survey = job, job.data, survey
        self.rng = job.rng(Stream.HOLDOUT)
        self._queues: dict[int, np.ndarray] = {}
        self._n_ends = 0

    def draw(self, shares: dict[Gap, float]) -> HeldOut | None:
        """About these shares of the entries, as each kind of gap. None if there are too few."""
        data, counts = self.data, {kind: self._count(kind, x) for kind, x in shares.items()}
        if isinstance(self.job.validation, np.ndarray):
            return self._taken(self.job.validation, _Marks(data.shape))
        if len(fresh := self._fresh(sum(counts.values()))):
            return self._taken(fresh, _Marks(data.shape))
        marks, scattered = _Marks(data.shape), self._scattered(counts.get(Gap.SCATTERED, 0))
        if counts.get(Gap.RUN):
            marks.windows = self._windows(counts[Gap.RUN])
        for axis in (0, 1):
            if count := counts.get(Gap.of_empty(axis)):
                marks.add(axis, Gap.of_empty(axis), *self._patches(axis, count))
            if counts.get(Gap.END) and self.survey.patches[axis].horizon:
                self._mark_ends(marks, axis)
        self._n_ends += Gap.END in counts
        numbers = np.union1d(scattered, data.where(marks.covers)) if marks else scattered
        if not 0 < len(numbers) < len(data):  # as when there is only one row to hold out
            marks, numbers = _Marks(data.shape), self._scattered(max(counts.values()))
        return self._taken(numbers, marks) if len(numbers) else None

    def least_share(self, kind: Gap) -> float:
        """That which holds enough units of a kind, within reason."""
        unit = 1 / len(self.data)
        if kind == Gap.RUN:
            unit *= float(np.mean(self._outages.lengths * self._outages.widths))
        elif kind in (Gap.ROW, Gap.COLUMN):
            axis = int(kind == Gap.COLUMN)
            unit = self.survey.patches[axis].mean_size / np.count_nonzero(self.data.counts(axis))
        # Intervals need more entries than the weights of a blend do.
        return min(max(1.5 * ENOUGH_UNITS * unit, 1000 / len(self.data)), MINOR_SHARE)

    def _count(self, kind: Gap, share: float) -> int:
        limit = PLENTY if kind == Gap.SCATTERED else 10 * PLENTY
        return min(len(self.data) - 1, round(share * len(self.data)), limit)

    def _taken(self, numbers: np.ndarray, marks: "_Marks") -> HeldOut:
        numbers = self._in_whole_cells(numbers)
        entries = self.data.take(numbers)
        kinds, units = marks.describe(entries)
        judged = kinds != _Marks.UNUSED
        entries, kinds, depths = entries.subset(judged), kinds[judged], np.ones(judged.sum())
        if marks.windows and self.survey.gaps.run_steps:
            depths = np.where(kinds == Gap.RUN, marks.windows.depths(entries), 1)
        return HeldOut(self.data.without(numbers), entries, kinds, units[judged], depths)

    def _in_whole_cells(self, numbers: np.ndarray) -> np.ndarray:
        """A category's columns would give each other away, so all go where the first does."""
        owners = self.job.owners
        if owners is None or np.diff(owners).all():
            return numbers
        widths = np.bincount(owners)[owners] * (np.diff(owners, prepend=-1) > 0)
        counts = widths[self.data.take(numbers).cols]
        whole = np.repeat(numbers - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        return whole if 0 < len(whole) < len(self.data) else numbers

    def _scattered(self, count: int) -> np.ndarray:
        return np.sort(self.rng.choice(len(self.data), count, replace=False, shuffle=False))

    def _fresh(self, count: int) -> np.ndarray:
        """Of the entries that a warm start has not seen, as the others would flatter it."""
        warm = self.job.warm
        fresh = np.empty(0, int) if warm is None or warm.fresh is None else warm.fresh
        count = min(count, round(FRESH_SHARE * len(fresh)), PLENTY)
        return (
            np.sort(self.rng.choice(fresh, count, replace=False, shuffle=False))
            if count
            else fresh[:0]
        )

    @property
    def _outages(self) -> Outages:
        return self.survey.outages or imagined_outages(self.data.shape)

    def _windows(self, count: int) -> "_Windows":
        """Outages like the real ones, at random places, until they cover `count` entries."""
        (axis, lengths, widths), rng = self._outages, self.rng
        lines, steps = (steps_of(self.data, self.job.sides, k) for k in (axis, 1 - axis))
        n_cells = count * len(lines) * len(steps) / len(self.data)
        picks = rng.integers(len(lengths), size=10 + int(2 * n_cells / np.mean(lengths * widths)))
        lengths = np.minimum(lengths[picks], max(1, int(LARGEST_PART * len(steps))))
        widths = np.minimum(widths[picks], max(1, len(lines) - 1))
        used = 1 + np.cumsum(lengths * widths).searchsorted(n_cells)
        lengths, widths = lengths[:used], widths[:used]

        outage = np.repeat(np.arange(len(widths)), widths)
        places = rng.integers(len(lines), size=len(widths))[outage] + np.arange(len(outage))
        starts = rng.integers(len(steps) - lengths + 1)[outage]
        step_of = np.zeros(self.data.shape[1 - axis], np.int64)
        step_of[steps] = np.arange(len(steps))
        lows = lines[places % len(lines)].astype(np.int64) * len(step_of) + starts
        order = np.argsort(lows)
        highs = np.maximum.accumulate((lows + lengths[outage])[order])
        return _Windows(
            axis, step_of, lows[order], np.append(0, highs), np.append(0, outage[order])
        )

    def _patches(self, axis: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Nodes in patches like the real ones, with about `count` entries, and each one's patch."""
        counts, (radii, mean_size, _) = self.data.counts(axis), self.survey.patches[axis]
        if axis not in self._queues:
            self._queues[axis] = self.rng.permutation(np.flatnonzero(counts))
        queue, graph = self._queues[axis], self.job.sides[axis].graph
        n_patches = min(
            len(queue) - 1, 1 + int(np.cumsum(counts[queue]).searchsorted(count / mean_size))
        )
        middles, self._queues[axis] = queue[:n_patches], np.roll(queue, -n_patches)
        radii = self.rng.choice(radii, n_patches)
        if graph is None or not radii.any():
            return middles, np.arange(n_patches)
        nodes = _balls(graph, middles, radii)
        nodes = nodes[counts[nodes] > 0][: max(n_patches, int(LARGEST_PART * len(queue)))]
        return nodes, connected_components(graph[nodes][:, nodes], directed=False)[1]

    def _mark_ends(self, marks: "_Marks", axis: int) -> None:
        """The steps at both ends of the path. Those of earlier hold-outs are now left unused."""
        path = self.job.sides[axis].path
        if path is None:
            return
        known = self.data.counts(axis)[path.order] > 0
        nodes, segments = path.order[known], path.segments[known]
        first, last = (segments.searchsorted(segments, side) for side in ("left", "right"))
        from_first, from_last = np.arange(len(nodes)) - first, last - 1 - np.arange(len(nodes))
        depth, end = np.minimum(from_first, from_last), 2 * segments + (from_last < from_first)
        horizon = np.clip(
            (LARGEST_PART / 2 * (last - first)).astype(int), 1, self.survey.patches[axis].horizon
        )
        # Each hold-out moves inwards, but all of them together take at most half of the path.
        skipped = self._n_ends * np.minimum(horizon, (last - first) // 32)
        inside = (depth < skipped + horizon) & (last - first > 2 * (skipped + horizon))
        judged = inside & (depth >= skipped)
        marks.add(axis, _Marks.UNUSED, nodes[inside], end[inside])
        marks.add(axis, Gap.END, nodes[judged], end[judged])


@dataclass(frozen=True)
class _Windows:
    """Stretches of lines, as ranges of the key ``line * n_nodes + step``, by their first key."""

    axis: int
    step_of: np.ndarray
    lows: np.ndarray
    reach: np.ndarray
    """Item k is the highest end among the first k windows."""
    outages: np.ndarray

    def find(self, entries: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Whether each entry lies in a window, and of which outage."""
        keys, n_before = self._located(entries)
        return keys < self.reach[n_before], self.outages[n_before]

    def depths(self, entries: Observations) -> np.ndarray:
        """Of those that lie in a window."""
        keys, n_before = self._located(entries)
        return depths_within(keys, self.lows[n_before - 1], self.reach[n_before])

    def _located(self, entries: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's key, and how many windows start by then."""
        lines, across = entries.index(self.axis), entries.index(1 - self.axis)
        keys = lines.astype(np.int64) * len(self.step_of) + self.step_of[across]
        return keys, self.lows.searchsorted(keys, "right")


class _Marks:
    """The cells that a hold-out covers, bar scattered ones."""

    UNUSED = len(Gap)  # neither trained on nor judged

    def __init__(self, shape: tuple[int, int]) -> None:
        self.kinds = [np.zeros(size, np.uint8) for size in shape]
        self.units = [np.zeros(size, np.int32) for size in shape]
        self.windows: _Windows | None = None

    def __bool__(self) -> bool:
        return self.windows is not None or any(kinds.any() for kinds in self.kinds)

    def add(self, axis: int, kind: int, nodes: np.ndarray, units: np.ndarray) -> None:
        self.kinds[axis][nodes], self.units[axis][nodes] = kind, units

    def covers(self, entries: Observations) -> np.ndarray:
        covered = (self.kinds[0][entries.rows] | self.kinds[1][entries.cols]) > 0
        return covered | self.windows.find(entries)[0] if self.windows else covered

    def describe(self, entries: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's kind and unit. One that is not covered is scattered, and its own unit."""
        kinds, units = np.zeros(len(entries), np.uint8), np.arange(len(entries))
        if self.windows:
            inside, outages = self.windows.find(entries)
            kinds[inside], units[inside] = Gap.RUN, outages[inside]
        for axis in (0, 1):
            nodes = entries.index(axis)
            later = self.kinds[axis][nodes] > kinds
            kinds[later] = self.kinds[axis][nodes[later]]
            units[later] = self.units[axis][nodes[later]]
        return kinds, units * len(Gap) + kinds  # each kind numbers its own from 0


def imagined_outages(shape: tuple[int, int]) -> Outages:
    """For blocks that were asked for where there are no outages: a twentieth of a long line."""
    return Outages(int(shape[0] > shape[1]), np.array([max(2, max(shape) // 20)]), np.ones(1, int))


def _balls(graph: sparse.csr_array, middles: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The nodes within each radius of its middle, the innermost first."""
    size, longest = graph.shape[0], radii.max()
    # From one added node, the way to each middle is as much shorter as its radius is longer.
    starts = np.append(graph.indptr, graph.nnz + len(middles))
    lengths = np.append(np.ones(graph.nnz), 1 + longest - radii)
    hops = sparse.csr_array((lengths, np.append(graph.indices, middles), starts), (size + 1,) * 2)
    distances = dijkstra(hops, indices=size, limit=1 + longest)[:size]
    return np.argsort(distances, kind="stable")[: np.count_nonzero(distances < np.inf)]
