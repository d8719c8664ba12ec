"""The labels of both sides of a matrix, and how they are put back on results."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgmc.core.columns import EXACT_INTEGERS, ColumnType
from fastgmc.core.frames import pandas_frame, pandas_index, polars_frame, polars_series
from fastgmc.core.labels import Labels
from fastgmc.core.wrappers import Wrapper


@dataclass(frozen=True)
class Axes:
    """The labels of the rows and of the columns. A side with none goes by position."""

    labels: tuple[Labels | None, Labels | None] = (None, None)
    library: str | None = None
    """Where the labels came from: "pandas" or "polars"."""
    types: tuple[ColumnType, ...] = ()
    """Of a wide frame's columns. Those that came later have none."""
    wrapper: Wrapper | None = None

    def type_of(self, column: int) -> ColumnType | None:
        return self.types[column] if column < len(self.types) else None

    def frame(self, dense: np.ndarray) -> Any:
        """A matrix of shape (m, n) as a frame of the caller's library, if there is one."""
        if self.library is None:
            return dense
        build = pandas_frame if self.library == "pandas" else polars_frame
        frame = build(dense, self.labels, self.types)
        return self.wrapper.around(frame) if self.wrapper else frame

    def of_levels(self, column: int, levels: np.ndarray) -> "Axes":
        """For a matrix with the same rows, and a column for each level of this one."""
        own = self.type_of(column)
        if own and own.labels is not None:
            header = Labels(own.labels.values[own.nearest(levels)], zone=own.labels.zone)
        elif own and own.kind == "binary":
            header = Labels(levels.astype(bool))
        else:
            is_whole = (levels % 1 == 0).all() and np.abs(levels).max() < EXACT_INTEGERS
            header = Labels(levels.astype(int) if is_whole else levels)
        return Axes((self.labels[0], header), self.library)

    def values(self, axis: int, positions: np.ndarray) -> np.ndarray:
        """The labels at these positions, in their shape, as the caller would write them."""
        labels = self.labels[axis]
        if labels is None:
            return positions
        if labels.zone:  # NumPy's times have no zone, so these are objects
            column = pandas_index(labels) if self.library == "pandas" else polars_series(labels)
            return np.array(column.to_list(), object)[positions]
        return labels.values[positions]

    def example(self, axis: int, position: int) -> Any:
        """One label, or else the position, as it should print in a message."""
        labels = self.labels[axis]
        return int(position) if labels is None else labels.example(position)
