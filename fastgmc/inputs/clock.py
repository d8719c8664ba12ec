"""The clock of a side whose graph is one line of nodes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fastgmc.core.clock import Clock, Cycle, usual_step
from fastgmc.core.labels import Labels
from fastgmc.core.sides import SideInformation

DAY, EPOCH = 86_400, datetime(1970, 1, 1, tzinfo=UTC)  # the former in seconds
MOST_SLIP = 0.5  # in usual steps, by which labels may differ from the graph's times
LONGEST_STEP = 1e9  # in usual ones; a longer one would leave the later times no digits


def read_clock(
    side: SideInformation, labels: Labels | None, periods: list[tuple[float, ...] | None]
) -> Clock | None:
    """From the first of the side's graphs that is such a line. `periods` has an item for each."""
    for graph, named in zip(side.sources, periods, strict=True):
        path = side.path if graph is side.graph else SideInformation(side.size, graph).path
        if path is None or not path.links.all():
            continue
        links = path.links.clip(np.median(path.links) / LONGEST_STEP)
        usual = links.max() / usual_step(links.max() / links)
        times = np.empty(side.size)
        times[path.order] = np.append(0, np.cumsum(usual / links))
        stamps, (first, last) = _stamps(labels, np.arange(side.size)), path.order[[0, -1]]
        if (first > last) if stamps is None else (stamps[first] > stamps[last]):
            times = times[last] - times
        cycles = None if named is None else tuple(Cycle(round(float(usual * x), 9)) for x in named)
        clock = Clock(times, None, cycles, float(usual))
        return clock if labels is None or stamps is None else _with_stamps(clock, labels, stamps)
    return None


def times_of_new(
    clock: Clock, labels: Labels | None, is_local: bool, size: int, graphs: list[sparse.csr_array]
) -> np.ndarray:
    """Of the nodes that follow the clock's own, up to `size`. NaN where nothing tells.

    Their labels tell, or else a chain of edges from the first or the last step, or else the order
    of labels that come after the last.
    """
    ends = np.array([np.nanargmin(clock.times), np.nanargmax(clock.times)])
    nodes = np.append(ends[1], np.arange(len(clock.times), size))
    stamps = _stamps(labels, nodes)
    if labels and stamps is not None and np.isfinite(clock.tick):
        stamps = stamps + _offsets(labels, stamps) * is_local
        return clock.times[ends[1]] + (stamps[1:] - stamps[0]) / clock.tick
    nodes = np.append(ends[0], nodes)
    for graph in graphs:
        spacings = graph[nodes][:, nodes]
        if np.diff(graph.indptr)[nodes[2:]].max() <= 2 and spacings.nnz:
            spacings.data = clock.link / spacings.data
            before, after = dijkstra(spacings, indices=[0, 1])[:, 2:]
            found = np.where(after <= before, after, -before)
            found = found + clock.times[ends[(after <= before).astype(int)]]
            return np.where(np.isfinite(found), found, np.nan)
    if stamps is not None and _are_times(labels) and (stamps[1:] > stamps[0]).all():
        return clock.times[ends[1]] + np.argsort(np.argsort(stamps))[1:]
    return np.full(size - len(clock.times), np.nan)


def _are_times(labels: Labels | None) -> bool:
    return labels is not None and (
        labels.values.dtype.kind == "M" or _are_periods(labels.values[:1])
    )


def _are_periods(values: np.ndarray) -> bool:
    return values.dtype == object and all(type(x).__name__ == "Period" for x in values)


def _stamps(labels: Labels | None, nodes: np.ndarray) -> np.ndarray | None:
    """These nodes' labels as floats, in seconds if they are times. None if they are neither."""
    if labels is None:
        return None
    values, kind = labels.values[nodes], labels.values.dtype.kind
    if _are_periods(values):
        return np.array([period.ordinal for period in values], float)
    if kind in "mM":
        return values.astype(f"{kind}8[us]").view(np.int64) / 1e6
    return values.astype(float) if kind in "iuf" else None


def _with_stamps(clock: Clock, labels: Labels, stamps: np.ndarray) -> Clock:
    """Labels that run evenly with the times tell those of new steps, and of daylight saving."""
    tick = np.ptp(stamps) / np.ptp(clock.times)
    if not tick or np.abs((stamps - stamps.min()) / tick - clock.times).max() > MOST_SLIP:
        return clock
    offsets = _offsets(labels, stamps)
    shifts = (offsets - offsets[stamps.argmin()]) / tick
    return replace(clock, shifts=shifts if shifts.any() else None, tick=float(tick))


def _offsets(labels: Labels, seconds: np.ndarray) -> np.ndarray:
    """From UTC to the labels' zone, at these times. All 0 if that never changes."""
    try:
        zone = ZoneInfo(labels.zone or "")
    except (OSError, ValueError, ZoneInfoNotFoundError):  # no zone, or a fixed offset
        return np.zeros(len(seconds))

    def at(seconds: np.ndarray) -> np.ndarray:
        moments = (EPOCH + timedelta(seconds=second) for second in seconds.tolist())
        return np.array([x.astimezone(zone).utcoffset() for x in moments], "m8[s]").astype(float)

    days, day_of = np.unique(seconds // DAY * DAY, return_inverse=True)
    offsets = at(days)[day_of]
    is_changing = offsets != at(days + DAY)[day_of]
    offsets[is_changing] = at(seconds[is_changing])
    return offsets
