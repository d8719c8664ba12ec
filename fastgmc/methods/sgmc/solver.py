"""A whole SGMC fit: hold entries out, search, then repeat the best run on all entries."""

from dataclasses import replace

import numpy as np

from fastgmc.errors import DivergenceError
from fastgmc.inputs.observations import Observations
from fastgmc.methods.holdout import generous_fraction
from fastgmc.methods.job import Fit, Job, Model, root_mean_square
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.problem import Problem, Run
from fastgmc.methods.sgmc.search import Search
from fastgmc.methods.sgmc.start import Geometry
from fastgmc.methods.standard import graphs_in_use


def fit_sgmc(job: Job, options: SGMC, optional_zoomout: bool = False) -> Fit:
    graphs = graphs_in_use(job.graphs, options.use_graphs, options.standardize)
    rows, cols = (Geometry(job, *side) for side in zip(graphs, job.data.shape, strict=True))
    fraction = options.validation_fraction
    if options.refit:
        fraction = generous_fraction(fraction, len(job.data))
    train, held = job.split(fraction)
    # Overflow is how divergence shows, and the step rules deal with it.
    with np.errstate(all="ignore"):
        problem = Problem(job, (rows, cols), train, held)
        run = Search(problem, options, optional_zoomout).run()
        fit = _result(problem, run)
        if held is None or not options.refit or job.monitor.stopped:
            return fit

        repeat = replace(
            run.options,
            max_iter=run.descent.iteration,
            tol=0.0,
            validation_fraction=0.0,
            learning_rate=run.options.learning_rate
            if options.optimizer == "gd"
            else options.learning_rate,
        )
        del train, run
        problem = Problem(job, (rows, cols), job.data)
        try:
            refit = _result(problem, problem.run(repeat))
        except DivergenceError:  # more entries make the objective a little stiffer
            refit = None

    # Having trained on the held-out entries, a sound refit does no worse on them.
    if (
        refit is None
        or job.monitor.stopped
        or _error(job, refit.model, held) > _error(job, fit.model, held)
    ):
        return replace(fit, method=replace(fit.method, validation_fraction=fraction, refit=False))
    return replace(refit, history=fit.history + refit.history, converged=fit.converged)


def _result(problem: Problem, run: Run) -> Fit:
    descent = run.descent
    history = tuple(descent.history)
    return Fit(problem.model(run), run.options, history, descent.iteration, descent.converged)


def _error(job: Job, model: Model, held: Observations) -> float:
    estimate = model.at(job.host, held.rows, held.cols).clip(*job.value_range)
    return root_mean_square(estimate - held.values)
