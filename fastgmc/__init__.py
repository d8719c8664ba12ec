"""Fast matrix completion with graphs on the rows and columns. Start with `complete`."""

from importlib import import_module
from types import ModuleType

from fastgmc import datasets, graphs, kernels
from fastgmc.api import complete
from fastgmc.completion import Completion, load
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
from fastgmc.methods.copula.options import Copula
from fastgmc.methods.gmc.options import GMC
from fastgmc.methods.gp.options import GP
from fastgmc.methods.series.options import TimeSeries
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.monitor import Record
from fastgmc.serving.summary import Summary

__version__ = "0.1.0"

__all__ = [
    "GMC",
    "GP",
    "SGMC",
    "BackendError",
    "Bayes",
    "Completion",
    "Copula",
    "DivergenceError",
    "FastGMCError",
    "InputError",
    "InputWarning",
    "Record",
    "Summary",
    "TimeSeries",
    "TooLargeError",
    "complete",
    "datasets",
    "graphs",
    "kernels",
    "load",
    "show_config",
]


def __getattr__(name: str) -> ModuleType:
    """These are slow to import or need an extra, so they load on first use."""
    if name in ("plot", "sklearn", "tune"):
        return import_module(f"fastgmc.{name}")
    raise AttributeError(f"module 'fastgmc' has no attribute {name!r}")
