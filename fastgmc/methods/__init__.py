"""The completion methods, and their names."""

from typing import Any

from fastgmc.errors import InputError
from fastgmc.methods.job import Fit, Job
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.solver import fit_sgmc

NAMED = {
    "sgmc": SGMC(),
    "sgmc-z": SGMC(zoomout="auto"),
    "dmf": SGMC(use_graphs=False),
    "fm": SGMC(zoomout=(1, 1), train="C", basis="graph"),
}


def read_method(method: Any) -> SGMC | None:
    """The method's options, or None for "auto"."""
    if isinstance(method, SGMC):
        return method
    if isinstance(method, str) and method in ("auto", *NAMED):
        return NAMED.get(method)
    raise InputError(
        f"method must be one of {', '.join(map(repr, ('auto', *NAMED)))}, "
        f"or options such as fastgmc.SGMC(...); got {method!r}."
    )


def fit(job: Job, options: SGMC | None) -> Fit:
    if options is None:
        return fit_sgmc(job, NAMED["sgmc-z"], optional_zoomout=True)
    return fit_sgmc(job, options)
