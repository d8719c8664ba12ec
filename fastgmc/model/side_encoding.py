"""From a side's graphs and features as given to one sparse graph and a few dense features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from fastgmc.core.entries import EntrySet, LocalEntries
from fastgmc.core.features import NodeFeatures
from fastgmc.core.graphs import weighted_sum
from fastgmc.core.sides import SideInformation
from fastgmc.core.similarities import is_similarity, strongest_edges_of
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.components import principal_axes
from fastgmc.model.cycles import Rhythm, find_rhythm
from fastgmc.model.relevance import Signatures

# Methods get as many features as keep them within these cells, and within these bounds.
FEATURE_CELLS, FEWEST_KEPT, MOST_KEPT = 10**7, 96, 512
MOST_COMBINED = 20_000  # features in the components, which a saved file holds; the rest are rarer


@dataclass(frozen=True)
class FeatureMap:
    """From d encoded features to k: those that are `picked`, then components of `others`.

    Attributes
    ----------
    picked, others : ndarrays of positions
    axes : float32 ndarray of shape (len(others), k - len(picked))
    centre : float32 ndarray of shape (k,)
    owners, relevance : ndarray of shape (k,)
        As in `NodeFeatures`.
    """

    picked: np.ndarray
    others: np.ndarray
    axes: np.ndarray
    centre: np.ndarray
    owners: np.ndarray
    relevance: np.ndarray

    @classmethod
    def learn(cls, given: NodeFeatures, signatures: Signatures) -> "FeatureMap":
        """Of too many features, a few may tell much by themselves, and the rest only together.

        One that is constant among the nodes with entries is dropped: nothing says what it means.
        """
        n, (scatters, shares) = len(given.presence), signatures.linear_shares(given.values)
        width = int(np.clip(FEATURE_CELLS // n, FEWEST_KEPT, MOST_KEPT))
        picked = np.flatnonzero(scatters)
        others, axes = picked[:0], np.empty((0, 0), np.float32)
        if (d := len(picked)) > width:
            best = np.argsort(-shares, kind="stable")[: width // 4]
            picked = np.sort(best[shares[best] * len(signatures.nodes) > 2 + 1.5 * np.log(d)])
            widest = np.argsort(-scatters, kind="stable")[: min(d, MOST_COMBINED)]
            others = np.setdiff1d(widest, picked)
            axes = principal_axes(given.values[:, others], min(width - len(picked), n))
        owners = np.unique(given.owners[picked], return_inverse=True)[1]
        # Components go in groups of doubling size, as the leading ones tend to matter most.
        groups = np.log2(1 + np.arange(axes.shape[1]) // 8).astype(int)
        owners = np.append(owners, owners.max(initial=-1) + 1 + groups)
        ones = np.ones(len(owners))
        plain = cls(picked, others, axes, np.zeros(len(owners), np.float32), owners, ones)
        if not len(owners):
            return plain
        mapped = plain(given).values
        centre = mapped[given.is_known].mean(axis=0, dtype=float).astype(np.float32)
        return replace(plain, centre=centre, relevance=signatures.relevance(mapped, owners))

    def __call__(self, given: NodeFeatures) -> NodeFeatures:
        own = given.values[:, self.picked]
        own = own.toarray() if sparse.issparse(own) else own
        values = np.hstack([own, given.values[:, self.others] @ self.axes], dtype=np.float32)
        values -= self.centre
        values[~given.is_known] = 0
        return NodeFeatures(values, self._presence(given), self.owners, self.relevance)

    def _presence(self, given: NodeFeatures) -> np.ndarray:
        """Unless there are components, each of the caller's features counts by its relevance."""
        if len(self.others):
            return given.presence
        weights = np.zeros(given.gaps.shape[1])
        np.maximum.at(weights, given.owners[self.picked], self.relevance)
        return given.is_known * np.maximum(1 - given.gaps @ weights / weights.sum(), 1e-3)


@dataclass(frozen=True)
class SideEncoding:
    """What was learned of one side's graphs and features. It holds neither.

    Attributes
    ----------
    graph_weights : ndarray
        One for each graph, as far as it has clearly told of the entries. Empty for a single
        sparse graph, which each method weighs for itself.
    graph_units : ndarray
        The mean degree of each, once it is sparse.
    are_whole : tuple of bool
        Whether each was a similarity matrix.
    features : FeatureMap or None
        None if there are none that tell anything.
    rhythm : Rhythm
    """

    graph_weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    graph_units: np.ndarray = field(default_factory=lambda: np.empty(0))
    are_whole: tuple[bool, ...] = ()
    features: FeatureMap | None = None
    rhythm: Rhythm = field(default_factory=Rhythm)

    @classmethod
    def learn(
        cls, host: CpuBackend, data: EntrySet, axis: int, side: SideInformation
    ) -> "SideEncoding":
        is_searched = isinstance(data, LocalEntries)
        rhythm = find_rhythm(data, axis, side.clock) if side.clock and is_searched else Rhythm()
        return replace(cls._of_graphs_and_features(host, data, axis, side), rhythm=rhythm)

    @classmethod
    def _of_graphs_and_features(
        cls, host: CpuBackend, data: EntrySet, axis: int, side: SideInformation
    ) -> "SideEncoding":
        has_choice = len(side.sources) > 1 or any(map(is_similarity, side.sources))
        if not (has_choice or side.features):
            return cls()
        signatures = Signatures.of(host, data, axis)
        learned = cls.of_graphs(signatures, side.sources) if has_choice else cls()
        if (
            side.features
            and (mapping := FeatureMap.learn(side.features, signatures)).relevance.any()
        ):
            return replace(learned, features=mapping)
        return learned

    @classmethod
    def of_graphs(
        cls, signatures: Signatures, graphs: Sequence[sparse.csr_array]
    ) -> "SideEncoding":
        thinned = [strongest_edges_of(graph) for graph in graphs]
        degrees = [np.sum(x.data / max(np.count_nonzero(np.diff(x.indptr)), 1)) for x in thinned]
        units, are_whole = np.array([x or 1.0 for x in degrees]), tuple(map(is_similarity, graphs))
        return cls(signatures.graph_weights(thinned), units, are_whole)

    @property
    def graph_shares(self) -> np.ndarray:
        """Of each graph in the mixture. If none is clearly of use, they are alike."""
        weights = self.graph_weights + (not self.graph_weights.any())
        return weights / weights.sum() if len(weights) else weights

    def mixed(self, graphs: Sequence[sparse.csr_array], first: int = 0) -> sparse.csr_array | None:
        """One sparse graph, from the edges of the nodes from `first` on."""
        are_whole = self.are_whole if len(self.are_whole) == len(graphs) else [False] * len(graphs)
        thinned = [
            strongest_edges_of(x, first, whole) for x, whole in zip(graphs, are_whole, strict=True)
        ]
        if len(self.graph_weights) < 2:
            return weighted_sum(thinned, np.ones(len(thinned)))
        return weighted_sum(thinned, self.graph_shares / self.graph_units) if thinned else None

    def standard(self, side: SideInformation) -> SideInformation:
        """As methods get it. Where some graphs are clearly of use, the others are dropped."""
        if side.clock:
            cycles, is_local = self.rhythm
            clock = replace(side.clock, times=side.clock.read(is_local), shifts=None, cycles=cycles)
            side = replace(side, clock=clock)
        features = self.features(side.features) if self.features and side.features else None
        if not (len(self.graph_weights) and side.sources):
            return side if side.features is None else replace(side, features=features)
        sources = tuple(
            x for x, share in zip(side.sources, self.graph_shares, strict=True) if share
        )
        return replace(
            side,
            graph=self.mixed(side.sources) if len(side.sources) > 1 else side.graph,
            sources=sources,
            features=features,
            has_similarity=bool(self.graph_weights.any()) and any(map(is_similarity, sources)),
        )
