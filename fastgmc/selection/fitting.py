"""A whole fit: judge the methods on held-out entries, then fit them to all."""

from dataclasses import dataclass, replace
from typing import Any

from fastgmc.errors import DivergenceError, warn
from fastgmc.methods.job import Job
from fastgmc.methods.options import Evidence, Options
from fastgmc.methods.registry import solver_for, solver_type
from fastgmc.methods.solver import Candidate, Fit, Solver
from fastgmc.methods.split import root_mean_square
from fastgmc.model.blend import Blend, Member
from fastgmc.model.intervals import with_deviations
from fastgmc.model.predictor import Predictor
from fastgmc.monitor import Record
from fastgmc.selection.auditions import Entrant
from fastgmc.selection.auto import Verdict, candidates, judge
from fastgmc.selection.evidence import rescaled, still_valid, with_evidence
from fastgmc.selection.remedies import REMEDIES
from fastgmc.selection.subproblem import Subproblem, sample_of, without_idle_nodes
from fastgmc.selection.survey import Survey
from fastgmc.selection.trials import Trials


@dataclass(frozen=True)
class Solution:
    """`method` holds the leading method's options, and the evidence about the whole blend."""

    predictor: Predictor
    method: Any
    history: tuple[Record, ...]
    n_iter: int
    converged: bool

    def within(self, part: Subproblem) -> "Solution":
        """Of a part, as one of the whole, in which the other nodes are average ones."""
        return replace(self, predictor=self.predictor.within(part.places))


def fit(job: Job, options: Options | None) -> Solution:
    """None stands for "auto". Options that "auto" chose bring the rest of its blend with them."""
    if (options is None or options.averages_idle_nodes) and (part := without_idle_nodes(job)):
        return fit(part.job, options).within(part)
    survey = Survey.of(job.data, job.sides)
    if options is None:
        job, (lead, *rivals) = replace(job, is_auto=True), candidates(job)
        return _choose_and_fit(job, survey, lead.full, rivals, is_blend=True)

    earlier, valid = options.evidence, still_valid(options, job, set(survey.demand))
    options, others = options.carrying(None), earlier.methods if earlier else []
    if valid:
        cold = replace(job, warm=None)
        solvers = [solver_for(job, options), *(solver_for(cold, other) for other in others)]
        return _finish(job, survey, _with_known_evidence(solvers, survey, valid))
    rivals = [Candidate(other, other) for other in others]
    is_blend = job.is_auto or bool(earlier and earlier.is_blend)
    return _choose_and_fit(job, survey, options, rivals, is_blend)


def training_error(job: Job, solution: Solution) -> float:
    """The root mean square error on a sample of the entries that were fitted, but never 0."""
    entries = job.data.glimpse()
    estimates = solution.predictor.at(job.host, entries.rows, entries.cols).clip(*job.value_range)
    error = root_mean_square(entries.noise_scaled(estimates - entries.values))
    return max(error, 1e-9 * job.data.magnitude)


def _choose_and_fit(
    job: Job, survey: Survey, options: Options, rivals: list[Candidate], is_blend: bool
) -> Solution:
    """On a large problem, the choices are made on a sample."""
    has_choices = (is_blend or options.needs_search) and solver_type(options).chooses_on_samples
    sample = sample_of(job) if has_choices else None
    if sample is None:
        return _finish(job, survey, _judged(solver_for(job, options), survey, rivals, is_blend))

    # The real gaps are imitated, whether or not the sample has any like them.
    verdict = judge(solver_for(sample.job, options), survey, rivals, is_blend)
    sampled = _finish(sample.job, Survey.of(sample.job.data, sample.job.sides), verdict)
    if job.monitor.stopped:
        return _after_early_stop(job, sample, sampled)
    evidence = verdict.evidence
    solvers = [_scaled_up(job, entrant) for entrant in verdict.entrants]
    del verdict
    if evidence is None or solvers[0].options.holds_out:  # it will be judged on all the entries
        rivals = [Candidate(solver.options, solver.options) for solver in solvers[1:]]
        verdict = _judged(solvers[0], survey, rivals, is_blend)
    else:
        weights = evidence.weights
        lines = sample.nodes(weights.axis)[weights.lines]
        evidence = replace(evidence, weights=replace(weights, lines=lines))
        verdict = _with_known_evidence(solvers, survey, evidence)
    whole = _finish(job, survey, verdict)
    return _after_early_stop(job, sample, sampled, whole) if job.monitor.stopped else whole


def _judged(lead: Solver[Any], survey: Survey, rivals: list[Candidate], is_blend: bool) -> Verdict:
    if is_blend or lead.options.holds_out:
        return judge(lead, survey, rivals, is_blend)
    return Verdict([Entrant(lead)], None, None)


def _with_known_evidence(solvers: list[Solver[Any]], survey: Survey, evidence: Evidence) -> Verdict:
    """Nothing is judged. A method that needs held-out entries gets the first hold-out again."""
    split, entrants = None, []
    if any(solver.options.holds_out for solver in solvers):
        trials = Trials(solvers[0], survey)
        held = trials.first(evidence.is_blend)
        split = trials.split(held) if held else None
    for solver in solvers:
        trial = solver.trial(split, solver.options) if split and solver.options.holds_out else None
        entrants.append(Entrant(solver, trial))
    return Verdict(entrants, split, evidence)


def _scaled_up(job: Job, entrant: Entrant) -> Solver[Any]:
    solver = solver_for(job, entrant.solver.options)
    if entrant.trial:
        solver.adopt(entrant.trial.method)
    return solver


def _finish(job: Job, survey: Survey, verdict: Verdict) -> Solution:
    """Each method's last fit, and the blend of them with the remedies."""
    fits: list[Fit] = []
    for solver, trial in verdict.entrants:
        keeps_trial = trial is not None and job.ends_after_trials
        fits.append(trial if trial and keeps_trial else solver.finish(trial, verdict.split))
        if not fits[-1].model.is_finite():
            raise DivergenceError(
                f'The method "{solver.name}" gave values that are not finite. Try dtype="float64", '
                "and check the values, weights and graphs for extremes."
            )
    lead, evidence = fits[0], verdict.evidence
    model, method, blend = lead.model, lead.method, None
    if evidence:
        model = with_deviations(model, job.data, job.sides, evidence.error)
        remedies = evidence.remedies
        if verdict.ledger and evidence.members:
            evidence = rescaled(evidence, verdict.ledger, model, survey.gaps, job)
        others: list[Member] = [fit.model for fit in fits[1:]]
        others += [REMEDIES[name].fit(job, job.data, model) for name in remedies]
        if others:
            blend = Blend((model, *others), evidence.weights, job.value_range)
            blend = blend.condensed(job.host, survey.gaps)
        members = (*(fit.method for fit in fits[1:]), *remedies)
        method = with_evidence(method, replace(evidence, members=members), job)
    converged = all(fit.converged for fit in fits) and not job.monitor.stopped
    predictor = Predictor(model, survey.gaps, blend)
    return Solution(predictor, method, lead.history, lead.n_iter, converged)


def _after_early_stop(
    job: Job, sample: Subproblem, sampled: Solution, whole: Solution | None = None
) -> Solution:
    """A run on the whole problem that has hardly begun is worse than the fit to the sample."""
    lifted = replace(sampled, converged=False).within(sample)
    if whole and training_error(job, whole) <= training_error(job, lifted):
        return whole
    warn(
        f"The callback stopped the fit so early that the result rests on a sample of "
        f"{len(sample.job.data):,} entries. Rows or columns outside it are taken to be average."
    )
    return lifted
