"""Which of the costly candidates are worth their time: other methods, and interpolation."""

from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fastgmc.errors import DivergenceError
from fastgmc.methods.job import Stream
from fastgmc.methods.registry import solver_for
from fastgmc.methods.solver import Candidate, Fit, Solver
from fastgmc.methods.split import Split, clearly_better, root_mean_square
from fastgmc.model.factors import Model
from fastgmc.selection.holdout import HeldOut
from fastgmc.selection.remedies import Remedy
from fastgmc.selection.trials import Trials
from fastgmc.selection.weights import Ledger, best_weights

# On the benchmark ratings, a second method gained nothing where the lead's noise was more.
MOST_NOISE = 0.65  # of the lead's squared error, for other methods to be worth their time
LEAST_EXPLAINED = 0.15  # of the variance; a lead that explains less may have missed the signal
AUDITION_GAIN = 0.01  # that a costly candidate must show, to be worth a fit to all the entries
DECISIVE_GAIN = 0.1  # for another method to lead; a smaller one is had by blending


class Entrant(NamedTuple):
    """A method, with its first trial if it has had one."""

    solver: Solver[Any]
    trial: Fit | None = None


def with_rival(
    trials: Trials, held: HeldOut, so_far: Ledger, entrants: list[Entrant], rival: Candidate
) -> list[Entrant]:
    """After one quick run, it is dropped, joins or leads. A new lead gets its whole search.

    `so_far` holds the estimates of the lead and the remedies, which it must improve on.
    """
    job, split, lead = replace(trials.job, warm=None), trials.split(held), entrants[0].trial
    if rival.quick is None or lead is None or job.monitor.stopped:
        return entrants
    solver = solver_for(job, rival.quick)
    try:
        quick = solver.trial(split, rival.quick)
    except DivergenceError:
        return entrants
    pair = trials.ledger(held, lead, [quick.model], 1.0)
    for kind, part in so_far.by_kind().items():
        weights = best_weights(part, trials.score.metric, job.rng(Stream.BLEND))
        pair.estimates[0, pair.kinds == kind] = weights @ part.estimates
        pair.roughness[pair.kinds == kind] *= weights[0] ** 2
    if not _helps(trials, pair, is_plain=False):
        return entrants

    losses = split.losses_of(quick.model)
    if not clearly_better(
        losses, (1 - lead.roughness) * split.losses_of(lead.model), DECISIVE_GAIN
    ):
        return [*entrants, Entrant(solver, quick)]
    if rival.full != rival.quick and not job.monitor.stopped:
        thorough = solver_for(job, rival.full)
        searched = thorough.trial(split, rival.full)
        if split.losses_of(searched.model).mean() < losses.mean():
            return [Entrant(thorough, searched), *entrants]
    return [Entrant(solver, quick), *entrants]


def earns_a_place(remedy: Remedy, trials: Trials, held: HeldOut, lead: Fit) -> bool:
    """Whether it applies and, if it is costly, helps on a few lines."""
    if not remedy.applies(trials.job):
        return False
    if (preview := remedy.preview(trials.job, held.train, lead.model, held.entries)) is None:
        return True
    shown, estimates = preview
    pair = trials.ledger(held, lead, [lead.model], 1.0)[shown]
    pair.estimates[1] = trials.score.scaled(estimates.clip(*trials.job.value_range))
    return _helps(trials, pair, remedy.is_plain)


def _helps(trials: Trials, pair: Ledger, is_plain: bool) -> bool:
    """Whether a blend with the second member clearly beats the first, on some kind of gap.

    A rare kind is worth the time only if the first would lose there to a plain remedy.
    """
    metric, rng = trials.score.metric, trials.job.rng(Stream.BLEND)
    for kind, part in pair.by_kind().items():
        first, second = part.weights * metric(part.truth, part.estimates)
        if kind not in trials.main_shares and not (is_plain and second.sum() < first.sum()):
            continue
        blended = best_weights(part, metric, rng) @ part.estimates
        losses = part.weights * metric(part.truth, blended)
        if clearly_better(losses, first, AUDITION_GAIN, standard_errors=2):
            return True
    return False


def leaves_little(split: Split, model: Model) -> bool:
    """Whether a model has found a signal, and puts most of its held-out error down to noise."""
    error, spread = split.rmse_of(model), root_mean_square(split.held.values - split.train.mean)
    if model.scale is None or error > sqrt(1 - LEAST_EXPLAINED) * spread:
        return False
    rows, cols = (replace(side, variance=np.zeros(len(side))) for side in model.sides)
    certain = replace(model, rows=rows, cols=cols)
    noise = certain.moments(split.host, split.held.rows, split.held.cols)[1]
    return root_mean_square(noise) > sqrt(MOST_NOISE) * error
