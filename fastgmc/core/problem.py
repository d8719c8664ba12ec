"""A completion problem, checked and aligned."""

from dataclasses import dataclass

import numpy as np

from fastgmc.core.axes import Axes
from fastgmc.core.columns import Column
from fastgmc.core.entries import EntrySet
from fastgmc.core.sides import Sides

Markers = tuple[float, ...] | None
"""The values that mark a gap, as NaN always does. None if the caller said nothing of them."""


@dataclass(frozen=True)
class Inputs:
    """What is known of an m x n matrix, all by position."""

    data: EntrySet
    sides: Sides
    axes: Axes
    whole: Column = Column()  # noqa: RUF009
    """All the values, taken together."""
    validation: str | np.ndarray = "auto"
    """The name of a pattern to hold out, or the ascending numbers of the entries."""
    missing_values: Markers = None
    scales: str = "shared"
    """Or "columns" or "rows": which have units of their own."""
    columns: tuple[Column, ...] | None = None
    """Each column, unless `whole` serves for all."""
