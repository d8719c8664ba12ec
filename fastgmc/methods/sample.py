"""A part of a large problem, on which options can be chosen in a fraction of the time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fastgmc.methods.job import Fit, Job, Stream

ENTRIES = 2_000_000
PER_NODE = 100  # entries that a node of the shorter side must keep, on average
PATCHES = 50


@dataclass(frozen=True)
class Sample:
    job: Job
    places: list[np.ndarray]
    """Where each row and column of the whole problem is here, or one past the end."""

    def lifted(self, fit: Fit) -> Fit:
        """A fit to the sample as one to the whole, in which the other nodes are average ones."""
        return replace(fit, model=fit.model.taking(*self.places), converged=False)


def sample_of(job: Job) -> Sample | None:
    """Some nodes of the longer side, with all their entries. None if that would save little."""
    data = job.data
    filled = [int(np.count_nonzero(data.counts(axis))) for axis in (0, 1)]
    axis, wanted = int(filled[1] > filled[0]), max(ENTRIES, PER_NODE * min(filled))
    if len(data) < 2 * wanted:
        return None
    graphs, counts = list(job.graphs), data.counts(axis)
    order = _in_patches(graph := graphs[axis], len(counts), job.rng(Stream.SAMPLE))
    kept = np.zeros(len(counts), bool)
    kept[order[: 1 + np.cumsum(counts[order]).searchsorted(wanted)]] = True
    graphs[axis] = None if graph is None else graph[kept][:, kept]

    numbers = data.where(lambda piece: kept[piece.index(axis)])
    part, validation = data.take(numbers), job.validation
    places = [np.arange(size, dtype=np.int32) for size in data.shape]
    shape = (int(kept.sum()), data.shape[1]) if axis == 0 else (data.shape[0], int(kept.sum()))
    places[axis] = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, shape[axis])
    if isinstance(validation, np.ndarray):
        held = np.flatnonzero(np.isin(numbers, validation))
        validation = held if 0 < len(held) < len(part) else "entries"
    smaller = replace(
        job,
        data=replace(part, rows=places[0][part.rows], cols=places[1][part.cols], shape=shape),
        graphs=(graphs[0], graphs[1]),
        validation=validation,
        warm=None,
        spectra={},
        sample_of=len(data),
    )
    return Sample(smaller, places)


def _in_patches(graph: sparse.csr_array | None, size: int, rng: np.random.Generator) -> np.ndarray:
    """The nodes, from a few random ones outwards. Scattered nodes would keep hardly an edge."""
    shuffled = rng.permutation(size)
    if graph is None:
        return shuffled
    # A step costs the number of edges where it ends, so that no hub scatters a patch.
    degrees = np.diff(graph.indptr).astype(float)
    steps = sparse.csr_array((degrees[graph.indices], graph.indices, graph.indptr), graph.shape)
    distance = dijkstra(steps, indices=shuffled[:PATCHES], min_only=True)
    return shuffled[np.argsort(distance[shuffled], kind="stable")]
