"""Graphs of regular shapes: chains and grids."""

from datetime import timedelta
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.core.clock import usual_step
from fastgmc.core.graphs import CyclicGraph
from fastgmc.core.labels import Labels, RowNumbers
from fastgmc.errors import InputError
from fastgmc.inputs.checks import is_sequence, library_of, positive, real_array, whole_number
from fastgmc.inputs.frames import has_default_index, index_labels
from fastgmc.inputs.labels import distinct_labels, is_index
from fastgmc.inputs.nodes import with_labels
from fastgmc.resources import require_memory

HEAVIEST = 100.0  # the weight between stamps that coincide, or nearly do
BYTES_PER_EDGE = 100  # with the copies that the Kronecker sums make


def path(steps: Any, periods: Any = None) -> Any:
    """A chain, such as time.

    Parameters
    ----------
    steps : int, or array of numbers or time stamps, shape (n,)
        The number of evenly spaced nodes, or each node's time, in any order. Consecutive
        times are linked with the weight ``median spacing / their spacing``, at most 100.
        Smoothing on that graph interpolates linearly in time.
    periods : number, duration or list of them, optional
        The lengths of the series' cycles, which are otherwise found from the data. Numbers are in
        the units of `steps` or, for time stamps, count the usual spacing. Durations are
        timedeltas or, with pandas, text such as "24h". ``()`` says that there are no cycles.

    Returns
    -------
    scipy.sparse.csr_array of shape (n, n), or a LabelledGraph
        Distinct times in a pandas index, or a Polars series of dates, are the nodes' labels.
        A pandas series is labelled by its own index. If that is the default one, the graph
        also fits a matrix that is labelled by the times themselves.

    Examples
    --------
    >>> path([0, 1, 2, 6]).diagonal(1)
    array([1.  , 1.  , 0.25])
    """
    if library_of(steps) == "xarray" and getattr(steps, "ndim", 0) == 1:
        steps = steps.to_index() if steps.name in steps.dims else steps.to_pandas()
    if isinstance(steps, str) or not hasattr(steps, "__len__") or getattr(steps, "ndim", 1) == 0:
        return _with_periods(grid(whole_number(steps, "steps", low=1)), periods, 1.0)
    times = _read_times(steps)
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order]).astype(float)
    usual = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
    weights = usual / np.maximum(gaps, usual / HEAVIEST)
    onward = sparse.csr_array((weights, (order[:-1], order[1:])), (len(times), len(times)))
    nodes = _path_nodes(steps, are_distinct=bool(gaps.all()), are_dates=times.dtype.kind == "M")
    adjacency = (onward + onward.T).tocsr()
    if periods is not None and times.dtype.kind in "mM":
        tick, count = _nanoseconds(np.ones(1, np.diff(times).dtype)[0]), usual_step(1 / weights)
        adjacency = _with_periods(adjacency, periods, count, usual * tick)
    else:
        adjacency = _with_periods(adjacency, periods, 1 / usual)
    return with_labels(adjacency, nodes)


def grid(*shape: Any) -> sparse.csr_array:
    """A lattice, such as pixels, with each node linked to the next along every axis.

    Parameters
    ----------
    *shape : int
        The length of each axis. Nodes are numbered as `numpy.ravel` orders an array.

    Returns
    -------
    scipy.sparse.csr_array, shape (n, n), where n is the product of the lengths

    Examples
    --------
    >>> grid(2, 3).sum(axis=1)
    array([2., 3., 2., 2., 3., 2.])
    """
    lengths = shape[0] if len(shape) == 1 and is_sequence(shape[0]) else shape
    sizes = [whole_number(size, "Each length of a grid", low=1) for size in lengths]
    if not sizes:
        raise InputError("grid needs at least one length, as in grid(28, 28).")
    require_memory(BYTES_PER_EDGE * len(sizes) * prod(sizes), f"a grid of shape {tuple(sizes)}")
    # kronsum's first factor varies fastest, as an array's last axis does.
    onward = sparse.csr_array(reduce(sparse.kronsum, map(_onward_links, reversed(sizes))))
    return (onward + onward.T).tocsr()


def _with_periods(
    adjacency: sparse.csr_array, periods: Any, unit: float, nanoseconds: float | None = None
) -> sparse.csr_array:
    """An edge of weight 1 lasts so many `nanoseconds`, and a period of 1 is `unit` such edges."""
    if periods is None:
        return adjacency
    lengths = []
    for period in periods if is_sequence(periods) else [periods]:
        if not isinstance(period, str | timedelta | np.timedelta64):
            lengths.append(positive(period, "Each of periods") * unit)
        elif nanoseconds:
            lengths.append(_nanoseconds(period) / nanoseconds)
        else:
            raise InputError(f"The period {period!r} is a duration, but steps has no time stamps.")
        if not lengths[-1] > 1.9:
            raise InputError(f"The period {period!r} is shorter than two of the usual steps.")
    graph = CyclicGraph(adjacency)
    graph.periods = tuple(sorted(set(lengths)))
    return graph


def _nanoseconds(duration: Any) -> float:
    try:
        if isinstance(duration, str):
            import pandas

            duration = pandas.Timedelta(duration)
        return float(np.timedelta64(duration) / np.timedelta64(1, "ns"))
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"periods must have fixed lengths, such as '24h' or '7D': {error}"
        ) from None


def _onward_links(size: int) -> sparse.sparray:
    """From each node of a chain to the next, shape (size, size)."""
    return sparse.csr_array((1, 1)) if size == 1 else sparse.eye_array(size, k=1)


def _path_nodes(steps: Any, are_distinct: bool, are_dates: bool) -> Labels | None:
    """What labels the steps: their index, their own times, or both."""
    if are_distinct and has_default_index(steps):
        return RowNumbers.of(len(steps), aliases=distinct_labels(steps, "steps"))
    if are_distinct and (is_index(steps) or (are_dates and library_of(steps) == "polars")):
        return distinct_labels(steps, "steps")
    return index_labels(steps, "steps")


def _read_times(steps: Any) -> np.ndarray:
    """Finite numbers, or NumPy times, shape (n,)."""
    try:
        are_periods = type(getattr(steps, "dtype", None)).__name__ == "PeriodDtype"
        times = np.asarray(steps.array.to_timestamp() if are_periods else steps)
        if times.ndim != 1 or not len(times):
            raise ValueError(f"it must be a flat array, but has shape {times.shape}")
        if isinstance(times[0], str | bytes):
            times = times.astype("datetime64")
        if times.dtype.kind == "O":  # subtracting is what respects time zones
            times = np.array([time - times[0] for time in times])
            times = times.astype("timedelta64[us]") if times.dtype.kind == "O" else times
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"steps must hold numbers, time stamps or ISO dates: {error}") from None
    times = times if times.dtype.kind in "mM" else real_array(times, "steps")
    if not np.isfinite(times).all():
        raise InputError("steps has missing or infinite times. Every node needs a time.")
    return times
