"""The Numba CPU kernels. They mirror src_ext/kernels.pyx, and are compiled for the host."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit

from fastgmc.kernels.numba_vectors import (
    VECTOR_BYTES,
    first_lane,
    registers,
    row_vectors,
    splat,
    sum_above,
    sum_below,
    total,
)

MAX_HELD = 16  # the most vectors of a row that are worth copying to registers

Vector = Vectors = Any  # one vector, and a pointer to several: types that only Numba knows


def _kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        kernel = njit(function, nogil=True, error_model="numpy", **options)
        with suppress(RuntimeError):  # no folder is writable: compile in each process
            kernel.enable_caching()
        return kernel

    return compile_lazily


@njit(forceinline=True)
def _residual_entry(
    depth: int, value: float, left: Vectors, right: Vectors, grad_left: Vectors, grad_right: Vectors
) -> Vector:
    products = left[0] * right[0]
    for t in range(1, depth):
        products += left[t] * right[t]
    residual = total(products) - splat(value)
    slope = residual + residual
    for t in range(depth):
        grad_left[t] += slope * right[t]
        grad_right[t] += slope * left[t]
    return residual * residual


@njit(forceinline=True)
def _zoomout_entry(
    depth: int,
    value: float,
    zero: Vector,
    weights: Vectors,
    left: Vectors,
    right: Vectors,
    grad_left: Vectors,
    grad_right: Vectors,
) -> Vector:
    running = weighted = loss = zero
    for t in range(depth):
        running += left[t] * right[t]
        weighted += weights[t] * running
    residual = sum_below(running) - splat(value)
    slope = sum_above(weighted + weights[depth] * residual)
    residual += running
    for t in range(depth - 1, -1, -1):
        factor = right[t]
        pull = weights[t] * residual
        loss += pull * residual
        slope += pull
        residual -= left[t] * factor
        grad_left[t] += slope * factor
        grad_right[t] += slope * left[t]
    return loss


@_kernel()
def _sweep(
    held: tuple[int, ...],
    csr: tuple[np.ndarray, np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    factors: tuple[np.ndarray, np.ndarray],
    grads: tuple[np.ndarray, np.ndarray],
    first: int,
    last: int,
) -> float:
    """`held` has one item per vector of a row, or none: its length is a compile-time constant."""
    starts, cols, values = csr
    n_rows, width = factors[0].shape
    depth = len(held) if len(held) else width * values.itemsize // VECTOR_BYTES
    zero = splat(values.dtype.type(0))
    held_left = registers(row_vectors(factors[0], 0), held)
    held_grad = registers(row_vectors(factors[0], 0), held)
    loss = 0.0
    for tile in range(0, len(starts) - 1, n_rows):
        for row in range(first, last):
            begin, end = starts[tile + row], starts[tile + row + 1]
            if begin == end:
                continue
            left, stored_grad = row_vectors(factors[0], row), row_vectors(grads[0], row)
            grad = stored_grad
            if len(held):
                for t in range(depth):
                    held_left[t], held_grad[t] = left[t], grad[t]
                left, grad = held_left, held_grad
            squares = zero
            for entry in range(np.uint64(begin), np.uint64(end)):  # unsigned: no wraparound
                col, value = cols[entry], values[entry]
                right, grad_right = row_vectors(factors[1], col), row_vectors(grads[1], col)
                if weights is None:
                    squares += _residual_entry(depth, value, left, right, grad, grad_right)
                else:
                    squares += _zoomout_entry(
                        depth, value, zero, row_vectors(weights, 0), left, right, grad, grad_right
                    )
            for t in range(len(held)):
                stored_grad[t] = held_grad[t]
            loss += first_lane(squares) if weights is None else first_lane(total(squares)) / 2
    return loss


def add_gradients(
    starts: np.ndarray,
    cols: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None,
    left: np.ndarray,
    right: np.ndarray,
    grad_left: np.ndarray,
    grad_right: np.ndarray,
    first: int,
    last: int,
) -> float:
    """Add the gradients of rows first:last and return their loss."""
    depth = left.shape[1] * left.itemsize // VECTOR_BYTES
    held = (0,) * depth if depth <= MAX_HELD else ()
    csr = (starts, cols, values)
    return _sweep(held, csr, weights, (left, right), (grad_left, grad_right), first, last)


@_kernel(fastmath={"reassoc", "contract"})
def sampled_product(
    rows: np.ndarray, cols: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out[e] = left[rows[e]] . right[cols[e]], for any width."""
    for entry in range(len(rows)):
        row, col = rows[entry], cols[entry]
        result = out.dtype.type(0)
        for t in range(left.shape[1]):
            result += left[row, t] * right[col, t]
        out[entry] = result
