"""Fast matrix completion with graphs on the rows and columns. Start with `complete`."""

from fastgmc import datasets, graphs, kernels
from fastgmc.api import complete
from fastgmc.completion import Completion
from fastgmc.config import show_config
from fastgmc.errors import (
    BackendError,
    DivergenceError,
    FastGMCError,
    InputError,
    InputWarning,
    TooLargeError,
)
from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.monitor import Record

__version__ = "0.1.0"

__all__ = [
    "GMC",
    "SGMC",
    "BackendError",
    "Bayes",
    "Completion",
    "DivergenceError",
    "FastGMCError",
    "InputError",
    "InputWarning",
    "Record",
    "TooLargeError",
    "complete",
    "datasets",
    "graphs",
    "kernels",
    "show_config",
]
