"""How far a node's neighbours tell what it is like."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.smoothing import fill_unknown_nodes

STRENGTHS = np.append(0, np.logspace(-2, 3, 21))  # those that are tried
MAX_TESTED = 20_000  # nodes to learn from; more would not change the strength


@dataclass(frozen=True)
class Coupling:
    """The conditional of a field with precision ``I + g L``, at a node with k neighbours.

    Its mean is ``g k / (1 + g k)`` times their average. k is the effective number of
    neighbours, so the overall scale of the edges does not matter.
    """

    strength: float
    """g."""

    @classmethod
    def trusting(cls) -> "Coupling":
        """For edges that could not be checked: a node is its neighbours' average, roughly."""
        return cls(1e9)

    @classmethod
    def learn(
        cls, edges: sparse.csr_array, signal: np.ndarray, around: np.ndarray, metric: np.ndarray
    ) -> "Coupling":
        """By least squares, from a centred `signal` (n, d) and the same at neighbours (k, d).

        `edges` has shape (n, k), and a difference x costs ``x @ metric @ x``.
        """
        averages, counts = neighbourhoods(edges)
        if not counts.any():
            return cls.trusting()
        signal, guesses, counts = (
            signal[counts > 0],
            (averages @ around)[counts > 0],
            counts[counts > 0],
        )
        agreement, size = (np.einsum("ij,ij->i", x @ metric, guesses) for x in (signal, guesses))
        pulls = _pulls(STRENGTHS[:, None], counts)
        gains = 2 * pulls @ agreement - pulls**2 @ size
        return cls(float(STRENGTHS[gains.argmax()]))

    def pulls(self, edges: sparse.csr_array) -> np.ndarray:
        """The share of their neighbours' average that nodes with these edges take on."""
        return _pulls(self.strength, neighbourhoods(edges)[1])

    def means(self, edges: sparse.csr_array, around: np.ndarray) -> np.ndarray:
        """Shape (n, d), for nodes with `edges` (n, k) to others whose signal is `around` (k, d)."""
        averages, counts = neighbourhoods(edges)
        return _pulls(self.strength, counts)[:, None] * (averages @ around)


def _pulls(strength: float | np.ndarray, counts: np.ndarray) -> np.ndarray:
    return 1 - 1 / (1 + strength * counts)


def neighbourhoods(edges: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """The edges with rows that sum to 1, and each row's effective number of neighbours."""
    averages = edges.astype(float)
    averages.data /= np.repeat(edges.sum(axis=1), np.diff(edges.indptr))
    squares = averages.power(2).sum(axis=1)
    return averages, np.divide(1, squares, out=np.zeros(len(squares)), where=squares > 0)


def fill_from_neighbours(
    host: CpuBackend,
    graph: sparse.csr_array | None,
    signal: np.ndarray,
    known: np.ndarray,
    metric: np.ndarray,
) -> np.ndarray:
    """`fill_unknown_nodes`, but only as far as the graph proves right on the known nodes."""
    filled = fill_unknown_nodes(host, graph, signal, known)
    if graph is None or known.all():
        return filled
    mean, tested = signal[known].mean(axis=0), np.flatnonzero(known)
    tested = tested[:: 1 + len(tested) // MAX_TESTED]
    edges = graph[tested][:, known]
    coupling = Coupling.learn(edges, signal[tested] - mean, signal[known] - mean, metric)
    filled[~known] = mean + coupling.pulls(graph[~known])[:, None] * (filled[~known] - mean)
    return filled
