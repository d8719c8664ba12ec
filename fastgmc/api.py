"""`complete`: check the arguments, run a method, wrap its result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastgmc import methods
from fastgmc.completion import Completion
from fastgmc.graphs.adjacency import check_graphs_fit, read_graphs
from fastgmc.inputs.checks import one_of, read_seed
from fastgmc.inputs.matrix import read_matrix
from fastgmc.inputs.observations import discrete_levels, read_value_range, sort_and_merge
from fastgmc.inputs.validation import read_validation
from fastgmc.kernels.backends import choose_backends
from fastgmc.methods.job import Job
from fastgmc.monitor import Monitor, Record


def complete(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    method: Any = "auto",
    shape: tuple[int, int] | None = None,
    missing_values: Any = None,
    duplicates: str = "mean",
    value_range: Any = "auto",
    validation: Any = "auto",
    backend: str = "auto",
    dtype: Any = "float32",
    n_threads: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | str = "auto",
    callback: Callable[[Record], Any] | None = None,
) -> Completion:
    """Fill in a partly observed matrix, helped by graphs on its rows and columns.

    Parameters
    ----------
    observed : array, masked array, sparse matrix, or a tuple (rows, cols, values)
        The m x n matrix. NaN, masked and unstored entries are gaps; zero is a value.
    row_graph, col_graph : sparse or dense array, shape (m, m) and (n, n), optional
        Edge weights, larger for more alike. Read as undirected, without self-loops.
    method : str or options, default "auto"
        "bayes", "sgmc", "sgmc-z", "dmf", "fm", "gmc", "nuclear", or `Bayes`, `SGMC` or `GMC`
        options. "auto" is "bayes", or "sgmc" where that does better on held-out entries.
    shape : (int, int), optional
        The shape, for (rows, cols, values). Otherwise the graphs or the positions give it.
    missing_values : number or list of numbers, optional
        Further markers of a gap, such as 0 or 99.
    duplicates : "mean", "last" or "error"
        What to do with a position that is given more than once.
    value_range : "auto", None or (low, high)
        Bounds for predictions. "auto" uses the lowest or highest observed value only where
        values pile up on it, as ratings do.
    validation : "auto", "entries", "blocks", "rows", "cols" or a boolean mask
        Which entries to hold out while settings are chosen. "auto" imitates the real gaps.
        A mask has the matrix's shape, or one item per entry of (rows, cols, values).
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
    options = methods.read_method(method)
    one_of(duplicates, "duplicates", ("mean", "last", "error"))
    seed = read_seed(random_state)
    monitor = Monitor(progress, callback)
    engine, host = choose_backends(backend, dtype, n_threads)

    graphs = read_graphs(row_graph, col_graph)
    row_nodes, col_nodes = (None if graph is None else graph.shape[0] for graph in graphs)
    data = read_matrix(observed, shape, missing_values, (row_nodes, col_nodes))
    check_graphs_fit(graphs, data.shape)
    bounds, levels = read_value_range(value_range, data.values), discrete_levels(data.values)
    data = sort_and_merge(data, duplicates)
    held = read_validation(validation, observed, data)

    job = Job(data, graphs, bounds, levels, held, engine, host, seed, monitor)
    with monitor, host.running(), engine.running():
        return Completion(methods.fit(job, options), job, n_threads)
