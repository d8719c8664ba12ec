"""The methods' names, and the options that they stand for."""

from typing import Any

from fastgmc.errors import InputError
from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.sgmc.options import SGMC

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
