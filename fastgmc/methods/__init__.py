"""The completion methods, and their names."""

from dataclasses import replace
from typing import Any

from fastgmc.errors import InputError
from fastgmc.methods.auto import fit_auto
from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.bayes.solver import BayesSolver
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.gmc.solver import fit_gmc
from fastgmc.methods.holdout import generous_fraction
from fastgmc.methods.job import Fit, Job
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.solver import SgmcSolver

Options = SGMC | GMC | Bayes

NAMED: dict[str, Options] = {
    "bayes": Bayes(),
    "sgmc": SGMC(),
    "sgmc-z": SGMC(zoomout="auto"),
    "dmf": SGMC(use_graphs=False),
    "fm": SGMC(zoomout=(1, 1), train="C", basis="graph"),
    "gmc": GMC(),
    "nuclear": GMC(use_graphs=False),
}


def read_method(method: Any) -> Options | None:
    """The method's options, or None for "auto"."""
    if isinstance(method, Options):
        return method
    if isinstance(method, str) and method in ("auto", *NAMED):
        return NAMED.get(method)
    raise InputError(
        f"method must be one of {', '.join(map(repr, ('auto', *NAMED)))}, "
        f"or options such as fastgmc.SGMC(...); got {method!r}."
    )


def resumed(earlier: Options, job: Job) -> Options | None:
    """An earlier fit's choices, but with the length of the run left to be found again."""
    if isinstance(earlier, SGMC):
        return replace(
            earlier,
            max_iter=None,
            tol=SGMC.tol,
            validation_fraction=SGMC.validation_fraction,
            refit=True,
        )
    if job.backend.name == "cuda":
        return None
    if isinstance(earlier, GMC):
        return earlier
    still_fits = earlier.likelihood != "ordinal" or job.levels is not None
    return replace(earlier, burn_in=None, likelihood=earlier.likelihood if still_fits else None)


def fit(job: Job, options: Options | None) -> Fit:
    if isinstance(options, SGMC):
        return SgmcSolver(job, options).fit()
    if isinstance(options, GMC):
        return fit_gmc(job, options)
    return BayesSolver(job, options).fit() if options else fit_auto(job)


def calibrate(job: Job, done: Fit) -> Fit:
    """Add what intervals need to a fit that held nothing out, by one more fit that does."""
    train, held = job.split(generous_fraction(0.05, len(job.data)))
    if held is None:  # with a handful of entries, the errors on them are all there is
        return job.calibrated(done, done.model, train, train)
    trial = fit(replace(job, data=train, validation="auto"), done.method)
    return job.calibrated(done, trial.model, train, held)
