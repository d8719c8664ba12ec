"""Learn which features make points alike, by how well each point's neighbours predict it.

A point's guess is the mean of the others' targets, with weights ``exp(-sum_d w_d (x_d - x'_d)^2)``.
The w descend the squared error of those guesses. That finds features that tell something only
together, as two coordinates do.
"""

import numpy as np

from fastgmc.linalg.adam import Adam

N_STEPS, STRIDE = 20, 0.5  # of the descent, in the logs of the w
FIRST_REACH = 2.0  # the first exponent between two typical points


def learn_metric(
    points: np.ndarray, groups: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For `points` (n, d), whose columns share a w in each of the `groups`, and `targets` (n, k).

    Returns w (d,), and the guesses (n, k) of each point from the others.
    """
    points, targets = points - points.mean(axis=0), targets.astype(np.float32)
    squares, n_groups = points**2, groups.max() + 1
    logs = np.full(n_groups, np.log(FIRST_REACH / max(2 * squares.mean(axis=0).sum(), 1e-12)))
    adam = Adam(n_groups, forgetting=0.3, flat=1e-20)
    for _ in range(N_STEPS):
        weights = np.exp(logs, dtype=np.float32)[groups]
        shares = (2 * points * weights) @ points.T - squares @ weights
        np.fill_diagonal(shares, -np.inf)
        shares = np.exp(np.maximum(shares - shares.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        guesses = shares @ targets
        errors = guesses - targets
        # The error's slope in each pair's exponent. Its rows sum to 0.
        pairs = shares * (errors @ targets.T - np.sum(errors * guesses, axis=1, keepdims=True))
        slope = 2 * np.sum(points * (pairs @ points), axis=0) - pairs.sum(axis=0) @ squares
        logs += STRIDE * adam.direction(np.bincount(groups, slope * weights))
    return weights, guesses
