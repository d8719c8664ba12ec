"""The clock of a side whose graph is one line of nodes."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from fastgmc.core.clock import Clock, Cycle
from fastgmc.core.labels import Labels
from fastgmc.core.sides import SideInformation

DAY, EPOCH = 86_400, datetime(1970, 1, 1, tzinfo=UTC)  # the former in seconds
LONGEST_STEP = 1e9  # in usual ones; a longer one would leave the later times no digits


def read_clock(
    side: SideInformation, labels: Labels | None, periods: list[tuple[float, ...] | None]
) -> Clock | None:
    """From the first of the side's graphs that is such a line. `periods` has an item for each."""
    for graph, named in zip(side.sources, periods, strict=True):
        path = side.path if graph is side.graph else SideInformation(side.size, graph).path
        if path is None or not path.links.all():
            continue
        usual = np.median(path.links)
        times = np.empty(side.size)
        times[path.order] = np.append(0, np.cumsum(usual / path.links.clip(usual / LONGEST_STEP)))
        stamps = labels.values if labels and labels.values.dtype.kind == "M" else None
        first, last = path.order[[0, -1]]
        if (first > last) if stamps is None else (stamps[first] > stamps[last]):
            times = times[last] - times
        cycles = None if named is None else tuple(Cycle(float(usual * x)) for x in named)
        return Clock(times, _shifts(labels, times) if labels and labels.zone else None, cycles)
    return None


def _shifts(labels: Labels, times: np.ndarray) -> np.ndarray | None:
    """The labels' offsets from UTC in usual steps, less the first's. None if they never change."""
    try:
        zone = ZoneInfo(str(labels.zone))
    except (ValueError, ZoneInfoNotFoundError):  # a fixed offset
        return None

    def offsets(seconds: np.ndarray) -> np.ndarray:
        local = (EPOCH + timedelta(seconds=second) for second in seconds.tolist())
        return np.array([x.astimezone(zone).utcoffset() for x in local], "m8[s]").astype(float)

    seconds = (labels.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    days, day_of = np.unique(seconds // DAY * DAY, return_inverse=True)
    found, at_midnight = offsets(days)[day_of], offsets(days + DAY)[day_of]
    changing = found != at_midnight
    found[changing] = offsets(seconds[changing])
    shifts = (found - found[times.argmin()]) * (np.ptp(times) / np.ptp(seconds))
    return shifts if shifts.any() else None
