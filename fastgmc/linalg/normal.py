"""Rows that are jointly normal: the distribution of their gaps, given the rest of each row."""

from typing import NamedTuple

import numpy as np

from fastgmc.kernels.cpu.backend import CpuBackend


class Conditioned(NamedTuple):
    """`variances` (m, n) holds those of the gaps, and 0 elsewhere.

    `scatter` (n, n) is the expected sum of the rows' outer products.
    """

    variances: np.ndarray
    scatter: np.ndarray


def condition(
    host: CpuBackend, precision: np.ndarray, values: np.ndarray, is_gap: np.ndarray
) -> Conditioned:
    """Overwrite the gaps of `values` (m, n) with their means. The rows have mean 0.

    `precision` (n, n) must be positive definite, and all three arrays in C order.
    """
    n, variances = len(precision), np.zeros(values.shape)

    def scatter_of(rows: slice) -> np.ndarray:
        scatter, scratch = np.zeros((n, n)), (np.empty((n + 1, n)), np.empty(n, np.int32))
        part = values[rows]
        host.compiled.condition_rows(
            precision, is_gap[rows].view(np.uint8), part, variances[rows], scatter, *scratch
        )
        return scatter + part.T @ part

    return Conditioned(variances, host.sum_over_rows(scatter_of, len(values)))


def by_pattern(is_gap: np.ndarray) -> np.ndarray:
    """The rows that have values, with like gaps together: the quickest order for `condition`."""
    rows = np.flatnonzero(~is_gap.all(axis=1))
    return rows[np.lexsort(np.packbits(is_gap[rows], axis=1).T)]
