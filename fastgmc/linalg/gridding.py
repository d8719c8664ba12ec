"""Gappy series on an even grid of time."""

import numpy as np


def on_grid(
    cells: np.ndarray, lines: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Float32 of shape (n_cells, n_lines): the mean of the values in each place, or NaN."""
    places, size = cells * shape[1] + lines, shape[0] * shape[1]
    with np.errstate(invalid="ignore"):
        means = np.bincount(places, values, size) / np.bincount(places, minlength=size)
    return means.astype(np.float32).reshape(shape)


def bridged(table: np.ndarray, ring: int | None = None) -> np.ndarray:
    """With each column's gaps on straight lines, and 0 if it is empty.

    Beyond its ends a column stays level, unless they meet on a `ring` of so many steps.
    """
    filled, steps = np.zeros(table.shape[::-1], table.dtype), np.arange(len(table))
    for out, column in zip(filled, table.T, strict=True):
        if len(known := np.flatnonzero(~np.isnan(column))):
            out[:] = np.interp(steps, known, column[known], period=ring)
    return filled.T


def roughness(table: np.ndarray) -> np.ndarray:
    """For each column, the white noise that would bend it as much from one value to the next."""
    bends = (np.abs(np.diff(column[~np.isnan(column)], 2)) for column in table.T)
    # Of normal noise with a deviation of 1, the mean bend is about 2.
    return np.array([own.mean() / 2 if len(own) else 0 for own in bends], table.dtype)
