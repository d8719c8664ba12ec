"""The door of `fold_in`: place new entries, edges and features among the known rows and columns.

The readers share two lists with an item for each axis, `labels` and `sizes`, and add the new
nodes that they meet to both.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.axes import Axes
from fastgmc.core.columns import ColumnType
from fastgmc.core.entries import Observations
from fastgmc.core.features import FeatureSchema
from fastgmc.core.graphs import LabelledGraph, NumberedGraph
from fastgmc.core.labels import Labels, RowNumbers
from fastgmc.core.problem import Inputs
from fastgmc.core.similarities import N_STRONGEST
from fastgmc.errors import InputError
from fastgmc.inputs.adjacency import GRAPH_NAMES, NEARLY_COMPLETE, each_graph, read_graph
from fastgmc.inputs.checks import library_of, on_host, real_matrix
from fastgmc.inputs.features import FEATURE_NAMES, FeatureTable, read_features
from fastgmc.inputs.frames import (
    align_companion,
    has_default_index,
    is_frame,
    read_frame,
    strip_labels,
)
from fastgmc.inputs.labels import factorize
from fastgmc.inputs.matrix import check_size, is_triplets, read_matrix
from fastgmc.inputs.nodes import identify_nodes, node_positions, read_nodes
from fastgmc.inputs.ordering import sort_and_merge
from fastgmc.inputs.stations import for_each_variable
from fastgmc.inputs.tables import without_markers

Block = tuple[Any, np.ndarray, np.ndarray]
"""Edge weights of shape (a, b), and the positions of their a sources and their b targets."""


def read_new_entries(
    observed: Any, weights: Any, known: Inputs, labels: list[Labels | None], sizes: list[int]
) -> tuple[Observations, tuple[ColumnType, ...]]:
    """The new entries at their final positions, and the known columns' types with any new levels.

    New nodes are added to `labels` and `sizes`.
    """
    markers, types = known.missing_values or (), known.axes.types
    if observed is None:
        return Observations.empty((sizes[0], sizes[1])), types
    if is_triplets(observed):
        raw = _listed_entries(observed, weights, markers, labels, sizes)
    else:
        values, theirs = strip_labels(observed, known.axes)
        if theirs.wrapper and theirs.wrapper.name is None and values.shape[1] == sizes[1] == 1:
            theirs = replace(theirs, labels=(theirs.labels[0], labels[1]))  # the fit's one series
        types = _with_new_levels(known.axes, theirs)
        weights = align_companion(weights, observed, theirs, "weights")
        if labels[0] and has_default_index(observed) and len(observed) != sizes[0]:
            raise InputError(
                "The index of observed merely counts from 0, so it is unclear whether these rows "
                "are new. Give them their labels; to update known rows, name the index."
            )
        values, markers = without_markers(values, theirs.types, markers)
        raw = read_matrix(values, None, markers, weights=weights, may_be_empty=True)
        raw = _placed(raw, theirs, labels, sizes)
    return sort_and_merge(raw, "mean"), types


def read_new_graphs(
    graphs: Any,
    axis: int,
    n_fitted: int,
    n_known: int,
    labels: list[Labels | None],
    sizes: list[int],
) -> list[sparse.csr_array]:
    """Graphs on known and new nodes, one for each of the `n_fitted` if those were several."""
    listed = each_graph(graphs, GRAPH_NAMES[axis])
    if listed and n_fitted > 1 and len(listed) != n_fitted:
        raise InputError(
            f"The fit had a list of {n_fitted} graphs as {GRAPH_NAMES[axis]}, so fold_in needs one "
            "as long, in the same order. Put None for a graph that has no new edges."
        )
    return [
        sparse.csr_array((1, 1))
        if graph is None
        else _new_edges(graph, name, axis, n_known, labels, sizes)
        for name, graph in listed
    ]


def read_new_features(
    features: Any,
    axis: int,
    fitted: FeatureSchema | None,
    n_known: int,
    labels: list[Labels | None],
    sizes: list[int],
) -> tuple[FeatureTable, np.ndarray]:
    """The table, and the position of each of its rows. Those of known nodes are not used."""
    name, known, n_new = FEATURE_NAMES[axis], labels[axis], sizes[axis] - n_known
    if fitted is None:
        raise InputError(
            f"The fit had no {name}, so it cannot tell what they mean. Refit with them."
        )
    table = read_features(features, name, known, fitted)
    nodes, count = table.nodes, len(table)
    if isinstance(nodes, RowNumbers) and count <= n_known:  # they cannot number all the nodes
        nodes = None
    if (nodes := identify_nodes(nodes, known, name, part=True)) is not None:
        if known is None:
            places = node_positions(nodes, None, name)[1]
        else:
            labels[axis], places = _extended(known, nodes)
    elif known is not None and not count == n_new == 1:
        raise InputError(f"{name} needs the new nodes' labels, as its index or its first column.")
    elif n_new and count == sizes[axis]:
        places = np.arange(count)
    elif count < n_new:
        raise InputError(f"{name} has {count:,} rows, but there are {n_new:,} new nodes.")
    else:
        places = n_known + np.arange(count)
    sizes[axis] = _size_with(sizes[axis], places)
    return table, places


def _new_edges(
    graph: Any, name: str, axis: int, n_known: int, labels: list[Labels | None], sizes: list[int]
) -> sparse.csr_array:
    known, graph = labels[axis], on_host(graph)
    if _is_whole_graph(graph, n_known):
        weights, nodes = read_nodes(graph, name, refuse_distances=True)
        weights, nodes = for_each_variable(weights, nodes, known, name) or (weights, nodes)
        nodes = identify_nodes(nodes, known, name, part=True)
        if nodes is None:
            weights, sources, targets = _unlabelled_block(
                weights, known, n_known, sizes[axis], name
            )
        else:
            labels[axis], sources = node_positions(nodes, known, name)
            targets = sources
    elif is_frame(graph) and (known is not None or library_of(graph) == "pandas"):
        labels[axis], (weights, sources, targets) = _labelled_block(graph, known, n_known, name)
    else:
        weights, sources, targets = _unlabelled_block(graph, known, n_known, sizes[axis], name)
    size = sizes[axis] = _size_with(sizes[axis], sources, targets)
    check_size((sizes[0], sizes[1]))
    block = sparse.coo_array(weights, dtype=float)
    if block.nnz > NEARLY_COMPLETE * np.prod(block.shape) > N_STRONGEST:  # such as correlations
        block.data = block.data.clip(0)
    edges = sparse.coo_array((block.data, (sources[block.row], targets[block.col])), (size, size))
    # A whole graph was checked when it was read. Of blocks, only a square one has a diagonal.
    is_unchecked = sources is not targets and np.array_equal(sources, targets)
    return read_graph(edges, name, refuse_distances=is_unchecked)


def _listed_entries(
    observed: Any, weights: Any, markers: Any, labels: list[Labels | None], sizes: list[int]
) -> Observations:
    if is_frame(weights):
        raise InputError(
            "With (rows, cols, values), fold_in takes one weight per entry, not a frame."
        )
    weights = align_companion(weights, observed, Axes(), "weights")
    parts = list(observed)
    for axis, known in enumerate(labels):
        if known is not None:
            codes, distinct = factorize(parts[axis], f"observed[{axis}]")
            labels[axis], places = _extended(known, distinct)
            parts[axis] = places[codes]
            sizes[axis] = _size_with(sizes[axis], places)
    least = sizes[0], sizes[1]
    raw = read_matrix(tuple(parts), None, markers, least, weights, may_be_empty=True)
    sizes[:] = map(max, sizes, raw.shape)
    return raw


def _with_new_levels(known: Axes, theirs: Axes) -> tuple[ColumnType, ...]:
    types, ours, header = list(known.types), known.labels[1], theirs.labels[1]
    for position, own in enumerate(theirs.types):
        if own.labels is None:
            continue
        place = ours.find(header)[position] if ours and header else len(types)
        if place >= len(types):
            raise InputError(
                f"Column {theirs.example(1, position)!r} of observed is a new category, and "
                "fold_in adds only columns of numbers. Refit with it."
            )
        types[place] = own
    return tuple(types)


def _placed(
    raw: Observations, theirs: Axes, labels: list[Labels | None], sizes: list[int]
) -> Observations:
    """The entries of a matrix with these labels, at their final positions."""
    # Beside a side with labels, unlabelled rows are new ones, and unlabelled columns the known.
    corner = (sizes[0], 0) if any(labels) else _block_position(raw.shape, (sizes[0], sizes[1]))
    index = []
    for axis, (known, given) in enumerate(zip(labels, theirs.labels, strict=True)):
        if known is None:
            places = corner[axis] + np.arange(raw.shape[axis], dtype=np.int32)
        elif given is None:
            raise InputError(
                "This fit has labels, so observed must too: a frame, or (rows, cols, values)."
            )
        else:
            labels[axis], places = _extended(known, given)
        index.append(places[raw.index(axis)])
        sizes[axis] = _size_with(sizes[axis], places)
    return replace(raw, rows=index[0], cols=index[1], shape=(sizes[0], sizes[1]))


def _size_with(size: int, *places: np.ndarray) -> int:
    """The size of a side that must hold these positions too."""
    return max(size, *(int(part.max(initial=0)) + 1 for part in places))


def _extended(known: Labels, given: Labels) -> tuple[Labels, np.ndarray]:
    labels, places = known.extended(given)
    if (places >= len(known)).all() and (mix_up := known.mix_up(given)):
        raise InputError(f"None of these labels is known, but some nearly are.{mix_up}")
    return labels, places


def _block_position(block: tuple[int, int], known: tuple[int, int]) -> tuple[int, int]:
    """Where an unlabelled matrix goes: below the known one, beside it, or over it."""
    if block[1] == known[1] and block[0] != known[0]:
        return known[0], 0
    if block[0] == known[0] and block[1] != known[1]:
        return 0, known[1]
    if block[0] > known[0] and block[1] > known[1]:
        return 0, 0
    raise InputError(
        f"observed has shape {block}, which does not say where it goes in a fit of shape {known}. "
        f"New rows need {known[1]:,} columns and new columns {known[0]:,} rows; for anything "
        "else, pass (rows, cols, values)."
    )


def _is_whole_graph(graph: Any, n_known: int) -> bool:
    """Whether its rows and columns are the same nodes, and it may say which they are."""
    if isinstance(graph, LabelledGraph | NumberedGraph) or library_of(graph) == "networkx":
        return True
    return is_frame(graph) and has_default_index(graph) and len(graph) == graph.shape[1] > n_known


def _labelled_block(
    frame: Any, known: Labels | None, n_known: int, name: str
) -> tuple[Labels | None, Block]:
    """A frame with a row for each new node and a column for each neighbour, and all the labels."""
    weights, starts, ends = read_frame(frame, name)
    if starts is None or not weights.size:
        raise InputError(f"{name} needs the new nodes' labels, in its first column.")
    if known is None and has_default_index(frame):
        sources = n_known + np.arange(len(starts))
    elif known is None:
        sources = node_positions(starts, None, name)[1]
    else:
        places = known.find(starts)
        if has_default_index(frame) and not ((n_known <= places) & (places < len(known))).all():
            raise InputError(
                f"The index of {name} merely counts from 0, so it is unclear which nodes its rows "
                "are. Give them their labels; if those numbers are the labels, name the index."
            )
        known, sources = known.extended(starts)
    known, targets = node_positions(ends, known, name)
    return known, (weights, sources, targets)


def _unlabelled_block(
    graph: Any, known: Labels | None, n_known: int, size: int, name: str
) -> Block:
    """An array of shape (n_new, n_known) or, for a fit without labels, a graph on all nodes."""
    weights = real_matrix(graph, name)
    height, width = weights.shape if weights.ndim == 2 else (0, 0)
    if known is None and height == width > n_known:
        return weights, np.arange(height), np.arange(width)
    if width != n_known or (known is not None and height != size - n_known):
        raise InputError(
            f"{name} has shape {weights.shape}. It must be a labelled graph, or have a row for "
            f"each new node and a column for each of the {n_known:,} known ones."
        )
    if known is not None and height > 1:
        raise InputError(f"{name} needs labels, as the order of the new nodes would be a guess.")
    return weights, n_known + np.arange(height), np.arange(width)
