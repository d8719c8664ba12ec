"""The result of a fit."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastgmc.errors import InputError
from fastgmc.inputs.checks import flag, read_seed, share, whole_number
from fastgmc.kernels.cpu.backend import host_backend
from fastgmc.methods.job import Stream
from fastgmc.model.ranking import top_columns
from fastgmc.model.similarity import balanced_factors, directions, most_similar
from fastgmc.resources import require_memory
from fastgmc.serving.draws import ARRAYS_PER_DRAW, Draws
from fastgmc.serving.extension import extend
from fastgmc.serving.lookup import find_cells, find_nodes, left_out
from fastgmc.serving.state import State
from fastgmc.serving.summary import Summary, summarise


class Completion:
    """A completed matrix, held as factors. `fastgmc.complete` returns one.

    A fit to labelled data takes and gives labels. Any other fit takes and gives positions.

    Attributes
    ----------
    shape : (int, int)
    method : options
        What ran, with every choice filled in. Pass it as `method` to skip the search. Of a blend,
        these are the leading method's options, and the rest comes with them.
    history : tuple of Record
        Each iteration of the final run; for SGMC, those of the validated run come first.
    n_iter : int
        The iterations behind the estimate.
    converged : bool
        Whether the method ended by itself, not by `max_iter` or the callback. For a chain,
        whether the two halves of its samples agree.
    value_range : (float, float)
        The bounds to which predictions are clipped; infinite where there is none. If columns
        have bounds of their own, the widest.
    """

    def __init__(self, state: State) -> None:
        self._state, fit = state, state.solution
        self.shape, self.value_range = state.inputs.data.shape, state.inputs.whole.bounds
        self.method, self.history = fit.method, fit.history
        self.n_iter, self.converged = fit.n_iter, fit.converged
        self._directions: dict[int, np.ndarray] = {}

    def __repr__(self) -> str:
        inputs = self._state.inputs
        source = f"{len(inputs.data):,} entries" if self._state.has_entries else "a cluster"
        return (
            f"<Completion of a {self.shape[0]:,} x {self.shape[1]:,} "
            f"{'labelled ' * bool(inputs.axes.library)}matrix from {source}: "
            f"{type(self.method).__name__}, {self.n_iter:,} iterations"
            f"{', not converged' * (not self.converged)}>"
        )

    @property
    def row_labels(self) -> np.ndarray:
        """The label of each row of `to_dense`, or its position."""
        return self._state.inputs.axes.values(0, np.arange(self.shape[0]))

    @property
    def col_labels(self) -> np.ndarray:
        """The label of each column of `to_dense`, or its position."""
        return self._state.inputs.axes.values(1, np.arange(self.shape[1]))

    @property
    def row_factors(self) -> np.ndarray:
        """An embedding of the rows, of shape (m, k), in the order of `row_labels`.

        ``row_factors @ col_factors.T`` is the leading method's estimate, offsets included, before
        any likelihood but the normal one. The columns are orthogonal, the strongest first.
        """
        return self._factors[0].copy()

    @property
    def col_factors(self) -> np.ndarray:
        """An embedding of the columns, of shape (n, k). See `row_factors`."""
        return self._factors[1].copy()

    @property
    def observed(self) -> sparse.coo_array:
        """The entries that were given, by position."""
        self._state.require_values("observed")
        return self._state.entries.coo(self._state.entries.values).astype(float, copy=True)

    @property
    def graphs(self) -> tuple[sparse.csr_array | None, ...]:
        """The row graph and the column graph by position; of a list, the sum.

        A loaded or extended fit has none.
        """
        graphs = (side.as_given for side in self._state.inputs.sides)
        return tuple(None if graph is None else graph.copy() for graph in graphs)

    def predict(self, rows: Any, cols: Any, unknown: str = "error") -> np.ndarray:
        """The estimate at the given places, without forming the matrix.

        Parameters
        ----------
        rows, cols : label or position, or an array of them
            They broadcast against each other.
        unknown : "error", "fallback" or "nan"
            What to do with a row or column that the fit does not have. "fallback" treats it
            as an average one, and so uses what is known of the other side.

        Returns
        -------
        ndarray of float64, in the broadcast shape
            Means or, in a category, the likeliest level. A label that is no number is given by
            its position among the columns of `probabilities`.
        """
        return self._evaluate(rows, cols, unknown, None)[0]

    def predict_interval(
        self, rows: Any, cols: Any, level: float = 0.9, unknown: str = "error"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that should hold a new measurement with probability `level`.

        They are calibrated on held-out entries of each kind of gap, and clipped to
        `value_range` but not rounded. If a named method did not hold out every kind, the first
        call runs one more short fit that does.
        The other arguments are those of `predict`.

        Returns
        -------
        low, high : ndarray of float64
        """
        self._calibrate(level)
        low, high = self._evaluate(rows, cols, unknown, level)
        return low, high

    def to_dense(self) -> np.ndarray:
        """The estimate of every entry, observed or not, as an (m, n) float64 array."""
        self._require_dense(copies=1)
        host = host_backend(self._state.n_threads)
        with host.running():
            return self._state.estimates(host)

    def filled(self) -> Any:
        """`to_dense`, but with the observed values kept exactly; labelled as the input was.

        A column of labels gets its likeliest one. A frame's other columns keep their dtypes where
        the estimates fit them, so a boolean or integer column with gaps comes back as floats.
        """
        self._state.require_values("filled")
        self._require_dense(copies=2 if self._state.inputs.axes.types else 1)
        dense, state = self.to_dense(), self._state
        host, rows = host_backend(state.n_threads), np.arange(self.shape[0], dtype=np.int32)
        for position, own in enumerate(state.inputs.axes.types):
            is_mean = not (
                state.answers.column(position).is_category or np.isnan(dense[0, position])
            )
            if own.labels is not None and is_mean:
                state = self._state = state.with_evidence()
                with host.running():
                    dense[:, position] = state.answers.likeliest(host, rows, position)
        return self._with_observed(dense)

    def filled_interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """`predict_interval` for every gap, as two matrices like `filled`.

        Returns
        -------
        low, high
            Both hold the observed values. In a category, the levels from one to the other
            have at least this probability.
        """
        self._state.require_values("filled_interval")
        self._require_dense(copies=10)
        self._calibrate(level)
        rows, cols = np.indices(self.shape, np.int32).reshape(2, -1)
        low, high = (x.reshape(self.shape) for x in self._at_positions(rows, cols, level))
        return self._with_observed(low), self._with_observed(high)

    def draws(self, n: int, random_state: Any = None) -> list[Any]:
        """Completed copies from the posterior, for multiple imputation.

        Each gap gets a value that its column could hold. The copies differ by the noise and by
        the uncertainty about the model, and a row's gaps are drawn together.

        Parameters
        ----------
        n : int
        random_state : int or Generator, optional
            By default the fit's own seed, so the same call gives the same copies.

        Returns
        -------
        list of n matrices like `filled`
        """
        count = whole_number(n, "n", low=1)
        self._state.require_values("draws")
        self._require_dense(copies=count + ARRAYS_PER_DRAW)
        state = self._state = self._state.with_priors()
        seed = state.seed if random_state is None else read_seed(random_state)
        host = host_backend(state.n_threads)
        with host.running():
            source = Draws(host, state, np.random.default_rng([seed, Stream.DRAWS]))
            return [state.inputs.axes.frame(source.next()) for _ in range(count)]

    def probabilities(self, column: Any) -> Any:
        """The probability of each level of a binary, ordinal or category column, in every row.

        Like `predict`, it estimates observed cells too.

        Returns
        -------
        array or data frame of shape (m, n_levels)
            A frame has the levels as its header. In an array they ascend.
        """
        found = find_nodes(self._state, 1, column, "column", "error")
        if found.ndim:
            raise InputError(f"column must be one label or position, not {column!r}.")
        position, axes = int(found), self._state.inputs.axes
        if (levels := (own := self._state.answers.column(position)).levels) is None:
            raise InputError(
                f'Column {column!r} is "{own.kind}", so it has no levels. Use predict_interval, '
                'or fit with kinds={column: "ordinal"}.'
            )
        self._state = self._state.with_evidence()
        host, rows = host_backend(self._state.n_threads), np.arange(self.shape[0], dtype=np.int32)
        with host.running():
            chances = self._state.answers.probabilities(host, rows, position)
        return axes.of_levels(position, levels).frame(chances)

    def top_k(
        self,
        rows: Any,
        k: int = 10,
        candidates: Any = None,
        largest: bool = True,
        unknown: str = "error",
        exclude: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best columns among those that it has no entry for.

        Parameters
        ----------
        rows : label or position, or an array of them
        k : int, default 10
        candidates : array of labels or positions, optional
            The columns to choose from. By default, all.
        largest : bool, default True
            False gives the lowest scores instead.
        unknown : "error", "fallback" or "nan"
            As for `predict`. With "nan", an unknown row gets masked places and an unknown
            candidate is left out; with "fallback", the latter is left out too.
        exclude : (rows, cols), optional
            The entries to leave out instead of the observed ones; ``()`` for none.

        Returns
        -------
        columns, scores : arrays of shape ``rows.shape + (k,)``
            Best first, ranked before clipping. If a row has fewer than k candidates, both are
            masked arrays, with the spare places masked.
        """
        (m, n), k = self.shape, whole_number(k, "k", low=1)
        wanted = find_nodes(self._state, 0, rows, "rows", unknown)
        require_memory(32 * wanted.size * k, f"{k:,} columns for each of {wanted.size:,} rows")
        flat, choices = wanted.ravel(), np.arange(n, dtype=np.int32)
        seen = left_out(self._state, flat, exclude)
        if candidates is not None:
            listed = find_nodes(self._state, 1, candidates, "candidates", unknown)
            choices = np.setdiff1d(listed, n).astype(np.int32)
        if len(choices := self._state.encoding.quantities(choices)) < n:
            seen = seen[:, choices]
        host, sign = host_backend(self._state.n_threads), 1 if flag(largest, "largest") else -1
        with host.running():
            columns, scores = top_columns(
                host, self._state.answers_for(flat, choices), flat, choices, seen, k, sign
            )
        if unknown == "nan":
            scores[flat == m] = np.nan
        shape = (*wanted.shape, k)
        scores = self._state.answers.clipped(scores, columns).reshape(shape)
        columns = self._state.inputs.axes.values(1, columns.astype(np.int64).reshape(shape))
        if (spare := np.isnan(scores)).any():
            return np.ma.array(columns, mask=spare), np.ma.array(scores, mask=spare)
        return columns, scores

    def similar(self, labels: Any, k: int = 10, axis: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The columns, or the rows, whose estimates are most like those of the given ones.

        The similarity is their correlation, once every row's and column's mean is taken out.

        Parameters
        ----------
        labels : label or position, or an array of them
        k : int, default 10
            At most all the others are given.
        axis : 0 or 1, default 1
            Whether these are rows or columns.

        Returns
        -------
        labels, similarities : arrays of shape ``labels.shape + (k,)``
            Most similar first, without the node itself.
        """
        axis = whole_number(axis, "axis", high=1)
        k = min(whole_number(k, "k", low=1), self.shape[axis] - 1)
        wanted = find_nodes(self._state, axis, labels, "labels", "error")
        require_memory(24 * wanted.size * k, f"{k:,} neighbours for each of {wanted.size:,} nodes")
        host = host_backend(self._state.n_threads)
        with host.running():
            if axis not in self._directions:
                self._directions[axis] = self._state.encoding.per_node(
                    directions(self._state.model, axis), axis
                )
            found, scores = most_similar(host, self._directions[axis], wanted.ravel(), k)
        shape = (*wanted.shape, k)
        found = found.astype(np.int64).reshape(shape)
        return self._state.inputs.axes.values(axis, found), scores.reshape(shape)

    def summary(self) -> Summary:
        """What was learned, and how well it does beside the plain remedies, as a table."""
        self._state = self._state.with_priors()
        return summarise(self._state)

    def fold_in(
        self,
        observed: Any = None,
        row_graph: Any = None,
        col_graph: Any = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
        weights: Any = None,
    ) -> "Completion":
        """A new `Completion` with more rows, columns or entries, without a refit.

        Known columns stay as they are, and so do known rows that get no new entry. New steps
        of a path are a forecast, placed in time by their labels or else by their edges, and earlier
        forecasts follow the new ones beside them.

        Parameters
        ----------
        observed : optional
            New entries, in any form that `complete` takes. Labels, or positions past the end,
            that the fit lacks are new rows or columns. An unlabelled matrix as wide as the fit
            is new rows, and one as tall is new columns.
        row_graph, col_graph : optional
            The new nodes' edges: a labelled graph, or a block with a row for each new node and
            a column for each known one. If the fit had a list of graphs, a list as long.
        row_features, col_features : optional
            The new nodes' features, with the fit's columns: labelled, or in the nodes' order.
        weights : optional
            The new entries' confidence, on the scale of the fit's own weights, or of 1.
        """
        self._state = self._state.with_priors()
        graphs, features = (row_graph, col_graph), (row_features, col_features)
        return Completion(extend(self._state, observed, graphs, features, weights))

    def save(self, path: str | os.PathLike[str], include_data: bool = False) -> None:
        """Write one file, atomically, that `fastgmc.load` reads.

        It keeps the labels and which entries were observed, but never the graphs or features.
        The observed values, which `filled` and `draws` need, are kept only with `include_data`.
        Estimates are close to them, though, and some give them away: see the file format's page.
        """
        from fastgmc import storage

        if flag(include_data, "include_data"):
            self._state.require_values("include_data=True")
        self._state = self._state.with_priors()
        storage.save(self._state, path, include_data)

    def _require_dense(self, copies: int) -> None:
        (m, n), width = self.shape, self._state.model.rows.vectors.shape[1]
        require_memory(
            8 * (copies * m * n + (m + n) * width),
            f"a dense {m:,} x {n:,} matrix. Use predict or top_k instead",
        )

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        return balanced_factors(self._state.encoding.restored(self._state.model))

    def _with_observed(self, dense: np.ndarray) -> Any:
        entries = self._state.entries
        dense[entries.rows, entries.cols] = entries.values
        return self._state.inputs.axes.frame(dense)

    def _calibrate(self, level: float) -> None:
        if not 0 < share(level, "level") < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        self._state = self._state.with_evidence()
        if self._state.evidence is None:
            raise InputError(
                "Intervals need held-out entries, and this fit on a cluster held none out. "
                "Fit with a validation_fraction above 0."
            )

    def _evaluate(self, rows: Any, cols: Any, unknown: str, level: float | None) -> list[Any]:
        """The estimates or, given a level, the lower bounds and the upper."""
        rows, cols = find_cells(self._state, rows, cols, unknown)
        require_memory((40 if level is None else 64) * rows.size, f"{rows.size:,} predictions")
        cells = rows.flatten(), cols.flatten()
        results = self._at_positions(*cells, level)
        for result in results if unknown == "nan" else ():
            result[(cells[0] == self.shape[0]) | (cells[1] == self.shape[1])] = np.nan
        return [result.reshape(rows.shape)[()] for result in results]

    def _at_positions(
        self, rows: np.ndarray, cols: np.ndarray, level: float | None
    ) -> list[np.ndarray]:
        host, answers = host_backend(self._state.n_threads), self._state.answers_for(rows, cols)
        try:
            if level is None or self._state.evidence is None:
                return [answers.clipped(answers.at(host, rows, cols), cols)]
            return answers.intervals(host, rows, cols, self._state.evidence.calibrations, level)
        finally:
            host.team.close()


def load(path: str | os.PathLike[str]) -> Completion:
    """Read a file written by `Completion.save`. It never runs code from the file."""
    from fastgmc import storage

    return Completion(storage.load(path))
