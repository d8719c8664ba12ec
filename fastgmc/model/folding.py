"""Fit new rows, or new entries of known rows, with the columns held still. Columns are alike.

A row's prior is normal, and its entries update it as in a ridge regression. The row's
current point and the places of its earlier entries are all that an update needs, so entries
may come together or one at a time, and their values need not be kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fastgmc.core.entries import Observations
from fastgmc.core.sides import SideInformation
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.coupling import neighbourhoods
from fastgmc.linalg.smoothing import fill_unknown_nodes
from fastgmc.model.factors import Model
from fastgmc.model.posterior import Padded, Posteriors
from fastgmc.model.prior import UNLINKED, NodePrior, RowSpace
from fastgmc.model.timeline import Timeline

MAX_TURNS, SETTLED = 60, 0.03  # of smoothing among new steps; the latter in the model's scale
STRAYING = 1.5  # how much further from its neighbours a new row is than a fitted one, in variance


@dataclass(frozen=True)
class Arrivals:
    """What is new, and what it is added to.

    Attributes
    ----------
    entries : Observations
        The new ones, less any correction that the blend makes to the model.
    earlier : callable
        For some rows, the relative weights of their earlier entries, as a sparse matrix.
    n_known : int
        The rows from this one on are new.
    side : SideInformation
        Of all the rows, but only the new rows' edges and features are used.
    times : ndarray or None
        Of the new rows, if the prior has a timeline. NaN for one that has no place on it.
    """

    entries: Observations
    earlier: Callable[[np.ndarray], sparse.csr_array]
    n_known: int
    side: SideInformation
    times: np.ndarray | None = None


def fold_rows(host: CpuBackend, model: Model, prior: NodePrior, new: Arrivals) -> NodePrior:
    """Update `model` in place, and return the prior with the new rows' breadths.

    The model already has the new shape. Whatever it holds for the new rows is replaced.
    """
    space, size, edges = RowSpace(model), len(model.rows), new.side.graph
    newcomers = np.arange(new.n_known, size)
    points = np.zeros((len(newcomers), len(prior.root)))
    breadths = np.append(prior.breadths[: new.n_known], np.full(len(newcomers), UNLINKED))
    prior, pulls = replace(prior, breadths=breadths), np.zeros(len(newcomers))
    features = new.side.features and new.side.features.taking(newcomers)
    if own := prior.attributes:
        added = features.presence if features else np.zeros(len(newcomers))
        presence = np.append(own.presence[: new.n_known], added)
        prior = replace(prior, attributes=replace(own, presence=presence))
    posteriors = Posteriors(host, model, prior)
    informed = new.entries.counts(0) > 0
    if edges is not None:
        to_known = edges[new.n_known :, : new.n_known]
        met = np.unique(to_known.indices)
        residuals = space.points(met) - prior.means(new.earlier(met).astype(bool))
        points = prior.coupling.means(to_known[:, met], residuals)
        linked = newcomers[np.diff(to_known.indptr) > 0]
        usual = posteriors.metric.diagonal() @ prior.narrowing
        breadths[linked] = _breadths(prior, edges[linked, : new.n_known], model, usual)
        informed[linked], pulls = True, prior.coupling.pulls(to_known)
    if own and features:
        points += own.means(features, pulls)
        informed[newcomers] |= features.is_known
    space.move(newcomers, points - space.points(newcomers))
    _set_variances(posteriors, newcomers, prior.variances(newcomers))
    timeline, steps = prior.timeline and _longer(prior.timeline, new.times), newcomers[:0]
    if timeline is None:
        _update(posteriors, space, new)
    else:
        timeline, steps = _update_in_time(posteriors, space, new, timeline)

    informed[: new.n_known] = informed[steps] = True
    if edges is not None and not informed.all():  # rows that know only other new rows
        filled = fill_unknown_nodes(host, edges, space.points(np.arange(size)), informed)
        strangers = np.flatnonzero(~informed & (np.diff(edges.indptr) > 0))
        space.move(strangers, prior.coupling.means(edges[strangers], filled))
    return replace(prior, timeline=timeline)


def _longer(timeline: Timeline, times: np.ndarray | None) -> Timeline:
    if times is None:
        return timeline
    clock = replace(timeline.clock, times=np.append(timeline.clock.times, times))
    return replace(timeline, clock=clock, is_informed=np.pad(timeline.is_informed, (0, len(times))))


def _update_in_time(
    posteriors: Posteriors, space: RowSpace, new: Arrivals, timeline: Timeline
) -> tuple[Timeline, np.ndarray]:
    """`_update`, where new steps and forecasts follow those beside them. Gives those too."""
    has_entries = new.entries.counts(0) > 0
    # A known step between others was filled by the fit, which knew more than a timeline does.
    times = timeline.clock.times
    first, last = (end(times[timeline.is_informed]) for end in (np.nanmin, np.nanmax))
    is_open = (times < first) | (times > last)
    is_open[new.n_known :] = np.isfinite(times[new.n_known :])
    steps = np.flatnonzero(is_open)
    fresh, empty = steps[has_entries[steps]], steps[~has_entries[steps]]
    _place_in_time(posteriors, space, timeline, fresh)
    _update(posteriors, space, new)
    timeline = replace(timeline, is_informed=timeline.is_informed | has_entries)
    # Each was placed by the earlier steps alone. Now they smooth each other, by turns.
    order = fresh[np.argsort(times[fresh], kind="stable")]
    for turn in range(MAX_TURNS if len(fresh) > 1 else 0):
        own = np.sort(order[turn % 2 :: 2])
        before = space.points(own)
        _place_in_time(posteriors, space, timeline, own)
        entries = new.entries.subset(np.isin(new.entries.rows, own))
        _update(posteriors, space, replace(new, entries=entries))
        moves = space.points(own) - before
        if turn and np.vdot(moves @ space.metric, moves) < SETTLED**2 * len(own):
            break
    is_stale = (empty >= new.n_known) | has_entries[timeline.beside(empty)].any(axis=0)
    _place_in_time(posteriors, space, timeline, empty[is_stale])
    return timeline, steps


def _place_in_time(
    posteriors: Posteriors, space: RowSpace, timeline: Timeline, steps: np.ndarray
) -> None:
    """Move these steps to what their time foretells, with the breadth that has that variance."""
    if not len(steps):
        return
    prior, beside = posteriors.prior, timeline.beside(steps)
    means, variances = timeline.predict(steps, beside, np.array([space.points(x) for x in beside]))
    space.move(steps, means - space.points(steps))
    inherited = space.rows.variance[beside].min(axis=0)
    prior.breadths[steps] = prior.breadths_with(STRAYING * variances + inherited, space.metric)
    _set_variances(posteriors, steps, prior.variances(steps))


def _update(posteriors: Posteriors, space: RowSpace, new: Arrivals) -> None:
    """Move each row that has new entries to its posterior mean."""
    prior, updated = posteriors.prior, np.flatnonzero(new.entries.counts(0))
    before, added = new.earlier(updated), new.entries.pattern_of(updated, weighted=True)
    had = before.astype(bool)
    drifts = prior.means(had + added.astype(bool)) - prior.means(had)
    drifts = drifts @ np.linalg.pinv(prior.root, 1e-6).T
    for places in posteriors.batches(np.diff(before.indptr) + np.diff(added.indptr)):
        rows = updated[places]
        precisions = posteriors.precisions(Padded.of(rows, before, places))
        fresh = Padded.of(rows, added, places)
        values = new.entries.values[fresh.numbers]
        moves, precisions = posteriors.updated(precisions, fresh, values, drifts[places])
        space.move(rows, moves @ prior.root.T)
        _set_variances(posteriors, rows, np.linalg.inv(precisions))


def _set_variances(posteriors: Posteriors, rows: np.ndarray, covariances: np.ndarray) -> None:
    """Of rows with these whitened covariances: (b, k, k), or just the diagonals, (b, k)."""
    model, regressors, is_diagonal = posteriors.model, posteriors.regressors, covariances.ndim == 2
    if model.cells and not model.is_transposed:
        model.cells.table[rows] = (
            covariances @ (regressors**2).T
            if is_diagonal
            else np.einsum("bkj,jk->bj", covariances @ regressors.T, regressors).clip(0)
        )
    elif is_diagonal:
        model.rows.variance[rows] = covariances @ posteriors.metric.diagonal()
    else:
        model.rows.variance[rows] = np.einsum("bkl,kl->b", covariances, posteriors.metric)


def _breadths(prior: NodePrior, edges: sparse.csr_array, model: Model, usual: float) -> np.ndarray:
    """Of new rows with these edges to known ones, where a linked row's variance is `usual`.

    Fitted rows were pulled towards their neighbours, so a new one strays further than they did.
    It strays further still if its neighbours are few, or are uncertain themselves.
    """
    averages, counts = neighbourhoods(edges)
    inherited = averages @ model.rows.variance[: edges.shape[1]] * prior.coupling.pulls(edges) ** 2
    return STRAYING + (STRAYING + inherited / max(usual, 1e-12)) / counts
