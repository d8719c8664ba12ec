"""The methods. To add one, implement `Solver` and list it below."""

from typing import Any

from fastgmc.errors import InputError
from fastgmc.methods.bayes.solver import BayesSolver
from fastgmc.methods.copula.solver import CopulaSolver
from fastgmc.methods.gmc.solver import GmcSolver
from fastgmc.methods.gp.solver import GpSolver
from fastgmc.methods.job import Job
from fastgmc.methods.options import Options
from fastgmc.methods.series.solver import SeriesSolver
from fastgmc.methods.sgmc.solver import SgmcSolver
from fastgmc.methods.solver import Solver

# Under "auto", the first that offers to lead does so.
SOLVERS: list[type[Solver[Any]]] = [
    CopulaSolver,
    SeriesSolver,
    BayesSolver,
    SgmcSolver,
    GpSolver,
    GmcSolver,
]


def read_method(method: Any) -> Options | None:
    """The method's options, or None for "auto"."""
    named = {name: options for kind in SOLVERS for name, options in kind.presets.items()}
    if any(isinstance(method, kind.options_type) for kind in SOLVERS):
        return method
    if isinstance(method, str) and method in ("auto", *named):
        return named.get(method)
    raise InputError(
        f"method must be one of {', '.join(map(repr, ('auto', *named)))}, "
        f"or options such as fastgmc.SGMC(...); got {method!r}."
    )


def solver_type(options: Options) -> type[Solver[Any]]:
    return next(kind for kind in SOLVERS if isinstance(options, kind.options_type))


def solver_for(job: Job, options: Options) -> Solver[Any]:
    return solver_type(options)(job, options)
