"""The posterior of the mean and covariance, by data augmentation (Tanner and Wong, 1987).

A step draws the gaps given the distribution, and then the distribution given the m whole rows::

    precision  ~ Wishart(m - 1 + shrinkage,  inverse(scatter + shrinkage I))
    mean       ~ Normal(the rows' mean,  covariance / m)
"""

import numpy as np
from scipy import linalg

from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.methods.copula.covariance import LEAST_VARIANCE, Joint


def draw_joint(
    host: CpuBackend,
    scores: np.ndarray,
    is_gap: np.ndarray,
    shrinkage: float,
    joint: Joint,
    rng: np.random.Generator,
) -> Joint:
    """One step on from `joint`, for `scores` (m, n)."""
    m, n = scores.shape
    # Whole rows are drawn, and then moved by the regression on what they got wrong.
    rows = rng.standard_normal((m, n)) @ np.linalg.cholesky(joint.covariance).T
    rows += joint.given(host, scores - rows, is_gap)[0]
    shift = rows.mean(axis=0)
    rows -= shift
    scatter = rows.T @ rows + max(shrinkage, m * LEAST_VARIANCE) * np.eye(n)

    # Bartlett's factor of a Wishart matrix. The covariance has a mean only from n + 2 on.
    freedom = max(m - 1 + shrinkage, n + 2) - np.arange(n)
    bartlett = np.tril(rng.standard_normal((n, n)), -1) + np.diag(np.sqrt(rng.chisquare(freedom)))
    root = linalg.solve_triangular(bartlett, np.linalg.cholesky(scatter).T, lower=True).T
    return Joint(joint.mean + shift + root @ rng.standard_normal(n) / np.sqrt(m), root @ root.T)
