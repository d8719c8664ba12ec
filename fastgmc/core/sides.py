"""What is known of the rows, or of the columns, apart from their entries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fastgmc.core.clock import Clock
from fastgmc.core.features import FeatureSchema, NodeFeatures
from fastgmc.core.graphs import weighted_sum, with_unit_mean_degree
from fastgmc.core.similarities import strongest_edges_of


class Path(NamedTuple):
    """A graph that is one line of nodes, as time is, or several such lines.

    Attributes
    ----------
    order : ndarray of shape (n,)
        The nodes along the line.
    links : ndarray of shape (n - 1,)
        The weight between each node of `order` and the next; 0 where a new line begins.
    """

    order: np.ndarray
    links: np.ndarray

    @property
    def segments(self) -> np.ndarray:
        """Which line each node of `order` lies on, counted from 0."""
        return np.append(0, np.cumsum(self.links == 0))


@dataclass(frozen=True)
class SideInformation:
    """Of the rows or of the columns.

    Attributes
    ----------
    size : int
        The number of nodes.
    graph : csr_array of shape (size, size), or None
        The one sparse graph that most methods take.
    sources : tuple of csr_array
        The graphs behind it, as they were given: similarity matrices are whole.
    features : NodeFeatures or None
    schema : FeatureSchema or None
    has_similarity : bool
        Whether a similarity matrix among the sources has clearly told of the entries.
    clock : Clock or None
        If one of the graphs is a single path.
    """

    size: int
    graph: sparse.csr_array | None = None
    sources: tuple[sparse.csr_array, ...] = ()
    features: NodeFeatures | None = None
    schema: FeatureSchema | None = None
    has_similarity: bool = False
    clock: Clock | None = None

    @classmethod
    def of(
        cls,
        size: int,
        sources: tuple[sparse.csr_array, ...],
        features: NodeFeatures | None = None,
        schema: FeatureSchema | None = None,
    ) -> "SideInformation":
        """Until their weights are learned, the graphs count alike."""
        thinned = [strongest_edges_of(graph) for graph in sources]
        if len(thinned) > 1:
            thinned = [with_unit_mean_degree(graph) if graph.nnz else graph for graph in thinned]
        return cls(size, weighted_sum(thinned, np.ones(len(thinned))), sources, features, schema)

    @property
    def as_given(self) -> sparse.csr_array | None:
        """The sum of the sources."""
        return (
            weighted_sum(self.sources, np.ones(len(self.sources))) if self.sources else self.graph
        )

    @property
    def n_edges(self) -> int:
        """Counted in both directions."""
        return 0 if self.graph is None else self.graph.nnz

    @property
    def is_described(self) -> np.ndarray:
        """Whether each node has an edge or features."""
        known = np.zeros(self.size, bool) if self.features is None else self.features.is_known
        return known if self.graph is None else known | (np.diff(self.graph.indptr) > 0)

    def restricted(self, kept: np.ndarray) -> "SideInformation":
        """To the nodes where `kept` is true."""
        if kept.all():
            return self
        graph = None if self.graph is None else self.graph[kept][:, kept]
        sources = tuple(graph if x is self.graph else x[kept][:, kept] for x in self.sources)
        features = self.features and self.features.taking(kept)
        part = replace(self, size=int(kept.sum()), graph=graph, sources=sources, features=features)
        return replace(part, clock=self.clock and self.clock.taking(kept))

    def bare(self, size: int) -> "SideInformation":
        """Of this size, with only the way to read new nodes' features."""
        return SideInformation(size, schema=self.schema)

    def prepared(self, use_graph: bool = True, standardize: bool = True) -> "SideInformation":
        """As a method wants it: without a graph that is unwanted or has no edges, and scaled."""
        if self.graph is None or not (use_graph and self.n_edges):
            return replace(self, graph=None, sources=())
        graph = with_unit_mean_degree(self.graph) if standardize else self.as_given
        return replace(self, graph=graph)

    @cached_property
    def path(self) -> Path | None:
        """The graph as a path, if it is one. A few stray edges do not make one."""
        if self.graph is None or self.n_edges <= self.size or np.diff(self.graph.indptr).max() > 2:
            return None
        order = reverse_cuthill_mckee(self.graph, symmetric_mode=True)
        links = self.graph[order[:-1], order[1:]]
        return Path(order, links) if 2 * np.count_nonzero(links) == self.n_edges else None

    @property
    def has_path(self) -> bool:
        """Whether the nodes are steps along any of the graphs."""
        return bool(self.path) or any(SideInformation(self.size, x).path for x in self.sources)

    @property
    def order(self) -> np.ndarray:
        """The nodes along their path, or else by position."""
        return self.path.order if self.path else np.arange(self.size)


Sides = tuple[SideInformation, SideInformation]
"""Of the rows, then of the columns."""


def bare_sides(shape: tuple[int, int]) -> Sides:
    """Of which nothing is known but their sizes."""
    return SideInformation(shape[0]), SideInformation(shape[1])
