"""Read a pandas series or an xarray array as the frame that it amounts to."""

from typing import Any

from fastgmc.core.wrappers import Wrapper
from fastgmc.errors import InputError
from fastgmc.inputs.checks import library_of


def as_frame(data: Any, name: str) -> tuple[Any, Wrapper | None]:
    """Any other data comes back as it is, with None."""
    if library_of(data) == "xarray":
        plain = as_pandas(data, name)
        wrapper = Wrapper("xarray", data.name, data.dims, data.coords.to_dataset(), data.attrs)
        return (plain if plain.ndim == 2 else plain.to_frame()), wrapper
    if library_of(data) == "pandas" and hasattr(data, "index") and data.ndim == 1:
        return data.to_frame(), Wrapper("series", data.name)
    return data, None


def as_pandas(data: Any, name: str) -> Any:
    """An xarray array as a series or a frame. Any other data comes back as it is."""
    if library_of(data) != "xarray":
        return data
    if not hasattr(data, "ndim"):
        raise InputError(
            f"{name} is a whole data set. Pass one of its variables, or all of them as "
            'data.to_dataarray().stack(series=["station", "variable"]).'
        )
    if data.ndim not in (1, 2):
        stacked = [dim for dim in data.dims if dim != max(data.dims, key=data.sizes.get)]
        raise InputError(
            f"{name} has the dimensions {data.dims}, but needs one or two."
            + f" Stack the others: data.stack(series={stacked}), and unstack the result."
            * bool(data.ndim)
        )
    return data.to_pandas()
