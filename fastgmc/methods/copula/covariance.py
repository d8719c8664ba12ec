"""The mean and covariance of rows with gaps, by expectation and maximisation.

For m rows, and a prior of `shrinkage` further rows whose columns are uncorrelated, a step is::

    mean        = the mean of the rows, with each gap at its conditional mean
    covariance  = (expected scatter about that mean + shrinkage I) / (m + shrinkage)

That is right even where the chance of a gap depends on the row's other values.
"""

from dataclasses import dataclass

import numpy as np

from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.normal import condition
from fastgmc.monitor import Monitor

MAX_STEPS = 300
# For the largest change in the covariance, as a share of the variance along that direction. It is
# far below the sampling error of any table that takes more than a moment.
TOLERANCE = 2e-3
LEAST_VARIANCE = 1e-8  # along any direction, so that exact relations leave it invertible


@dataclass(frozen=True)
class Joint:
    """A normal distribution of standardised rows: `mean` (n,) and `covariance` (n, n)."""

    mean: np.ndarray
    covariance: np.ndarray
    n_steps: int = 0
    converged: bool = False

    @classmethod
    def independent(cls, size: int) -> "Joint":
        return cls(np.zeros(size), np.eye(size))

    @property
    def precision(self) -> np.ndarray:
        inverse = np.linalg.inv(self.covariance)
        return np.ascontiguousarray(inverse + inverse.T) / 2

    def given(
        self, host: CpuBackend, scores: np.ndarray, is_gap: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows less `mean`, with their gaps filled, and the variances of those. All (m, n)."""
        centred = scores - self.mean
        return centred, condition(host, self.precision, centred, is_gap).variances


def fit_joint(
    host: CpuBackend,
    scores: np.ndarray,
    is_gap: np.ndarray,
    shrinkage: float,
    start: Joint,
    monitor: Monitor,
) -> Joint:
    """To `scores` (m, n), whose columns have a variance of about 1."""
    centred, joint = scores - start.mean, start
    (m, n), precision = centred.shape, start.precision
    ridge = max(shrinkage / (m + shrinkage), LEAST_VARIANCE)
    for step in range(1, MAX_STEPS + 1):
        scatter = condition(host, precision, centred, is_gap).scatter
        shift = np.ones(m) @ centred / m
        centred -= shift
        covariance = (1 - ridge) * (scatter / m - np.outer(shift, shift)) + ridge * np.eye(n)
        relative = precision @ (covariance - joint.covariance)
        change = float(np.sqrt(np.abs(relative * relative.T).max()))
        joint = Joint(joint.mean + shift, covariance, step, change < TOLERANCE)
        precision = joint.precision
        monitor.record(step, float(np.linalg.slogdet(covariance)[1]), None, change)
        if joint.converged or monitor.stopped:
            break
    return joint
