"""Input that was read as a pandas frame, but was a series or an xarray array."""

from dataclasses import dataclass
from typing import Any

WRAPPER_KINDS = ("series", "xarray")


@dataclass(frozen=True)
class Wrapper:
    """What turns a frame back into such input. A saved file lacks `coordinates` and `attrs`."""

    kind: str
    name: Any = None
    dims: tuple[Any, ...] = ()
    coordinates: Any = None
    """An xarray data set of all the array's coordinates, those that are no index too."""
    attrs: Any = None

    def around(self, frame: Any) -> Any:
        """A single series that `fold_in` has given more columns stays a frame."""
        if len(self.dims) < 2 and frame.shape[1] > 1:
            return frame
        data = frame if len(self.dims) == 2 else frame.iloc[:, 0].rename(self.name)
        if self.kind == "series":
            return data
        import xarray

        array = xarray.DataArray(data, dims=self.dims, name=self.name, attrs=self.attrs)
        if self.coordinates is None:
            return array
        array = array.drop_vars([dim for dim in self.dims if dim not in self.coordinates.indexes])
        sizes = self.coordinates.sizes
        grown = [dim for dim in sizes if sizes[dim] != array.sizes[dim]]
        return array.assign_coords(self.coordinates.drop_dims(grown).coords)
