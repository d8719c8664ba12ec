"""``method="auto"``: test on held-out entries what the user will ask, and never lose to the plain.

1. Each kind of gap that is present is held out, and the leading method chooses its options.
2. The plain remedies stand beside it. So does a quick run of each other method, unless its
   preview adds nothing or the lead leaves little but noise. One that beats the lead leads.
3. While some kind has too few independent cases and the budget lasts, more are held out.
4. Each kind gets the non-negative blend with the least loss, and intervals from its errors.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgmc.methods import registry
from fastgmc.methods.job import Job, Stream
from fastgmc.methods.options import Evidence, Options
from fastgmc.methods.solver import Candidate, Fit, Solver
from fastgmc.methods.split import Split
from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.selection.auditions import Entrant, earns_a_place, with_rival
from fastgmc.selection.evidence import calibrations, scorecards
from fastgmc.selection.holdout import ENOUGH_UNITS, HeldOut
from fastgmc.selection.remedies import MEANS, REMEDIES, interpolable
from fastgmc.selection.survey import Survey
from fastgmc.selection.trials import Trials
from fastgmc.selection.weights import Ledger, blend_weights

BUDGET, MAX_HOLD_OUTS = 0.7, 4  # for further hold-outs, the former in times of the last fit
ENOUGH_ENTRIES = 300  # of a kind, for the quantiles of its intervals
# Where each column is calibrated by itself: entries for its coverage to about 1%, and outages.
ENOUGH_IN_COLUMN, ENOUGH_RUNS = 800, 20


@dataclass(frozen=True)
class Verdict:
    """The methods that are left, the lead first, and the split on which they chose options."""

    entrants: list[Entrant]
    split: Split | None
    evidence: Evidence | None
    ledger: Ledger | None = None
    """The held-out entries behind the evidence, if it was gathered on this job."""


def candidates(job: Job) -> list[Candidate]:
    """The methods that "auto" may try. The first leads."""
    offered = (kind.candidate(job) for kind in registry.SOLVERS)
    return sorted(filter(None, offered), key=lambda candidate: not candidate.may_lead)


def judge(lead: Solver[Any], survey: Survey, rivals: list[Candidate], is_blend: bool) -> Verdict:
    """Unless `is_blend`, the lead stands alone, and only its main kinds of gap are held out."""
    job, trials = lead.job, Trials(lead, survey)
    if (held := trials.first(is_blend)) is None:
        return Verdict([Entrant(lead)], None, None)
    split = trials.split(held)
    first = lead.trial(split, lead.options)
    is_blend, remedies = is_blend and not job.monitor.stopped, list(MEANS)

    def ledger_of(held: HeldOut, fits: list[Fit], error: float) -> Ledger:
        plain = (remedy.fit(job, held.train, fits[0].model) for remedy in remedies)
        return trials.ledger(held, fits, plain, error)

    entrants, error = [Entrant(lead, first)], trials.error_of(held, first.model)
    ledger = ledger_of(held, [first], error)
    if is_blend:
        others = (x for x in REMEDIES.values() if x not in MEANS)
        remedies += [x for x in others if earns_a_place(x, trials, held, ledger, first.model)]
        ledger = ledger_of(held, [first], error)
    for rival in rivals:
        entrants = with_rival(trials, held, ledger, entrants, rival)
    fits = [entrant.trial for entrant in entrants if entrant.trial]
    if len(fits) > 1:
        error = trials.error_of(held, fits[0].model)
        ledger = ledger_of(held, fits, error)

    for _ in range(_affordable_hold_outs(job, entrants[0].solver, fits[0]) if is_blend else 0):
        thin = _thin_kinds(ledger, trials.kinds, job)
        if job.monitor.stopped or not thin or not (held := trials.draw(thin)):
            break
        again = [
            entrant.solver.trial(trials.split(held), fit.method)
            for entrant, fit in zip(entrants, fits, strict=True)
        ]
        if not job.monitor.stopped:
            ledger += ledger_of(held, again, error)

    weights = BlendWeights.lead_alone(len(ledger.estimates))
    if is_blend:
        means = [len(fits) + remedies.index(remedy) for remedy in MEANS]
        modelled, rng = entrants[0].solver.modelled_gaps(), job.rng(Stream.BLEND)
        weights = blend_weights(ledger, trials.score.metric, means, modelled, rng)
    members: list[str | Options] = [fit.method for fit in fits] + [x.name for x in remedies]
    used = [k for k in range(len(members)) if k == 0 or weights.table[:, :, k].any()]
    evidence = Evidence(
        calibrations(ledger, weights, job),
        error,
        scorecards(ledger, weights, remedies, trials.score.span),
        is_blend,
        tuple(members[k] for k in used[1:]),
        replace(weights, table=weights.table[:, :, used]),
        is_complete=is_blend or not trials.lacking(ledger),
        interpolated=interpolable(job) if is_blend else (False, False),
    )
    return Verdict([entrants[k] for k in used if k < len(entrants)], split, evidence, ledger)


def _affordable_hold_outs(job: Job, lead: Solver[Any], trial: Fit) -> int:
    """Beyond the first. A caller's mask is the only one."""
    if isinstance(job.validation, np.ndarray):
        return 0
    return int(min(BUDGET / lead.relative_cost(trial), MAX_HOLD_OUTS))


def _thin_kinds(ledger: Ledger, wanted: set[Gap], job: Job) -> set[Gap]:
    """Those of which too little has been held out. Entries of the commonest value say little."""
    enough = set()
    for kind, part in ledger.by_kind().items():
        values, counts = np.unique(part.truth, return_counts=True)
        telling = part.units[part.truth != values[counts.argmax()]]
        if len(part) >= ENOUGH_ENTRIES and len(np.unique(telling)) >= ENOUGH_UNITS:
            enough.add(kind)
        if job.owners is not None and kind <= Gap.RUN:
            cases = len(np.unique(part.units * len(job.owners) + part.cells[1]))
            wanted_cases = ENOUGH_RUNS if kind == Gap.RUN else ENOUGH_IN_COLUMN
            if cases < wanted_cases * len(job.owners):
                enough.discard(kind)
    return wanted - enough
