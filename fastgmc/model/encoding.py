"""From the caller's matrix to the standard one that methods fit.

Lines with units of their own are standardised. A category becomes a 0/1 column for each of its
commoner levels and one for the rest, scaled to a total variance of 1. A column whose units
cannot be known is left out. side_encoding.py does the like for graphs and features.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fastgmc.core.axes import Axes
from fastgmc.core.columns import Column
from fastgmc.core.entries import EntrySet, LocalEntries, Observations
from fastgmc.core.graphs import renumbered
from fastgmc.core.lines import LineStatistics
from fastgmc.core.problem import Inputs
from fastgmc.core.sides import SideInformation, Sides
from fastgmc.errors import InputError, warn
from fastgmc.kernels.cpu.backend import CpuBackend
from fastgmc.model.factors import Model
from fastgmc.model.side_encoding import SideEncoding
from fastgmc.model.units import Units

UNKNOWN_UNITS = "unknown units"  # the topic of a warning
BYTES_PER_INDICATOR = 100  # as an entry of the standard matrix, with its layouts
# Levels of a category that have a column of their own: some always, and more if they are common.
FEWEST_KEPT, MOST_KEPT, COMMON = 12, 64, 15


@dataclass(frozen=True)
class Encoding:
    """`columns` has an item for each of the caller's, or is None if they are all alike."""

    units: Units | None = None
    columns: tuple[Column, ...] | None = None
    sides: tuple[SideEncoding, SideEncoding] = (SideEncoding(), SideEncoding())

    @classmethod
    def learn(cls, host: CpuBackend, inputs: Inputs) -> "Encoding":
        encoding = cls._of_values(host, inputs)
        data, sides = encoding.entries(inputs.data), encoding._renumbered(inputs.sides)
        rows, cols = (SideEncoding.learn(host, data, axis, sides[axis]) for axis in (0, 1))
        return replace(encoding, sides=(rows, cols))

    @classmethod
    def _of_values(cls, host: CpuBackend, inputs: Inputs) -> "Encoding":
        if inputs.scales == "shared":
            return cls(None, inputs.columns)
        data, axis, plain = inputs.data, int(inputs.scales == "columns"), cls(None, inputs.columns)
        graph = plain._among_quantities(inputs.sides[axis].prepared().graph, axis)
        are_variables = axis == 1 or data.shape[0] < data.shape[1]
        units = Units.learn(host, LineStatistics.of(data, axis), axis, graph, are_variables)
        if plain.categories and not isinstance(data, LocalEntries):
            raise InputError("Categories are not modelled on a cluster. Use dask.compute first.")
        columns = list(inputs.columns or ())
        for position in plain.categories:
            levels, values = plain.levels(position), data.in_column(position)
            counts = np.bincount(levels.searchsorted(values), minlength=len(levels))
            columns[position] = columns[position]._replace(counts=counts)
            shares = np.bincount(_indicators(counts) + 1, counts) / max(len(values), 1)
            units.centres[position] = 0 if len(values) else np.nan
            units.spreads[position] = np.sqrt(np.abs(1 - shares @ shares)) or 1.0
            host.require_memory(BYTES_PER_INDICATOR * len(shares) * len(values), "a category")
        return cls(units, tuple(columns) or None)

    @cached_property
    def categories(self) -> list[int]:
        return [k for k, column in enumerate(self.columns or ()) if column.is_category]

    @cached_property
    def widths(self) -> np.ndarray | None:
        """How many standard columns each of the caller's has. None if each has one."""
        if self.columns is None or self.units is None or self.units.axis == 0:
            return None
        widths = np.ones(len(self.columns), np.int32)
        widths[self.categories] = [1 + self.indicators(k).max(initial=-1) for k in self.categories]
        widths[np.isnan(self.units.centres[:-1])] = 0
        return None if (widths == 1).all() and not self.categories else widths

    def levels(self, position: int) -> np.ndarray:
        assert self.columns
        levels = self.columns[position].levels
        assert levels is not None
        return levels

    def indicators(self, position: int) -> np.ndarray:
        """For each level of a category, which of its standard columns it has, or -1."""
        return _indicators(self._counts(position))

    def level_chances(self, position: int, chances: np.ndarray) -> np.ndarray:
        """From those of a category's standard columns, (k, width), to those of its levels."""
        indicators, counts = self.indicators(position), self._counts(position)
        totals = np.bincount(indicators + 1, counts)[indicators + 1]
        return chances[:, indicators] * (counts / np.maximum(totals, 1))

    def first(self, cols: np.ndarray) -> np.ndarray:
        """The first standard column of each of these. One past the end stays so."""
        return cols if self.widths is None else self._starts[cols]

    def owners(self, n: int) -> np.ndarray:
        """For each standard column, which of the caller's n it is of."""
        return np.repeat(np.arange(n), 1 if self.widths is None else self.widths)

    def places_in(self, earlier: "Encoding", places: np.ndarray, n: int) -> np.ndarray:
        """Where each standard column was in an earlier fit to n columns, given the caller's.

        One that it lacks, or whose category has changed, is one past the end.
        """
        owners, old_owners = self.owners(len(places)), earlier.owners(n)
        old_widths = np.bincount(old_owners, minlength=n + 1)[places]
        is_same = (old_widths == np.bincount(owners, minlength=len(places)))[owners]
        steps = np.arange(len(owners)) - self.first(owners)
        return np.where(is_same, earlier.first(places[owners]) + steps, len(old_owners))

    def standard(self, inputs: Inputs) -> Inputs:
        """The problem that methods solve."""
        rows, cols = map(SideEncoding.standard, self.sides, self._renumbered(inputs.sides))
        inputs = replace(inputs, sides=(rows, cols))
        if self.units is None:
            return inputs
        data, validation = self.entries(inputs.data), inputs.validation
        if isinstance(data, LocalEntries):
            data = data.collect()
            if isinstance(validation, np.ndarray):
                held = self.entries(inputs.data.take(validation)).collect()
                validation = data.search(held.rows, held.cols)[0]
        return replace(inputs, data=data, whole=Column(), validation=validation)

    def entries(self, data: EntrySet) -> EntrySet:
        """In the standard matrix. Those that have no place there are dropped."""
        units = self.units
        if units is None:
            return data
        if self.widths is None and not np.isnan(units.centres).any():
            return data.with_values(lambda p: units.standard(p.index(units.axis), p.values))
        shape = data.shape[0], int(self.first(np.array(data.shape[1])))
        return data.derive(lambda piece: self._expanded(units, piece, shape)).resized(shape)

    def is_modelled(self, shape: tuple[int, int]) -> np.ndarray:
        """A mask that broadcasts to this shape, false in the lines that get no estimate."""
        if self.units is None:
            return np.ones(shape[1], bool)
        return np.expand_dims(np.isfinite(self.units.centres[:-1]), 1 - self.units.axis)

    def quantities(self, cols: np.ndarray) -> np.ndarray:
        """Those of these columns that are modelled, and are no category."""
        if self.widths is None:
            return cols
        return cols[(self.widths[cols] > 0) & ~np.isin(cols, self.categories)]

    def per_node(self, standard: np.ndarray, axis: int) -> np.ndarray:
        """From a vector for each standard row or column. A column that is no quantity has zeros."""
        if axis == 0 or self.widths is None:
            return standard
        vectors = np.zeros((len(self.widths), standard.shape[1]))
        kept = self.quantities(np.arange(len(vectors)))
        vectors[kept] = standard[self.first(kept)]
        return vectors

    def restored(self, model: Model) -> Model:
        """A model of the standard matrix's latent means, as one of the caller's matrix."""
        if (units := self.units) is None:
            return model
        own = self.per_node(model.sides[units.axis].vectors, units.axis) * units.spreads[:-1, None]
        other = model.sides[1 - units.axis].vectors
        offsets, factors = [np.nan_to_num(units.centres[:-1]), np.zeros(len(other))], [own, other]
        if units.axis:
            return Model.of(*offsets[::-1], *factors[::-1])
        return Model.of(*offsets, *factors)

    def newcomers(self, given: SideInformation, axis: int, first: int) -> SideInformation:
        """From a side on which only the nodes from `first` on are described, the standard one."""
        if axis:
            given, first = self._of_columns(given), int(self.first(np.array(first)))
        own = self.sides[axis]
        features = own.features(given.features) if own.features and given.features else None
        return SideInformation(given.size, own.mixed(given.sources, first), features=features)

    def extended(
        self,
        host: CpuBackend,
        added: Observations,
        graphs: list[sparse.csr_array | None],
        columns: tuple[Column, ...] | None,
    ) -> "Encoding":
        """With the new lines of `added`, for which these are the graphs and all the columns."""
        units = self.units
        if units and len(units.centres) <= added.shape[units.axis]:
            graph = self._among_quantities(graphs[units.axis], units.axis)
            units = units.extended(host, LineStatistics.of(added, units.axis), graph)
        return replace(self, units=units, columns=columns)

    def warn_of_unknown_units(self, axes: Axes, n_known: tuple[int, int] = (0, 0)) -> None:
        """Of the lines that get no estimate, past so many rows and columns."""
        if self.units is None:
            return
        axis = self.units.axis
        unknown = n_known[axis] + np.flatnonzero(np.isnan(self.units.centres[n_known[axis] :]))
        if len(unknown):
            line = ("row", "column")[axis]
            warn(
                f"{len(unknown):,} {line}(s), such as {axes.example(axis, unknown[0])!r}, have no "
                f"values, and each {line} has units of its own, so their estimates are NaN. Drop "
                'them, link them to others by a graph, or pass scales="shared".',
                UNKNOWN_UNITS,
            )

    @cached_property
    def _starts(self) -> np.ndarray:
        assert self.widths is not None
        return np.append(0, np.cumsum(self.widths)).astype(np.int32)

    def _counts(self, position: int) -> np.ndarray:
        assert self.columns
        counts = self.columns[position].counts
        assert counts is not None
        return counts

    def _renumbered(self, sides: Sides) -> Sides:
        return sides[0], self._of_columns(sides[1])

    def _of_columns(self, side: SideInformation) -> SideInformation:
        """From the caller's columns to the standard ones. A category keeps no edges."""
        if self.widths is None:
            return side
        kept, size = self.quantities(np.arange(side.size)), int(self._starts[-1])
        sources = tuple(
            renumbered(x[kept][:, kept], self._starts[kept], size) for x in side.sources
        )
        features = side.features and side.features.taking(self.owners(side.size))
        return SideInformation.of(size, sources, features)

    def _among_quantities(
        self, graph: sparse.csr_array | None, axis: int
    ) -> sparse.csr_array | None:
        """Without the edges of categories, which have no units to lend."""
        if graph is None or axis == 0 or not self.categories:
            return graph
        kept = np.setdiff1d(np.arange(graph.shape[0]), self.categories)
        return renumbered(graph[kept][:, kept], kept, graph.shape[0])

    def _expanded(self, units: Units, piece: Observations, shape: tuple[int, int]) -> Observations:
        counts = np.isfinite(units.centres[piece.index(units.axis)]).astype(int)
        places = np.full(len(piece), -1)
        for position in self.categories:
            own = np.flatnonzero((piece.cols == position) & (counts > 0))
            levels, indicators = self.levels(position), self.indicators(position)
            values = piece.values[own]
            found = np.minimum(levels.searchsorted(values), len(levels) - 1)
            places[own] = np.maximum(indicators[found], 0)
            # A level that was never fitted says nothing. NaN is a value that was not saved.
            is_known = ((levels[found] == values) & (indicators[found] >= 0)) | np.isnan(values)
            counts[own] = (1 + indicators.max(initial=-1)) * is_known
        numbers = np.repeat(np.arange(len(piece)), counts)
        steps = np.arange(len(numbers)) - (np.cumsum(counts) - counts)[numbers]
        copies, places = piece.subset(numbers, piece.first), places[numbers]
        values = np.where(places < 0, copies.values, places == steps)
        standard = units.standard(copies.index(units.axis), values)
        cols = (self.first(copies.cols) + steps).astype(np.int32)
        return replace(copies, cols=cols, values=standard, shape=shape)


def _indicators(counts: np.ndarray) -> np.ndarray:
    """Rare levels share the last, as each would only add noise and time. Unused ones have -1."""
    n_kept = np.clip(np.count_nonzero(counts >= COMMON), FEWEST_KEPT, MOST_KEPT)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    is_kept = (ranks < n_kept) & (counts > 0)
    return np.where(is_kept, is_kept.cumsum() - 1, np.where(counts > 0, is_kept.sum(), -1))
