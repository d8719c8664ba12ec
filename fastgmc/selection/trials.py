"""Try a method on one hold-out after another, and keep every candidate's estimates."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fastgmc.methods.solver import Fit, Solver
from fastgmc.methods.split import Split
from fastgmc.model.blend import Member
from fastgmc.model.factors import Model
from fastgmc.model.gaps import Gap
from fastgmc.model.intervals import MIN_FOR_QUANTILES, with_deviations
from fastgmc.selection.holdout import PATTERNS, HeldOut, HoldOuts
from fastgmc.selection.metrics import Score
from fastgmc.selection.survey import Survey
from fastgmc.selection.weights import Ledger

MAIN_DEMAND = 0.1  # a kind of gap with less than this share has no say in a method's options


class Trials:
    """The hold-outs of one job. Options are chosen on the first, by its main kinds of gap."""

    def __init__(self, lead: Solver[Any], survey: Survey) -> None:
        job, options = lead.job, lead.options
        if not lead.trials_start_warm:
            job = replace(job, warm=None)
        self.job, self.score = job, Score.for_values(job.values)
        self.hold_outs, self.modelled = HoldOuts(job, survey), lead.modelled_gaps()
        demand = survey.demand
        if isinstance(job.validation, np.ndarray):  # the caller's mask stands for every kind
            demand = {Gap.SCATTERED: 1.0}
        elif job.validation != "auto":
            demand = dict.fromkeys(demand, 0.0) | {PATTERNS[job.validation]: 1.0}
        self.kinds = set(demand)
        main = {kind: share for kind, share in demand.items() if share >= MAIN_DEMAND}
        total = options.held_out_share(len(job.data)) / sum(main.values())
        self.main_shares = {kind: total * share for kind, share in main.items()}
        self._n_drawn = 0

    def first(self, with_all_kinds: bool) -> HeldOut | None:
        return self.draw(self.kinds if with_all_kinds else set())

    def draw(self, kinds: set[Gap]) -> HeldOut | None:
        """Enough of each of these kinds to judge it by. The first has the main kinds too."""
        shares = {} if self._n_drawn else dict(self.main_shares)
        for kind in sorted(kinds):
            shares[kind] = max(self.main_shares.get(kind, 0), self.hold_outs.least_share(kind))
        self._n_drawn += 1
        return self.hold_outs.draw(shares)

    def split(self, held: HeldOut, kinds: list[Gap] | None = None) -> Split:
        """What a method sees of a hold-out: these kinds, or else the main ones, or else all."""
        shown = np.isin(held.kinds, kinds or list(self.main_shares))
        shown |= not shown.any()
        units, job = np.unique(held.units[shown], return_inverse=True)[1], self.job
        entries = held.entries.subset(shown)
        return Split(held.train, entries, units, self.score, job.host, job.value_range)

    def error_of(self, held: HeldOut, model: Model) -> float:
        """The root mean square error on the easiest kind of gap, which is nearest the noise."""
        error = self.split(held, [Gap(held.kinds.min())]).rmse_of(model)
        return max(error, 1e-9 * self.job.data.magnitude)

    def lacking(self, ledger: Ledger) -> set[Gap]:
        """The kinds of which too little is in the ledger for their intervals."""
        counts = np.bincount(ledger.kinds, minlength=len(Gap))
        minor = self.kinds - set(self.main_shares)
        return {kind for kind in minor if counts[kind] < MIN_FOR_QUANTILES}

    def ledger(
        self, held: HeldOut, fits: list[Fit], remedies: Iterable[Member], error: float
    ) -> Ledger:
        """The first of the `fits` leads. `error` is its deviation, if it has no posterior."""
        host, entries, score = self.job.host, held.entries, self.score
        cells, lead = (entries.rows, entries.cols), fits[0]
        others = chain((fit.model for fit in fits[1:]), remedies)
        model = with_deviations(lead.model, held.train, self.job.sides, error)
        mean, deviations = model.moments(host, *cells)
        estimates = np.array([mean, *(member.at(host, *cells) for member in others)])
        scores = (
            lead.model.scores(host, *cells, entries.values) if lead.model.cells else np.empty(0)
        )
        roughness = np.pad([fit.roughness for fit in fits], (0, len(estimates) - len(fits)))
        return Ledger(
            score.scaled(estimates.clip(*self.job.value_range)),
            score.scaled(entries.values),
            entries.noise_scaled(np.ones(len(entries))) ** 2,
            deviations / score.span,
            # In the main kinds of gap, where it was measured. Others have errors of their own.
            np.outer(roughness, np.isin(held.kinds, list(self.main_shares))),
            held.actual_kinds(set(self.hold_outs.survey.demand)),
            # Those of different hold-outs must differ.
            held.units + self._n_drawn * 2**40,
            held.depths,
            np.array(cells),
            scores.reshape(-1, len(entries)),
        )
