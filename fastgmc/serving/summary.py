"""What a fit learned, and how well it does."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgmc.methods.options import Scorecard
from fastgmc.methods.registry import solver_type
from fastgmc.model.gaps import Gap
from fastgmc.serving.state import State

GAP_NAMES = {
    Gap.SCATTERED: "scattered",
    Gap.RUN: "runs",
    Gap.ROW: "empty rows",
    Gap.COLUMN: "empty columns",
    Gap.END: "ends",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """What a fit learned, and how well it does. It prints as a short table.

    Attributes
    ----------
    method : str
        The leading method.
    likelihood : str
    converged : bool
    gaps : dict
        For each kind of gap that was held out ("scattered", "runs", "empty rows",
        "empty columns" or "ends"), a named tuple: `n_entries` held out, their `rmse`, the
        `coverage` of 90% intervals, and the best plain `remedy` with its `remedy_rmse`.
    weights : dict
        For each of those kinds, the weight of each method and remedy in the estimate.
    n_own_weights : int
        How many rows or columns have weights of their own instead.
    shares : dict
        How much of the differences between rows, and between columns, each of their graphs, their
        features and their pattern of entries explains.
    cycles : dict
        For each cycle along a path graph, its period in the usual spacing of the steps, and the
        share of the series' variance about their trends that repeats with it and with no
        shorter one.
    scales : "shared", "columns" or "rows"
        Which have units of their own. Errors are then in their standard deviations.
    kinds : dict
        The kind of each column, by its label or position.
    """

    method: str
    likelihood: str
    converged: bool
    gaps: dict[str, Scorecard]
    weights: dict[str, dict[str, float]]
    n_own_weights: int
    shares: dict[str, float]
    cycles: dict[float, float]
    scales: str
    kinds: dict[Any, str]

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        table = [("Gaps", "Held out", "RMSE", "In 90%", "Best plain remedy", "Weights")]
        table += [
            (
                name,
                f"{card.n_entries:,}",
                f"{card.rmse:.4g}",
                f"{card.coverage:.0%}",
                f"{card.remedy_rmse:.4g}, {card.remedy}",
                _percentages(self.weights[name]),
            )
            for name, card in self.gaps.items()
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [f"{self.method}, {self.likelihood} likelihood, {state}"]
        counted = ", ".join(
            f"{count:,} {kind}" for kind, count in Counter(self.kinds.values()).items()
        )
        units = (
            "in one unit" if self.scales == "shared" else f"RMSE in the {self.scales}' own spreads"
        )
        lines.append(f"Columns: {counted}; {units}")
        if self.gaps:
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        if self.n_own_weights:
            lines.append(f"Rows or columns with weights of their own: {self.n_own_weights:,}")
        if self.shares:
            lines.append(f"Explained by: {_percentages(self.shares)}")
        if self.cycles:
            named = {f"{period:.5g} steps": share for period, share in self.cycles.items()}
            lines.append(f"Cycles: {_percentages(named)}")
        return "\n".join(lines)


def summarise(state: State) -> Summary:
    """Of a state that has its priors."""
    assert state.priors
    method, evidence = solver_type(state.solution.method).name, state.evidence
    gaps, weights = {}, {}
    if evidence:
        others = (x if isinstance(x, str) else solver_type(x).name for x in evidence.members)
        names = [method, *others]
        for kind, card in sorted(evidence.scorecards.items()):
            row = evidence.weights.table[0, kind]
            gaps[GAP_NAMES[kind]] = card
            weights[GAP_NAMES[kind]] = {names[k]: float(row[k]) for k in np.flatnonzero(row)}
    shares: dict[str, float] = {}
    for side, prior, own in zip(("row", "column"), state.priors, state.encoding.sides, strict=True):
        for part, share in prior.shares.items():
            parts = {part: 1.0}
            if part == "graph" and len(own.graph_shares) > 1:
                parts = {f"graph {k}": x for k, x in enumerate(own.graph_shares.tolist())}
            shares |= {f"{side} {name}": max(share, 0.0) * x for name, x in parts.items()}
    n_own = len(evidence.weights.lines) if evidence else 0
    likelihood, converged = state.model.likelihood.name, state.solution.converged
    inputs, n = state.inputs, state.entries.shape[1]
    labels = inputs.axes.values(1, np.arange(n)).tolist()
    kinds = {label: state.answers.column(k).kind for k, label in enumerate(labels)}
    cycles = dict(cycle for own in state.encoding.sides for cycle in own.rhythm.cycles)
    return Summary(
        method, likelihood, converged, gaps, weights, n_own, shares, cycles, inputs.scales, kinds
    )


def _percentages(shares: dict[str, float]) -> str:
    ordered = sorted(shares.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {share:.0%}" for name, share in ordered)
