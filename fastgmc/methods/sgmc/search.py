"""Choose the options that the caller left unset, on held-out entries.

A few presets cover the kinds of data; the best then climbs one option at a time.
"""

from dataclasses import replace
from math import ceil
from typing import Any

from fastgmc.errors import DivergenceError
from fastgmc.kernels.zoomout import Level
from fastgmc.methods.climb import Choice, climb
from fastgmc.methods.sgmc.descent import Score
from fastgmc.methods.sgmc.levels import effective_levels
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.problem import Problem, Run
from fastgmc.methods.split import clearly_better

# "focus" is the weight of the last zoomout level, against 1 for each of the others. None
# stands for a single level.
LADDERS: dict[str, list[Any]] = {
    "resolution": [2, 4, 8, 16, 32, 64, 128, 256],
    "focus": [1.0, 8.0, 500.0, None],
    "row_dirichlet": [0.0, 0.003, 0.03, 0.3, 1.5, 8.0, 40.0],
    "col_dirichlet": [0.0, 0.003, 0.03, 0.3, 1.5, 8.0, 40.0],
    "signal_norm": [10.0, 40.0, 200.0, 1000.0, 10000.0],
    "basis": ["pattern", "graph"],
    "offsets": [True, False],
}
_COMMON = {"focus": 8.0, "row_dirichlet": 0.3, "col_dirichlet": 0.3, "offsets": True}
# Without it, RMSE is 0.8% higher on ML-100K.
RATINGS = _COMMON | {"basis": "pattern", "resolution": 64, "signal_norm": 40.0}
# For a signal that lies in the graphs: without it, RMSE is 8 times as high on Synthetic Netflix.
SMOOTH = _COMMON | {"basis": "graph", "resolution": 32, "signal_norm": 40.0, "offsets": False}
# For nearly exact values, whose `signal_norm` is far up the ladder. No benchmark needs it.
LOW_RANK = _COMMON | {"basis": "pattern", "resolution": 16, "signal_norm": 1000.0}

N_LEVELS = 4  # few, so that `focus` alone sets how much the coarse levels count
TRIAL_STEPS = 200  # bounds the time of a candidate; only the best is carried on to its end
MAX_TRIALS, MIN_TRIALS = 30, 6  # the least leaves room for the presets and a few rungs
WORK_BUDGET = 3e10  # entries and nodes, times resolution, times steps: some tens of seconds
USUAL_RUN = 64 * 50  # resolution times steps
# The gain in mean squared error that pays for a higher resolution. It guards time and memory on
# large problems, where so much is held out that any gain is more than chance.
WORTH_WIDTH = 0.006


class Search:
    """The runs on one problem: the presets first, then a climb from the best of them."""

    def __init__(self, problem: Problem, options: SGMC, optional_zoomout: bool) -> None:
        """With `optional_zoomout`, ``zoomout="auto"`` may also settle on a single level."""
        self.problem, self.options = problem, options
        self.ladders = LADDERS if optional_zoomout else LADDERS | {"focus": LADDERS["focus"][:-1]}
        # On a sample, the search may cost as much as the run on all entries will.
        self.budget = max(WORK_BUDGET, USUAL_RUN * len(problem.job.sample_of or ()))
        self.presets = [
            preset | {"focus": None} if optional_zoomout else preset
            for preset in (RATINGS, SMOOTH, LOW_RANK)
        ]
        self.tried: set[SGMC] = set()
        self.work = 0
        self.best: Run | None = None
        self.choice = self.presets[0]
        self.failure: Exception | None = None

    def run(self) -> Run:
        """The best run, carried on to its end."""
        settled = {self.settle(choice) for choice in self._neighbourhood()}
        if len(settled) == 1 or not self.problem.held:
            return self.problem.run(self.settle(self.presets[1]))
        for preset in self.presets:
            self._improves(preset)
        climb(self.ladders, self.choice, self._improves)
        if self.best is None:
            assert self.failure
            raise self.failure
        final = self.settle(self.choice)
        finished = self.best.descent.converged or final.max_iter == self.best.options.max_iter
        if finished or self.problem.job.ends_after_trials:
            return self.best
        return self.problem.run(final)

    def settle(self, choice: Choice) -> SGMC:
        """The caller's options, with those that are unset taken from `choice`."""
        options, shape = self.options, self.problem.data.shape
        corner = options.init[1:] if isinstance(options.init, tuple) else (1, 1)
        p, q = options.last_level or [min(choice["resolution"], size) for size in shape]
        resolution = options.resolution or (max(p, corner[0]), max(q, corner[1]))
        zoomout = options.zoomout
        if zoomout == "auto":
            zoomout = _even_levels(resolution, choice["focus"]) if choice["focus"] else None
        standard = options.standardize
        has_graph = any(side.graph is not None for side in self.problem.geometry)
        basis = choice["basis"] if has_graph else "pattern"
        chosen: Choice = {
            "dirichlet": self._dirichlet(choice, effective_levels(zoomout, resolution, shape)),
            "init": "zero" if standard and "C" in options.train else "identity",
            "max_iter": 20_000 if options.optimizer == "gd" else 2_000,
            "offsets": standard and choice["offsets"],
            "basis": basis if standard else "graph",
            "signal_norm": choice["signal_norm"] if standard else None,
        }
        unset = {name: value for name, value in chosen.items() if getattr(options, name) is None}
        return replace(options, resolution=resolution, zoomout=zoomout, **unset)

    def _dirichlet(self, choice: Choice, levels: list[Level]) -> list[float]:
        """The rows' weight and the columns', in the units that the caller's options have."""
        weights = []
        for side, name in zip(
            self.problem.geometry, ("row_dirichlet", "col_dirichlet"), strict=True
        ):
            weight = 0.0 if side.graph is None else choice[name]
            if weight and not self.options.standardize:  # the ladder is in standardised units
                total = sum(level.weight for level in levels)
                weight *= self.problem.data.density * total / (side.degree.mean() or 1.0)
            weights.append(weight)
        return weights

    def _neighbourhood(self) -> list[Choice]:
        """Each option at both ends of its ladder. If all settle alike, there is no choice."""
        return [
            self.choice | {name: value}
            for name, ladder in self.ladders.items()
            for value in (ladder[0], ladder[-1])
        ]

    def _improves(self, choice: Choice) -> bool | None:
        """Run this choice, and keep it if it is the best so far. The answers are as in `climb`."""
        options = self.settle(choice)
        if self.best and options == self.settle(self.choice):
            return None
        if options in self.tried or self._finished():
            return False
        self.tried.add(options)
        if options.optimizer == "accelerated":
            options = replace(options, max_iter=min(TRIAL_STEPS, options.max_iter or 0))
        try:
            run = self.problem.run(options)
        except (DivergenceError, MemoryError) as error:  # other candidates may do
            self.failure = error.with_traceback(None)  # whose frames hold the run's arrays
            return False
        data = self.problem.data
        width = max(options.resolution)
        self.work += len(run.descent.history) * width * (len(data) + sum(data.shape) * width // 8)
        if self.best and not self._clearly_better(run, self.best):
            return False
        self.best, self.choice = run, choice
        return True

    def _clearly_better(self, run: Run, best: Run) -> bool:
        """By their squared errors on the held-out entries, brought to one scale."""
        to_host = self.problem.job.backend.to_host
        new, old = (
            (r.scale / best.baseline.spread * to_host(_score(r).errors).astype(float)) ** 2
            for r in (run, best)
        )
        wider = max(run.options.resolution) > max(best.options.resolution)
        return clearly_better(new, old, WORTH_WIDTH) if wider else clearly_better(new, old)

    def _finished(self) -> bool:
        if self.best is None:
            return False
        count = len(self.tried)
        return (
            self.problem.job.monitor.stopped
            or count >= MAX_TRIALS
            or (count >= MIN_TRIALS and self.work > self.budget)
        )


def _score(run: Run) -> Score:
    assert run.descent.score
    return run.descent.score


def _even_levels(resolution: tuple[int, ...], focus: float) -> tuple[Level, ...]:
    """`N_LEVELS` levels in equal steps up to `resolution`, the last with the weight `focus`."""
    p, q = resolution
    return tuple(
        Level(ceil(p * k / N_LEVELS), ceil(q * k / N_LEVELS), focus if k == N_LEVELS else 1.0)
        for k in range(1, N_LEVELS + 1)
    )
