"""`fold_in`: place new entries, edges and features among the known, and extend the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.axes import Axes
from fastgmc.core.entries import Observations
from fastgmc.core.labels import Labels
from fastgmc.core.lines import LineStatistics
from fastgmc.core.sides import SideInformation, Sides, bare_sides
from fastgmc.errors import InputError
from fastgmc.inputs.additions import read_new_entries, read_new_features, read_new_graphs
from fastgmc.inputs.checks import computed
from fastgmc.inputs.clock import times_of_new
from fastgmc.inputs.description import hull
from fastgmc.inputs.features import encoded
from fastgmc.inputs.kinds import described_columns
from fastgmc.inputs.matrix import check_size
from fastgmc.kernels.cpu.backend import CpuBackend, host_backend
from fastgmc.model.folding import Arrivals, fold_rows
from fastgmc.serving.state import State

Times = Sequence[np.ndarray | None]

# A new column is in other units if this many values lie so many times the estimates' range away.
FEWEST_FAR, FAR = 5, 10
GLIMPSE = 200  # rows, and columns, that show that range


def extend(
    state: State, observed: Any, graphs: tuple[Any, Any], features: tuple[Any, Any], weights: Any
) -> State:
    inputs, known = state.inputs, state.inputs.data.shape
    if all(x is None for x in (observed, *graphs, *features)):
        raise InputError("fold_in needs new entries, edges or features.")
    observed, weights = computed(observed, weights)
    labels, sizes = list(inputs.axes.labels), list(known)
    added, types = read_new_entries(observed, weights, inputs, labels, sizes)
    given = [
        _read_side(state, axis, graphs[axis], features[axis], labels, sizes) for axis in (0, 1)
    ]
    shape = sizes[0], sizes[1]
    if observed is None and shape == known and any(x is not None for x in features):
        raise InputError(
            "These features are all of known nodes, and fold_in takes only those of new ones. "
            "Give the new nodes labels of their own, or refit."
        )
    if not state.has_entries and ((added.rows < known[0]) & (added.cols < known[1])).any():
        raise InputError(
            "This fit was made on a cluster and keeps no entries, so fold_in takes entries of "
            "new rows and columns only. To update known ones, refit."
        )
    added, columns = added.resized(shape), state.encoding.columns
    axes = replace(inputs.axes, labels=(labels[0], labels[1]), types=types)
    if columns and shape[1] > known[1]:
        columns += described_columns(added, axes, None, "auto", first=known[1])
        inputs = replace(inputs, whole=inputs.whole._replace(bounds=hull(columns)))
    host = host_backend(state.n_threads)
    with host.running():
        if state.encoding.units is None and shape[1] > known[1]:
            _check_units(state, added, axes, host)
        edges = [
            own.mixed(x.sources, k)
            for own, x, k in zip(state.encoding.sides, given, known, strict=True)
        ]
        encoding = state.encoding.extended(host, added, edges, columns)
        rows, cols = (encoding.newcomers(given[axis], axis, known[axis]) for axis in (0, 1))
    sides = inputs.sides[0].bare(shape[0]), inputs.sides[1].bare(shape[1])
    inputs = replace(inputs, sides=sides, axes=axes, validation="auto", columns=columns)
    encoding.warn_of_unknown_units(axes, known)
    times = [_times_of_new(state, axis, labels[axis], given[axis]) for axis in (0, 1)]
    state = replace(state, inputs=inputs, encoding=encoding)
    return with_entries(state, added, (rows, cols), times)


def _times_of_new(
    state: State, axis: int, labels: Labels | None, given: SideInformation
) -> np.ndarray | None:
    """Of the standard matrix's new nodes, if that side has a timeline."""
    assert state.priors
    timeline, known = state.priors[axis].timeline, state.entries.shape[axis]
    if timeline is None or given.size == known:
        return None
    is_local = state.encoding.sides[axis].rhythm.is_local
    return times_of_new(timeline.clock, labels, is_local, given.size, list(given.sources))


def _read_side(
    state: State,
    axis: int,
    graphs: Any,
    features: Any,
    labels: list[Labels | None],
    sizes: list[int],
) -> SideInformation:
    """What is given of one side's new nodes, which are added to `labels` and `sizes`."""
    n_known, schema = state.entries.shape[axis], state.inputs.sides[axis].schema
    n_fitted, described = len(state.encoding.sides[axis].graph_weights), None
    sources = read_new_graphs(graphs, axis, n_fitted, n_known, labels, sizes)
    if features is not None:
        table, places = read_new_features(features, axis, schema, n_known, labels, sizes)
    check_size((sizes[0], sizes[1]))
    if features is not None and schema:
        described = encoded(table, schema, places, sizes[axis])
    for graph in sources:
        graph.resize((sizes[axis], sizes[axis]))
    return SideInformation(sizes[axis], sources=tuple(sources), features=described)


def _check_units(state: State, added: Observations, axes: Axes, host: CpuBackend) -> None:
    """A fit in one unit cannot take a column in another."""
    (m, n), lines = state.entries.shape, LineStatistics.of(added, 1)
    usual = state.answers.block(host, *(np.arange(0, k, 1 + k // GLIMPSE) for k in (m, n)))
    low, high = usual.min(), usual.max()
    reach = FAR * (high - low + (state.model.scale or 0))
    is_far = (np.abs(lines.means - (low + high) / 2) > reach) | (lines.spreads > reach)
    if len(far := n + np.flatnonzero((is_far & (lines.counts >= FEWEST_FAR))[n:])):
        raise InputError(
            f"The new column {axes.example(1, far[0])!r} has values from {lines.lows[far[0]]:g} "
            f"to {lines.highs[far[0]]:g}, but this fit has one unit, and values of about {low:.3g} "
            f'to {high:.3g}. Refit with it, or fit with scales="columns" from the start.'
        )


def with_entries(
    state: State, added: Observations, sides: Sides | None = None, times: Times = (None, None)
) -> State:
    """`added` has the final shape, to which the state's encoding has already been extended.

    `sides` and `times` describe the new nodes of the standard matrix.
    """
    before, encoding = state.entries.resized(added.shape), state.encoding
    inputs = replace(state.inputs, data=_merged(before, added, state.mean_weight))
    if encoding.widths is not None:  # only their places are needed
        before = encoding.entries(before).collect()
    standard = encoding.entries(added).collect()
    return replace(
        _folded(state, before, standard, sides or bare_sides(standard.shape), times), inputs=inputs
    )


def _folded(
    state: State, before: Observations, added: Observations, sides: Sides, times: Times
) -> State:
    """Rows first, then new columns, and last what new rows learn from new columns."""
    assert state.priors
    (m, n), (row_prior, col_prior) = state.model.shape, state.priors
    predictor, host = state.solution.predictor, host_backend(state.n_threads)
    model = predictor.extended(added.shape).model

    def earlier(entries: Observations, axis: int, nodes: np.ndarray) -> sparse.csr_array:
        weights = entries.pattern_of(nodes, axis, weighted=True)
        return weights / state.mean_weight if entries.has_weights else weights

    with host.running():
        values = added.values - predictor.correction(host, added.rows, added.cols)
        # The correction must not move a value off its level, or off a tie.
        stays = model.likelihood.codes(values) == model.likelihood.codes(added.values)
        own = state.relative(replace(added, values=np.where(stays, values, added.values)))
        in_new_col = added.cols >= n
        arrivals = Arrivals(
            own.subset(~in_new_col), partial(earlier, before, 0), m, sides[0], times[0]
        )
        row_prior = fold_rows(host, model, row_prior, arrivals)
        if added.shape[1] > n:
            columns = own.subset(in_new_col).transposed()
            arrivals = Arrivals(columns, partial(earlier, before, 1), n, sides[1], times[1])
            col_prior = fold_rows(host, model.transposed(), col_prior, arrivals)
        if (in_corner := in_new_col & (added.rows >= m)).any():
            so_far = partial(earlier, added.subset(~in_new_col), 0)
            arrivals = Arrivals(
                own.subset(in_corner), so_far, added.shape[0], sides[0].bare(added.shape[0])
            )
            row_prior = fold_rows(host, model, row_prior, arrivals)
    return replace(state.with_model(model), priors=(row_prior, col_prior))


def _merged(before: Observations, added: Observations, usual_weight: float) -> Observations:
    """Both sets of entries. A new value replaces an old one in the same place."""
    places, known = before.search(added.rows, added.cols)

    def merge(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        merged = np.insert(
            old.astype(np.result_type(old, new), copy=False), places[~known], new[~known]
        )
        merged[(places + np.cumsum(~known))[known]] = new[known]
        return merged

    parts, weights = (before, added), None
    if any(part.has_weights for part in parts):
        weights = merge(
            *(x.weights if x.has_weights else np.full(len(x), usual_weight) for x in parts)
        )
    rows, cols, values = (
        merge(*(getattr(part, name) for part in parts)) for name in ("rows", "cols", "values")
    )
    return Observations(rows, cols, values, before.shape, weights)
