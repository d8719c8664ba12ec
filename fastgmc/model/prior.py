"""What a node is like before its values are seen, in the basis of a fitted model's factors.

It has the form of the sampler's prior: a linear function of the node's features, plus a
residual that leans towards those of its neighbours. The weights are read off the fitted
factors, because a posterior mean does not keep the chain's components, and the other methods
have no prior. They hold no values and no edges, so they are safe to save.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.coupling import Coupling
from fastgmc.model.factors import Model
from fastgmc.model.features import FeatureBlock, learn_features

MAX_NODES, MAX_ENTRIES = 20_000, 2_000_000  # to learn from; more would not change the weights
UNLINKED = 1e6  # the breadth of a node with no neighbours, at which nothing is narrowed
LEAST_DEPARTURE = 0.2  # of the variance of a node with no neighbours
PENALTIES = np.logspace(-4, 3, 15)  # of the ridge regression, against its largest eigenvalue


class RowSpace:
    """A model's rows as points, in units of its scale, so that any size of value is safe.

    A row's latent means move by ``scale * design @ move`` when its point moves by `move`.

    Attributes
    ----------
    design : ndarray of shape (n, 1 + rank)
    metric : ndarray of shape (1 + rank, 1 + rank)
        ``move @ metric @ move`` is the mean squared change over the columns.
    """

    def __init__(self, model: Model) -> None:
        assert model.scale
        self.rows, self.centre = model.rows, model.rows.average(model.rows.vectors)
        width = self.rows.vectors.shape[1]
        self.free = np.delete(np.arange(width), 1 - self.rows.offset_column)  # all but the ones
        self.units = np.append(model.scale, np.full(width - 2, np.sqrt(model.scale)))
        self.design = model.cols.vectors[:, self.free] * (self.units / model.scale)
        self.metric = self.design.T @ self.design / len(self.design)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Shape (len(rows), 1 + rank), with the average row at the origin."""
        return (self.rows.vectors[rows] - self.centre)[:, self.free] / self.units

    def move(self, rows: np.ndarray, moves: np.ndarray) -> None:
        """Change the model's own vectors."""
        self.rows.vectors[np.ix_(rows, self.free)] += moves * self.units


@dataclass(frozen=True)
class NodePrior:
    """Of the rows, or of the columns, as points of a `RowSpace`.

    Attributes
    ----------
    blocks : tuple of FeatureBlock
    coefficients : ndarray of shape (n_features, 1 + rank)
        From the blocks' features to the node's mean.
    root : ndarray of shape (1 + rank, 1 + rank)
        A square root of the residual's covariance, for a node with no neighbours.
    coupling : Coupling
    narrowing : ndarray of shape (1 + rank,)
        Along each column of `root`, the share of the variance that neighbours usually leave.
    breadths : ndarray of shape (n_nodes,)
        For each node, how many times that share its own neighbours leave.
    shares : dict
        How much of the nodes' variance each block, and the graph, explains.
    """

    blocks: tuple[FeatureBlock, ...]
    coefficients: np.ndarray
    root: np.ndarray
    coupling: Coupling
    narrowing: np.ndarray
    breadths: np.ndarray
    shares: dict[str, float]

    def means(self, pattern: sparse.csr_array) -> np.ndarray:
        """Of nodes that have these entries: shape (len(pattern), 1 + rank)."""
        return _features(self.blocks, pattern) @ self.coefficients

    def variances(self, breadths: np.ndarray) -> np.ndarray:
        """Along the columns of `root`, for nodes of these breadths: (len(breadths), 1 + rank)."""
        return np.clip(np.outer(breadths, self.narrowing), 1 / UNLINKED, 1)


def learn_prior(
    host: CpuBackend, model: Model, data: EntrySet, axis: int, graph: sparse.csr_array | None
) -> NodePrior:
    """Of the rows (axis 0) or the columns. Entries that will not be kept give no features."""
    if model.cells and axis == 0:
        return given_prior(model.cells.prior, len(model.rows))
    space, counts = RowSpace(model.transposed() if axis else model), data.counts(axis)
    known = np.flatnonzero(counts)
    known = known[:: 1 + max(len(known) // MAX_NODES, len(data) // MAX_ENTRIES)]
    kept = data if isinstance(data, Observations) else Observations.empty(data.shape)
    points, pattern = space.points(known), kept.pattern_of(known, axis)
    blocks = _learn_blocks(host, pattern)
    features = _features(blocks, pattern)
    coefficients = _ridge_regression(features, points, space.metric)
    residuals = points - features @ coefficients

    # The known nodes are estimates, shrunk towards the mean. Their variance is the part lost.
    total = _covariance(points)
    size = max(np.vdot(total, space.metric), 1e-12)
    lost = space.rows.variance[known].mean()
    alone, left_over = _covariance(residuals), np.vdot(_covariance(residuals), space.metric) / size
    shares = {" and ".join(block.name for block in blocks): 1 - left_over} if blocks else {}

    coupling, linked, has_edges = Coupling.trusting(), alone / 2, np.zeros(len(counts), bool)
    if graph is not None and graph.nnz:
        met = np.unique(graph[known].indices)
        met = met[counts[met] > 0]
        around = space.points(met) - _features(blocks, kept.pattern_of(met, axis)) @ coefficients
        edges, has_edges = graph[known][:, met], np.diff(graph.indptr) > 0
        if edges.nnz:
            coupling = Coupling.learn(edges, residuals, around, space.metric)
            departures = residuals - coupling.means(edges, around)
            linked = _covariance(departures[np.diff(edges.indptr) > 0])
        shares["graph"] = left_over - np.vdot(linked, space.metric) / size if edges.nnz else 0.0

    if not lost:  # the method has no posterior, and its smoothing hides how far neighbours differ
        linked = linked + LEAST_DEPARTURE * alone
    usual = max(np.vdot(linked, space.metric), 1e-12)
    root, narrowing = _joint_axes(alone + total * (lost / size), linked * (1 + lost / usual))
    breadths = np.where(has_edges, 1.0, UNLINKED)
    # The method knows how much variance the graph leaves about a node that has no entries.
    empty = has_edges & (counts == 0)
    breadths[empty] = space.rows.variance[empty] / (usual + lost)
    shares = {name: float(share) for name, share in shares.items()}
    return NodePrior(blocks, coefficients, root, coupling, narrowing, breadths, shares)


def given_prior(covariance: np.ndarray, n_nodes: int) -> NodePrior:
    """Of a method that has one. Edges that come later are trusted, and halve the variance."""
    root, narrowing = _joint_axes(covariance, covariance / 2)
    no_features, breadths = np.empty((0, len(root))), np.full(n_nodes, UNLINKED)
    return NodePrior((), no_features, root, Coupling.trusting(), narrowing, breadths, {})


def _learn_blocks(host: CpuBackend, pattern: sparse.csr_array) -> tuple[FeatureBlock, ...]:
    if not pattern.nnz:
        return ()
    rows, cols = (index.astype(np.int32) for index in pattern.nonzero())
    entries = Observations(rows, cols, np.ones(len(rows)), pattern.shape)
    return learn_features(host.at_precision(np.float32), entries, 0, np.random.default_rng(0))


def _features(blocks: tuple[FeatureBlock, ...], pattern: sparse.csr_array) -> np.ndarray:
    return np.hstack([np.empty((pattern.shape[0], 0)), *(x.of_new(pattern) for x in blocks)])


def _ridge_regression(x: np.ndarray, y: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """From x (n, d) to y (n, k), with the penalty that generalised cross-validation prefers."""
    if not x.shape[1]:
        return np.empty((0, y.shape[1]))
    u, s, vt = linalg.svd(x, full_matrices=False)
    projected = u.T @ y
    explained, total = np.einsum("ij,ij->i", projected @ metric, projected), np.vdot(y @ metric, y)
    kept = s**2 / (s**2 + (s[0] ** 2 + 1e-30) * PENALTIES[:, None])
    freedom = np.maximum(len(x) - 1 - kept.sum(axis=1), 1e-9)
    errors = (total - (kept * (2 - kept)) @ explained) / freedom**2
    return vt.T @ (projected * (kept[errors.argmin()] / np.maximum(s, 1e-30))[:, None])


def _covariance(centred: np.ndarray) -> np.ndarray:
    return centred.T @ centred / len(centred)


def _joint_axes(broad: np.ndarray, narrow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R and d such that ``broad = R R^T`` and ``narrow = R diag(d) R^T``, with d at most 1."""
    values, vectors = linalg.eigh(broad)
    root = vectors * np.sqrt(np.maximum(values, 0))
    whiten = np.linalg.pinv(root, 1e-6)
    shares, rotation = linalg.eigh(whiten @ narrow @ whiten.T)
    return root @ rotation, shares.clip(1 / UNLINKED, 1)
