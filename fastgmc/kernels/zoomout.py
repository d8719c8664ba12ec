"""The zoomout loss at all its levels, from one pass over the entries.

Level k estimates the matrix as ``X_k = A[:, :p_k] @ C[:p_k, :q_k] @ B[:, :q_k].T``. Each
row and each column of C belongs to the first level that contains it. Let ``C_up`` keep the
entries whose row comes no later than their column, and ``C_low`` the rest. Then, with
``U = A @ C_up`` and ``V = B @ C_low.T``::

    X_k[i, j] = U[i, :q_k] . B[j, :q_k] + A[i, :p_k] . V[j, :p_k]

So with the columns of ``left = [U, A]`` and ``right = [B, V]`` sorted by level, every
``X_k[i, j]`` is a prefix of the one dot product ``left[i] . right[j]``.

The kernels give each SIMD or warp lane a consecutive stretch of those sorted columns: with
`depth` vectors to a row, column c sits in lane ``c // depth`` of vector ``c % depth``.
Running sums then stay within a lane, and an entry needs two scans across lanes however
many levels there are. ``weights[t, lane]`` is twice the weight of the level that ends at
that place, or 0, and a last row holds each lane's sum.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastgmc.errors import InputError
from fastgmc.inputs.checks import is_sequence, non_negative, whole_number
from fastgmc.kernels.protocol import Array, Backend, PackedEntries, Scalar


class Level(NamedTuple):
    """A resolution of the zoomout loss: the first p rows and q columns of C, and a weight."""

    p: int
    q: int
    weight: float


def read_levels(levels: Any, name: str) -> tuple[Level, ...]:
    """Check a caller's list of (p, q, weight)."""
    if not is_sequence(levels) or not all(is_sequence(x) and len(x) == 3 for x in levels):
        raise InputError(f"{name} must be a list of (p, q, weight) levels, not {levels!r}.")
    checked = tuple(
        Level(
            whole_number(p, f"p in {name}", low=1),
            whole_number(q, f"q in {name}", low=1),
            non_negative(weight, f"A weight in {name}"),
        )
        for p, q, weight in levels
    )
    for lower, upper in pairwise(checked):
        if lower.p > upper.p or lower.q > upper.q:
            raise InputError(
                f"The levels in {name} must be nested, from the smallest up, "
                f"but {upper[:2]} follows {lower[:2]}."
            )
    if not any(level.weight for level in checked):
        raise InputError(f"{name} needs at least one level with a weight above 0.")
    return checked


class ZoomoutResult(NamedTuple):
    """The loss and its gradients. ``left @ right.T`` is the estimate at the last level."""

    loss: Scalar
    grad_a: Array
    grad_c: Array | None
    grad_b: Array
    left: Array
    right: Array


class _Half:
    """One of the two products: U with its partner B, or V with its partner A.

    Column b of the product is ``basis[:, :reach[b]] @ core[:reach[b], b]``, and goes to
    column ``slots[b]`` of a packed factor. Columns with no reach are left out.
    """

    def __init__(self, backend: Backend, reach: np.ndarray, slots: np.ndarray, size: int) -> None:
        self.backend = backend
        first = int(np.count_nonzero(reach == 0))
        self.mask = backend.array((np.arange(size)[:, None] < reach).astype(backend.dtype))
        self.columns = backend.array(np.arange(first, len(reach)))
        self.slots = backend.array(slots)
        count = max(1, (len(reach) - first) // backend.stair_width)
        edges = np.unique(np.linspace(first, len(reach), count + 1).astype(int)).tolist()
        self.stairs = [
            (int(reach[stop - 1]), slice(start, stop), slice(start - first, stop - first))
            for start, stop in pairwise(edges)
        ]
        self.counting = backend.array(np.arange(len(reach)))

    def pack(self, basis: Array, core: Array, partner: Array, own: Array, other: Array) -> None:
        """Write the product into the packed factor `own`, and its partner into `other`."""
        backend = self.backend
        backend.copy_columns(partner, self.columns, other, self.slots)
        for reach, cols, kept in self.stairs:
            block = backend.matmul(basis[:, :reach], core[:reach, cols] * self.mask[:reach, cols])
            backend.copy_columns(block, self.counting[: block.shape[1]], own, self.slots[kept])

    def partner_gradient(self, grad_other: Array) -> Array:
        grad = self.backend.zeros(len(grad_other), self.mask.shape[1])
        self.backend.copy_columns(grad_other, self.slots, grad, self.columns)
        return grad

    def pull_back(
        self, basis: Array, core: Array, grad_own: Array, grad_basis: Array, grad_core: Array
    ) -> None:
        """Add the product's gradient to those of its factors, where they are not None."""
        backend = self.backend
        for reach, cols, kept in self.stairs:
            mask = self.mask[:reach, cols]
            block = backend.zeros(len(basis), mask.shape[1])
            backend.copy_columns(grad_own, self.slots[kept], block, self.counting[: mask.shape[1]])
            if grad_basis is not None:
                backend.matmul(block, (core[:reach, cols] * mask).T, add_to=grad_basis[:, :reach])
            if grad_core is not None:
                grad_core[:reach, cols] += backend.matmul(basis[:, :reach].T, block) * mask


class Zoomout:
    """The zoomout loss for nested `levels`, the last of which is the shape of C."""

    def __init__(self, backend: Backend, levels: list[Level]) -> None:
        self.backend = backend
        ps, qs, level_weights = (np.array(column) for column in zip(*levels, strict=True))
        row_level = ps.searchsorted(np.arange(ps[-1]), side="right")
        col_level = qs.searchsorted(np.arange(qs[-1]), side="right")

        # Level 0 has no entries in C_low, so its columns of A and V are left out.
        column_level = np.concatenate([col_level, row_level[ps[0] :]])
        rank = np.argsort(np.argsort(column_level, kind="stable"))
        slots, self.width = _slots(len(rank), backend.lanes)
        ending = np.bincount(slots[ps + qs - ps[0] - 1], 2 * level_weights, self.width)
        self.weights, slots = _by_lane(backend, ending), slots[rank]

        self.up = _Half(backend, ps[col_level], slots[: qs[-1]], ps[-1])
        self.low = _Half(backend, np.append(0, qs)[row_level], slots[qs[-1] :], qs[-1])

    def __call__(
        self, entries: PackedEntries, a: Array, c: Array, b: Array, train: str = "PCQ"
    ) -> ZoomoutResult:
        """Gradients for factors outside `train` (P stands for A, Q for B) are not finished."""
        left, right = self.backend.zeros(len(a), self.width), self.backend.zeros(len(b), self.width)
        self.up.pack(a, c, b, left, right)
        self.low.pack(b, c.T, a, right, left)

        loss, grad_left, grad_right = entries.gradients(left, right, self.weights)

        grad_a = self.low.partner_gradient(grad_left) if "P" in train else None
        grad_b = self.up.partner_gradient(grad_right) if "Q" in train else None
        grad_c = self.backend.zeros(*c.shape) if "C" in train else None
        self.up.pull_back(a, c, grad_left, grad_a, grad_c)
        self.low.pull_back(b, c.T, grad_right, grad_b, None if grad_c is None else grad_c.T)
        return ZoomoutResult(loss, grad_a, grad_c, grad_b, left, right)


def gradients_in_other_lanes(
    backend: Backend, entries: PackedEntries, left: Array, right: Array, weights: Array
) -> tuple[Scalar, Array, Array]:
    """`entries.gradients`, for factors packed on a machine whose vectors have another width."""
    theirs, _ = _slots(left.shape[1], weights.shape[1])
    ours, width = _slots(left.shape[1], backend.lanes)

    def moved(array: Array, source: np.ndarray, target: np.ndarray, size: int) -> Array:
        out = backend.zeros(len(array), size)
        backend.copy_columns(array, backend.array(source), out, backend.array(target))
        return out

    *factors, ending = (
        moved(x, theirs, ours, width) for x in (left, right, weights[:-1].reshape(1, -1))
    )
    loss, *grads = entries.gradients(factors[0], factors[1], _by_lane(backend, ending))
    grad_left, grad_right = (moved(grad, ours, theirs, left.shape[1]) for grad in grads)
    return loss, grad_left, grad_right


def _slots(count: int, lanes: int) -> tuple[np.ndarray, int]:
    """Where each of the sorted columns goes in a packed factor, and that factor's width."""
    depth, columns = -(-count // lanes), np.arange(count)
    return columns % depth * lanes + columns // depth, depth * lanes


def _by_lane(backend: Backend, ending: np.ndarray) -> Array:
    weights = ending.reshape(-1, backend.lanes)
    return backend.array(np.vstack([weights, weights.sum(axis=0)]))
