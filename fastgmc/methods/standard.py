"""Bring values to a standard form, so that a method's options do not depend on units."""

from dataclasses import dataclass

import numpy as np

from fastgmc.graphs.adjacency import Graphs, with_unit_mean_degree
from fastgmc.inputs.observations import Observations
from fastgmc.methods.job import Job, Stream, root_mean_square
from fastgmc.methods.offsets import fit_offsets

ROUNDING = 1e-10  # variation below this share of the values' size is rounding error


@dataclass(frozen=True)
class Baseline:
    """Offsets to subtract from the values, and the size of what then remains."""

    row_offsets: np.ndarray
    col_offsets: np.ndarray
    spread: float

    def at(self, data: Observations) -> np.ndarray:
        return self.row_offsets[data.rows] + self.col_offsets[data.cols]


def graphs_in_use(graphs: Graphs, use_graphs: bool, standardize: bool) -> Graphs:
    """Those that are wanted and have edges, scaled if `standardize`."""
    rows, cols = (
        graph if use_graphs and graph is not None and graph.nnz else None for graph in graphs
    )
    if standardize:
        rows, cols = (
            None if graph is None else with_unit_mean_degree(graph) for graph in (rows, cols)
        )
    return rows, cols


def mean_and_spread(data: Observations) -> tuple[float, float]:
    """Weighted, and safe from overflow. The spread is never 0, even of constant values."""
    size = root_mean_square(data.weighted(data.values, 0.5)) or 1e-100
    mean = size * float(np.mean(data.weighted(data.values / size)))
    return mean, max(root_mean_square(data.weighted(data.values - mean, 0.5)), ROUNDING * size)


def no_baseline(data: Observations, spread: float = 1.0) -> Baseline:
    return Baseline(np.zeros(data.shape[0]), np.zeros(data.shape[1]), spread)


def fit_baseline(job: Job, data: Observations, graphs: Graphs, offsets: bool) -> Baseline:
    """The mean alone, or with row and column offsets."""
    mean, spread = mean_and_spread(data)
    rows, cols = np.full(data.shape[0], mean), np.zeros(data.shape[1])
    if offsets:
        standard = (data.values - mean) / spread
        level, row, col = fit_offsets(job.host, data, standard, graphs, job.rng(Stream.OFFSETS))
        rows, cols = rows + spread * (level + row), spread * col
        remaining = root_mean_square(
            data.weighted(standard - level - row[data.rows] - col[data.cols], 0.5)
        )
        spread *= max(remaining, 1e-6)
    return Baseline(rows, cols, spread)
