"""The lines of the comparison."""

from importlib import import_module
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: float
    baseline: float
    target: float | None
    """The least that baseline / ours should be."""
    unit: str = "s"
    note: str = ""

    def __str__(self) -> str:
        ratio = self.baseline / self.ours
        target = (
            f"{self.target:.3g}x{' **missed**' * int(ratio < self.target)}" if self.target else ""
        )
        cells = (self._amount(self.ours), self._amount(self.baseline), f"{ratio:.3g}x")
        return f"| {self.work} | {' | '.join(cells)} | {target} | {self.note} |"

    def _amount(self, value: float) -> str:
        if self.unit != "s":
            return f"{value:,.{int(self.unit == 'B')}f} {self.unit}".strip()
        return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


HEADER = "| Work | fastgmc | Baseline | Ratio | Target | Note |\n|" + " --- |" * 6


def run_group(module: str, name: str) -> None:
    for row in getattr(import_module(f"benchmarks.peers.{module}"), name)():
        print(row, flush=True)
