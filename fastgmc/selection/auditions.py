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
from fastgmc.selection.weights import PROOF, Ledger, as_proven, best_weights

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

    def helps(model: Model) -> bool:
        estimates = model.at(job.host, held.entries.rows, held.entries.cols)
        return _helps(trials, so_far, estimates, is_plain=False)

    if not rival.is_trusted:
        if not rival.is_cheap and leaves_little(split, lead.model):
            return entrants
        if (preview := solver.preview(split, lead.model)) and not helps(preview):
            return entrants
    try:
        quick = solver.trial(split, rival.quick)
    except DivergenceError:
        return entrants
    if not (rival.is_trusted or helps(quick.model)):
        return entrants

    losses, leads = split.losses_of(quick.model), split.losses_of(lead.model)
    leads *= 1 - lead.roughness
    is_ahead = rival.is_trusted and losses.sum() < leads.sum()
    needed = PROOF if trials.modelled & set(trials.main_shares) else 1
    if not (is_ahead or clearly_better(losses, leads, DECISIVE_GAIN, needed)):
        return [*entrants, Entrant(solver, quick)]
    if rival.full != rival.quick and not job.monitor.stopped:
        thorough = solver_for(job, rival.full)
        searched = thorough.trial(split, rival.full)
        if split.losses_of(searched.model).mean() < losses.mean():
            return [Entrant(thorough, searched), *entrants]
    return [Entrant(solver, quick), *entrants]


def earns_a_place(
    remedy: Remedy, trials: Trials, held: HeldOut, so_far: Ledger, lead: Model
) -> bool:
    """Whether it applies and, if it is costly, improves on `so_far` in a few lines."""
    if not remedy.applies(trials.job):
        return False
    if (preview := remedy.preview(trials.job, held.train, lead, held.entries)) is None:
        return True
    shown, estimates = preview
    return _helps(trials, so_far[shown], estimates, remedy.is_plain)


def _helps(trials: Trials, so_far: Ledger, estimates: np.ndarray, is_plain: bool) -> bool:
    """Whether these estimates clearly improve the best blend so far, on some kind of gap.

    A rare kind is worth the time only if that blend would lose there to a plain remedy.
    """
    metric, rng = trials.score.metric, trials.job.rng(Stream.BLEND)
    estimates = trials.score.scaled(estimates.clip(*trials.job.value_range))
    for kind, part in so_far.by_kind().items():
        weights = best_weights(part, metric, rng)
        both = np.array([weights @ part.estimates, estimates[so_far.kinds == kind]])
        roughness = np.array([weights**2 @ part.roughness, np.zeros(len(part))])
        pair = replace(part, estimates=both, roughness=roughness)
        before, alone = pair.weights * metric(pair.truth, both)
        if kind not in trials.main_shares and not (is_plain and clearly_better(alone, before)):
            continue
        shares = best_weights(pair, metric, rng)
        shares = as_proven(pair, metric, shares) if kind in trials.modelled else shares
        after = pair.weights * metric(pair.truth, shares @ both)
        if clearly_better(after, before, AUDITION_GAIN, standard_errors=2):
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
