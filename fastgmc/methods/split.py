"""Entries to train on, entries to judge by, and the rule to judge them with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.model.factors import Model

FEWEST_TO_JUDGE = 40  # held-out entries; fewer cannot show that a model has learned nothing
FEWEST_UNUSUAL = 5  # held-out values other than the commonest; fewer cannot show that it has


@dataclass(frozen=True)
class Split:
    """What a trial is given.

    Attributes
    ----------
    train : EntrySet
    held : Observations
    units : ndarray of shape (len(held),)
        Numbers from 0. Entries of one outage or patch share one, as their errors go together.
    score : callable
        The loss of each held-out entry's estimate, by a rule that suits the values.
    """

    train: EntrySet
    held: Observations
    units: np.ndarray
    score: Callable[[Observations, np.ndarray], np.ndarray]
    host: CpuBackend
    value_range: tuple[float, float]

    def estimates(self, model: Model) -> np.ndarray:
        return model.at(self.host, self.held.rows, self.held.cols).clip(*self.value_range)

    def losses_of(self, model: Model) -> np.ndarray:
        """Summed within each unit, so that they are independent."""
        return self.losses_at(self.estimates(model))

    def rmse_of(self, model: Model) -> float:
        """With each error scaled by the root of its entry's weight."""
        return root_mean_square(self.held.noise_scaled(self.estimates(model) - self.held.values))

    def learned_nothing(self, model: Model) -> bool:
        """Whether the mean does as well. The model has then only fitted noise."""
        if len(self.held) < FEWEST_TO_JUDGE:
            return False
        if (
            len(self.held) - np.unique(self.held.values, return_counts=True)[1].max()
            < FEWEST_UNUSUAL
        ):
            return True
        own = self.losses_of(model)
        plain = self.losses_at(np.full(len(self.held), self.train.mean))
        marginal = own.mean() > 0.98 * plain.mean()
        return bool(marginal) and not clearly_better(own, plain)

    def losses_at(self, estimates: np.ndarray) -> np.ndarray:
        """As `losses_of`, given an estimate of each held-out entry."""
        return np.bincount(self.units, self.score(self.held, estimates.clip(*self.value_range)))


def clearly_better(
    new: np.ndarray, old: np.ndarray, least: float = 0.001, standard_errors: float = 1
) -> bool:
    """Whether losses on the same entries fell by more than chance, and by the share `least`."""
    gains = old - new
    chance = standard_errors * gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(least * old.mean(), chance))


def root_mean_square(values: np.ndarray) -> float:
    """Safe from overflow and underflow at any scale."""
    largest = float(max(values.max(), -values.min()))
    return largest * float(np.sqrt(np.mean(np.square(values / largest)))) if largest else 0.0
