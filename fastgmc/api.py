"""`complete`: check the arguments, run a method, wrap its result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastgmc.completion import Completion
from fastgmc.core.problem import Inputs
from fastgmc.errors import InputError
from fastgmc.inputs.checks import instance_of, read_seed
from fastgmc.inputs.problem import read_inputs
from fastgmc.inputs.reader import LocalReader, ReaderFactory, client_for
from fastgmc.kernels.backends import choose_backends
from fastgmc.methods.job import Job
from fastgmc.methods.options import Options
from fastgmc.methods.registry import read_method, solver_type
from fastgmc.methods.warm import WarmStart
from fastgmc.model.encoding import Encoding
from fastgmc.monitor import Monitor, Record
from fastgmc.selection import fitting
from fastgmc.serving.state import State


def complete(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    row_features: Any = None,
    col_features: Any = None,
    method: Any = "auto",
    shape: tuple[int, int] | None = None,
    weights: Any = None,
    missing_values: Any = None,
    duplicates: str = "mean",
    scales: str = "auto",
    kinds: Any = None,
    value_range: Any = "auto",
    validation: Any = "auto",
    warm_start: Completion | None = None,
    backend: str = "auto",
    dtype: Any = "float32",
    n_threads: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | str = "auto",
    callback: Callable[[Record], Any] | None = None,
    client: Any = None,
) -> Completion:
    """Fill in a partly observed matrix, helped by graphs on its rows and columns.

    Parameters
    ----------
    observed : array, masked array, sparse matrix, data frame, or a tuple (rows, cols, values)
        The m x n matrix. NaN, masked and unstored entries are gaps; zero is a value. A frame's
        index and columns are labels, and so are `rows` and `cols` if they are series. A pandas
        series is one column, and an xarray array is read as a frame. A Dask array, or three
        columns of a Dask frame, may stay on a cluster: see `client`.
    row_graph, col_graph : sparse or dense array, labelled graph or NetworkX graph, optional
        Edge weights or a whole similarity matrix, larger for more alike; or a list of such
        graphs, whose weights are learned. Read as undirected, without self-loops. A graph
        with labels is aligned by them, and its extra nodes become empty rows or columns.
    row_features, col_features : array, sparse matrix or data frame, optional
        A row for each node, aligned as a graph is. Numbers, categories and gaps.
    method : str or options, default "auto"
        "bayes", "gp", "series", "copula", "sgmc", "sgmc-z", "dmf", "fm", "gmc", "nuclear", or
        `Bayes`, `GP`, `TimeSeries`, `Copula`, `SGMC` or `GMC` options. "auto" blends methods and
        plain remedies, such as means and interpolation, by how they do on held-out entries of each
        kind of gap.
    shape : (int, int), optional
        The shape, for (rows, cols, values). Otherwise the graphs or the positions give it.
    weights : array, optional
        Each entry's relative confidence: the inverse of its noise variance, with 0 for absent.
        In the matrix's shape, or one per entry of (rows, cols, values).
    missing_values : number or list of numbers, optional
        Further markers of a gap, such as 0 or 99.
    duplicates : "mean", "last" or "error"
        What to do with a position that is given more than once.
    scales : "auto", "shared", "columns" or "rows"
        Whether all values are in one unit, or each column or each row has its own.
    kinds : str or dict, optional
        "real", "positive", "count", "binary", "ordinal" or "category": one for all columns, or
        ``{column: kind}``. A column that is not named goes by its dtype, or else by its values.
    value_range : "auto", None, (low, high) or dict
        Bounds for predictions, or ``{column: (low, high)}``. "auto" uses the lowest or highest
        observed value where values pile up on it, as ratings do, and 0 if none is negative.
    validation : "auto", "entries", "blocks", "rows", "cols" or a boolean mask
        Which entries to hold out while settings are chosen. "auto" imitates the real gaps.
        A mask has the matrix's shape, or one item per entry of (rows, cols, values).
    warm_start : Completion, optional
        An earlier fit to start from, aligned by label. With ``method="auto"`` its choices are
        kept too, so nothing is searched.
    backend : "auto", "cython", "numba" or "cuda"
        The kernels to run on. "auto" is "cython", which needs no compilation.
    dtype : "float32" or "float64"
        The working precision. Results are always float64.
    n_threads : int, optional
        By default, every core that the process may use.
    random_state : int, Generator or None, default 0
        The same seed, backend, machine and thread count give an identical result.
    progress : "auto", True or False
        "auto" shows a bar on long fits in a terminal or notebook.
    callback : callable, optional
        Called with each iteration's `Record`. If it returns True, the fit ends with the
        best estimate so far.
    client : dask.distributed.Client, optional
        The cluster on which the entries stay, if `observed` is a Dask array or three columns of
        a Dask frame. By default, Dask's current one. Only the SGMC family runs there.

    Returns
    -------
    Completion

    Examples
    --------
    >>> truth = np.outer(np.linspace(1, 2, 40), np.linspace(1, 3, 30))
    >>> observed = np.where(np.random.default_rng(0).random(truth.shape) < 0.5, truth, np.nan)
    >>> bool(np.abs(complete(observed).filled() - truth).max() < 0.05)
    True
    """
    options, seed = read_method(method), read_seed(random_state)
    monitor = Monitor(progress, callback)
    engine, host = choose_backends(backend, dtype, n_threads)
    if warm_start is not None:
        instance_of(warm_start, "warm_start", Completion)
    if (client := client_for(observed, client)) is not None:
        _check_runs_on_cluster(options, engine.name)
    inputs = read_inputs(
        observed,
        row_graph,
        col_graph,
        row_features=row_features,
        col_features=col_features,
        shape=shape,
        weights=weights,
        missing_values=missing_values,
        duplicates=duplicates,
        scales=scales,
        kinds=kinds,
        as_given=bool(options and options.takes_values_as_given),
        value_range=value_range,
        validation=validation,
        make_reader=_reader_on(client, n_threads),
    )
    with monitor, host.running(), engine.running():
        encoding = Encoding.learn(host, inputs)
        encoding.warn_of_unknown_units(inputs.axes)
        job = Job.of(inputs, encoding, engine, host, seed, monitor)
        if warm_start is not None:
            warm = _read_warm_start(warm_start, inputs, encoding, job).if_useful(job.data, host)
            job = replace(job, warm=warm, is_auto=options is None)
            options = options or _resumed(warm_start.method, job)
        state = State(
            fitting.fit(job, options), inputs, encoding, engine.dtype.name, seed, n_threads
        )
        return Completion(state if client is None else state.without_entries(job))


def _reader_on(client: Any, n_threads: int | None) -> ReaderFactory:
    if client is None:
        return LocalReader
    from fastgmc.distributed.intake import DaskReader

    return partial(DaskReader, client, n_threads=n_threads)


def _check_runs_on_cluster(options: Options | None, backend: str) -> None:
    if options and not solver_type(options).runs_on_cluster:
        raise InputError(
            f'{type(options).__name__} does not run on a cluster. Use method="sgmc" or "sgmc-z", '
            "or bring the entries to this machine with dask.compute."
        )
    if backend == "cuda":
        raise InputError('A cluster runs the CPU kernels only. Use backend="auto".')


def _resumed(earlier: Options, job: Job) -> Options | None:
    """An earlier fit's choices, or None if its methods cannot all take this job."""
    methods = [earlier, *(earlier.evidence.methods if earlier.evidence else ())]
    can_run = all(solver_type(x).can_run(job) for x in methods)
    return earlier.resumed(job).carrying(earlier.evidence) if can_run else None


def _read_warm_start(
    earlier: Completion, inputs: Inputs, encoding: Encoding, job: Job
) -> WarmStart:
    state, places = earlier._state, []
    for axis, (old, new) in enumerate(
        zip(state.inputs.axes.labels, inputs.axes.labels, strict=True)
    ):
        if old is None and new is None:
            places.append(np.minimum(np.arange(inputs.data.shape[axis]), earlier.shape[axis]))
        elif old is None or new is None:
            raise InputError("warm_start and observed must both have labels, or both have none.")
        elif ((found := old.find(new)) == len(old)).all():
            raise InputError(f"warm_start has no label in common with observed.{old.mix_up(new)}")
        else:
            places.append(found)
    places[1] = encoding.places_in(state.encoding, places[1], earlier.shape[1])
    before = state.encoding.entries(state.entries).collect() if state.has_entries else None
    return WarmStart.of(state.model, before, job.data, places)
