"""Generated problems that cross kinds of data, gap and graph; and the plain remedies for them.

Nothing here uses the library's own remedies or its idea of a gap's kind.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from problems import neighbours
from scipy import sparse, stats

SHAPES = [(60, 40), (150, 12), (300, 6), (200, 30), (90, 90), (400, 16)]
GRAPH_QUALITIES = ["good", "good", "useless", "absent"]
KINDS = ["scattered", "runs", "rows", "cols", "end"]
UNDEFINED = {"rows": "row means", "end": "row means", "cols": "column means"}  # there are none
ACROSS_COLUMNS = ("row means", "column neighbours")


def low_rank_field(rng, rows, cols):
    """Three factors that vary smoothly with each side's places."""
    left, right = (
        np.sin(x @ rng.normal(0, 4, (x.shape[1], 3)) + 6 * rng.random(3)) for x in (rows, cols)
    )
    return left @ right.T + rng.choice([0.05, 0.3, 1]) * rng.normal(size=(len(rows), len(cols)))


def separate_fields(rng, rows, cols):
    """Each column smooth on the rows, and unrelated to the others: no low rank to find."""
    if rows.shape[1] == 1:
        return rng.normal(size=(len(rows), len(cols))).cumsum(axis=0)
    waves = np.sin(rows @ rng.normal(0, 8, (2, 60)) + 6 * rng.random(60))
    return waves @ rng.normal(size=(60, len(cols))) / 5 + 0.1 * rng.normal(
        size=(len(rows), len(cols))
    )


def shared_and_own(rng, rows, cols):
    """As sensors are: a common signal, and each column's own drift and level."""
    own = separate_fields(rng, rows, cols)
    return low_rank_field(rng, rows, cols) + 0.5 * own / own.std() + rng.normal(size=len(cols))


def stars(rng, rows, cols):
    return (3 + low_rank_field(rng, rows, cols)).round().clip(1, 5)


def rare_ones(rng, rows, cols):
    field = low_rank_field(rng, rows, cols) + 0.5 * rng.normal(size=len(cols))
    return 1.0 * (field > np.quantile(field, rng.choice([0.8, 0.95])))


def noise(rng, rows, cols):
    return rng.normal(size=(len(rows), len(cols))) + rng.choice([0, 2]) * rng.normal(size=len(cols))


FIELDS = [low_rank_field, separate_fields, shared_and_own, stars, rare_ones, noise]


def as_it_is(rng, field):
    return field


def in_own_units(rng, field):
    """Their origins. `generate` gives them their sizes."""
    return field + rng.choice([0, 0, 50], field.shape[1])


def positive(rng, field):
    return np.exp(rng.choice([0.5, 1]) * stats.zscore(field, None))


def counts(rng, field):
    return 1.0 * rng.poisson(np.exp(stats.zscore(field, None) + rng.choice([-2, 0, 2])))


def some_rows_large(rng, field):
    return stats.zscore(field, None) * rng.choice([1, 1, 10], (len(field), 1))


MEASURES = [*[as_it_is] * 5, in_own_units, positive, counts, some_rows_large]


@dataclass
class Problem:
    truth: np.ndarray
    graphs: list
    gaps: dict
    """A mask for each kind of gap. No cell is in two."""
    in_time: bool
    description: str
    units: np.ndarray | None = None
    """Of each column, if they differ. Only remedies within a column then apply."""

    @property
    def observed(self):
        return np.where(sum(self.gaps.values()) > 0, np.nan, self.truth)

    @property
    def unknowable(self):
        """The columns that have units of their own and no value."""
        return np.isnan(self.observed).all(axis=0) & (self.units is not None)


def hidden(kind, shape, rng):
    (m, n), mask = shape, np.zeros(shape, bool)
    if kind == "scattered":
        mask = rng.random(shape) < rng.choice([0.05, 0.3, 0.7])
    elif kind == "runs":
        length = int(m * rng.choice([0.04, 0.12])) + 2
        for col in rng.integers(n, size=max(3, n // rng.choice([1, 3]))):
            mask[(start := rng.integers(m - length)) : start + length, col] = True
    elif kind == "rows":
        length = rng.choice([1, 1, m // 20])
        for start in rng.integers(1, m - length, max(2, m // 10 // length)):
            mask[start : start + length] = True
    elif kind == "cols":
        mask[:, rng.choice(n, max(1, n // rng.choice([5, 10])), replace=False)] = True
    else:
        mask[-int(m * rng.choice([0.03, 0.1])) - 1 :] = True
    return mask


def generate(seed):
    rng = np.random.default_rng([2, seed])
    shape, in_time = SHAPES[rng.integers(len(SHAPES))], rng.random() < 0.6
    rows = np.linspace(0, 4, shape[0])[:, None] if in_time else rng.random((shape[0], 2))
    cols, field = rng.random((shape[1], 2)), FIELDS[rng.integers(len(FIELDS))]
    truth, apart = field(rng, rows, cols), np.random.default_rng([4, seed])
    measure = MEASURES[apart.integers(len(MEASURES))]
    truth = measure(apart, truth)
    units = None
    if measure is in_own_units:
        units = 10.0 ** apart.permutation(np.linspace(-3, 5, shape[1]))
        truth = truth * units

    graphs = [
        sparse.eye_array(shape[0], k=1).tocsr() if in_time else neighbours(rows),
        neighbours(cols, 4),
    ]
    qualities = rng.choice(GRAPH_QUALITIES, 2)
    for axis, quality in enumerate(qualities):
        order = rng.permutation(shape[axis]) if quality == "useless" else np.arange(shape[axis])
        graphs[axis] = None if quality == "absent" else graphs[axis][order][:, order]

    kinds = rng.choice(KINDS, rng.choice([1, 1, 2, 3]), replace=False)
    gaps, taken = {}, np.zeros(shape, bool)
    for kind in sorted(kinds, key=KINDS.index, reverse=True):
        gaps[str(kind)] = hidden(kind, shape, rng) & ~taken
        taken |= gaps[kind]
    place = "time" if in_time else "map"
    description = (
        f"{field.__name__} {measure.__name__} {shape}, {place}, graphs {' and '.join(qualities)}"
    )
    return Problem(truth, graphs, gaps, in_time and qualities[0] == "good", description, units)


def neighbours_mean(observed, graph):
    """Of the observed neighbours in the same column, or else that column's mean."""
    edges, seen = graph.maximum(graph.T), ~np.isnan(observed)
    counts = edges @ seen.astype(float)
    means = edges @ np.nan_to_num(observed) / np.maximum(counts, 1)
    return np.where(counts > 0, means, column_means(observed))


def column_means(observed):
    means = np.ma.masked_invalid(observed).mean(axis=0).filled(np.nanmean(observed))
    return np.broadcast_to(means, observed.shape)


def plain_remedies(problem):
    observed, (row_graph, col_graph) = problem.observed, problem.graphs
    remedies = {"column means": column_means(observed), "row means": column_means(observed.T).T}
    if problem.in_time:
        linear = pd.DataFrame(observed).interpolate(limit_direction="both").to_numpy()
        remedies["interpolation"] = np.where(np.isnan(linear), np.nanmean(observed), linear)
    elif row_graph is not None:
        remedies["row neighbours"] = neighbours_mean(observed, row_graph)
    if col_graph is not None:
        remedies["column neighbours"] = neighbours_mean(observed.T, col_graph).T
    if problem.units is not None:
        return {name: x for name, x in remedies.items() if name not in ACROSS_COLUMNS}
    return remedies


class Comparison(NamedTuple):
    kind: str
    remedy: str
    ratio: float
    """Our RMSE over the remedy's. A twentieth of the values' spread is too little to count."""
    chance: float
    """Of so large an excess by luck alone."""

    @property
    def is_clearly_behind(self):
        """Some luck must be allowed for, in thousands of comparisons."""
        return self.ratio > 1.1 and self.chance < 1e-5


def comparisons(problem, estimate):
    """One for each kind of gap and plain remedy."""
    units, remedies = 1 if problem.units is None else problem.units, plain_remedies(problem)
    floor = np.mean(np.var(problem.truth / units, None if problem.units is None else 0)) / 400
    for kind, mask in problem.gaps.items():
        mask = mask & ~problem.unknowable
        for name, remedy in remedies.items() if mask.any() else ():
            if name == UNDEFINED.get(kind):
                continue
            ours, theirs = (((x - problem.truth) / units) ** 2 for x in (estimate, remedy))
            ratio = np.sqrt((ours[mask].mean() + floor) / (theirs[mask].mean() + floor))
            yield Comparison(kind, name, ratio, chance_of(ours - theirs, mask))


def chance_of(excess, mask):
    """Errors in one row, or in one column, go together: the larger p-value of the two t-tests."""
    chances = []
    for axis in (0, 1):
        totals = np.sum(excess, axis, where=mask)[mask.any(axis)]
        error = totals.std() / np.sqrt(max(len(totals) - 1, 1)) + 1e-12
        chances.append(stats.t.sf(totals.mean() / error, len(totals) - 1) if len(totals) > 1 else 1)
    return max(chances)
