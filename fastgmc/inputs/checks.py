"""Checks shared by every argument that comes in."""

import math
import sys
from collections.abc import Callable, Collection
from copy import copy
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastgmc.core.columns import EXACT_INTEGERS
from fastgmc.errors import InputError

Kind = TypeVar("Kind")

LARGEST_COUNT = 2**62  # the sum of two still fits in int64
MAX_VALUE = 1e300  # leaves room for sums and differences in float64


def whole_number(value: Any, name: str, low: int = 0, high: float = LARGEST_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        unbounded = high >= LARGEST_COUNT and not (isinstance(value, int) and value > high)
        allowed = f"of at least {low:,}" if unbounded else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")
    return int(value)


def non_negative(value: Any, name: str) -> float:
    if not (_is_number(value) and value >= 0):
        raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    return float(value)


def positive(value: Any, name: str) -> float:
    if not (_is_number(value) and value > 0):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def _is_number(value: Any) -> bool:
    exact = value.item() if isinstance(value, np.generic) else value
    return isinstance(value, Real) and not isinstance(value, bool) and abs(exact) <= MAX_VALUE


def instance_of(value: Any, name: str, kind: type[Kind]) -> Kind:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}.")
    return value


def share(value: Any, name: str) -> float:
    if non_negative(value, name) > 1:
        raise InputError(f"{name} must be a share from 0 to 1, not {value!r}.")
    return float(value)


def weight_pair(value: Any, name: str) -> tuple[float, ...]:
    return tuple(non_negative(weight, name) for weight in pair(value, name))


def read_fields(options: Any, **readers: Callable[[Any, str], Any]) -> None:
    """Check and normalise the fields of a frozen dataclass. None stands for the default."""
    for name, read in readers.items():
        value, default = getattr(options, name), getattr(type(options), name)
        object.__setattr__(options, name, default if value is None else read(value, name))


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def read_seed(random_state: Any) -> int:
    """The number given, or one drawn from a generator; None draws from a fresh one."""
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    return whole_number(random_state, "random_state", high=math.inf)


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def pair(value: Any, name: str) -> tuple[Any, Any]:
    """A (rows, columns) pair. A single value stands for both."""
    if not is_sequence(value):
        return value, value
    if len(value) != 2:
        raise InputError(f"{name} must be one value or a (rows, columns) pair, not {value!r}.")
    return value[0], value[1]


def library_of(data: Any) -> str | None:
    """The optional library that a container comes from, found without importing it."""
    if not hasattr(type(data), "__len__"):  # a time stamp, say
        return None
    for kind in type(data).__mro__:
        name = kind.__module__.partition(".")[0]
        if name in ("pandas", "polars", "networkx", "cupy", "cupyx", "dask", "xarray"):
            return name
    return None


def computed(*items: Any) -> tuple[Any, ...]:
    """With any Dask collections among them computed, together so that their rows pair up."""
    parts = [part for item in items for part in (item if isinstance(item, tuple) else [item])]
    if any(library_of(part) == "dask" for part in parts):
        return sys.modules["dask"].compute(*items)
    return items


def is_on_gpu(data: Any) -> bool:
    return library_of(data) in ("cupy", "cupyx")


def on_host(data: Any, name: str = "A sparse matrix") -> Any:
    """CuPy's arrays as NumPy's and SciPy's, and sparse ones checked; anything else as it is."""
    data = data.get() if is_on_gpu(data) else data
    if sparse.issparse(data):
        try:  # SciPy trusts the positions in a matrix, and crashes where they are wrong
            if data.format == "coo":
                sparse.coo_array((data.data, data.coords), data.shape)
            elif hasattr(data, "check_format"):
                copy(data).check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"{name} is damaged: {error}. Build it again.") from None
    return data


def real_matrix(data: Any, name: str) -> Any:
    """As `real_array`, but a sparse matrix stays one."""
    if not sparse.issparse(data := on_host(data, name)):
        return real_array(data, name)
    if data.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {data.dtype}. Convert it first.")
    return data


def real_array(data: Any, name: str) -> np.ndarray:
    """Real numbers, in their own dtype where they have one. Nulls become NaN."""
    if sparse.issparse(data):
        raise InputError(f"{name} must be a dense array, not a sparse one.")
    try:
        array = with_nan_for_nulls(data)
        if array.dtype.kind in "OSUT":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must be a rectangular array of numbers, with NaN for a gap: {error}."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}. Convert it first.")
    return array


def with_nan_for_nulls(data: Any) -> np.ndarray:
    """An array in the shape of `data`, with NaN for masked items and for `pd.NA`."""
    array = np.asarray(on_host(data))
    if array.dtype == object and "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    if np.ma.is_masked(data):
        array = np.where(data.mask, np.nan if array.dtype.kind in "biufcO" else "nan", array)
    return array


def positions(data: Any, name: str, size: int | None = None) -> np.ndarray:
    """Zero-based positions, below `size` if given, as an integer array of any shape."""
    if np.ma.is_masked(data):
        raise InputError(f"{name} has masked items, but every position must be known.")
    try:
        array = np.asarray(on_host(data))
    except ValueError as error:
        raise InputError(f"{name} must be an array of positions: {error}") from None
    if array.dtype.kind not in "iuf":
        raise InputError(
            f"{name} must hold integer positions, not {array.dtype} values. "
            "For labels, fit on pandas or Polars columns."
        )
    if array.dtype.kind == "f":
        whole = (np.abs(array) < np.float64(EXACT_INTEGERS)) & (array == np.trunc(array))
        if not whole.all():
            raise InputError(f"{name} holds {array[~whole].flat[0]}, which is no whole position.")
        array = array.astype(np.int64)
    if array.size and array.min() < 0:
        raise InputError(f"{name} holds the negative position {array.min()}. Positions start at 0.")
    if array.size and size is not None and array.max() >= size:
        raise InputError(
            f"{name} holds the position {array.max()}, but the last one is {size - 1}. "
            "Positions start at 0."
        )
    return array
