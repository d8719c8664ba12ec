"""Find the kinds of gap in a matrix, and what each is like, so that a hold-out can imitate them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fastgmc.core.entries import EntrySet
from fastgmc.core.sides import Sides
from fastgmc.model.features import is_sparse, share_of_newcomers
from fastgmc.model.gaps import Gap, GapMap
from fastgmc.selection.runs import Outages, find_runs, steps_of

LEAST_SCATTERED = 0.25  # of the demand: `to_dense` and fold-in ask for such cells, gaps or not


class Patches(NamedTuple):
    """What the empty nodes of one side are like.

    Attributes
    ----------
    radii : ndarray
        For each patch of them inside the graph, the hops from its middle to its rim.
    mean_size : float
        The nodes in such a patch.
    horizon : int
        The most steps by which they reach past the end of a path.
    """

    radii: np.ndarray
    mean_size: float
    horizon: int


@dataclass(frozen=True)
class Survey:
    """The gaps of one matrix.

    Attributes
    ----------
    gaps : GapMap
    demand : dict from Gap to float
        For each kind that is present, the share of the user's questions that it is likely to get.
    outages : Outages, or None
    patches : (Patches, Patches)
    """

    gaps: GapMap
    demand: dict[Gap, float]
    outages: Outages | None
    patches: tuple[Patches, Patches]

    @classmethod
    def of(cls, data: EntrySet, sides: Sides) -> "Survey":
        (row_kinds, rows), (col_kinds, cols) = (_empty_nodes(data, sides, axis) for axis in (0, 1))
        row_counts, col_counts = (
            np.bincount(x, minlength=len(Gap)) for x in (row_kinds, col_kinds)
        )
        kinds = np.arange(len(Gap))
        cells = np.bincount(
            np.maximum.outer(kinds, kinds).ravel(), np.outer(row_counts, col_counts).ravel()
        )
        runs, outages = find_runs(data, sides, only_along_paths=is_sparse(data))
        cells[Gap.RUN] = 0 if outages is None else outages.lengths @ outages.widths
        cells[Gap.SCATTERED] = max(0, cells[Gap.SCATTERED] - cells[Gap.RUN] - len(data))

        present = [kind for kind in Gap if cells[kind] or kind == Gap.SCATTERED]
        # In a sparse matrix nearly everything is a gap, so the gaps say nothing of what is wanted.
        if (is_sparse(data) and outages is None) or not cells.any():
            cells = np.eye(len(Gap))[Gap.SCATTERED]
        demand = {kind: float(cells[kind] / cells.sum()) for kind in present}
        demand[Gap.SCATTERED] = max(demand[Gap.SCATTERED], LEAST_SCATTERED)
        gaps = GapMap((row_kinds, col_kinds), runs)
        if outages and sides[axis := 1 - outages.axis].path:
            gaps = replace(gaps, run_steps=(axis, steps_of(data, sides, axis)))
        return cls(gaps, demand, outages, (rows, cols))


def _empty_nodes(data: EntrySet, sides: Sides, axis: int) -> tuple[np.ndarray, Patches]:
    """Each node's kind, and what the empty ones are like."""
    side, known = sides[axis], data.counts(axis) > 0
    if not side.path and share_of_newcomers(data, axis) < 0.5:
        known[:] = True  # the empty ones are merely obscure, and scattered entries stand for them
    kinds, horizon = np.where(known, Gap.SCATTERED, Gap.of_empty(axis)).astype(np.uint8), 0
    if known.all() or side.graph is None:
        return kinds, Patches(np.zeros(1, int), 1.0, 0)
    hops = dijkstra(side.graph, indices=np.flatnonzero(known), unweighted=True, min_only=True)
    if side.path:
        beyond = side.path.order[_beyond_the_ends(known[side.path.order], side.path.segments)]
        kinds[beyond], horizon = Gap.END, int(hops[beyond].max(initial=0))
    hops[np.isinf(hops)] = 1  # nothing known is near, so there is no distance to imitate
    inner = np.flatnonzero(kinds == Gap.of_empty(axis))
    edges = side.graph[inner].tocoo()
    has_deeper_neighbour = edges.row[hops[edges.col] > hops[inner[edges.row]]]
    middles = np.delete(inner, has_deeper_neighbour)
    radii = hops[middles].astype(int) - 1 if len(middles) else np.zeros(1, int)
    return kinds, Patches(radii, max(1.0, len(inner) / len(radii)), horizon)


def _beyond_the_ends(known: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Along a path, whether each node has known ones on one side only."""
    segment_before = np.maximum.accumulate(np.where(known, segments, -1))
    segment_after = np.minimum.accumulate(np.where(known, segments, len(known))[::-1])[::-1]
    return (segment_before == segments) != (segment_after == segments)
