"""The kernels on n nodes of a side: (n, n), positive semidefinite, and near 1 on the diagonal."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from fastgmc.core.features import NodeFeatures
from fastgmc.core.sides import SideInformation
from fastgmc.core.similarities import is_similarity
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.components import without_negative_part

WALK_DOUBLINGS = (1, 4, 7)  # a lazy random walk of 2, 16 and 128 steps
FEATURE_LENGTHS = (0.7, 0.25, 0.08)  # in times of the typical distance between two nodes
# Of the learned kernels, in one less the correlation: near twins, families, and broad trends.
LEARNED_LENGTHS = (0.07, 0.3, 1.0)
LEVEL_LENGTH = 2  # between two nodes' means, in the standard deviation of those
PATTERN_LENGTH = 0.3  # as the first, in which entries two nodes have, where that is a choice
NEGLIGIBLE = 1e-12  # is dropped, as float32 is slow on products of such numbers
JITTER = 1e-4  # on the diagonal, so that rounding cannot spoil a Cholesky factorisation


def given_kernels(backend: CpuBackend, side: SideInformation, nodes: np.ndarray) -> np.ndarray:
    """Shape (k, n, n): the identity, the constant, and those of each graph and of the features.

    k is the same for any `nodes` of a side.
    """
    kernels = [np.eye(len(nodes), dtype=backend.dtype), np.ones((len(nodes),) * 2, backend.dtype)]
    for graph in side.sources:
        if graph.nnz:
            edges = graph[nodes][:, nodes].toarray() / graph.data.max()
            kernels += (
                _of_similarity(backend, edges)
                if is_similarity(graph)
                else _of_walks(backend, edges)
            )
    if side.features:
        kernels += _of_features(backend, side.features, nodes)
    return np.array(kernels, backend.dtype)


def learned_kernels(
    backend: CpuBackend, estimates: np.ndarray, pattern: np.ndarray | None
) -> list[np.ndarray]:
    """On the rows of `estimates`: how alike they are, once each column's mean is taken out.

    They must agree in shape, and roughly in level.
    """
    departures = estimates - estimates.mean(axis=0)
    levels = departures.mean(axis=1)
    levels /= LEVEL_LENGTH * levels.std() + NEGLIGIBLE
    apart = (levels - levels[:, None]) ** 2 / 2
    distances = _correlation_distances(backend, departures)
    exponents = [apart + distances / length for length in LEARNED_LENGTHS]
    if pattern is not None:
        exponents[-1] += _correlation_distances(backend, pattern) / PATTERN_LENGTH
    return [_decay(exponent) for exponent in exponents]


def cholesky(kernel: np.ndarray) -> np.ndarray:
    """The lower factor, in float64."""
    ridge = JITTER * kernel.diagonal().mean() * np.eye(len(kernel))
    return linalg.cholesky(kernel + ridge, lower=True, overwrite_a=True, check_finite=False)


def _of_similarity(backend: CpuBackend, similarities: np.ndarray) -> Iterator[np.ndarray]:
    """The similarities, their squares, and how alike two nodes' similarities to all others are."""
    np.fill_diagonal(similarities, 1)  # a node is as like itself as any two nodes are
    for kernel in (similarities, similarities**2):
        try:
            cholesky(kernel)
        except linalg.LinAlgError:  # many measures are no kernels, so take the nearest that is
            kernel = without_negative_part(kernel)
        yield _cleaned(kernel / kernel.diagonal().mean())
    yield _decay(
        _correlation_distances(backend, backend.adopt(similarities - similarities.mean(axis=0)))
    )


def _of_walks(backend: CpuBackend, edges: np.ndarray) -> Iterator[np.ndarray]:
    """Powers of ``I - L / 2``, for the normalised Laplacian L."""
    scales = np.maximum(edges.sum(axis=1), NEGLIGIBLE) ** -0.5
    walk = backend.adopt(_cleaned(scales[:, None] * edges * scales + np.eye(len(edges))) / 2)
    np.fill_diagonal(walk, np.where(walk.sum(axis=1) > 0.5, 0.5, 1))
    for doubling in range(1, WALK_DOUBLINGS[-1] + 1):
        walk = _cleaned(backend.matmul(walk, walk))
        if doubling in WALK_DOUBLINGS:
            sizes = np.sqrt(np.maximum(walk.diagonal(), NEGLIGIBLE))
            yield walk / sizes / sizes[:, None]


def _of_features(
    backend: CpuBackend, features: NodeFeatures, nodes: np.ndarray
) -> Iterator[np.ndarray]:
    """Lines and bells, in all the features and in the relevant ones. A node with none is alone."""
    is_known, n_known = features.is_known[nodes], np.count_nonzero(features.is_known)
    views: list[tuple[np.ndarray, tuple[float, ...]]] = [(features.points(), FEATURE_LENGTHS)]
    if np.any(features.relevance != 1):
        views.append((features.values, FEATURE_LENGTHS[:1]))
    for points, lengths in views:
        # In the units of the whole side, as its parts share their weights.
        unit = max(float(np.linalg.norm(points)) / np.sqrt(n_known), NEGLIGIBLE)
        points = backend.adopt(points[nodes] / unit)
        products = backend.matmul(points, points.T)
        squares = products.diagonal()
        yield products + np.diag(~is_known)
        halves = np.maximum(squares / 2 + squares[:, None] / 2 - products, 0)
        for length in lengths:
            bell = _decay(halves / (2 * length**2)) * np.outer(is_known, is_known)
            np.fill_diagonal(bell, 1)
            yield bell


def _correlation_distances(backend: CpuBackend, rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), NEGLIGIBLE)
    distances = np.maximum(1 - backend.matmul(centred, centred.T), 0)
    np.fill_diagonal(distances, 0)
    return distances


def _decay(exponents: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(exponents, -float(np.log(NEGLIGIBLE))))


def _cleaned(kernel: np.ndarray) -> np.ndarray:
    kernel[np.abs(kernel) < NEGLIGIBLE] = 0
    return kernel
