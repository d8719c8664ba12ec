"""Pictures of a fit or a graph. They need the plot extra.

Each function draws on the axes that it is given, or on a new figure, and returns the axes.
"""

from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np

from fastgmc import graphs
from fastgmc.completion import Completion
from fastgmc.errors import InputError
from fastgmc.extras import import_extra
from fastgmc.inputs.checks import instance_of, whole_number
from fastgmc.inputs.nodes import read_nodes

PIXELS = 1200  # a longer side is drawn from every few rows or columns


def learning_curves(fit: Completion, ax: Any = None) -> Any:
    """The objective of each run in `fit.history`, and the validation error where there is one."""
    instance_of(fit, "fit", Completion)
    ax, errors = ax or _new_axes(), None
    for _, run in groupby(fit.history, key=lambda record: record.run):
        _, steps, objective, validation, _ = zip(*run, strict=True)
        validated = validation[0] is not None
        ax.plot(
            steps, objective, label="without held-out entries" if validated else "on all entries"
        )
        if validated:
            errors = ax.twinx()
            errors.plot(steps, validation, "k--")
            errors.set_ylabel("validation RMSE (dashed)")
    ax.set(xlabel="iteration", ylabel="objective")
    if fit.history and min(record.objective for record in fit.history) > 0:
        ax.set_yscale("log")
    if errors:
        ax.legend()
    return ax


def before_and_after(fit: Completion, axes: Any = None) -> Any:
    """The observed entries beside the filled matrix, on a pair of axes."""
    steps = [-(-size // PIXELS) for size in instance_of(fit, "fit", Completion).shape]
    shown = fit.observed.tocsr()[:: steps[0], :: steps[1]].tocoo()
    axes = _new_axes(2) if axes is None else axes
    after = fit.predict(fit.row_labels[:: steps[0], None], fit.col_labels[:: steps[1]])
    before = np.full_like(after, np.nan)
    before[shown.coords] = after[shown.coords] = shown.data
    low, high = np.percentile(after, [0.5, 99.5])
    extent = (-0.5, fit.shape[1] - 0.5, fit.shape[0] - 0.5, -0.5)
    for ax, matrix, title in zip(axes, (before, after), ("Observed", "Filled"), strict=True):
        image = ax.imshow(
            matrix, vmin=low, vmax=high, aspect="auto", extent=extent, interpolation="nearest"
        )
        ax.set(title=title, xlabel="column", ylabel="row")
    axes[1].figure.colorbar(image, ax=axes[1])
    return axes


def series(
    fit: Completion, label: Any = None, level: float = 0.9, steps: Any = None, ax: Any = None
) -> Any:
    """One series: its values, and in its gaps the estimates with their band.

    Parameters
    ----------
    fit : Completion
    label : optional
        Of the series, or its position in a fit without labels. By default, the one with most gaps.
        Time is the side that is labelled by times, or else the longer.
    level : float, default 0.9
    steps : slice, optional
        The positions to show, with the steps in the order of their labels.
    """
    observed, labels = (
        instance_of(fit, "fit", Completion).observed,
        (fit.row_labels, fit.col_labels),
    )
    if steps and not all(isinstance(x, Integral | None) for x in (steps.start, steps.stop)):
        raise InputError(
            f"steps must be a slice of positions, such as slice(-200, None): {steps!r}."
        )
    axis = max((0, 1), key=lambda k: (_are_times(labels[k]), len(labels[k])))
    names, times = labels[1 - axis].tolist(), labels[axis]
    if label is None:
        label = names[np.bincount(observed.coords[1 - axis], minlength=len(names)).argmin()]
    cells: tuple[Any, Any] = (times, [label]) if axis == 0 else ([label], times)
    estimates, (low, high) = fit.predict(*cells), fit.predict_interval(*cells, level=level)
    own, values = observed.coords[1 - axis] == names.index(label), np.full(len(times), np.nan)
    values[observed.coords[axis][own]] = observed.data[own]

    shown = np.argsort(times, kind="stable")[steps or slice(None)]
    times, values = times[shown], values[shown]
    if times.dtype == object:  # Matplotlib cannot place a pandas period
        times = np.array([getattr(time, "start_time", time) for time in times], object)
    gaps = np.isnan(values)
    filled, low, high = (np.where(gaps, x[shown], values) for x in (estimates, low, high))
    near_gap = np.convolve(gaps, np.ones(3))[1:-1] > 0  # so that fills join up with the values
    ax = ax or _new_axes()
    ax.fill_between(times, low, high, near_gap, alpha=0.3, lw=0, label=f"{level:.0%} interval")
    ax.plot(times, np.where(near_gap, filled, np.nan), label="filled")
    ax.plot(times, values, "k", lw=1, label="measured")
    ax.set_title(str(label))
    ax.legend()
    return ax


def functional_map(fit: Completion, size: int = 30, ax: Any = None) -> Any:
    """The size of each entry of ``C = Phi^T X Psi``, the centred estimate in the eigenbases.

    A smooth matrix gathers in the top left corner. A side with no graph, as in a loaded or
    folded-in model, uses the estimate's own singular vectors.
    """
    factors = instance_of(fit, "fit", Completion).row_factors, fit.col_factors
    ax, size = ax or _new_axes(), whole_number(size, "size", low=1)
    level = factors[0].mean(axis=0) @ factors[1].mean(axis=0)
    rows, cols = (
        np.linalg.qr(own[:, :size])[0]
        if graph is None
        else graphs.spectrum(graph, min(size, len(own)))[1]
        for graph, own in zip(fit.graphs, factors, strict=True)
    )
    core = (rows.T @ factors[0]) @ (factors[1].T @ cols)
    core -= level * np.outer(rows.sum(axis=0), cols.sum(axis=0))
    image = ax.imshow(np.abs(core), cmap="magma")
    ax.figure.colorbar(image, ax=ax)
    ax.set(title="Functional map |C|", xlabel="column basis vector", ylabel="row basis vector")
    return ax


def spectrum(graph: Any, k: int = 50, ax: Any = None) -> Any:
    """A graph's k lowest Laplacian eigenvalues. A jump after c of them shows c communities."""
    ax, adjacency = ax or _new_axes(), read_nodes(graph, "graph")[0]
    ax.plot(
        graphs.spectrum(adjacency, min(whole_number(k, "k", low=1), adjacency.shape[0]))[0], "."
    )
    ax.set(title="Spectrum", xlabel="number", ylabel="eigenvalue")
    return ax


def _are_times(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "mM" or hasattr(labels[0], "year")


def _new_axes(count: int = 1) -> Any:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(1, count, figsize=(6 * count, 4), layout="constrained")[1]
