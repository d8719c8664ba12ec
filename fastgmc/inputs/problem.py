"""The door: everything that describes a completion problem is checked and aligned here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgmc.errors import InputError
from fastgmc.graphs.adjacency import Graphs, check_graphs_fit
from fastgmc.graphs.labelled import node_positions, read_nodes, renumbered
from fastgmc.inputs.checks import one_of
from fastgmc.inputs.frames import Axes, align_companion, strip_labels
from fastgmc.inputs.matrix import check_size, is_triplets, read_markers, read_matrix
from fastgmc.inputs.observations import (
    Observations,
    Range,
    discrete_levels,
    read_value_range,
    sort_and_merge,
)
from fastgmc.inputs.validation import read_validation

GRAPH_NAMES = ("row_graph", "col_graph")


@dataclass(frozen=True)
class Inputs:
    data: Observations
    graphs: Graphs
    axes: Axes
    value_range: Range
    levels: np.ndarray | None = None
    """The values of a discrete scale."""
    validation: str | np.ndarray = "auto"
    missing_values: tuple[float, ...] | None = None


def read_inputs(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    shape: Any = None,
    weights: Any = None,
    missing_values: Any = None,
    duplicates: str = "mean",
    value_range: Any = "auto",
    validation: Any = "auto",
) -> Inputs:
    one_of(duplicates, "duplicates", ("mean", "last", "error"))
    given_as, (observed, axes) = observed, strip_labels(observed)
    weights = align_companion(weights, given_as, axes, "weights")
    validation = align_companion(validation, given_as, axes, "validation")
    long = is_triplets(observed)
    if long and shape is not None and any(labels is not None for labels in axes.labels):
        raise InputError(
            "shape is for positions, but series carry labels. Leave shape out, or pass "
            "positions as arrays, with .to_numpy()."
        )

    given = [
        None if graph is None else read_nodes(graph, name)
        for graph, name in zip((row_graph, col_graph), GRAPH_NAMES, strict=True)
    ]
    sizes: list[int | None] = []
    for graph, labels, name in zip(given, axes.labels, GRAPH_NAMES, strict=True):
        by_position = graph is not None and graph[1] is None
        if long and by_position and labels is not None:
            raise InputError(
                f"{name} has no labels but observed has, so its nodes' order would be a guess. "
                "Build it with fastgmc.graphs.from_edges, or from a frame indexed by the labels."
            )
        sizes.append(
            len(labels)
            if labels is not None
            else graph[0].shape[0]
            if graph and by_position
            else None
        )
    missing_values = read_markers(missing_values)
    data = read_matrix(observed, shape, missing_values, (sizes[0], sizes[1]), weights)
    bounds, levels = read_value_range(value_range, data.values), discrete_levels(data.values)
    data = sort_and_merge(data, duplicates, axes.values)
    held = read_validation(validation, observed, data)

    all_labels, grown, graphs = (
        list(axes.labels),
        list(data.shape),
        [graph and graph[0] for graph in given],
    )
    for axis, (graph, name) in enumerate(zip(given, GRAPH_NAMES, strict=True)):
        if graph and graph[1] is not None:
            all_labels[axis], places = node_positions(graph[1], all_labels[axis], name)
            grown[axis] = max(grown[axis], int(places.max()) + 1)
            if (
                all_labels[axis] is None
                and grown[axis] > data.shape[axis]
                and (shape is not None or not long)
            ):
                raise InputError(
                    f"{name} has the node {places.max()}, but observed has shape {data.shape}."
                )
            check_size((grown[0], grown[1]))
            graphs[axis] = renumbered(graph[0], places, grown[axis])
    data = replace(data, shape=(grown[0], grown[1]))
    check_graphs_fit((graphs[0], graphs[1]), data.shape)
    axes = replace(axes, labels=(all_labels[0], all_labels[1]))
    return Inputs(data, (graphs[0], graphs[1]), axes, bounds, levels, held, missing_values)
