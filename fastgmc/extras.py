"""Import an optional dependency, or say how to get it."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which comes with fastgmc's {extra} extra: "
            f'pip install ".[{extra}]" in its source folder.',
            name=error.name,
        ) from error
