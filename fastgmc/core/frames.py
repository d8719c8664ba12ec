"""A matrix as a pandas or Polars frame, with the caller's labels and dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgmc.core.columns import ColumnType
from fastgmc.core.labels import Labels

BothLabels = tuple[Labels | None, Labels | None]


def pandas_frame(dense: np.ndarray, labels: BothLabels, types: Sequence[ColumnType]) -> Any:
    """`types` may be fewer than the columns, whose rest are float64."""
    import pandas as pd

    index, columns = (None if side is None else pandas_index(side) for side in labels)
    if all(own.dtype == "float64" for own in types):
        return pd.DataFrame(dense, index=index, columns=columns, copy=False)
    arrays = [_pandas_column(dense[:, k], own) for k, own in enumerate(types)]
    frame = pd.DataFrame(dict(enumerate([*arrays, *dense.T[len(types) :]])))
    frame.index = frame.index if index is None else index
    frame.columns = frame.columns if columns is None else columns
    return frame


def polars_frame(dense: np.ndarray, labels: BothLabels, types: Sequence[ColumnType]) -> Any:
    """The same. The rows' labels come as a first column."""
    import polars as pl

    rows, cols = labels
    names = [str(name) for name in (cols.values if cols else range(dense.shape[1]))]
    frame = pl.DataFrame(dense, schema=names, orient="row", nan_to_null=True)
    frame = frame.with_columns(
        _polars_column(dense[:, k], own).alias(names[k])
        for k, own in enumerate(types)
        if own.dtype != "Float64"
    )
    if rows is None:
        return frame
    first = polars_series(rows)
    while first.name in names:
        first = first.rename(f"{first.name}_")
    return frame.insert_column(0, first)


def pandas_index(labels: Labels) -> Any:
    import pandas as pd

    if labels.index is not None:
        return labels.index
    if len(labels.names) > 1:
        return pd.MultiIndex.from_tuples(labels.values.tolist(), names=labels.names)
    index = pd.Index(labels.values, name=labels.names[0], tupleize_cols=False)
    return index.tz_localize("UTC").tz_convert(labels.zone) if labels.zone else index


def polars_series(labels: Labels) -> Any:
    import polars as pl

    values = labels.values.tolist() if labels.values.dtype == object else labels.values
    series = pl.Series(str(labels.names[0] or "row"), values, strict=False)
    if labels.zone:
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(labels.zone)
    return series


def _pandas_column(values: np.ndarray, own: ColumnType) -> Any:
    import pandas as pd

    if own.labels is not None:
        codes, levels = own.nearest(values), pandas_index(own.labels)
        column = pd.Series(pd.Categorical.from_codes(codes, levels, own.is_ordered))
        return column if own.dtype == "category" else column.astype(own.dtype)
    if (exact := _in_own_type(values, own.dtype)) is not None:
        return pd.Series(exact).astype(own.dtype)
    is_nullable = own.dtype.startswith(("Int", "UInt", "Float", "boolean"))
    return pd.Series(values, dtype="Float64" if is_nullable else "float64")


def _polars_column(values: np.ndarray, own: ColumnType) -> Any:
    import polars as pl

    if own.labels is not None:
        levels = own.labels.values.tolist()
        dtype = {"Enum": pl.Enum(levels), "Categorical": pl.Categorical}.get(own.dtype, pl.String)
        return pl.Series([*levels, None], dtype=dtype).gather(own.nearest(values))
    exact = _in_own_type(values, own.dtype)
    return pl.Series(values if exact is None else exact, nan_to_null=True)


def _in_own_type(values: np.ndarray, dtype: str) -> np.ndarray | None:
    """In the NumPy type behind a frame's dtype, if that is a float or holds them exactly."""
    name = dtype.lower().partition("[")[0].replace("boolean", "bool")
    if name not in np.sctypeDict or np.dtype(name).kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        cast = values.astype(name)
    is_float = cast.dtype.kind == "f" and not np.isinf(cast).any()
    return cast if is_float or np.array_equal(cast, values) else None
