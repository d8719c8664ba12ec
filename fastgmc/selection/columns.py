"""Calibrate each column on a kind of gap of which it has only a few independent cases.

The columns share the shape of their errors' distribution. Each one's size is that on the easiest
kind of gap, times a factor that its own cases move only so far.
"""

import numpy as np

PRIOR_CASES = 1  # that a column's factor is 1; the errors in one outage vary about as columns do
N_SHARED = 400  # quantiles of the shared shape that each column gets
TINY = 1e-150  # so that an exact fit has a logarithm


def log_sizes(scores: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The log of each group's root mean square score, shape (count,). An empty one is typical."""
    sizes = np.bincount(groups, minlength=count)
    squares = np.bincount(groups, scores**2, count) / np.maximum(sizes, 1)
    logs = np.log(squares + TINY * squares.max() + TINY**2) / 2
    return np.where(sizes > 0, logs, np.median(logs[sizes > 0]))


def shared_among_columns(
    scores: np.ndarray, cols: np.ndarray, units: np.ndarray, easiest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scores for each of n columns, and the column of each. `easiest` (n,) are `log_sizes`."""
    n = len(easiest)
    cases, case_of = np.unique(units * n + cols, return_inverse=True)
    owners = cases % n
    excess = log_sizes(scores, case_of, len(cases)) - easiest[owners]
    excess = np.maximum(excess - np.median(excess), -3)  # one exact case proves little
    totals, counts = np.bincount(owners, excess, n), np.bincount(owners, minlength=n)
    # Each case is judged by the column's other cases, as a real gap will be.
    others = (totals[owners] - excess) / (counts[owners] - 1 + PRIOR_CASES)
    shape = scores / np.exp(easiest[owners] + others)[case_of]
    shape = np.quantile(shape, (np.arange(count := min(len(shape), N_SHARED)) + 0.5) / count)
    sizes = np.exp(easiest + totals / (counts + PRIOR_CASES))
    return np.outer(sizes, shape).ravel(), np.repeat(np.arange(n), count)
