"""What a node is like before its values are seen, in the basis of a fitted model's factors.

It has the form of the sampler's prior: a linear function of the node's features, plus a
residual that leans towards those of its neighbours. It holds no values, edges or
features, so it is safe to save.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from fastgmc.core.features import NodeFeatures
from fastgmc.linalg.coupling import Coupling
from fastgmc.model.attributes import Attributes
from fastgmc.model.factors import Model
from fastgmc.model.features import FeatureBlock
from fastgmc.model.timeline import Timeline

UNLINKED = 1e6  # the breadth of a node with no neighbours, at which nothing is narrowed
BREADTHS = np.geomspace(0.1, UNLINKED, 70)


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
class AttributePrior:
    """What a node's own features add to a `NodePrior`.

    Attributes
    ----------
    regressors : Attributes
    own, nearby : ndarrays of shape (n_regressors, 1 + rank)
        From those to the node's mean; and to the average of its neighbours' means, which their
        own features cannot give, as they are not kept.
    narrowing : ndarray of shape (1 + rank,)
        Along each column of the prior's root, the share of the variance that they leave.
    presence : ndarray of shape (n_nodes,)
        The share of them that each node had.
    """

    regressors: Attributes
    own: np.ndarray
    nearby: np.ndarray
    narrowing: np.ndarray
    presence: np.ndarray

    def means(self, features: NodeFeatures, pulls: np.ndarray) -> np.ndarray:
        """For nodes that also take on these shares of their neighbours' average."""
        regressors = self.regressors(features)
        return regressors @ self.own - pulls[:, None] * (regressors @ self.nearby)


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
    attributes : AttributePrior or None
    timeline : Timeline or None
    """

    blocks: tuple[FeatureBlock, ...]
    coefficients: np.ndarray
    root: np.ndarray
    coupling: Coupling
    narrowing: np.ndarray
    breadths: np.ndarray
    shares: dict[str, float]
    attributes: AttributePrior | None = None
    timeline: Timeline | None = None

    def means(self, pattern: sparse.csr_array) -> np.ndarray:
        """Of nodes that have these entries: shape (len(pattern), 1 + rank)."""
        return pattern_features(self.blocks, pattern) @ self.coefficients

    def variances(self, nodes: np.ndarray) -> np.ndarray:
        """Along the columns of `root`, for these nodes: shape (len(nodes), 1 + rank)."""
        variances = np.clip(np.outer(self.breadths[nodes], self.narrowing), 1 / UNLINKED, 1)
        if self.attributes is None:
            return variances
        explained = np.outer(self.attributes.presence[nodes], 1 - self.attributes.narrowing)
        return np.minimum(variances, 1 - explained)

    def breadths_with(self, variances: np.ndarray, metric: np.ndarray) -> np.ndarray:
        """Those at which nodes have these variances, under the metric of their `RowSpace`."""
        weights = np.sum(self.root * (metric @ self.root), axis=0)
        totals = np.minimum(np.outer(BREADTHS, self.narrowing), 1) @ weights
        return np.interp(variances, totals, BREADTHS)


def given_prior(covariance: np.ndarray, n_nodes: int) -> NodePrior:
    """Of a method that has one. Edges that come later are trusted, and halve the variance."""
    root, narrowing = joint_axes(covariance, covariance / 2)
    no_features, breadths = np.empty((0, len(root))), np.full(n_nodes, UNLINKED)
    return NodePrior((), no_features, root, Coupling.trusting(), narrowing, breadths, {})


def pattern_features(blocks: tuple[FeatureBlock, ...], pattern: sparse.csr_array) -> np.ndarray:
    return np.hstack([np.empty((pattern.shape[0], 0)), *(x.of_new(pattern) for x in blocks)])


def joint_axes(broad: np.ndarray, narrow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R and d such that ``broad = R R^T`` and ``narrow = R diag(d) R^T``, with d at most 1."""
    values, vectors = linalg.eigh(broad)
    root = vectors * np.sqrt(np.maximum(values, 0))
    whiten = np.linalg.pinv(root, 1e-6)
    shares, rotation = linalg.eigh(whiten @ narrow @ whiten.T)
    return root @ rotation, shares.clip(1 / UNLINKED, 1)
