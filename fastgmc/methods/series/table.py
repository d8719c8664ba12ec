"""One table of steps by series, filled under each of the two spectra."""

from collections.abc import Callable
from copy import copy

import numpy as np

from fastgmc.core.clock import Cycle
from fastgmc.core.entries import EntrySet
from fastgmc.linalg.coupling import fill_from_neighbours
from fastgmc.linalg.gridding import bridged, on_grid
from fastgmc.linalg.harmonics import Profile, fit_profiles
from fastgmc.methods.job import Job, Stream
from fastgmc.methods.series.imputation import Filled, fill
from fastgmc.methods.series.scaling import Scaling, without_wild_values
from fastgmc.methods.series.spectra import Folded, Spectrum, Stationary
from fastgmc.methods.series.uncertainty import gap_variances
from fastgmc.methods.series.windows import Grid, Window, ring_length
from fastgmc.methods.standard import mean_and_spread

LESSONS, FURTHER_LESSONS = 8, 2  # the latter in a window that starts from another's spectrum
# For folding: the cycle's least share of the variance; its steps; and its repeats.
LEAST_SHARE, PHASES, REPEATS = 0.2, range(4, 513), range(6, 513)
# A few weeks are too few to prove a weekly cycle, but enough for it to help. Its weight is learned.
WEEK, FEWEST_WEEKS = 7, 2
PADDING_FOR_FORECAST = 10  # for each of its steps
AMPLE = 0.6  # of the values that a series has in the first window, for another to learn anew
LEAST_SEEN = 0.2  # of the usual share of a cycle's cells, to tell which others it is like


class SeriesTable:
    """The series along the rows (`axis` 0) or the columns that have any entries.

    Attributes
    ----------
    level, unit : float
        The entries' mean and spread, which are taken out first so that float32 will do.
    is_known : ndarray
        Whether each series of the matrix is here.
    values, rest : ndarrays of shape (grid.length, n_known)
        On the scale of `scaling`, with NaN for gaps; and what the cycles leave of that.
    """

    def __init__(self, job: Job, grid: Grid, data: EntrySet, axis: int) -> None:
        self.job, self.grid, self.axis, self.history = job, grid, axis, job.monitor.start_run()
        self.level, self.unit = mean_and_spread(data)
        self.is_known, entries = data.counts(1 - axis) > 0, data.collect()
        values = on_grid(
            grid.cells[entries.index(axis)],
            (self.is_known.cumsum() - 1)[entries.index(1 - axis)],
            (entries.values - self.level) / self.unit,
            (grid.length, int(self.is_known.sum())),
        )
        values, periods = without_wild_values(values), [cycle.period for cycle in grid.cycles]
        self.scaling = Scaling.learn(values, periods, are_alike=job.owners is None)
        self.values = self.rest = self.scaling(values)
        self.profiles: list[Profile] = []
        for profile, rest in fit_profiles(np.arange(grid.length), self.values, periods):
            self.profiles, self.rest = [*self.profiles, profile], rest

    def estimates(self, filled: Filled, means: np.ndarray) -> np.ndarray:
        """Of the whole matrix, less `level` and over `unit`, from `means` as sure as `filled`'s.

        A series with no entries follows its neighbours.
        """
        variances = gap_variances(filled, ~np.isnan(self.values))
        series = self.scaling.restored(means, variances)[0][self.grid.cells].T
        if not self.is_known.all():
            basis, triangle = np.linalg.qr(series.T)  # so that the graph sees few signals
            points = np.zeros((len(self.is_known), len(triangle)))
            points[self.is_known] = triangle.T
            graph, metric = self.job.sides[1 - self.axis].prepared().graph, np.eye(len(triangle))
            points = fill_from_neighbours(self.job.host, graph, points, self.is_known, metric)
            series = points.astype(np.float32) @ basis.T
        return series if self.axis else series.T

    @property
    def folding_period(self) -> int | None:
        """That of the strongest cycle, if it suits."""
        if not self.grid.cycles or len(self.grid.windows()) > 1:
            return None
        period, share = self.grid.cycles[0]
        suits = period in PHASES and len(self.values) // period in REPEATS and share >= LEAST_SHARE
        return int(period) if suits else None

    def stationary(self) -> Filled:
        """The window in which the emptiest series is fullest is the first to learn."""
        windows = self.grid.windows()
        windows.sort(key=lambda window: -self._counts(window).min())
        size = windows[0].seen.stop - windows[0].seen.start
        cycles = [cycle for cycle in self.grid.cycles if 2 * cycle.period <= size]
        if len(cycles) == 1 and FEWEST_WEEKS * WEEK * cycles[0].period <= size:
            cycles.append(Cycle(WEEK * cycles[0].period, cycles[0].share / 10))
        length = ring_length(size, self._reach(windows[0].seen), cycles)
        spectrum = Stationary(length, [cycle.period for cycle in cycles])
        whole = Filled(*np.empty((2, *self.values.shape), np.float32))

        def fill_window(window: Window, own: Spectrum, n_lessons: int, go_on: Callable) -> None:
            filled = self._filled(own, window.seen, length, n_lessons, go_on)
            kept = slice(window.own.start - window.seen.start, window.own.stop - window.seen.start)
            for out, part in zip(whole, filled, strict=True):
                out[window.own] = part[kept]

        def fill_further(window: Window) -> None:
            """Where a series is mostly out, learning would forget how it goes with the others."""
            is_ample = self._counts(window) >= AMPLE * self._counts(windows[0])
            fill_window(window, copy(spectrum), FURTHER_LESSONS * is_ample.all(), lambda _: True)

        fill_window(windows[0], spectrum, LESSONS, self._record)
        self.job.host.team.map(fill_further, windows[1:])
        return whole

    def folded(self, period: int, otherwise: np.ndarray) -> np.ndarray:
        """The means, but `otherwise` in a cycle that has too few values to be placed."""
        (size, n), repeats = self.values.shape, -(-len(self.values) // period)
        spectrum = Folded((repeats, period, n))
        filled = self._filled(spectrum, slice(0, size), repeats * period, LESSONS, self._record)
        counts = np.add.reduceat((~np.isnan(self.values)).sum(axis=1), np.arange(0, size, period))
        is_placed = np.repeat(counts > LEAST_SEEN * counts.mean(), period)[:size, None]
        return np.where(is_placed, filled.means[:size], otherwise)

    def _counts(self, window: Window) -> np.ndarray:
        return (~np.isnan(self.values[window.seen])).sum(axis=0)

    def _reach(self, cells: slice) -> int:
        """The padding over which the end of the ring and its start cease to pull on each other."""
        is_seen = ~np.isnan(self.values).all(axis=1)
        horizon = int(max(is_seen.argmax(), is_seen[::-1].argmax()))
        drift, lag = bridged(self.rest[cells]), 1
        variance = drift.var(axis=0).mean()
        while 4 * lag < len(drift) and np.mean((drift[lag:] - drift[:-lag]) ** 2) < 1.5 * variance:
            lag *= 2
        return 3 * lag + PADDING_FOR_FORECAST * horizon

    def _filled(
        self, spectrum: Spectrum, cells: slice, length: int, n_lessons: int, go_on: Callable
    ) -> Filled:
        """Of these cells, padded with gaps to `length`."""
        values = self.values[cells]
        table = np.pad(values, [(0, length - len(values)), (0, 0)], constant_values=np.nan)
        rng = np.random.default_rng([self.job.rng(Stream.CHAIN).integers(2**63), cells.start])
        cyclic = np.zeros_like(table)
        for profile in self.profiles:
            cyclic += profile.at(cells.start + np.arange(length))
        return fill(spectrum, table, cyclic, n_lessons, rng, go_on)

    def _record(self, objective: float) -> bool:
        self.job.monitor.record(1 + len(self.history), objective, None, 1.0)
        return not self.job.monitor.stopped
