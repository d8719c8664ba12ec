"""What a method is. Hold-outs, blending, intervals, fold-in and saving are done for it.

A fit has two stages. In `trial` the method sees only some of the entries, and chooses whatever
options are unset by its losses on the others. There may be further trials, with the options
settled. In `finish` it sees all the entries.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from fastgmc.methods.job import Job
from fastgmc.methods.options import Options
from fastgmc.methods.split import Split
from fastgmc.model.factors import Model
from fastgmc.model.gaps import Gap
from fastgmc.monitor import Record

OwnOptions = TypeVar("OwnOptions", bound=Options)


@dataclass(frozen=True)
class Fit:
    model: Model
    method: Any
    """Options that give this model again, with nothing left to choose."""
    history: tuple[Record, ...] = ()
    n_iter: int = 0
    converged: bool = True
    roughness: float = 0.0
    """The share of a trial's held-out loss that `Solver.finish` will remove by taking longer."""
    state: Any = None
    """Whatever a trial leaves for `Solver.finish` to go on from."""


class Candidate(NamedTuple):
    """A method's options under "auto": for when it leads, and for one quick run beside the lead."""

    full: Options
    quick: Options | None = None
    may_lead: bool = True
    """False if it must first prove better than the lead."""
    is_trusted: bool = False
    """Whether it is so likely to help that it needs no audition, which few entries could fail."""
    is_cheap: bool = False
    """Whether its preview is worth the time even where the lead leaves little but noise."""


class Solver(ABC, Generic[OwnOptions]):
    """One method, set up for one job."""

    name: ClassVar[str]
    """As saved files give it."""
    options_type: ClassVar[type[Options]]
    presets: ClassVar[Mapping[str, Options]]
    """The names that `complete` takes as `method`."""
    runs_on_cluster: ClassVar[bool] = False
    chooses_on_samples: ClassVar[bool] = True
    """Whether options that suit a part of a large problem suit the whole."""
    trials_start_warm: ClassVar[bool] = False
    """Whether a trial uses `Job.warm`. Only entries that are new to that are then held out."""

    def __init__(self, job: Job, options: OwnOptions) -> None:
        self.job, self.options = job, options

    @classmethod
    def can_run(cls, job: Job) -> bool:
        """Whether an earlier fit's choice of it can be carried over to this job."""
        return job.is_local or cls.runs_on_cluster

    @classmethod
    def candidate(cls, job: Job) -> Candidate | None:
        """None if "auto" should not try it on this job."""
        return None

    @classmethod
    def prepared(cls, job: Job, candidates: Sequence[OwnOptions]) -> Job:
        """The job, with any work done ahead that fits with all these options would repeat."""
        return job

    @classmethod
    def posterior(
        cls, job: Job, options: OwnOptions, rng: np.random.Generator
    ) -> Iterator[Model] | None:
        """Models for `draws`, with `cells`, if they are quick to come by. They get no blend."""
        return None

    def preview(self, split: Split, lead: Model) -> Model | None:
        """If it has one, a fit to ``split.train`` that costs next to nothing, given the lead's."""
        return None

    @abstractmethod
    def trial(self, split: Split, options: OwnOptions) -> Fit:
        """Fit ``split.train``. The result need only be good enough to be judged."""

    @abstractmethod
    def finish(self, trial: Fit | None, split: Split | None) -> Fit:
        """Fit all the job's entries, with the first trial's options or else with its own."""

    def modelled_gaps(self) -> set[Gap]:
        """Kinds of which all the entries tell it more than a few held-out cases could.

        While it leads, other methods get a share of those only as far as they are clearly better.
        """
        return set()

    def relative_cost(self, trial: Fit) -> float:
        """The time of one more trial with these options, as a share of that of `finish`."""
        return 1.0

    def adopt(self, chosen: OwnOptions) -> None:
        """Take over the options that a trial on a sample of this job chose."""
        self.options = chosen
