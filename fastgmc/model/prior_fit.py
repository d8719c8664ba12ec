"""Read a `NodePrior` off a fitted model's factors.

A posterior mean does not keep the chain's components, and the other methods have no prior.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.entries import EntrySet, Observations
from fastgmc.core.features import NodeFeatures
from fastgmc.core.sides import SideInformation
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.components import without_negative_part
from fastgmc.linalg.coupling import Coupling, neighbourhoods
from fastgmc.linalg.ridge import ridge_regression
from fastgmc.model.attributes import Attributes
from fastgmc.model.factors import Model
from fastgmc.model.features import FeatureBlock, learn_features
from fastgmc.model.prior import (
    UNLINKED,
    AttributePrior,
    NodePrior,
    RowSpace,
    given_prior,
    joint_axes,
    pattern_features,
)
from fastgmc.model.timeline import Timeline

MAX_NODES, MAX_ENTRIES = 20_000, 2_000_000  # to learn from; more would not change the weights
LEAST_DEPARTURE = 0.2  # of the variance of a node with no neighbours
LEAST_INNOVATION = 0.1  # of the mean one, in any direction, as estimates are smoother than truth
FEWEST_STEPS = 16  # with entries, to learn how they go on
LEAST_LEFT = 0.01  # of that variance, by its features, so that entries can still move it


def learn_prior(
    host: CpuBackend, model: Model, data: EntrySet, axis: int, side: SideInformation
) -> NodePrior:
    """Of the rows (axis 0) or the columns. Entries that will not be kept give no features."""
    space, is_informed = RowSpace(model.transposed() if axis else model), data.counts(axis) > 0
    prior = _timeless_prior(host, model, data, axis, side)
    if side.clock is None or is_informed.sum() < FEWEST_STEPS:
        return prior
    points = space.points(np.arange(side.size))
    timeline = Timeline.learn(side.clock, is_informed, points, space.metric)
    if prior.attributes or model.cells:  # which are tied to the prior's axes
        return replace(prior, timeline=timeline)
    # Neighbours in time differ by the cycles too, but those are foreseen.
    linked = timeline.innovations(points)
    usual = np.vdot(linked, space.metric) / len(linked)
    linked += LEAST_INNOVATION * usual * np.linalg.pinv(space.metric, 1e-6, hermitian=True)
    root, narrowing = joint_axes(prior.root @ prior.root.T + linked, linked)
    prior = replace(prior, blocks=(), coefficients=prior.coefficients[:0], timeline=timeline)
    prior = replace(prior, root=root, narrowing=narrowing)
    breadths = prior.breadths_with(space.rows.variance, space.metric).clip(1)
    return replace(prior, breadths=breadths)


def _timeless_prior(
    host: CpuBackend, model: Model, data: EntrySet, axis: int, side: SideInformation
) -> NodePrior:
    """A node's own features come first, as a new node has little else.

    Its pattern of entries, and then its neighbours, explain what they leave.
    """
    space, counts = RowSpace(model.transposed() if axis else model), data.counts(axis)
    known = np.flatnonzero(counts)
    known = known[:: 1 + max(len(known) // MAX_NODES, len(data) // MAX_ENTRIES)]
    points = space.points(known)
    total = _covariance(points)
    size = max(np.vdot(total, space.metric), 1e-12)
    described = side.features and _Described(side.features, counts, known, points, space.metric)
    by_features = described.explained if described else np.zeros(total.shape)
    shares = {"features": np.vdot(by_features, space.metric) / size} if described else {}
    if model.cells and axis == 0:
        prior = replace(given_prior(model.cells.prior, len(model.rows)), shares=_plain(shares))
        return described.added_to(prior) if described else prior

    kept = data if isinstance(data, Observations) else Observations.empty(data.shape)

    def less_features(nodes: np.ndarray) -> np.ndarray:
        return space.points(nodes) - (described.means(nodes) if described else 0)

    pattern, rest = kept.pattern_of(known, axis), less_features(known)
    blocks = _learn_blocks(host, pattern)
    features = pattern_features(blocks, pattern)
    coefficients = ridge_regression(features, rest, space.metric).coefficients
    residuals = rest - features @ coefficients

    # The known nodes are estimates, shrunk towards the mean. Their variance is the part lost.
    lost, optimism = space.rows.variance[known].mean(), described.optimism if described else 1.0
    alone = optimism * _covariance(residuals)
    left_over = np.vdot(alone, space.metric) / size
    if blocks:
        shares[" and ".join(block.name for block in blocks)] = 1 - left_over - sum(shares.values())

    coupling, linked, has_edges = Coupling.trusting(), alone / 2, np.zeros(len(counts), bool)
    if (graph := side.prepared().graph) is not None:
        met = np.unique(graph[known].indices)
        met = met[counts[met] > 0]
        around = (
            less_features(met) - pattern_features(blocks, kept.pattern_of(met, axis)) @ coefficients
        )
        edges, has_edges = graph[known][:, met], np.diff(graph.indptr) > 0
        if edges.nnz:
            coupling = Coupling.learn(edges, residuals, around, space.metric)
            departures = residuals - coupling.means(edges, around)
            linked = optimism * _covariance(departures[np.diff(edges.indptr) > 0])
            if described:
                described.learn_nearby(edges, met)
        shares["graph"] = left_over - np.vdot(linked, space.metric) / size if edges.nnz else 0.0

    if not lost:  # the method has no posterior, and its smoothing hides how far neighbours differ
        linked = linked + LEAST_DEPARTURE * alone
    usual = max(np.vdot(linked, space.metric), 1e-12)
    broad = alone + by_features + total * (lost / size)
    # A few nodes that happen to have one level do not show that the next will have it.
    level = np.zeros(total.shape)
    level[0, 0] = (1 + model.variety(1 - axis, model.scale or 1.0)) / len(known) ** 2
    root, narrowing = joint_axes(broad + level, linked * (1 + lost / usual) + level)
    breadths = np.where(has_edges, 1.0, UNLINKED)
    # The method knows how much variance the graph leaves about a node that has no entries.
    empty = has_edges & (counts == 0)
    breadths[empty] = space.rows.variance[empty] / (usual + lost)
    prior = NodePrior(blocks, coefficients, root, coupling, narrowing, breadths, _plain(shares))
    return described.added_to(prior) if described else prior


class _Described:
    """The regression of the `known` nodes' points on their own features."""

    def __init__(
        self,
        features: NodeFeatures,
        counts: np.ndarray,
        known: np.ndarray,
        points: np.ndarray,
        metric: np.ndarray,
    ) -> None:
        self.features, self.known, self.metric = features, known, metric
        self.regressors = Attributes.learn(features, counts)
        design = self.regressors(features.taking(known))
        # Fuller nodes are better known, and more like those that will be asked about.
        self.own, self.optimism = ridge_regression(design, points, metric, np.sqrt(counts[known]))
        self.nearby = np.zeros(self.own.shape)
        left = self.optimism * _covariance(points - design @ self.own)
        self.explained = without_negative_part(_covariance(points) - left)

    def means(self, nodes: np.ndarray) -> np.ndarray:
        return self.regressors(self.features.taking(nodes)) @ self.own

    def learn_nearby(self, edges: sparse.csr_array, met: np.ndarray) -> None:
        """From the known nodes' `edges` to the nodes `met`."""
        averages, counts = neighbourhoods(edges)
        design = self.regressors(self.features.taking(self.known[counts > 0]))
        targets = (averages @ self.means(met))[counts > 0]
        self.nearby = ridge_regression(design, targets, self.metric).coefficients

    def added_to(self, prior: NodePrior) -> NodePrior:
        whiten = np.linalg.pinv(prior.root, 1e-6)
        narrowing = np.clip(1 - np.sum((whiten @ self.explained) * whiten, axis=1), LEAST_LEFT, 1)
        learned = self.regressors, self.own, self.nearby, narrowing, self.features.presence
        return replace(prior, attributes=AttributePrior(*learned))


def _plain(shares: dict[str, Any]) -> dict[str, float]:
    return {name: float(share) for name, share in shares.items()}


def _learn_blocks(host: CpuBackend, pattern: sparse.csr_array) -> tuple[FeatureBlock, ...]:
    if not pattern.nnz:
        return ()
    rows, cols = (index.astype(np.int32) for index in pattern.nonzero())
    entries = Observations(rows, cols, np.ones(len(rows)), pattern.shape)
    return learn_features(host.at_precision(np.float32), entries, 0, np.random.default_rng(0))


def _covariance(centred: np.ndarray) -> np.ndarray:
    return centred.T @ centred / len(centred)
