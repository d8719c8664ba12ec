"""The units of each column, or of each row: a value is ``centre + spread * standard value``."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastgmc.core.lines import LONG_LINE, LineStatistics
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.linalg.coupling import fill_from_neighbours, neighbourhoods

FEWEST_FOR_CONSTANT = 5  # equal entries in a variable, which is then taken never to vary


@dataclass(frozen=True)
class Units:
    """Each array has an item for every line, and one more for a line that is unknown.

    Attributes
    ----------
    axis : 0 or 1
    centres, spreads : ndarray
        A constant line has spread 0. One whose units cannot be known has the centre NaN.
    errors : ndarray
        The typical error that comes of guessing an empty line's units; 0 in the others.
    are_variables : bool
        Whether the lines are different quantities, and not one quantity at different sizes.
    variety : (float, float, float)
        Among the lines: the variance of the centres, in spreads; the mean of the spreads' logs;
        and their variance.
    """

    axis: int
    centres: np.ndarray
    spreads: np.ndarray
    errors: np.ndarray
    are_variables: bool
    variety: tuple[float, float, float]

    @classmethod
    def learn(
        cls,
        host: CpuBackend,
        lines: LineStatistics,
        axis: int,
        graph: sparse.csr_array | None,
        are_variables: bool,
    ) -> "Units":
        from scipy.special import polygamma  # slow to import

        known, varies = lines.counts > 0, lines.spreads > 0
        centre, unit = float(np.median(lines.means[known])), float(np.abs(lines.means).max()) or 1.0
        logs, counts = np.log(lines.spreads[varies]), lines.counts[varies]
        variety = (0.0, float(np.log(unit)), 1.0)
        if varies.any():
            offsets = np.minimum(np.abs(lines.means[varies] - centre), 1e6 * lines.spreads[varies])
            # A median, as a short line may have next to no spread by chance.
            between = 2.2 * np.median((offsets / lines.spreads[varies]) ** 2) - np.mean(1 / counts)
            chance = np.mean(polygamma(1, (counts - 1) / 2)) / 4
            variety = max(between, 0.0), float(logs.mean()), max(logs.var() - chance, 0.1)
        spread = np.exp(variety[1])
        misses = np.append(lines.means[known] - centre, lines.spreads[known] - spread)
        error = np.hypot.reduce(misses) / np.sqrt(np.count_nonzero(known))
        centres, spreads, errors = np.array([[centre], [spread], [error]])
        return cls(axis, centres, spreads, errors, are_variables, variety).extended(
            host, lines, graph
        )

    def extended(
        self, host: CpuBackend, lines: LineStatistics, graph: sparse.csr_array | None
    ) -> "Units":
        """With those of `lines` that come after the known ones. `graph` is on all of them."""
        old, is_empty = len(self.centres) - 1, lines.counts == 0
        own = np.array([*self._of_lines(lines), np.where(is_empty, self.errors[-1], 0)])
        own[:, :old] = self.centres[:-1], self.spreads[:-1], self.errors[:-1]
        is_empty[:old] = False
        known, linked = ~is_empty & np.isfinite(own[0]), np.zeros(len(is_empty), bool)
        if graph is not None and is_empty.any() and known.any():
            component = connected_components(graph, directed=False)[1]
            linked = is_empty & np.isin(component, component[known])
            own[:, linked] = _from_neighbours(host, graph, own, known)[:, linked]
        if self.are_variables:
            own[0, is_empty & ~linked] = np.nan
        centres, spreads, errors = np.column_stack(
            [own, (self.centres[-1], self.spreads[-1], self.errors[-1])]
        )
        return replace(self, centres=centres, spreads=spreads, errors=errors)

    def standard(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        spreads = self.spreads[nodes]
        return (values - self.centres[nodes]) / np.where(spreads > 0, spreads, np.inf)

    def restored(self, nodes: np.ndarray, standard: np.ndarray) -> np.ndarray:
        return self.centres[nodes] + self.spreads[nodes] * standard

    def _of_lines(self, lines: LineStatistics) -> tuple[np.ndarray, np.ndarray]:
        """Their own means and spreads, but for short lines those of a normal hierarchy."""
        from scipy.special import digamma, polygamma

        (between, usual, variance), centre, counts = self.variety, self.centres[-1], lines.counts
        is_short = counts < (FEWEST_FOR_CONSTANT if self.are_variables else LONG_LINE)
        trust = np.where(is_short, between * counts / (between * counts + 1), 1)
        if self.are_variables:
            trust = 1.0 * (counts > 0)
        centres = np.where(trust == 1, lines.means, centre + trust * (lines.means - centre))
        around = np.hypot(lines.spreads, lines.means - centres)
        halves = np.maximum(counts - trust, 0.1) / 2
        logs = np.log(np.where(around > 0, around, 1))
        logs += (np.log(np.maximum(counts, 1) / 2) - digamma(halves)) / 2
        weights = (around > 0) * variance / (variance + polygamma(1, halves) / 4)
        pooled = np.exp(usual + weights * (logs - usual))
        if self.are_variables:  # a value or two give no spread, but they give a size
            pooled = np.where(around > 0, around, np.where(centres != 0, np.abs(centres), pooled))
            pooled[counts == 0] = np.exp(usual)
        return centres, np.where(is_short, pooled, around)


def _from_neighbours(
    host: CpuBackend, graph: sparse.csr_array, units: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Centres, spreads and errors, (3, n), for the nodes that are not `known`."""
    size = np.abs(units[:2, known]).max() or 1.0
    signal = np.where(known, units[:2], 0).T / size
    centres = fill_from_neighbours(host, graph, signal[:, :1], known, np.eye(1))[:, 0]
    averages, counts = neighbourhoods(graph[known][:, known])
    guesses = np.where(counts[:, None] > 0, averages @ signal[known], signal[known].mean(axis=0))
    error = np.sqrt(
        min(np.mean((signal[known] - guesses) ** 2) * 2, signal[known].var(axis=0).sum())
    )
    # A geometric mean, or one large neighbour would magnify every error.
    logs = np.log(np.maximum(signal[:, 1:], signal[:, 1].min(where=signal[:, 1] > 0, initial=1)))
    spreads = np.exp(fill_from_neighbours(host, graph, logs, known, np.eye(1))[:, 0])
    return size * np.array([centres, spreads, np.full(len(known), error)])
