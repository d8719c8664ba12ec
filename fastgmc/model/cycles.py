"""Find the cycles in gappy series, and how much of their variance each one explains.

A cycle is a line in the periodogram that stands far above the frequencies on both sides of it.
The strongest is taken out with its harmonics, and the search goes on in what is left.
"""

from itertools import product
from math import gcd
from typing import NamedTuple

import numpy as np
from scipy import fft

from fastgmc.core.clock import Clock, Cycle, grid_of
from fastgmc.core.entries import EntrySet
from fastgmc.core.lines import LineStatistics
from fastgmc.linalg.gridding import bridged, on_grid, roughness
from fastgmc.linalg.harmonics import MAX_HARMONICS, Profile, fit_profiles
from fastgmc.linalg.trends import slopes_of

MAX_SERIES, MAX_CELLS = 32, 2**22  # that are searched; at least four series are, however long
FEWEST_VALUES = 24  # in a series
MAX_SPAN = 8  # in times of the steps; of stamps that are further apart, the densest are searched
MAX_LINES, FEWEST_REPEATS, LEAST_SHARE = 8, 4, 0.002
LOBE, FLANK = 3, 21  # frequencies: those that a line spreads to, and those that it is held against
# The day is often found by its second or third harmonic, and the week by a line beside the day's.
LONGEST_MULTIPLE = 7
ISOLATED = 6  # times the power of those beside it, from which a harmonic is a cycle of its own
SLOW_HEIGHT = 6000  # over the square of its repeats, the least height of a line
FAR_FASTER, FEW_LINES = 16, 4  # such lines are no harmonics of a sharp profile, which has many
ZOOM = np.linspace(-1, 1, 9)  # around a line, in frequencies


class Rhythm(NamedTuple):
    """The cycles of one side, and whether they keep to the clock on the wall."""

    cycles: tuple[Cycle, ...] = ()
    is_local: bool = False


class _Line(NamedTuple):
    """In cycles per cell of the grid."""

    frequency: float
    error: float


def find_rhythm(data: EntrySet, axis: int, clock: Clock) -> Rhythm:
    """Of the series that run along the rows (axis 0) or the columns."""
    series = _standard_series(data, axis)
    if not series.size or clock.cycles == ():
        return Rhythm()
    series, found = _about_the_trend(clock.times, series), []
    for is_local in (False, True)[: 1 + (clock.shifts is not None)]:
        times = clock.read(is_local)
        periods = [x.period for x in clock.cycles] if clock.cycles else _search(times, series)
        cycles = _without_cycles(times, series, periods)[1]
        kept = [x for x in cycles if clock.cycles or x.share >= LEAST_SHARE]
        found.append(Rhythm(tuple(kept), is_local))
    return max(found, key=lambda rhythm: sum(cycle.share for cycle in rhythm.cycles))


def memory_of(data: EntrySet, axis: int, clock: Clock) -> float:
    """The correlation between a value and the next that its series has."""
    series = _standard_series(data, axis)[np.argsort(clock.times, kind="stable")].T
    values = series[~np.isnan(series)].astype(float)
    return float(values[1:] @ values[:-1] / len(values)) if len(values) else 0.0


def _without_cycles(
    times: np.ndarray, series: np.ndarray, periods: list[float]
) -> tuple[np.ndarray, list[Cycle]]:
    """What is left of `series`, of shape (len(times), k) with NaN for gaps, and the cycles."""
    total = before = np.nansum(series**2, dtype=float) or 1.0
    rest, order, cycles = series, np.argsort(times, kind="stable"), []
    for profile, rest in fit_profiles(times, series, periods):
        after = np.nansum(rest**2, dtype=float)
        by_chance = len(profile.coefficients) * np.sum(roughness(rest[order]) ** 2)
        explained, before = before - after - by_chance, after
        cycles.append(Cycle(profile.period, max(float(explained / total), 0.0)))
    return rest, cycles


def _about_the_trend(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Standardised anew, so that a steep trend does not hide a cycle."""
    rest = series - slopes_of(times, series) * (times - times.mean())[:, None]
    rest -= np.nanmean(rest, axis=0)
    return (rest / np.maximum(np.nanstd(rest, axis=0), 1e-4)).astype(np.float32)


def _standard_series(data: EntrySet, axis: int) -> np.ndarray:
    """Shape (n_steps, k): some of the fuller series, standardised, with NaN for gaps."""
    lines, n_steps = LineStatistics.of(data, 1 - axis), data.shape[axis]
    counts = lines.counts * (lines.spreads > 0)
    usable = np.flatnonzero(counts >= max(FEWEST_VALUES, counts.max() / 4))
    usable = usable[:: 1 + (len(usable) - 1) // np.clip(MAX_CELLS // n_steps, 4, MAX_SERIES) or 1]
    series = np.full((n_steps, len(usable)), np.nan, np.float32)
    if len(usable):
        entries = data.take(data.where(lambda piece: np.isin(piece.index(1 - axis), usable)))
        own = entries.index(1 - axis)
        standard = (entries.values - lines.means[own]) / lines.spreads[own]
        series[entries.index(axis), usable.searchsorted(own)] = standard
    return series


def _search(times: np.ndarray, series: np.ndarray) -> list[float]:
    """The periods, in usual steps."""
    steps = _densest(times, np.flatnonzero(~np.isnan(series).all(axis=1)))
    times, series = times[steps], series[steps]
    cells, fineness = grid_of(times)
    lines: list[_Line] = []
    for _ in range(MAX_LINES):
        rest = _without_cycles(times, series, [_period(x, fineness) for x in lines])[0]
        rows, cols = np.nonzero(~np.isnan(rest))
        table = on_grid(cells[rows], cols, rest[rows, cols], (cells.max() + 1, rest.shape[1]))
        if (line := _strongest_line(table, lines, fineness)) is None:
            break
        lines = [_rounded(x, fineness) for x in _joined(lines, line)]
    periods = {_period(line, fineness) for line in lines}
    for line in lines:
        profile = Profile.fit(times, series, ~np.isnan(series), _period(line, fineness))
        within = (_Line(k * line.frequency, k * line.error) for k in _isolated_harmonics(profile))
        periods |= {_period(_rounded(x, fineness), fineness) for x in within}
    return sorted(periods)


def _isolated_harmonics(profile: Profile) -> list[int]:
    """As the day is in a week. Their own multiples do not count."""
    powers = np.append(0, (profile.coefficients[1:] ** 2).mean(axis=1).reshape(2, -1).sum(axis=0))
    found: list[int] = []
    # The sine of a harmonic of two steps is nearly 0 at all of them, so its weight means nothing.
    for k in range(2, min(len(powers), int(profile.period / 2.1) + 1)):
        beside = np.append(powers[k - 2 : k], powers[k + 1 : k + 3])
        if powers[k] > max(ISOLATED * beside.max(), 5 * LEAST_SHARE) and all(k % x for x in found):
            found.append(k)
    return found


def _densest(times: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """As many of these steps as lie within `MAX_SPAN`."""
    steps = steps[np.argsort(times[steps], kind="stable")]
    ends = times[steps].searchsorted(times[steps] + MAX_SPAN * len(steps))
    first = np.argmax(ends - np.arange(len(steps)))
    return steps[first : ends[first]]


def _strongest_line(table: np.ndarray, found: list[_Line], fineness: int) -> _Line | None:
    """In these gappy series or their mean, apart from the harmonics of those `found`."""
    length, counts = len(table), (~np.isnan(table)).sum(axis=1)
    common = np.nansum(table, axis=1) / np.where(counts, counts, np.nan).astype(np.float32)
    series = bridged(np.column_stack([table, common])).T * np.hanning(length).astype(np.float32)
    size = fft.next_fast_len(length, real=True)
    power = np.abs(fft.rfft(series, size)[:, : 1 + size // (2 * fineness)]) ** 2
    bins = np.arange(power.shape[1])
    if len(bins) < 2 * FEWEST_REPEATS:
        return None
    # Drift puts so much into the lowest frequencies that it would hide a line just above them.
    heights = np.maximum(_heights(power), _heights(power * np.sin(np.pi * bins / size) ** 2))
    is_open = bins >= FEWEST_REPEATS * size / length
    for line in found:
        spacing = line.frequency * size
        is_open &= np.abs((bins + spacing / 2) % spacing - spacing / 2) > min(LOBE, spacing / 4)
    # Chance gives heights up to the log of their number, and the flanks' own noise doubles that.
    is_line = is_open & (heights > 16 + 2 * np.log(heights.size))
    # Few frequencies lie below a slow line, and those may all be low by chance.
    is_line &= heights > SLOW_HEIGHT / np.maximum(bins, 1) ** 2
    is_line &= power > LEAST_SHARE * power.sum(axis=1, keepdims=True)
    is_line[:, 1:] &= power[:, 1:] >= power[:, :-1]
    is_line[:, :-1] &= power[:, :-1] >= power[:, 1:]
    if not is_line.any():
        return None
    best, place = np.unravel_index(np.argmax(power * is_line), power.shape)
    # A week goes first beside a year, among whose dense harmonics it would be lost.
    faster = np.flatnonzero(is_line[best] & (bins > FAR_FASTER * place))
    if 0 < len(faster) <= FEW_LINES:
        place = faster[power[best, faster].argmax()]
    error = (0.02 + 2 / np.sqrt(heights[best, place])) / length
    return _Line(_peak(series[best], (place + ZOOM) / size), error)


def _heights(power: np.ndarray) -> np.ndarray:
    """Each frequency's power, over the level of whichever flank is higher."""
    from scipy.ndimage import median_filter, uniform_filter1d  # slow to import

    count, reach = power.shape[1], LOBE + FLANK // 2
    below, above = np.zeros((2, *power.shape), power.dtype)
    for own, low, high in zip(power, below, above, strict=True):
        medians = median_filter(np.pad(own, reach, "reflect"), FLANK)
        low[:], high[:] = medians[:count], medians[2 * reach :]
    for place in range(LOBE + 1, min(count, LOBE + FLANK)):  # where the lower flank is short
        below[:, place] = np.median(power[:, 1 : place - LOBE + 1], axis=1)
    # The edge of a band of frequencies also stands above what lies well beyond it.
    near = uniform_filter1d(np.pad(power, [(0, 0), (0, 2 * LOBE)], "edge"), LOBE)[:, LOBE + 1 :]
    above = np.maximum(above, near[:, :count] / 2)
    floor = 1e-10 * power.max(axis=1, keepdims=True) + 1e-30
    return np.log(2) * power / np.maximum(np.maximum(below, above), floor)


def _peak(series: np.ndarray, frequencies: np.ndarray) -> float:
    """The frequency of most power, from a parabola through the best of these even ones."""
    steps = np.arange(len(series))
    logs = [np.log(abs(series @ np.exp(2j * np.pi * x * steps)) + 1e-30) for x in frequencies]
    k = int(np.clip(np.argmax(logs), 1, len(logs) - 2))
    bend = min(logs[k - 1] - 2 * logs[k] + logs[k + 1], -1e-9)
    offset = np.clip((logs[k - 1] - logs[k + 1]) / (2 * bend), -1, 1)
    return float(frequencies[k] + offset * (frequencies[1] - frequencies[0]))


def _joined(lines: list[_Line], new: _Line) -> list[_Line]:
    """Where the new line and a known one are harmonics of one cycle, that cycle stands for it."""
    matches = []
    for known, multiple in product(lines, range(2, LONGEST_MULTIPLE + 1)):
        common = _Line(known.frequency / multiple, known.error / multiple)
        harmonic = max(1, round(new.frequency / common.frequency))
        miss = abs(new.frequency - harmonic * common.frequency)
        is_plausible = gcd(harmonic, multiple) == 1 and harmonic <= MAX_HARMONICS
        if is_plausible and miss < new.error + harmonic * common.error:
            matches.append((miss * multiple, known, common))
    if not matches:
        return [*lines, new]
    _, known, common = min(matches)
    return [common if line == known else line for line in lines]


def _period(line: _Line, fineness: int) -> float:
    """In usual steps."""
    return round(1 / (line.frequency * fineness), 9)


def _rounded(line: _Line, fineness: int) -> _Line:
    """To a period of a whole number of usual steps, if its error allows."""
    frequency = 1 / (round(1 / (line.frequency * fineness)) * fineness)
    return (
        line._replace(frequency=frequency) if abs(frequency - line.frequency) < line.error else line
    )
