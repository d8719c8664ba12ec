"""How much less is known of an empty node, the further it lies from those with entries."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fastgmc.core.clock import lags_within
from fastgmc.core.sides import SideInformation, Sides
from fastgmc.model.factors import Model
from fastgmc.model.prior import RowSpace

MAX_PAIRS = 5000  # of nodes, that are compared at each distance


def variances_of_empty(model: Model, axis: int, is_empty: np.ndarray, sides: Sides) -> np.ndarray:
    """An `Embedding.variance` for the rows (axis 0) or the columns of a model that has a scale."""
    assert model.scale
    if not is_empty.any():
        return np.zeros(len(is_empty))
    space = RowSpace(model.transposed() if axis else model)
    sizes, axes = np.linalg.eigh(space.metric)
    signals = space.points(np.arange(len(is_empty))) @ (axes * np.sqrt(sizes.clip(0)))
    return model.variety(axis, model.scale) * unexplained(sides[axis], ~is_empty, signals)


def unexplained(side: SideInformation, known: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """For each node, the share of the signals' variance that the `known` nodes leave open.

    `signals`, of shape (n, k), show how fast nodes come to differ. A known node gets 0.
    """
    shares = 1.0 * ~known
    if known.all() or known.sum() < 3 or side.graph is None or not side.n_edges:
        return shares
    variance = 2 * signals[known].var(axis=0).sum()

    def difference(first: np.ndarray, second: np.ndarray) -> float:
        kept = slice(None, None, 1 + len(first) // MAX_PAIRS)
        squares = np.sum((signals[first[kept]] - signals[second[kept]]) ** 2, axis=1)
        return min(float(squares.mean() / variance), 1.0) if variance and len(first) else 1.0

    if side.clock is None:  # likeness fades by the same factor with each hop
        edges = side.graph[known][:, known].tocoo()
        nodes = np.flatnonzero(known)
        likeness = 1 - difference(nodes[edges.row], nodes[edges.col])
        hops = dijkstra(side.graph, indices=nodes, unweighted=True, min_only=True)
        return np.where(np.isinf(hops), shares, 1 - likeness ** (2 * np.minimum(hops, 1e9)))

    times = side.clock.times
    steps = np.flatnonzero(known)[np.argsort(times[known], kind="stable")]
    lags, spans = lags_within(times[steps])
    differences = np.maximum.accumulate([difference(steps[lag:], steps[:-lag]) for lag in lags])
    # This holds exactly for a random walk, and for a drift that returns to its mean.
    distances = 2 * distances_in_time(times, times[steps])
    return np.interp(distances, [0, *spans], [0, *differences]) * ~known


def distances_in_time(times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """To the ascending `known` times. Between two, it is as of resistors in parallel."""
    ends, after = np.concatenate([[-np.inf], known, [np.inf]]), known.searchsorted(times) + 1
    with np.errstate(divide="ignore"):
        return 1 / (1 / (times - ends[after - 1]) + 1 / (ends[after] - times))
