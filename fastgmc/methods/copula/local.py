"""What a linear model misses in a narrow table: rows that are alike share their residuals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastgmc.core.entries import EntrySet
from fastgmc.core.sides import SideInformation
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.linalg.forest import local_means
from fastgmc.linalg.normal import by_pattern
from fastgmc.methods.copula.table import ScoredTable, weak_shrinkage
from fastgmc.methods.job import Job, Stream
from fastgmc.monitor import Monitor

FEWEST_ROWS = 20  # with fewer, a column keeps the linear estimate


class Forest(NamedTuple):
    n_trees: int
    most_rows: int
    """From which a column learns, so that the time stays linear in the rows."""


def local_estimates(job: Job, data: EntrySet, wanted: np.ndarray, forest: Forest) -> np.ndarray:
    """Shape (m, n): the estimates of the gaps that the mask `wanted` marks.

    A row is described by its relevant features, and by the linear estimate of the whole row with
    the column in question hidden. Were it not hidden, the estimates of the row's other gaps would
    give the known values away, and rows with a value would look unlike those without.
    """
    table = ScoredTable(replace(job, monitor=Monitor()), data, warp=False)
    table.fit(weak_shrinkage(job))
    estimates, n = np.zeros(data.shape), data.shape[1]
    owners = np.arange(n) if job.owners is None else job.owners
    serial, row_features = host_backend(1), _most_relevant(job.sides[0], n)

    def estimate(work: tuple[int, np.random.Generator]) -> None:
        column, rng = work
        known, gaps = np.flatnonzero(~table.is_gap[:, column]), np.flatnonzero(wanted[:, column])
        known = rng.choice(known, min(len(known), forest.most_rows), replace=False, shuffle=False)
        rows = np.append(known, gaps)
        hidden = table.is_gap[rows] | (owners == owners[column])
        order, linear = by_pattern(hidden), np.zeros(hidden.shape)
        linear[order] = table.joint.given(serial, table.scores[rows[order]], hidden[order])[0]
        linear += table.joint.mean
        own = linear[len(known) :, column].copy()
        if len(known) >= FEWEST_ROWS:
            points = np.hstack([linear, row_features[rows]])
            residuals = table.scores[known, column] - linear[: len(known), column]
            seeds = rng.integers(2**63, size=forest.n_trees)
            own += local_means(serial, points[: len(known)], residuals, points[len(known) :], seeds)
        estimates[gaps, column] = table.centres[column] + table.spreads[column] * own

    streams = job.rng(Stream.TREES).spawn(n)
    job.host.team.map(estimate, [(k, streams[k]) for k in range(n) if wanted[:, k].any()])
    return estimates


def _most_relevant(side: SideInformation, count: int) -> np.ndarray:
    """Up to so many of its features. Useless ones would only dilute the trees' choice of cuts."""
    if side.features is None or (relevance := side.features.relevance) is None:
        return np.empty((side.size, 0))
    best = np.argsort(-relevance, kind="stable")[:count]
    return side.features.values[:, best[relevance[best] > 0]]
