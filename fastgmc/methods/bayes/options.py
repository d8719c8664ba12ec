"""The settings of the Bayesian method."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fastgmc.inputs.checks import flag, one_of, read_fields, whole_number
from fastgmc.methods.job import Job
from fastgmc.methods.options import Options
from fastgmc.model.likelihoods import LIKELIHOODS, suitable_likelihoods

MAX_RANK = 1023  # each node's solve grows with the cube of the rank


@dataclass(frozen=True, kw_only=True)
class Bayes(Options):
    """Bayesian factorisation with the graphs in its prior, by Gibbs sampling.

    The graphs' strengths, the noise and the size of each component are always learned.
    An option left at None is chosen from the data.

    Parameters
    ----------
    rank : int, optional
        The most components, besides row and column offsets. Those not needed fade away.
    n_samples : int, optional
        Samples kept, after burn-in.
    burn_in : int, optional
        Sweeps dropped at the start. Unset, until the noise level has settled.
    likelihood : "normal", "ordinal", "censored" or "warped", optional
        "ordinal" learns where each level of a discrete scale begins. "censored" reads a
        value on a bound of `value_range` as anything beyond it. "warped" is for skewed
        values and counts, which it takes as a rising function of a normal value.
    noise_scales : bool, optional
        Whether each row and each column has a noise level of its own.
    validation_fraction : float, default 0.05
        The share of entries held out from a short first chain, which chooses unset options
        and calibrates the intervals; up to a fifth on small problems. With 0, or with
        `rank`, `likelihood` and `noise_scales` all set, it runs only once intervals need it.
    """

    rank: int | None = None
    n_samples: int | None = None
    burn_in: int | None = None
    likelihood: str | None = None
    noise_scales: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        read_fields(
            self,
            rank=partial(whole_number, high=MAX_RANK),
            n_samples=partial(whole_number, low=1),
            burn_in=whole_number,
            likelihood=partial(one_of, choices=LIKELIHOODS),
            noise_scales=flag,
        )

    @property
    def needs_search(self) -> bool:
        choices = self.rank, self.likelihood, self.noise_scales
        return self.validation_fraction > 0 and None in choices

    @property
    def takes_values_as_given(self) -> bool:
        """Levels and bounds are those of all the values together."""
        return self.likelihood in ("ordinal", "censored")

    def resumed(self, job: Job) -> Self:
        still_suits = self.likelihood in suitable_likelihoods(job.values)
        return replace(self, burn_in=None, likelihood=self.likelihood if still_suits else None)
