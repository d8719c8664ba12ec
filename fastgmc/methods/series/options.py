"""The settings of the method for series."""

from dataclasses import dataclass

from fastgmc.errors import InputError
from fastgmc.inputs.checks import non_negative, read_fields
from fastgmc.methods.options import Options


@dataclass(frozen=True, kw_only=True)
class TimeSeries(Options):
    """For series along a path graph: their cycles, their drift, and what they have in common.

    One side's graph must be a single path, and the other side may have 2,000 series. It takes no
    weights or features. An option left at None is chosen from the data.

    Parameters
    ----------
    folding : float from 0 to 1, optional
        The weight of a second model, which lays the cycles side by side and learns which are
        alike, as working days are. It applies only to a strong cycle of a whole number of steps.
    validation_fraction : float, default 0.05
        The share of entries held out to choose `folding` and calibrate the intervals;
        up to a fifth on small problems.
    """

    folding: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        read_fields(self, folding=non_negative)
        if (self.folding or 0) > 1:
            raise InputError(f"folding must be from 0 to 1, not {self.folding!r}.")
