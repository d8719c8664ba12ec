"""The steps from what the caller passed to entries in order, here or on a cluster."""

import sys
from contextlib import suppress
from typing import Any, Protocol

from fastgmc.inputs.checks import library_of
from fastgmc.inputs.frames import Axes, align_companion, strip_labels
from fastgmc.inputs.matrix import GraphSizes, Markers, is_triplets, read_matrix
from fastgmc.inputs.observations import EntrySet, Observations
from fastgmc.inputs.ordering import Repeats, in_order


class Reader(Protocol):
    observed: Any
    """Without its labels, if it is in memory."""
    axes: Axes

    def companion(self, companion: Any, name: str) -> Any:
        """A mask that goes with `observed`, in its order."""

    def read(self, shape: Any, markers: Markers, sizes: GraphSizes) -> EntrySet:
        """The entries as given, not yet sorted or merged."""

    def in_order(self, raw: EntrySet, duplicates: str) -> tuple[EntrySet, Repeats]: ...


def reader_for(observed: Any, weights: Any, client: Any, n_threads: int | None) -> Reader:
    """Dask collections stay on the cluster. With no cluster they are computed, as usual in Dask."""
    parts = observed if is_triplets(observed) else [observed]
    lazy = any(library_of(part) == "dask" for part in parts)
    if client is None and lazy and "distributed" in sys.modules:
        with suppress(ValueError):
            client = sys.modules["distributed"].Client.current()
    if client is not None:
        from fastgmc.distributed.intake import DaskReader

        return DaskReader(client, observed, weights, n_threads)
    return (
        LocalReader(*sys.modules["dask"].compute(observed, weights))
        if lazy
        else LocalReader(observed, weights)
    )


class LocalReader:
    def __init__(self, observed: Any, weights: Any) -> None:
        self._given = observed
        self.observed, self.axes = strip_labels(observed)
        self._weights = self.companion(weights, "weights")

    def companion(self, companion: Any, name: str) -> Any:
        return align_companion(companion, self._given, self.axes, name)

    def read(self, shape: Any, markers: Markers, sizes: GraphSizes) -> EntrySet:
        return read_matrix(self.observed, shape, markers, sizes, self._weights)

    def in_order(self, raw: EntrySet, duplicates: str) -> tuple[EntrySet, Repeats]:
        assert isinstance(raw, Observations)
        return in_order(raw, duplicates)
