"""The result of a fit."""

from typing import Any

import numpy as np

from fastgmc.errors import InputError
from fastgmc.inputs.checks import one_of, positions
from fastgmc.inputs.observations import Observations, Range
from fastgmc.kernels.cpu import host_backend
from fastgmc.memory import require_memory
from fastgmc.methods.job import Fit


class Completion:
    """A completed matrix, held as factors. `fastgmc.complete` returns one.

    Attributes
    ----------
    shape : (int, int)
    method : options
        What ran, with every choice filled in. Pass it as `method` to skip the search.
    history : tuple of Record
        Each step of the chosen run, then of its repeat on all entries.
    n_iter : int
        The steps behind the estimate.
    converged : bool
        Whether the chosen run ended by itself, not by `max_iter` or the callback.
    value_range : (float, float)
        The bounds to which predictions are clipped; infinite where there is none.
    """

    def __init__(
        self, fit: Fit, data: Observations, value_range: Range, n_threads: int | None
    ) -> None:
        self.shape, self.value_range = data.shape, value_range
        self.method, self.history = fit.method, fit.history
        self.n_iter, self.converged = fit.n_iter, fit.converged
        self._model, self._data, self._n_threads = fit.model, data, n_threads

    def __repr__(self) -> str:
        return (
            f"<Completion of a {self.shape[0]:,} x {self.shape[1]:,} matrix from "
            f"{len(self._data):,} entries: {type(self.method).__name__}, "
            f"rank {self._model.left.shape[1]}, {self.n_iter:,} steps>"
        )

    def predict(self, rows: Any, cols: Any, unknown: str = "error") -> np.ndarray:
        """The estimate at the given positions, without forming the matrix.

        Parameters
        ----------
        rows, cols : int or array of int
            Positions, which broadcast against each other.
        unknown : "error", "fallback" or "nan"
            What to do with a position past the matrix's end. "fallback" treats it as an
            average row or column, and so uses what is known of the other side.

        Returns
        -------
        ndarray of float64, in the broadcast shape
        """
        strict = one_of(unknown, "unknown", ("error", "fallback", "nan")) == "error"
        m, n = self.shape
        rows = positions(rows, "rows", m if strict else None)
        cols = positions(cols, "cols", n if strict else None)
        try:
            rows, cols = np.broadcast_arrays(rows, cols)
        except ValueError:
            raise InputError(
                f"rows and cols must pair up, but their shapes are {rows.shape} and {cols.shape}. "
                "For all their combinations, pass rows[:, None]."
            ) from None

        model, outside = self._model, not strict and (rows >= m) | (cols >= n)
        if np.any(outside):
            model = model.with_average_node()
            rows, cols = np.minimum(rows, m, dtype=float), np.minimum(cols, n, dtype=float)
        host = host_backend(self._n_threads)
        try:
            estimate = model.at(host, rows.astype(np.int32).ravel(), cols.astype(np.int32).ravel())
        finally:
            host.team.close()
        estimate = estimate.clip(*self.value_range, out=estimate).reshape(rows.shape)
        if unknown == "nan":
            estimate[outside] = np.nan
        return estimate[()]

    def to_dense(self) -> np.ndarray:
        """The estimate of every entry, observed or not, as an (m, n) float64 array."""
        (m, n), model = self.shape, self._model
        require_memory(8 * m * n, f"a dense {m:,} x {n:,} matrix. Use predict instead")
        host = host_backend(self._n_threads)
        with host.running():
            dense = host.matmul(
                np.column_stack([model.left, model.row_offsets, np.ones(m)]),
                np.column_stack([model.right, np.ones(n), model.col_offsets]).T,
            )
        return dense.clip(*self.value_range, out=dense)

    def filled(self) -> np.ndarray:
        """`to_dense`, but with the observed values kept exactly."""
        dense = self.to_dense()
        dense[self._data.rows, self._data.cols] = self._data.values
        return dense
