"""A whole fit of series: lay them on a grid, fill it, and keep the result as factors."""

from dataclasses import replace

import numpy as np

from fastgmc.core.entries import EntrySet
from fastgmc.errors import InputError
from fastgmc.linalg.gridding import bridged
from fastgmc.methods.factorised import factorised
from fastgmc.methods.job import Job
from fastgmc.methods.series.options import TimeSeries
from fastgmc.methods.series.table import SeriesTable
from fastgmc.methods.series.uncertainty import Noise
from fastgmc.methods.series.windows import Grid
from fastgmc.methods.solver import Candidate, Fit, Solver
from fastgmc.methods.split import Split, clearly_better
from fastgmc.model.cycles import memory_of
from fastgmc.model.factors import Embedding, Model
from fastgmc.model.gaps import Gap
from fastgmc.model.remoteness import unexplained, variances_of_empty

MAX_SERIES, BYTES_PER_CELL = 2000, 80
# For "auto": the most series, the fewest steps, and the least share of the cells that is observed.
AFFORDABLE_SERIES, FEWEST_STEPS, LEAST_DENSITY = 400, 50, 1 / 32
LEAST_MEMORY = 0.3  # the correlation between a value and the next, for time to matter
FOLDINGS = (0.5, 0.75, 0.25, 0.0)
LEAST_ERROR = 1e-4
SMALL = 1_000_000  # entries, below which further trials take only seconds


class SeriesSolver(Solver[TimeSeries]):
    name, options_type = "series", TimeSeries
    presets = {"series": TimeSeries()}  # noqa: RUF012

    def __init__(self, job: Job, options: TimeSeries) -> None:
        super().__init__(job, options)
        job.cpu_backend("TimeSeries")
        if (axis := _time_axis(job)) is None or (clock := job.sides[axis].clock) is None:
            raise InputError(
                "TimeSeries needs a graph that is one path through all the rows, or all the "
                "columns. Build it with fastgmc.graphs.path."
            )
        if job.data.has_weights:
            raise InputError('TimeSeries takes no weights. Use method="bayes".')
        self.axis, self.grid, n = axis, Grid.of(clock), job.data.shape[1 - axis]
        if n > MAX_SERIES:
            raise InputError(
                f'TimeSeries takes at most {MAX_SERIES:,} series, not {n:,}. Use method="bayes".'
            )
        length = max(self.grid.length, (job.sample_of or job.data).shape[axis])
        job.host.require_memory(
            BYTES_PER_CELL * length * n,
            f'TimeSeries on {length:,} x {n:,} cells. method="bayes" holds only the entries',
        )

    @classmethod
    def can_run(cls, job: Job) -> bool:
        return job.is_local and not job.data.has_weights and _time_axis(job) is not None

    @classmethod
    def candidate(cls, job: Job) -> Candidate | None:
        """It leads where there are cycles, or values are like those just before."""
        axis, whole = _time_axis(job), job.sample_of or job.data
        if axis is None or not cls.can_run(job) or whole.density < LEAST_DENSITY:
            return None
        if whole.shape[axis] < FEWEST_STEPS or whole.shape[1 - axis] > AFFORDABLE_SERIES:
            return None
        clock = job.sides[axis].clock
        assert clock
        is_in_time = bool(clock.cycles) or memory_of(job.data, axis, clock) > LEAST_MEMORY
        return Candidate(TimeSeries(), TimeSeries()) if is_in_time else None

    def trial(self, split: Split, options: TimeSeries) -> Fit:
        return self._fit(split.train, options, split if options.needs_search else None)

    def finish(self, trial: Fit | None, split: Split | None) -> Fit:
        return self._fit(self.job.data, trial.method if trial else self.options, None)

    def modelled_gaps(self) -> set[Gap]:
        """The spectrum tells how series move over any length of time."""
        return {Gap.RUN, Gap.of_empty(self.axis), Gap.END}

    def relative_cost(self, trial: Fit) -> float:
        """That of the last fit, but on a small problem that matters less."""
        return min(1.0, len(self.job.data) / SMALL)

    def _fit(self, data: EntrySet, options: TimeSeries, split: Split | None) -> Fit:
        job, axis = self.job, self.axis
        table = SeriesTable(job, self.grid, data, axis)
        filled = table.stationary()
        estimates, folding = table.estimates(filled, filled.means), options.folding or 0.0
        if options.folding != 0 and (period := table.folding_period) and not job.monitor.stopped:
            change = table.estimates(filled, table.folded(period, filled.means)) - estimates
            if options.folding is None:
                folding = _best_folding(table, estimates, change, split)
            estimates += folding * change

        noise = Noise.of(filled, ~np.isnan(table.values), table.scaling)
        error = max(float(np.sqrt(noise.series.mean())), LEAST_ERROR)
        backend = job.host.at_precision(np.float32)
        sides = factorised(backend, estimates, table.level, table.unit, error)
        model = Model(sides[0], sides[1], scale=table.unit * error)
        sides[axis], sides[1 - axis] = self._uncertain(model, table, noise, data)
        method, history = replace(options, folding=folding), tuple(table.history)
        return Fit(replace(model, rows=sides[0], cols=sides[1]), method, history, len(history))

    def _uncertain(
        self, model: Model, table: SeriesTable, noise: Noise, data: EntrySet
    ) -> tuple[Embedding, Embedding]:
        """The model's steps and its series, with their noise and the variances of empty ones."""
        axis, cells, sides = self.axis, self.grid.cells, self.job.sides
        series_noise = np.ones(len(table.is_known))
        series_noise[table.is_known] = noise.series / noise.series.mean()
        series = replace(
            model.sides[1 - axis],
            noise=series_noise,
            variance=variances_of_empty(model, 1 - axis, data.counts(1 - axis) == 0, sides),
        )
        # What the cycles leave grows less certain with the distance to the data.
        drift = bridged(table.rest)[cells] / np.sqrt(noise.usual)
        has_values = data.counts(axis) > 0
        growth = unexplained(sides[axis], has_values, drift) * drift[has_values].var(axis=0).mean()
        # `fold_in` can reduce only a step's variance, which is the same for all series.
        shared, step_noise = np.quantile(series_noise, 0.25), noise.steps[cells]
        steps = replace(
            model.sides[axis],
            noise=step_noise * (1 + growth * max(1 - shared, 0)),
            variance=step_noise * growth * shared,
        )
        return steps, series


def _time_axis(job: Job) -> int | None:
    """The side that has a clock. If both have, the longer."""
    timed = [axis for axis in (0, 1) if job.sides[axis].clock]
    return max(timed, key=lambda axis: job.data.shape[axis], default=None)


def _best_folding(
    table: SeriesTable, estimates: np.ndarray, change: np.ndarray, split: Split | None
) -> float:
    """The two models err in different ways, so half of each is best unless it clearly is not."""
    if split is None:
        return FOLDINGS[0]
    cells = split.held.rows, split.held.cols
    best, *others = (
        split.losses_at(table.level + table.unit * (estimates[cells] + x * change[cells]))
        for x in FOLDINGS
    )
    folding = FOLDINGS[0]
    for other, losses in zip(FOLDINGS[1:], others, strict=True):
        if clearly_better(losses, best):
            folding, best = other, losses
    return folding
