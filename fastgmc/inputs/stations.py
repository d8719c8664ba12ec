"""A graph of stations, for lines that are labelled by a station and a variable."""

import numpy as np
from scipy import sparse

from fastgmc.core.labels import Labels, RowNumbers, labels_of, objects
from fastgmc.errors import InputError


def for_each_variable(
    graph: sparse.csr_array, nodes: Labels | None, labels: Labels | None, name: str
) -> tuple[sparse.csr_array, Labels] | None:
    """A copy of the graph for each variable, and its nodes. None unless `nodes` are stations.

    They are if `labels` have several levels and they are found in one. The rest is the variable.
    """
    if nodes is None or labels is None or len(labels.names) < 2 or isinstance(nodes, RowNumbers):
        return None
    if isinstance(nodes.values[0], tuple):
        return None
    lines = labels.values.tolist()
    parts = (labels_of(list(set(part))) for part in zip(*lines, strict=True))
    found = np.array([np.mean(nodes.find(part) < len(nodes)) for part in parts])
    if not found.any():
        return None
    levels = np.flatnonzero(found == found.max()).tolist()
    if nodes.names[0] is not None and nodes.names[0] in labels.names:
        levels = [labels.names.index(nodes.names[0])]
    if len(levels) > 1:
        raise InputError(
            f"The nodes of {name} are found in several levels of the data's labels. Give their "
            "index the name of the level that they are."
        )
    (level,) = levels
    variables = dict.fromkeys((line[:level], line[level + 1 :]) for line in lines)
    stations = nodes.values.tolist()
    copies = [(*before, station, *after) for before, after in variables for station in stations]
    return sparse.block_diag([graph] * len(variables), "csr"), Labels(objects(copies), labels.names)
