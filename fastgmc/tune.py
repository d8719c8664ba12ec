"""Cross-validation, and a search over options. Fits run through joblib, on any of its backends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from fastgmc.core.entries import Observations
from fastgmc.core.problem import Inputs
from fastgmc.errors import DivergenceError, InputError
from fastgmc.inputs.checks import is_sequence, one_of, read_seed, whole_number
from fastgmc.inputs.problem import read_inputs
from fastgmc.kernels.backends import MAX_THREADS, choose_backends
from fastgmc.methods.job import Job
from fastgmc.methods.registry import read_method, solver_type
from fastgmc.methods.split import root_mean_square
from fastgmc.model.answers import Answers
from fastgmc.model.encoding import Encoding
from fastgmc.monitor import Monitor
from fastgmc.selection import fitting
from fastgmc.selection.folds import assign_folds

INPUT_OPTIONS = (
    "shape",
    "weights",
    "missing_values",
    "duplicates",
    "scales",
    "kinds",
    "value_range",
)


@dataclass(frozen=True)
class CrossValidation:
    """The errors of one method.

    Attributes
    ----------
    method : str or options
    fold_rmse : ndarray, shape (folds,)
        Infinite where a fixed step diverged. If columns have units of their own, each error is
        in its column's standard deviations, and a wrong category counts as 1.
    """

    method: Any
    fold_rmse: np.ndarray

    @property
    def rmse(self) -> float:
        """The mean over the folds."""
        return float(self.fold_rmse.mean())


@dataclass(frozen=True)
class SearchResult:
    """`results` holds a `CrossValidation` for each candidate, the best first."""

    results: tuple[CrossValidation, ...]

    @property
    def best(self) -> Any:
        """The best candidate. Pass it to `fastgmc.complete` as `method`."""
        return self.results[0].method


def cross_validate(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    method: Any = "auto",
    **options: Any,
) -> CrossValidation:
    """The error of a method on entries that it has not seen. `search` describes the options.

    Examples
    --------
    >>> from fastgmc import datasets
    >>> data = datasets.ratings((100, 80), 2000)
    >>> cross_validate(data.train, data.row_graph, method="sgmc", folds=3).fold_rmse.shape
    (3,)
    """
    return search(observed, row_graph, col_graph, method=[method], **options).results[0]


def search(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    method: Any = "auto",
    grid: Mapping[str, Sequence[Any]] | None = None,
    folds: int = 5,
    split: str = "entries",
    n_jobs: int | None = None,
    backend: str = "auto",
    dtype: Any = "float32",
    n_threads: int | None = None,
    random_state: Any = 0,
    **options: Any,
) -> SearchResult:
    """Cross-validate several methods on the same folds. Each graph's spectrum is computed once.

    Parameters
    ----------
    observed, row_graph, col_graph
        As for `fastgmc.complete`.
    method : str or options, or a list of them
    grid : dict, optional
        Values to try for the methods' options, in every combination, such as
        ``{"rank": [5, 20]}``.
    folds : int, default 5
    split : "entries", "blocks", "rows" or "cols"
        What a fold leaves out: random entries, runs like outages, or whole rows or columns.
    n_jobs : int, optional
        How many fits joblib runs at once. Under ``joblib.parallel_config(backend="dask")`` they
        run on a cluster, each with all the entries.
    backend, dtype, n_threads, random_state, **options
        As for `fastgmc.complete`. `options` are those that describe the input: `shape`,
        `weights`, `missing_values`, `duplicates`, `scales`, `kinds` and `value_range`.
    """
    if unknown := set(options) - set(INPUT_OPTIONS):
        raise InputError(
            f"tune takes no {sorted(unknown)}. Use split to choose what is held out, "
            f"and {INPUT_OPTIONS} for the input."
        )
    candidates = _candidates(
        list(method) if isinstance(method, list | tuple) else [method], {} if grid is None else grid
    )
    one_of(split, "split", ("entries", "blocks", "rows", "cols"))
    folds, seed = whole_number(folds, "folds", low=2), read_seed(random_state)
    _, host = choose_backends(backend, dtype, n_threads)
    named = [options for options in map(read_method, candidates) if options]
    as_given = any(x.takes_values_as_given for x in named)
    inputs = read_inputs(
        observed, row_graph, col_graph, validation=split, as_given=as_given, **options
    )
    assert isinstance(inputs.data, Observations)
    fold_of = assign_folds(inputs.data, inputs.sides, split, folds, np.random.default_rng(seed))
    with host.running():
        encoding = Encoding.learn(host, inputs)
        job = Job.of(inputs, encoding, host, host, seed, Monitor())
        for kind in dict.fromkeys(map(solver_type, named)):
            job = kind.prepared(job, [x for x in named if solver_type(x) is kind])
    shared = inputs, encoding, fold_of, job.spectra, (backend, dtype, n_threads), seed
    errors = Parallel(None if n_jobs is None else _job_count(n_jobs))(
        delayed(_fold_error)(candidate, fold, *shared)
        for candidate in candidates
        for fold in range(folds)
    )
    results = map(CrossValidation, candidates, np.reshape(errors, (-1, folds)))
    return SearchResult(tuple(sorted(results, key=lambda result: result.rmse)))


def _job_count(n_jobs: Any) -> int:
    if not (count := whole_number(n_jobs, "n_jobs", low=-MAX_THREADS)):
        raise InputError("n_jobs must not be 0. Pass 1 for one fit at a time, or -1 for all cores.")
    return count


def _candidates(bases: list[Any], grid: Mapping[str, Sequence[Any]]) -> list[Any]:
    if not isinstance(grid, Mapping) or not all(
        is_sequence(x) or isinstance(x, range) for x in grid.values()
    ):
        raise InputError(
            f'grid must be a dict of lists, such as {{"rank": [5, 20]}}, not {grid!r}.'
        )
    candidates = []
    for base in bases:
        options = read_method(base)
        if unknown := set(grid) - set(options.settings() if options else ()):
            raise InputError(
                f"grid has {sorted(unknown)}, which method={base!r} has no option for."
            )
        for values in product(*grid.values()):
            candidates.append(
                replace(options, **dict(zip(grid, values, strict=True)))
                if options and grid
                else base
            )
    if not candidates:
        raise InputError("There is nothing to search: method, or a list in grid, is empty.")
    return candidates


def _fold_error(
    method: Any,
    fold: int,
    inputs: Inputs,
    whole: Encoding,
    fold_of: np.ndarray,
    spectra: Any,
    engine: tuple[Any, ...],
    seed: int,
) -> float:
    backend, host = choose_backends(*engine)
    train, held = (inputs.data.take(np.flatnonzero(x)) for x in (fold_of != fold, fold_of == fold))
    inputs = replace(inputs, data=train)
    with host.running(), backend.running():
        encoding = Encoding.learn(host, inputs)  # from the training entries, or it would leak
        job = Job.of(inputs, encoding, backend, host, seed, Monitor())
        if np.array_equal(encoding.owners(held.shape[1]), whole.owners(held.shape[1])):
            job = replace(job, spectra=spectra)
        try:
            answers = Answers(
                fitting.fit(job, read_method(method)).predictor, encoding, inputs.whole
            )
        except DivergenceError:
            return float("inf")
        errors = answers.clipped(answers.at(host, held.rows, held.cols), held.cols) - held.values
    if np.isnan(errors).any():
        raise InputError(
            f"A fold leaves some {inputs.scales} empty, and they have units of their own, so "
            'nothing can predict them. Use another split, a graph, or scales="shared".'
        )
    if whole.units and inputs.scales == "columns":
        spreads = whole.units.spreads[held.cols]
        scaled = errors / np.where(spreads > 0, spreads, np.inf)
        errors = np.where(np.isin(held.cols, whole.categories), errors != 0, scaled)
    return root_mean_square(held.noise_scaled(errors))
