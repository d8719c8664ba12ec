"""The kernels behind a checked interface, for people who write their own loop."""

from typing import Any

import numpy as np

from fastgmc.errors import InputError
from fastgmc.inputs.checks import instance_of, is_on_gpu, real_array
from fastgmc.inputs.matrix import read_matrix
from fastgmc.inputs.ordering import sort_and_merge
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu.blas import single_threaded_blas
from fastgmc.kernels.protocol import Array
from fastgmc.kernels.zoomout import Level, Zoomout, read_levels


class Entries:
    """Observed entries, laid out once for any number of kernel calls.

    Parameters
    ----------
    observed : array, sparse matrix or (rows, cols, values)
        As for `fastgmc.complete`, except that a repeated position is an error.
    weights : array, optional
        A factor on each entry's squared residual, in a form that `fastgmc.complete` takes.
    shape, backend, dtype, n_threads
        As for `fastgmc.complete`. With ``backend="cuda"`` gradients are CuPy arrays, and
        factors should be. The work goes on CuPy's current stream.
    """

    def __init__(
        self,
        observed: Any,
        *,
        shape: tuple[int, int] | None = None,
        weights: Any = None,
        backend: str = "auto",
        dtype: Any = "float32",
        n_threads: int | None = None,
    ) -> None:
        self._backend, _ = choose_backends(backend, dtype, n_threads)
        data = sort_and_merge(
            read_matrix(observed, shape, missing_values=(), weights=weights), "error"
        )
        self._shape = data.shape
        self._packed = self._backend.entries(data)
        self._zoomouts: dict[tuple[Level, ...], Zoomout] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    def _factor(self, factor: Any, name: str, n_rows: int, n_cols: int | None = None) -> Array:
        if not (is_on_gpu(factor) and self._backend.name == "cuda"):
            factor = real_array(factor, name)
        if (
            factor.ndim != 2
            or not factor.size
            or factor.shape != (n_rows, n_cols or factor.shape[1])
        ):
            raise InputError(
                f"{name} must have shape ({n_rows}, {n_cols or 'k'}), but has {factor.shape}."
            )
        with np.errstate(over="ignore"):  # the loss will be infinite, as after any divergence
            return self._backend.adopt(factor)

    def _zoomout(self, levels: tuple[Level, ...]) -> Zoomout:
        zoomout = self._zoomouts.get(levels) or Zoomout(self._backend, list(levels))
        self._zoomouts = {levels: zoomout}
        return zoomout


def masked_residual(entries: Entries, left: Any, right: Any) -> tuple[float, Array, Array]:
    """The squared error of ``left @ right.T`` on the entries, and both its gradients.

    Parameters
    ----------
    entries : Entries
    left : array, shape (m, k)
    right : array, shape (n, k)

    Returns
    -------
    loss : float
        The sum of squared residuals, with no factor of one half.
    grad_left, grad_right : arrays, shaped like the factors

    Examples
    --------
    >>> entries = Entries([[3.0, None]])
    >>> loss, grad_left, grad_right = masked_residual(entries, [[1.0]], [[1.0], [1.0]])
    >>> loss, grad_left.tolist(), grad_right.tolist()
    (4.0, [[-4.0]], [[-4.0], [0.0]])
    """
    left = instance_of(entries, "entries", Entries)._factor(left, "left", entries.shape[0])
    right = entries._factor(right, "right", entries.shape[1], left.shape[1])
    loss, grad_left, grad_right = entries._packed.gradients(left, right)
    return float(loss), grad_left, grad_right


def zoomout_gradient(
    entries: Entries, a: Any, c: Any, b: Any, levels: Any
) -> tuple[float, Array, Array, Array]:
    """The zoomout loss and its three gradients, at a cost that does not grow with the levels.

    The loss sums, over the levels, `weight` times the squared error of
    ``a[:, :p] @ c[:p, :q] @ b[:, :q].T`` on the entries.

    Parameters
    ----------
    entries : Entries
    a : array, shape (m, p_max)
    c : array, shape (p_max, q_max)
    b : array, shape (n, q_max)
    levels : list of (p, q, weight)
        Nested, from the smallest up.

    Returns
    -------
    loss : float
    grad_a, grad_c, grad_b : arrays, shaped like the factors

    Examples
    --------
    >>> identity = [[1, 0], [0, 1]]
    >>> entries = Entries(identity)
    >>> zoomout_gradient(entries, identity, identity, identity, [(1, 1, 5), (2, 2, 1)])[0]
    5.0
    """
    a = instance_of(entries, "entries", Entries)._factor(a, "a", entries.shape[0])
    b = entries._factor(b, "b", entries.shape[1])
    c = entries._factor(c, "c", a.shape[1], b.shape[1])
    levels = read_levels(levels, "levels")
    if levels[-1].p > c.shape[0] or levels[-1].q > c.shape[1]:
        raise InputError(f"The last level, {levels[-1][:2]}, is larger than c, {c.shape}.")
    zoomout = entries._zoomout((*levels, Level(c.shape[0], c.shape[1], 0.0)))
    with single_threaded_blas(), np.errstate(all="ignore"):
        result = zoomout(entries._packed, a, c, b)
    return float(result.loss), result.grad_a, result.grad_c, result.grad_b
