"""Random departures from a model's latent means, which go together as its errors do.

Three parts add up: the uncertainty about each row, given its entries; that about each column,
given the rows that it has entries in; and independent noise, whose size is uncertain too.
"""

import numpy as np
from scipy import linalg

from fastgmc.core.entries import Observations
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.model.factors import Model
from fastgmc.model.posterior import Padded, Posteriors
from fastgmc.model.prior import NodePrior, RowSpace

LEAST_FREEDOM = 10  # of a column's noise level, which the other columns inform as well
ROUNDING = 1e-6  # of the strongest direction in which rows vary; weaker ones are dropped


def standard_departures(
    host: CpuBackend,
    model: Model,
    prior: NodePrior,
    entries: Observations,
    rng: np.random.Generator,
    of_columns: bool,
) -> np.ndarray:
    """Shape (m, n), in units of `Model.deviation`. The weights of `entries` must be relative.

    Without `of_columns`, the columns and their noise are taken as certain.
    """
    departures, variances = _of_rows(host, model, prior, entries, rng)
    noise = np.outer(model.rows.noise, model.cols.noise)
    departures += np.sqrt(noise) * rng.standard_normal(noise.shape)
    departures /= np.sqrt(noise + variances)
    if not of_columns:
        return departures
    freedom = entries.counts(1) + LEAST_FREEDOM
    departures *= np.sqrt((freedom - 2) / rng.chisquare(freedom))
    shared, leverages = _of_columns(model, entries, rng)
    return (departures + shared) / np.sqrt(1 + leverages)


def _of_rows(
    host: CpuBackend,
    model: Model,
    prior: NodePrior,
    entries: Observations,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A draw from each row's posterior, and its variance, both (m, n)."""
    posteriors, m = Posteriors(host, model, prior), len(model.rows)
    pattern = entries.pattern_of(np.arange(m), weighted=True)
    moves = rng.standard_normal((m, len(prior.root)))
    variances = np.empty(model.shape) if model.cells is None else model.cells.table
    for rows in posteriors.batches(entries.counts(0) + model.shape[1]):
        roots = np.linalg.cholesky(posteriors.precisions(Padded.of(rows, pattern, rows)))
        moves[rows] = np.linalg.solve(roots.mT, moves[rows, :, None])[..., 0]
        if model.cells is None:
            effects = np.linalg.inv(roots) @ posteriors.regressors.T
            variances[rows] = np.einsum("bkj,bkj->bj", effects, effects)
    return host.matmul(moves, posteriors.regressors.T), variances


def _of_columns(
    model: Model, entries: Observations, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The error of each column's regression on the rows, and its variance, both (m, n).

    Both are in units of the noise. With few entries the error is about as large as the noise.
    """
    m, n = model.shape
    u, s, _ = linalg.svd(RowSpace(model).points(np.arange(m)), full_matrices=False)
    whitened = np.column_stack([np.ones(m), np.sqrt(m) * u[:, s > ROUNDING * s[0]]])
    width, pattern = whitened.shape[1], entries.pattern_of(np.arange(n), axis=1)
    errors, leverages = rng.standard_normal((n, width)), np.empty((n, m))
    for column in range(n):
        own = whitened[pattern.indices[pattern.indptr[column] : pattern.indptr[column + 1]]]
        ridge = width**2 / (width + len(own))
        root = np.linalg.inv(np.linalg.cholesky(own.T @ own + ridge * np.eye(width)))
        effects = whitened @ root.T
        errors[column], leverages[column] = (
            errors[column] @ root,
            np.einsum("ik,ik->i", effects, effects),
        )
    return whitened @ errors.T, leverages.T
