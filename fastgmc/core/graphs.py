"""A checked graph: a symmetric CSR adjacency matrix in float64, without self-loops."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.labels import Labels

Graphs = tuple[sparse.csr_array | None, sparse.csr_array | None]
"""On the rows and on the columns."""


def with_unit_mean_degree(adjacency: sparse.csr_array) -> sparse.csr_array:
    """The same graph at the scale that makes weights comparable between problems."""
    scaled = adjacency.copy()
    scaled.data /= scaled.data.max()
    scaled.data *= adjacency.shape[0] / scaled.data.sum()
    scaled.eliminate_zeros()
    return scaled


def weighted_sum(
    graphs: Sequence[sparse.csr_array], weights: np.ndarray
) -> sparse.csr_array | None:
    """None if there is no graph. One with the weight 1 is not copied."""
    terms = [x if w == 1 else w * x for x, w in zip(graphs, weights, strict=True) if w]
    return reduce(operator.add, terms) if terms else None


def renumbered(adjacency: sparse.csr_array, places: np.ndarray, size: int) -> sparse.csr_array:
    """A graph of shape (size, size) in which node i of `adjacency` is node ``places[i]``."""
    edges = adjacency.tocoo()
    return sparse.csr_array((edges.data, (places[edges.row], places[edges.col])), (size, size))


def laplacian_of(adjacency: sparse.csr_array) -> sparse.csr_array:
    """``D - W``, shape (n, n), where D holds the degrees."""
    return sparse.diags_array(adjacency.sum(axis=1), format="csr") - adjacency


@dataclass(frozen=True, eq=False)
class LabelledGraph:
    """A graph that `fastgmc.complete` aligns by label. The builders make one from labelled input.

    Attributes
    ----------
    adjacency : scipy.sparse.csr_array, shape (n, n)
    labels : ndarray, shape (n,)
        The label of each node, in the order of `adjacency`.
    """

    adjacency: sparse.csr_array
    nodes: Labels

    @property
    def labels(self) -> np.ndarray:
        return self.nodes.values

    @property
    def shape(self) -> tuple[int, int]:
        return self.adjacency.shape

    def __repr__(self) -> str:
        return f"<LabelledGraph of {len(self.nodes):,} nodes and {self.adjacency.nnz // 2:,} edges>"


class CyclicGraph(sparse.csr_array):
    """A path with the `periods` of its cycles, in the usual step, whose weight is 1."""

    periods: tuple[float, ...] | None = None


def named_periods(graph: Any) -> tuple[float, ...] | None:
    """Those that any accepted graph was built with. None if they are to be found."""
    adjacency = graph.adjacency if isinstance(graph, LabelledGraph) else graph
    return adjacency.periods if isinstance(adjacency, CyclicGraph) else None


class NumberedGraph(CyclicGraph):
    """A sparse array whose node i is the row labelled i in a frame with a default index.

    SciPy keeps the class through copies and arithmetic, which leave the nodes where they are.
    Indexing and products may move them, so those give plain arrays, which go by position.
    """

    aliases: Labels | None = None
    """As in `RowNumbers`."""

    def __getitem__(self, key: Any) -> Any:
        return sparse.csr_array(self)[key]

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, NumberedGraph):
            return super().__matmul__(other)
        return sparse.csr_array(self) @ other
