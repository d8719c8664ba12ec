"""Choose validation entries that are as hard to predict as the real gaps."""

import numpy as np

from fastgmc.errors import InputError
from fastgmc.graphs.adjacency import Graphs
from fastgmc.inputs.observations import Observations

ENOUGH = 2000  # entries to tell two fits apart
OUTAGE = 3  # gaps this many times longer than chance would make them are outages


def generous_fraction(fraction: float, n_entries: int) -> float:
    """Up to a fifth on small problems. It costs little where a refit takes the entries back."""
    return fraction and max(fraction, min(ENOUGH / n_entries, 0.2))


def hold_out(
    data: Observations,
    graphs: Graphs,
    validation: str | np.ndarray,
    fraction: float,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """For each entry, whether it is held out. None if nothing is."""
    if not fraction:
        return None
    if isinstance(validation, np.ndarray):
        return validation
    count = min(len(data) - 1, round(fraction * len(data)))
    if not count:
        return None
    pattern = gap_pattern(data, graphs) if validation == "auto" else validation
    if pattern != "entries":
        held = (
            _blocks(data, count, rng)
            if pattern == "blocks"
            else _whole_lines(data, int(pattern == "cols"), count, rng)
        )
        if held.any() and not held.all():
            return held
    held = np.zeros(len(data), bool)
    held[rng.choice(len(data), count, replace=False, shuffle=False)] = True
    return held


def assign_folds(
    data: Observations, split: str, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each entry's fold. Entries of one block, row or column stay together."""
    if split == "blocks":
        _, axis, lengths = _outages(data)
        length = min(int(lengths @ lengths / lengths.sum()), max(2, data.shape[1 - axis] // 4))
        starts = rng.integers(length, size=data.shape[axis])[data.index(axis)]
        block = (data.index(1 - axis) + starts) // length
        groups = data.index(axis).astype(np.int64) * (int(block.max()) + 1) + block
    else:
        groups = np.arange(len(data)) if split == "entries" else data.index(int(split == "cols"))
    distinct, group = np.unique(groups, return_inverse=True)
    if len(distinct) < folds:
        raise InputError(
            f"{folds} folds need as many {split} with entries, but there are {len(distinct)}."
        )
    return (rng.permutation(len(distinct)) % folds)[group]


def clearly_better(new: np.ndarray, old: np.ndarray, least: float = 0.001) -> bool:
    """Whether squared errors on the same entries fell by more than chance, and by this share."""
    scale = max(np.abs(old).max(), np.abs(new).max()) or 1.0
    before = (old / scale) ** 2
    gains = before - (new / scale) ** 2
    return bool(gains.mean() > max(least * before.mean(), gains.std() / np.sqrt(len(gains))))


def gap_pattern(data: Observations, graphs: Graphs) -> str:
    """Whether the gaps are mostly whole "rows" or "cols", outages ("blocks"), or "entries"."""
    m, n = data.shape
    filled = [np.count_nonzero(data.counts(axis)) for axis in (0, 1)]
    # In a sparse matrix nearly everything is a gap, so the gaps say nothing of what is wanted.
    if len(data) < 0.3 * filled[0] * filled[1]:
        return "entries"
    for name, graph, cells in (
        ("rows", graphs[0], (m - filled[0]) * n),
        ("cols", graphs[1], (n - filled[1]) * m),
    ):
        if graph is not None and cells > (m * n - len(data)) / 2:
            return name
    return "blocks" if any(_Runs(data, axis).excess > OUTAGE for axis in (0, 1)) else "entries"


class _Runs:
    """The runs of gaps between entries, within each row (axis 0) or each column (axis 1)."""

    def __init__(self, data: Observations, axis: int) -> None:
        self.order = np.argsort(data.cols, kind="stable") if axis else np.arange(len(data))
        self.line, self.place = data.index(axis)[self.order], data.index(1 - axis)[self.order]
        between = (np.diff(self.place) - 1)[np.diff(self.line) == 0]
        self.lengths = between[between > 0].astype(np.int64)
        self.excess = 0.0
        if len(self.lengths):
            # The run around a typical gap, against that of independent gaps that start as often.
            carry_on = 1 - len(self.lengths) / len(between)
            typical = (self.lengths**2).sum() / self.lengths.sum()
            self.excess = typical * carry_on / (2 - carry_on)


def _outages(data: Observations) -> tuple[_Runs, int, np.ndarray]:
    """The direction and lengths of real outages, or a twentieth of a line where there are none."""
    runs = [_Runs(data, axis) for axis in (0, 1)]
    axis = int(runs[1].excess > runs[0].excess)
    if runs[axis].excess > OUTAGE:
        return runs[axis], axis, runs[axis].lengths
    axis = int(data.shape[0] > data.shape[1])
    return runs[axis], axis, np.array([max(2, max(data.shape) // 20)])


def _blocks(data: Observations, count: int, rng: np.random.Generator) -> np.ndarray:
    along, axis, lengths = _outages(data)
    width = data.shape[1 - axis]
    keys = along.line.astype(np.int64) * width + along.place

    starts = rng.integers(len(data), size=count)
    # No run may take over the whole sample.
    spans = np.minimum(rng.choice(lengths, count), max(2, int(count / 8 / data.density)))
    ends = keys.searchsorted(keys[starts] + np.minimum(spans, width - along.place[starts]))
    used = 1 + np.cumsum(ends - starts).searchsorted(count)
    edges = np.bincount(starts[:used], minlength=len(data) + 1)
    edges -= np.bincount(ends[:used], minlength=len(data) + 1)
    held = np.empty(len(data), bool)
    held[along.order] = np.cumsum(edges[:-1]) > 0
    return held


def _whole_lines(data: Observations, axis: int, count: int, rng: np.random.Generator) -> np.ndarray:
    counts = data.counts(axis)
    lines = rng.permutation(np.flatnonzero(counts))
    used = min(len(lines) - 1, 1 + np.cumsum(counts[lines]).searchsorted(count))
    return np.isin(data.index(axis), lines[:used])
