"""What a new step is like: the trend and cycles at its time, and what lasts of its neighbours."""

from dataclasses import dataclass

import numpy as np

from fastgmc.core.clock import Clock, lags_within
from fastgmc.linalg.harmonics import Profile, fit_profiles
from fastgmc.linalg.trends import lasting_slopes

# What is learned from: the latest steps, as cycles change their shape. The second is in repeats.
RECENT_STEPS, RECENT_CYCLES = 2000, 20


@dataclass(frozen=True)
class Timeline:
    """Of a side with a clock, for its nodes as points of a `RowSpace` of width d.

    Attributes
    ----------
    clock : Clock
        A node that was folded in with no place in time has the time NaN.
    is_informed : ndarray of shape (n_nodes,)
        Whether each node has entries.
    profiles : tuple of Profile
        Their sum is the part that repeats. The first is a constant.
    slopes : ndarray of shape (d,)
        Of a trend, which is added to that from the time 0 on.
    spans, persistence : ndarrays of shapes (k,) and (k, d)
        Ascending from 0, and the correlation of the rest over each.
    variances : ndarray of shape (d,)
        Of that rest, weighted by what each coordinate does to an entry.
    """

    clock: Clock
    is_informed: np.ndarray
    profiles: tuple[Profile, ...]
    slopes: np.ndarray
    spans: np.ndarray
    persistence: np.ndarray
    variances: np.ndarray

    @classmethod
    def learn(
        cls, clock: Clock, is_informed: np.ndarray, points: np.ndarray, metric: np.ndarray
    ) -> "Timeline":
        periods = [cycle.period for cycle in clock.cycles or ()]
        steps = _in_order(clock, is_informed)
        steps = steps[-int(max([RECENT_STEPS, *(RECENT_CYCLES * x for x in periods)])) :]
        times = clock.times[steps]
        slopes = lasting_slopes(times, points[steps], periods)
        rest = points[steps] - np.outer(times, slopes)
        profiles = [Profile(1.0, rest.mean(axis=0, keepdims=True))]
        rest = rest - profiles[0].coefficients
        for profile, left in fit_profiles(times, rest, periods):
            profiles, rest = [*profiles, profile], left
        variances, (lags, spans) = np.mean(rest**2, axis=0) + 1e-30, lags_within(times)
        changes = [np.mean((rest[lag:] - rest[:-lag]) ** 2, axis=0) for lag in lags]
        persistence = 1 - np.vstack([0 * variances, *changes]) / (2 * variances)
        persistence = np.minimum.accumulate(persistence).clip(0)
        weighted = variances * metric.diagonal()
        lasting = np.append(0, spans), persistence, weighted
        return cls(clock, is_informed, tuple(profiles), slopes, *lasting)

    def beside(self, nodes: np.ndarray) -> np.ndarray:
        """Shape (2, len(nodes)): the informed steps before and after each, or else the nearest."""
        steps = _in_order(self.clock, self.is_informed)
        times, own = self.clock.times[steps], self.clock.times[nodes]
        before, after = times.searchsorted(own) - 1, times.searchsorted(own, "right")
        before, after = (
            np.where(before < 0, after, before),
            np.where(after < len(steps), after, before),
        )
        return steps.take([before, after], mode="clip")

    def innovations(self, points: np.ndarray) -> np.ndarray:
        """The covariance, (d, d), of the change in what is not regular from a step to the next."""
        steps = _in_order(self.clock, self.is_informed)[-RECENT_STEPS:]
        changes = np.diff(points[steps] - self._regular(self.clock.times[steps]), axis=0)
        return changes.T @ changes / len(changes)

    def predict(
        self, nodes: np.ndarray, beside: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' means (k, d) and variances (k,), given the `points` (2, k, d) beside them."""
        times = self.clock.times
        rests = points - np.array([self._regular(times[own]) for own in beside])
        first, second = (self._persistence(times[nodes] - times[own]) for own in beside)
        # As for a drift that returns to its mean. With one step on both sides, each counts half.
        between = np.minimum(self._persistence(np.diff(times[beside], axis=0)[0]), 1 - 1e-6)
        between = np.maximum(between, first * second)
        weights = np.array([first - between * second, second - between * first]) / (1 - between**2)
        left_open = (1 - weights[0] * first - weights[1] * second).clip(0)
        means = self._regular(times[nodes]) + (weights * rests).sum(axis=0)
        return means, left_open @ self.variances

    def _regular(self, times: np.ndarray) -> np.ndarray:
        """The trend and the cycles, shape (len(times), d)."""
        return sum((profile.at(times) for profile in self.profiles), np.outer(times, self.slopes))

    def _persistence(self, spans: np.ndarray) -> np.ndarray:
        """Shape (len(spans), d). Beyond the longest that was seen, it goes on fading."""
        spans, longest = np.abs(spans), max(self.spans[-1], 1)
        seen = np.transpose([np.interp(spans, self.spans, own) for own in self.persistence.T])
        return np.minimum(seen, 1 - 1e-6) ** np.maximum(spans / longest, 1)[:, None]


def _in_order(clock: Clock, is_informed: np.ndarray) -> np.ndarray:
    steps = np.flatnonzero(is_informed & np.isfinite(clock.times))
    return steps[np.argsort(clock.times[steps], kind="stable")]
