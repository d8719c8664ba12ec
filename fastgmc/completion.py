"""The result of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgmc import methods
from fastgmc.errors import InputError
from fastgmc.inputs.checks import one_of, positions, share
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu import host_backend
from fastgmc.memory import require_memory
from fastgmc.methods.intervals import Calibration
from fastgmc.methods.job import Fit, Job
from fastgmc.monitor import Monitor

LINK_BLOCK = 2**15  # entries that pass through a link at once, while they are in the cache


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

    def __init__(self, fit: Fit, job: Job, n_threads: int | None) -> None:
        self.shape, self.value_range = job.data.shape, job.value_range
        self.method, self.history = fit.method, fit.history
        self.n_iter, self.converged = fit.n_iter, fit.converged
        self._fit, self._data, self._n_threads = fit, job.data, n_threads
        self._job = job.data, job.graphs, job.value_range, job.levels, job.validation
        self._dtype, self._seed = job.backend.dtype, job.seed

    def __repr__(self) -> str:
        return (
            f"<Completion of a {self.shape[0]:,} x {self.shape[1]:,} matrix from "
            f"{len(self._data):,} entries: {type(self.method).__name__}, "
            f"rank {self._fit.model.left.shape[1]}, {self.n_iter:,} steps>"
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
        return self._evaluate(rows, cols, unknown, [0.0])[0]

    def predict_interval(
        self, rows: Any, cols: Any, level: float = 0.9, unknown: str = "error"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that should hold a new measurement with probability `level`.

        They are calibrated on held-out entries, and clipped to `value_range` but not rounded.
        If an SGMC or GMC fit held nothing out, the first call runs one more fit that does.
        The other arguments are those of `predict`.

        Returns
        -------
        low, high : ndarray of float64
        """
        if not 0 < share(level, "level") < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        low, high = self._evaluate(rows, cols, unknown, self._calibration().multiples(level))
        return low, high

    def _calibration(self) -> Calibration:
        if not self._fit.calibration:
            backend, host = choose_backends("auto", self._dtype, self._n_threads)
            with host.running():
                job = Job(*self._job, backend, host, self._seed, Monitor())
                self._fit = methods.calibrate(job, self._fit)
        assert self._fit.calibration
        return self._fit.calibration

    def _evaluate(
        self, rows: Any, cols: Any, unknown: str, multiples: Sequence[float]
    ) -> list[np.ndarray]:
        """For each multiple, the estimate plus that many standard deviations."""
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
        require_memory(64 * rows.size, f"{rows.size:,} predictions")

        model, outside = self._fit.model, not strict and (rows >= m) | (cols >= n)
        if np.any(outside):
            model = model.with_average_node()
            rows, cols = np.minimum(rows, m, dtype=float), np.minimum(cols, n, dtype=float)
        where = rows.astype(np.int32).ravel(), cols.astype(np.int32).ravel()
        host = host_backend(self._n_threads)
        try:
            mean, deviation = model.latent(host, *where), np.zeros(1)
        finally:
            host.team.close()
        if model.link or any(multiples):
            mean, deviation = model.moments(mean, *where)
        mean = mean.clip(*self.value_range)
        results = [
            (mean + k * deviation).clip(*self.value_range).reshape(rows.shape) for k in multiples
        ]
        if unknown == "nan":
            results = [np.where(outside, np.nan, result) for result in results]
        return [result[()] for result in results]

    def to_dense(self) -> np.ndarray:
        """The estimate of every entry, observed or not, as an (m, n) float64 array."""
        (m, n), model = self.shape, self._fit.model
        require_memory(8 * m * n, f"a dense {m:,} x {n:,} matrix. Use predict instead")
        host = host_backend(self._n_threads)
        with host.running():
            dense = host.matmul(
                np.column_stack([model.left, model.row_offsets, np.ones(m)]),
                np.column_stack([model.right, np.ones(n), model.col_offsets]).T,
            )
            if model.link:
                step, cols = max(1, LINK_BLOCK // n), np.arange(n)

                def observe(start: int) -> None:
                    rows = np.arange(start, min(start + step, m))
                    dense[rows] = model.moments(dense[rows], rows[:, None], cols)[0]

                host.team.map(observe, range(0, m, step))
        return dense.clip(*self.value_range, out=dense)

    def filled(self) -> np.ndarray:
        """`to_dense`, but with the observed values kept exactly."""
        dense = self.to_dense()
        dense[self._data.rows, self._data.cols] = self._data.values
        return dense
