"""Graphs whose nodes have labels, and their alignment with the labels of a matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.graphs import LabelledGraph, NumberedGraph, named_periods
from fastgmc.core.labels import Labels, RowNumbers
from fastgmc.errors import InputError
from fastgmc.inputs.adjacency import read_graph
from fastgmc.inputs.checks import library_of, positions, real_array
from fastgmc.inputs.frames import has_default_index, index_labels, is_frame, read_frame
from fastgmc.inputs.labels import distinct_labels
from fastgmc.inputs.ordering import last_of_each
from fastgmc.inputs.wrappers import as_pandas


def with_labels(
    adjacency: sparse.csr_array, nodes: Labels | None
) -> sparse.csr_array | LabelledGraph:
    """What a builder returns: a graph of shape (n, n) that keeps what is known of its nodes."""
    if nodes is None:
        return adjacency
    if isinstance(nodes, RowNumbers):
        numbered = NumberedGraph(adjacency)
        numbered.aliases, numbered.periods = nodes.aliases, named_periods(adjacency)
        return numbered
    return LabelledGraph(adjacency, nodes)


def split_nodes(data: Any, name: str, square: bool = False) -> tuple[Any, Labels | None]:
    """The numbers of a table with a row per node, shape (n, d), and the nodes' labels, if any.

    With `square`, the columns are nodes too, and are put in the order of the rows.
    """
    data = as_pandas(data, name)
    if isinstance(data, NumberedGraph):
        return sparse.csr_array(data), RowNumbers.of(data.shape[0], data.aliases)
    if not is_frame(data):
        return data, index_labels(data, name)
    values, nodes, header = read_frame(data, name)
    if has_default_index(data):
        nodes = RowNumbers.of(len(data))
    if not square or len(values) != len(header):
        return values, nodes
    if nodes is None or (has_default_index(data) and header.values.dtype == object):
        return values, header
    if has_default_index(data) and not _within(header, len(header)):
        return values, RowNumbers.of(len(data), aliases=header)
    # A frame read from CSV has text in its header, whatever its index holds.
    column_of = {str(label): column for column, label in enumerate(header.values)}
    order = [column_of.get(str(label)) for label in nodes.values]
    if None not in order:
        return values[:, np.array(order, int)], nodes
    if any(column is not None for column in order):
        raise InputError(f"The rows and the columns of {name} must have the same labels.")
    return values, nodes


def read_nodes(
    graph: Any, name: str, refuse_distances: bool = False
) -> tuple[sparse.csr_array, Labels | None]:
    """Any accepted graph, as its adjacency matrix, shape (n, n), and its n nodes' labels."""
    if isinstance(graph, LabelledGraph):
        adjacency = read_graph(graph.adjacency, name)
        if not isinstance(graph.nodes, Labels) or len(graph.nodes) != adjacency.shape[0]:
            raise InputError(f"{name} does not have one label per node. Build it with from_edges.")
        return adjacency, graph.nodes
    if library_of(graph) == "networkx":
        return _networkx_edges(graph, name), distinct_labels(list(graph), name)
    values, nodes = split_nodes(graph, name, square=True)
    return read_graph(values, name, refuse_distances), nodes


def identify_nodes(
    nodes: Labels | None,
    labels: Labels | None,
    name: str,
    *,
    long: bool = False,
    part: bool = False,
) -> Labels | None:
    """The labels by which a graph meets one side of a matrix, or None if it goes by position.

    Only `RowNumbers` need a decision. They are labels where the matrix's own are row numbers of
    the same frame. Where those could as well be something else, this raises.

    Parameters
    ----------
    nodes, labels : Labels or None
        The graph's, and the matrix's.
    long : bool
        Whether `labels` come from a column of (rows, cols, values), and so are ids.
    part : bool
        Whether the graph is expected to have more nodes than the matrix has so far.
    """
    if not isinstance(nodes, RowNumbers):
        return nodes
    if labels is None:
        return None
    are_numbers = _within(labels, len(nodes))
    aliases = nodes.aliases
    if aliases is not None and (aliases.find(labels) < len(aliases)).all():
        same_column = aliases.names == labels.names != (None,)
        if same_column or not are_numbers:
            return aliases
    if not are_numbers:
        outside = int(nodes.find(labels).argmax())
        cause = f"has labels such as {labels.example(outside)!r}"
    elif len(labels) == len(nodes):
        return nodes
    elif (long or labels.names != (None,)) and np.ptp(labels.values) < len(nodes) - 1:
        cause = (
            f"has ids from {labels.values.min()} to {labels.values.max()}, "
            "which may count something else"
        )
    elif not long and not part and labels.values.max() == len(labels) - 1:
        cause = (
            f"is numbered 0 to {len(labels) - 1}, as if it were renumbered or the graphs swapped"
        )
    else:
        return nodes
    raise InputError(
        f"{name} comes from a frame whose index merely counts from 0 to {len(nodes) - 1}, but "
        f"that side of the data {cause}, so pairing them would be a guess. Take it from a frame "
        "indexed by the data's labels, as with set_index. If the row numbers are those labels, "
        'say so with rename_axis("id"); if a wide frame has the same order, use to_numpy().'
    )


def node_positions(
    nodes: Labels, labels: Labels | None, name: str
) -> tuple[Labels | None, np.ndarray]:
    """The matrix's labels with the graph's extra ones added, and each node's position in them."""
    if labels is None:
        if nodes.values.dtype.kind not in "iuf":
            raise InputError(
                f"{name} has labels, such as {nodes.example()!r}, but that side of observed has "
                "none. Pass observed as a data frame that has them, in its index or its first "
                "column, or as columns (rows, cols, values)."
            )
        return None, positions(nodes.values, f"{name}, whose labels are positions here,")
    extended, places = labels.extended(nodes)
    if (places >= len(labels)).all():
        raise InputError(
            f"{name} has no label in common with that side of observed: its labels are like "
            f"{nodes.example()!r}, and the data's like {labels.example()!r}."
            + (labels.mix_up(nodes) or " Are the rows' and the columns' swapped?")
        )
    return extended, places


def strongest_edges(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, size: int, name: str
) -> sparse.csr_array:
    """A graph of shape (size, size) from arrays of shape (n_edges,). Of repeats, the heaviest."""
    if (weights < 0).any():
        raise InputError(
            f"{name} has negative weights, down to {np.nanmin(weights):g}. Drop those edges."
        )
    keys = starts.astype(np.int64) * size + ends
    order = np.lexsort((weights, keys))
    kept = order[last_of_each(keys[order])]
    edges = sparse.coo_array((weights[kept], (starts[kept], ends[kept])), (size, size))
    return read_graph(edges, name)


def _networkx_edges(graph: Any, name: str) -> sparse.csr_array:
    place = {node: position for position, node in enumerate(graph)}
    edges = [(place[a], place[b], weight) for a, b, weight in graph.edges(data="weight", default=1)]
    starts, ends, weights = real_array(edges, f"The weights of {name}").reshape(-1, 3).T
    return strongest_edges(starts.astype(int), ends.astype(int), weights, len(place), name)


def _within(labels: Labels, count: int) -> bool:
    """Whether all are whole numbers from 0 to ``count - 1``."""
    values = labels.values
    if values.dtype.kind not in "iuf":
        return False
    return bool(((values >= 0) & (values < count)).all() and (values % 1 == 0).all())
