"""The likelihoods. To add one, implement `Likelihood` in a file here and list it below."""

from fastgmc.core.values import Values
from fastgmc.model.likelihoods.base import Likelihood
from fastgmc.model.likelihoods.censored import Censored
from fastgmc.model.likelihoods.normal import Normal
from fastgmc.model.likelihoods.ordinal import Ordinal
from fastgmc.model.likelihoods.warped import Warped

LIKELIHOODS: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Normal, Ordinal, Censored, Warped)
}


def suitable_likelihoods(values: Values) -> list[str]:
    """The names of those that are worth trying, the likeliest first."""
    scores = {name: kind.suitability(values) for name, kind in LIKELIHOODS.items()}
    return sorted((name for name in scores if scores[name] > 0), key=lambda name: -scores[name])
