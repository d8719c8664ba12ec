"""The completion methods, and their names."""

from typing import Any

from fastgmc.errors import InputError
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.gmc.solver import fit_gmc
from fastgmc.methods.job import Fit, Job
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.solver import fit_sgmc

Options = SGMC | GMC

NAMED: dict[str, Options] = {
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


def fit(job: Job, options: Options | None) -> Fit:
    if options is None:
        return fit_sgmc(job, SGMC(zoomout="auto"), optional_zoomout=True)
    return fit_gmc(job, options) if isinstance(options, GMC) else fit_sgmc(job, options)
