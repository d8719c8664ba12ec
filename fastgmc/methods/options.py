"""What every method's options have in common, and what a fit leaves with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from fastgmc.inputs.checks import read_fields, share
from fastgmc.methods.job import Job
from fastgmc.model.blend import BlendWeights
from fastgmc.model.gaps import Gap
from fastgmc.model.intervals import Calibration

ENOUGH_HELD_OUT = 2000  # entries to tell two fits apart


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every method's options. An option left at None is chosen from the data.

    Options that a fit returns carry its `evidence`. That is no field, so a copy made by
    `dataclasses.replace` is the method alone.
    """

    validation_fraction: float = 0.05

    def __post_init__(self) -> None:
        read_fields(self, validation_fraction=share)

    @property
    def evidence(self) -> "Evidence | None":
        return vars(self).get("_evidence")

    def carrying(self, evidence: "Evidence | None") -> Self:
        carrier = replace(self)
        vars(carrier)["_evidence"] = evidence
        return carrier

    @property
    def needs_search(self) -> bool:
        """Whether some options will be chosen on held-out entries."""
        return self.validation_fraction > 0 and None in self.settings().values()

    @property
    def holds_out(self) -> bool:
        """Whether the method needs a trial on held-out entries before it can finish."""
        return self.needs_search

    @property
    def averages_idle_nodes(self) -> bool:
        """Whether a node with neither entries nor edges is simply an average one."""
        return True

    @property
    def takes_values_as_given(self) -> bool:
        """Whether these options say that the values share a unit, unless `scales` does not."""
        return not self.averages_idle_nodes

    def held_out_share(self, n_entries: int) -> float:
        """Up to a fifth on small problems. It costs little, as the last fit takes them back."""
        fraction = self.validation_fraction or Options.validation_fraction
        return max(fraction, min(ENOUGH_HELD_OUT / n_entries, 0.2))

    def resumed(self, job: Job) -> Self:
        """An earlier fit's choices for new data, with the length of the run to be found again."""
        return self

    def settings(self) -> dict[str, Any]:
        """Each option by its public name."""
        return {item.name: getattr(self, item.name) for item in fields(self)}


class Scorecard(NamedTuple):
    """How a fit did on the held-out entries of one kind of gap.

    Attributes
    ----------
    n_entries : int
    rmse : float
    coverage : float
        Of 90% intervals that were calibrated on the other half of those entries.
    remedy : str
        The plain remedy that did best.
    remedy_rmse : float
    """

    n_entries: int
    rmse: float
    coverage: float
    remedy: str
    remedy_rmse: float


@dataclass(frozen=True)
class Evidence:
    """What held-out entries showed of a method, so that the same fit need not hold any out again.

    Attributes
    ----------
    calibrations : mapping from Gap to Calibration
    error : float
        The root mean square of the held-out errors: the deviation of a model with no posterior.
    scorecards : mapping from Gap to Scorecard
    is_blend : bool
        Whether the method led a blend, even one in which the others got no weight.
    members : tuple
        The blend's other members: the options of other methods, then the names of remedies.
    weights : BlendWeights
    is_complete : bool
        False if some kind of gap is left to be calibrated when intervals are first needed.
    interpolated : (bool, bool)
        Whether interpolation on each graph stood as a candidate.
    fingerprint : int
        Of the data. On other data, the evidence is gathered anew.
    """

    calibrations: Mapping[Gap, Calibration]
    error: float
    scorecards: Mapping[Gap, Scorecard] = field(default_factory=dict)
    is_blend: bool = False
    members: tuple[str | Options, ...] = ()
    weights: BlendWeights = field(default_factory=BlendWeights.lead_alone)
    is_complete: bool = True
    interpolated: tuple[bool, bool] = (False, False)
    fingerprint: int = -1

    @property
    def methods(self) -> list[Options]:
        """The members that are not remedies."""
        return [member for member in self.members if not isinstance(member, str)]

    @property
    def remedies(self) -> list[str]:
        return [member for member in self.members if isinstance(member, str)]
