"""Bring a side's graphs and features into the order of the matrix's rows, or of its columns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.graphs import named_periods, renumbered
from fastgmc.core.labels import Labels
from fastgmc.core.sides import SideInformation
from fastgmc.errors import InputError
from fastgmc.inputs.adjacency import GRAPH_NAMES, each_graph
from fastgmc.inputs.clock import read_clock
from fastgmc.inputs.features import (
    FEATURE_NAMES,
    FeatureTable,
    encoded,
    learn_schema,
    read_features,
)
from fastgmc.inputs.matrix import check_size
from fastgmc.inputs.nodes import identify_nodes, node_positions, read_nodes
from fastgmc.inputs.stations import for_each_variable

SIDE_NAMES = ("rows", "columns")


@dataclass
class _Part:
    """A graph, or the features. `nodes` are its labels, or None if it goes by position."""

    name: str
    size: int
    nodes: Labels | None
    places: np.ndarray | None = None


@dataclass
class SideReader:
    """Call `known_size`, then `align`, and then `information`. `labels` are the matrix's."""

    axis: int
    labels: Labels | None
    graphs: list[sparse.csr_array | None] = field(default_factory=list)
    periods: list[tuple[float, ...] | None] = field(default_factory=list)
    has_variables: bool = False
    """Whether a graph of stations serves several variables."""
    table: FeatureTable | None = None
    parts: list[_Part] = field(default_factory=list)

    @classmethod
    def of(
        cls, axis: int, graphs: Any, features: Any, labels: Labels | None, long: bool
    ) -> "SideReader":
        """`long` says whether the matrix came as (rows, cols, values)."""
        reader = cls(axis, labels)
        for name, graph in each_graph(graphs, GRAPH_NAMES[axis]):
            adjacency = None
            if graph is not None:
                adjacency, nodes = read_nodes(graph, name, refuse_distances=True)
                if copies := for_each_variable(adjacency, nodes, labels, name):
                    reader.has_variables |= len(copies[1]) > adjacency.shape[0]
                    adjacency, nodes = copies
                reader._add(name, adjacency.shape[0], nodes, long)
            reader.graphs.append(adjacency)
            reader.periods.append(named_periods(graph))
        if features is not None:
            reader.table = read_features(features, FEATURE_NAMES[axis], labels)
            reader._add(FEATURE_NAMES[axis], len(reader.table), reader.table.nodes, long)
        return reader

    def known_size(self) -> int | None:
        """The size of this side, as far as it is known without looking at the entries."""
        by_position = (part.size for part in self.parts if part.nodes is None)
        return next(by_position, None if self.labels is None else len(self.labels))

    def align(self, size: int, may_grow: bool) -> int:
        """Find each labelled node's place, and return the side's new size."""
        for part in self.parts:
            if part.nodes is None:
                continue
            self.labels, part.places = node_positions(part.nodes, self.labels, part.name)
            last = int(part.places.max())
            if last >= size and self.labels is None and not may_grow:
                raise InputError(
                    f"{part.name} has the node {last}, but the last position is {size - 1}."
                )
            size = max(size, last + 1)
        check_size((size, 1))
        return size

    def check_sizes(self, given: tuple[int, int], shape: tuple[int, int]) -> None:
        """What goes by position must cover the matrix, as it was `given` or as it has grown."""
        for part in self.parts:
            if part.nodes is not None or part.size in (given[self.axis], shape[self.axis]):
                continue
            names = FEATURE_NAMES if part.name in FEATURE_NAMES else GRAPH_NAMES
            remedy = f"Give it one for each of the {SIDE_NAMES[self.axis]}, in their order."
            if part.size == shape[1 - self.axis]:
                remedy = f"It looks as if {' and '.join(names)} are swapped."
            raise InputError(
                f"{part.name} has {part.size:,} nodes, but observed has {given[self.axis]:,} "
                f"{SIDE_NAMES[self.axis]}. {remedy}"
            )

    def information(self, size: int) -> SideInformation:
        """A None in a list of graphs keeps its place, as one with no edges."""
        places = (np.arange(x.size) if x.places is None else x.places for x in self.parts)
        graphs = tuple(
            sparse.csr_array((size, size)) if graph is None else _placed(graph, next(places), size)
            for graph in self.graphs
        )
        side = SideInformation.of(size, graphs)
        if self.table is not None:
            schema = learn_schema(self.table)
            features = encoded(self.table, schema, next(places), size)
            side = replace(side, features=features, schema=schema)
        return replace(side, clock=read_clock(side, self.labels, self.periods))

    def _add(self, name: str, size: int, nodes: Labels | None, long: bool) -> None:
        if nodes is None and long and self.labels is not None:
            remedy = (
                "Pass a pandas frame indexed by them, or a Polars frame that starts with them."
                if name in FEATURE_NAMES
                else "Build it with fastgmc.graphs.from_edges, or from a frame indexed by them."
            )
            raise InputError(
                f"{name} has no labels but observed has, so its order would be a guess. {remedy}"
            )
        self.parts.append(_Part(name, size, identify_nodes(nodes, self.labels, name, long=long)))


def _placed(graph: sparse.csr_array, places: np.ndarray, size: int) -> sparse.csr_array:
    return graph if np.array_equal(places, np.arange(size)) else renumbered(graph, places, size)
