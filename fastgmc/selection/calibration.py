"""Gather, after a fit, the evidence that it did not need for itself."""

from dataclasses import replace

import numpy as np

from fastgmc.methods.job import Job
from fastgmc.methods.options import Evidence, Options
from fastgmc.methods.registry import solver_for, solver_type
from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.model.intervals import Calibration, with_deviations
from fastgmc.selection.evidence import calibrations, scorecards, with_evidence
from fastgmc.selection.fitting import Solution, training_error
from fastgmc.selection.remedies import MEANS
from fastgmc.selection.subproblem import sample_of, without_idle_nodes
from fastgmc.selection.survey import Survey
from fastgmc.selection.trials import Trials


def with_full_evidence(job: Job, solution: Solution) -> Solution:
    """Calibrate the kinds of gap that the fit held out too little of, by one more trial."""
    known, options = solution.method.evidence, solution.method.carrying(None)
    part = without_idle_nodes(job) if options.averages_idle_nodes else None
    fitted = part.job if part else job
    evidence = _from_one_trial(fitted, options, known)
    if evidence is None:  # with a handful of entries, the errors on them are all there is
        normal = {Gap.SCATTERED: Calibration(np.empty(0))}
        evidence = Evidence(normal, training_error(job, solution))
    if known:
        solid = {kind: x for kind, x in known.calibrations.items() if x.has_quantiles}
        evidence = replace(
            known,
            calibrations={**evidence.calibrations, **solid},
            scorecards={**evidence.scorecards, **known.scorecards},
            is_complete=True,
        )
    model = with_deviations(solution.predictor.model, job.data, job.sides, evidence.error)
    predictor = replace(solution.predictor, model=model)
    return replace(solution, predictor=predictor, method=with_evidence(options, evidence, fitted))


def _from_one_trial(job: Job, options: Options, known: Evidence | None) -> Evidence | None:
    """On a sample, if the problem is large. None if nothing can be held out."""
    survey = Survey.of(job.data, job.sides)
    if solver_type(options).chooses_on_samples and (sample := sample_of(job)):
        job = sample.job
    solver = solver_for(job, options)
    trials = Trials(solver, survey)
    if (held := trials.first(with_all_kinds=True)) is None:
        return None
    trial = solver.trial(trials.split(held), options)
    error = known.error if known else trials.error_of(held, trial.model)
    ledger = trials.ledger(
        held, [trial], (x.fit(job, held.train, trial.model) for x in MEANS), error
    )
    weights = BlendWeights.lead_alone(len(ledger.estimates))
    cards = scorecards(ledger, weights, MEANS, trials.score.span)
    return Evidence(calibrations(ledger, weights, job), error, cards)
