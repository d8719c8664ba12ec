"""The door: everything that describes a completion problem is checked and aligned here."""

from dataclasses import replace
from typing import Any

from fastgmc.core.problem import Inputs
from fastgmc.errors import InputError
from fastgmc.inputs.checks import one_of
from fastgmc.inputs.description import describe_values
from fastgmc.inputs.kinds import Profile
from fastgmc.inputs.matrix import is_triplets, read_markers
from fastgmc.inputs.reader import LocalReader, ReaderFactory
from fastgmc.inputs.scales import SCALES
from fastgmc.inputs.sides import SideReader
from fastgmc.inputs.validation import read_validation


def read_inputs(
    observed: Any,
    row_graph: Any = None,
    col_graph: Any = None,
    *,
    row_features: Any = None,
    col_features: Any = None,
    shape: Any = None,
    weights: Any = None,
    missing_values: Any = None,
    duplicates: str = "mean",
    scales: Any = "auto",
    kinds: Any = None,
    as_given: bool = False,
    value_range: Any = "auto",
    validation: Any = "auto",
    make_reader: ReaderFactory = LocalReader,
) -> Inputs:
    """Check and align the arguments of `fastgmc.complete` that describe the problem.

    With `as_given`, the method takes the values to share a unit, unless `scales` says otherwise.
    """
    one_of(duplicates, "duplicates", ("mean", "last", "error"))
    if one_of(scales, "scales", SCALES) == "auto" and as_given:
        scales = "shared"
    reader = make_reader(observed, weights)
    axes, long = reader.axes, is_triplets(observed)
    if not isinstance(validation, str):
        validation = reader.companion(validation, "validation")
    if long and shape is not None and axes.library:
        raise InputError(
            "shape is for positions, but series carry labels. Leave shape out, or pass "
            "positions as arrays, with .to_numpy()."
        )
    rows = SideReader.of(0, row_graph, row_features, axes.labels[0], long)
    cols = SideReader.of(1, col_graph, col_features, axes.labels[1], long)
    if scales == "auto" and (rows.has_variables or cols.has_variables):
        scales = "columns" if cols.has_variables else "rows"

    markers = read_markers(missing_values)
    data = reader.read(shape, markers, (rows.known_size(), cols.known_size()))
    profile = Profile.of_all(data)
    data, repeats = reader.in_order(data, duplicates)
    if repeats.count and data.extremes != (profile.low, profile.high):
        profile = replace(profile, distinct=None)  # averaging has left too little of the scale
    held = read_validation(validation, reader.observed, data)

    may_grow = long and shape is None
    m, n = rows.align(data.shape[0], may_grow), cols.align(data.shape[1], may_grow)
    for side in (rows, cols):
        side.check_sizes(data.shape, (m, n))
    sides = rows.information(m), cols.information(n)
    axes = replace(axes, labels=(rows.labels, cols.labels))
    inputs = Inputs(data.resized((m, n)), sides, axes, validation=held, missing_values=markers)
    inputs = describe_values(inputs, profile, scales, kinds, value_range)
    # The mean of two levels is no level.
    is_meaningless = duplicates == "mean" and any(x.is_category for x in inputs.columns or ())
    repeats.report("error" if is_meaningless else duplicates, axes.values)
    return inputs
