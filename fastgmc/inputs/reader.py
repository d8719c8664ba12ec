"""The steps from what the caller passed to entries in order, here or on a cluster."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from fastgmc.core.axes import Axes
from fastgmc.core.entries import EntrySet, Observations
from fastgmc.core.problem import Markers
from fastgmc.inputs.checks import computed, library_of
from fastgmc.inputs.frames import align_companion, strip_labels
from fastgmc.inputs.matrix import GraphSizes, is_triplets, read_matrix
from fastgmc.inputs.ordering import Repeats, in_order
from fastgmc.inputs.tables import without_markers


class Reader(Protocol):
    observed: Any
    """Without its labels, or None if it is not in memory."""
    axes: Axes

    def companion(self, companion: Any, name: str) -> Any:
        """A mask that goes with `observed`, in its order."""

    def read(self, shape: Any, markers: Markers, sizes: GraphSizes) -> EntrySet:
        """The entries as given, not yet sorted or merged."""

    def in_order(self, raw: EntrySet, duplicates: str) -> tuple[EntrySet, Repeats]:
        """Distinct entries, sorted by row and then column, and which were repeated."""


ReaderFactory = Callable[[Any, Any], Reader]
"""Makes a reader from `observed` and `weights`."""


def client_for(observed: Any, client: Any) -> Any:
    """The one given or, for Dask collections, Dask's current one. None if there is none."""
    parts = observed if is_triplets(observed) else [observed]
    if client is None and "distributed" in sys.modules and "dask" in map(library_of, parts):
        with suppress(ValueError):
            return sys.modules["distributed"].Client.current()
    return client


class LocalReader:
    """`Reader` for entries in this process. Dask collections are computed first."""

    def __init__(self, observed: Any, weights: Any) -> None:
        observed, weights = computed(observed, weights)
        self._given = observed
        self.observed, self.axes = strip_labels(observed)
        self._weights = self.companion(weights, "weights")

    def companion(self, companion: Any, name: str) -> Any:
        return align_companion(companion, self._given, self.axes, name)

    def read(self, shape: Any, markers: Markers, sizes: GraphSizes) -> EntrySet:
        values = self.observed
        if markers:
            values, markers = without_markers(values, self.axes.types, markers)
        return read_matrix(values, shape, markers, sizes, self._weights)

    def in_order(self, raw: EntrySet, duplicates: str) -> tuple[EntrySet, Repeats]:
        assert isinstance(raw, Observations)
        return in_order(raw, duplicates)
