"""Moves of one whole component together with its prior's weights.

Where entries are few, a component's values and its weights pin each other, and drawing them
in turn barely moves either. These moves answer to the data alone. Each updates the weights
in place, and returns the change in the values.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtbtrs

from fastgmc.methods.bayes.prior import MAX_PRECISION, Weights, log_prior
from fastgmc.methods.bayes.structure import LOG_STRENGTHS, Features

CANDIDATES = 6
# Steps in (log lambda, log g) that change the roughness, the range, or the overall size.
DIRECTIONS = np.array([(0, 1), (0, 1), (1, -1), (1, 0)])


class Focus(NamedTuple):
    """A component's values, with the log-likelihood's curvature and slope in each of them."""

    component: int
    values: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray


def rescale(
    weights: Weights, features: Features, focus: Focus, rng: np.random.Generator
) -> np.ndarray:
    """Stretch each feature group's part, and the residual, along with its standard deviation.

    This is the interweaving of Yu and Meng (2011).
    """
    coefficients = weights.coefficients[:, focus.component]
    by_group = (features.membership * coefficients[:, None]).astype(focus.values.dtype)
    parts = np.empty((by_group.shape[1] + 1, features.size))
    parts[:-1] = (features.matrix @ by_group).T
    parts[-1] = focus.values - parts[:-1].sum(axis=0)
    precisions = np.append(
        weights.group_precision[:, focus.component], weights.precision[focus.component]
    )
    deviations = precisions**-0.5
    parts /= deviations[:, None]

    curvature = (parts * focus.curvature) @ parts.T
    curvature += np.diag(1e-9 * curvature.diagonal() + features.deviation_scale**-2)
    pull = parts @ focus.slope - deviations / features.deviation_scale**2
    moves = np.linalg.solve(
        curvature, pull + np.linalg.cholesky(curvature) @ rng.standard_normal(len(pull))
    )

    stretch = 1 + moves / deviations
    precisions = np.minimum(precisions / stretch**2, MAX_PRECISION)
    weights.group_precision[:, focus.component] = precisions[:-1]
    weights.precision[focus.component] = precisions[-1]
    coefficients *= features.membership @ stretch[:-1]
    return moves @ parts


def redraw(
    weights: Weights, features: Features, focus: Focus, rng: np.random.Generator
) -> np.ndarray:
    """On a chain, draw lambda and g with the residual integrated out, then all of the residual."""
    band, component = features.graph.band, focus.component
    assert band
    residual = focus.values - features.matrix @ weights.coefficients[:, component].astype(
        focus.values.dtype
    )
    curvature = focus.curvature[band.order]
    pull = (focus.slope + focus.curvature * residual)[band.order]

    current = np.array([np.log(weights.precision[component]), weights.log_strength[component]])
    step = rng.choice(DIRECTIONS) * rng.uniform(0.2, 2)
    lattice = current + np.outer(np.arange(CANDIDATES) - rng.integers(CANDIDATES), step)
    lattice = lattice[(LOG_STRENGTHS[0] <= lattice[:, 1]) & (lattice[:, 1] <= LOG_STRENGTHS[-1])]
    precisions, strengths = np.exp(lattice.T)
    scores = (
        log_prior(precisions, features.deviation_scale)
        + features.graph.log_determinant(lattice[:, 1]) / 2
    )
    solved = []
    for k, (precision, strength) in enumerate(zip(precisions, strengths, strict=True)):
        factor = band.cholesky(strength, 1 + curvature / precision)
        white = dtbtrs(factor, pull, uplo="L")[0] / np.sqrt(precision)
        scores[k] += white @ white / 2 - np.log(factor[0]).sum()
        solved.append((factor, white))

    chosen = np.argmax(scores + rng.gumbel(size=len(scores)))
    weights.precision[component], weights.log_strength[component] = (
        precisions[chosen],
        lattice[chosen, 1],
    )
    factor, white = solved[chosen]
    drawn = dtbtrs(factor, white + rng.standard_normal(len(white)), uplo="L", trans="T")[0]
    return drawn[band.place] / np.sqrt(precisions[chosen]) - residual
