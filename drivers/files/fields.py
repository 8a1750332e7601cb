"""Writing fields frame by frame, as CF NetCDF or as CSV."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldfix.drivers.files import netcdf
from fieldfix.drivers.files.output import atomic, csv_rows
from fieldfix.drivers.files.times import DATED_FROM

Array = NDArray[Any]
Frame = Mapping[str, tuple[Array, Array]]  # by quantity: each site's value and standard deviation
Write = Callable[[float, Frame], None]

BUFFER_CELLS = 2**18  # small frames are written together, since each write has a fixed cost
MAX_EMPTY = 20  # a grid may have this many cells for each site

_DEGREES = ("longitude", "degrees_east"), ("latitude", "degrees_north")
_METRES = ("projection_x_coordinate", "m"), ("projection_y_coordinate", "m")


@dataclass(frozen=True)
class Layer:
    """Where one quantity's sites are."""

    coords: Array | None  # (site, 2): metres, or longitude and latitude
    geographic: bool = False
    unit: str | None = None
    names: Array | None = None  # of stations; needed if they have no coordinates

    @property
    def key(self) -> bytes:
        """Equal for layers with the same sites."""
        return b"".join(array.tobytes() for array in (self.coords, self.names) if array is not None)

    def columns(self) -> dict[str, list[object]]:
        columns = {} if self.names is None else {"node": self.names.tolist()}
        if self.coords is not None:
            axes = ("lon", "lat") if self.geographic else "xy"
            columns |= zip(axes, self.coords.T.round(8).tolist(), strict=False)
        return columns


def write_fields(path: Path, layers: Mapping[str, Layer]) -> AbstractContextManager[Write]:
    """Give `write(time, {quantity: (values, std)})`. A frame may leave quantities out.

    The file appears when the block ends without an error. Its suffix sets the format.
    """
    if path.suffix.lower() in netcdf.SUFFIXES:
        return _write_netcdf(path, layers)
    if path.suffix.lower() == ".csv":
        return _write_csv(path, layers)
    raise ValueError(f"{path}: the name of a field's file must end in .nc or .csv")


@contextmanager
def _write_csv(path: Path, layers: Mapping[str, Layer]) -> Iterator[Write]:
    columns = {name: layer.columns() for name, layer in layers.items()}
    titles = list(dict.fromkeys(title for own in columns.values() for title in own))
    places = {name: [own.get(t, repeat(None)) for t in titles] for name, own in columns.items()}
    with csv_rows(path, ["time", *titles, "quantity", "value", "std", "unit"]) as add:

        def write(time: float, frame: Frame) -> None:
            for name, arrays in frame.items():
                numbers = (_seven_digits(array).tolist() for array in arrays)
                unit = repeat(layers[name].unit)
                add(zip(repeat(time), *places[name], repeat(name), *numbers, unit, strict=False))

        yield write


def _seven_digits(array: Array) -> Array:
    """Rounded to what single precision holds, so that the text is short."""
    largest = float(np.nanmax(np.abs(array), initial=0)) or 1.0
    return array.astype(float).round(6 - int(np.log10(min(largest, 1e30))))


@contextmanager
def _write_netcdf(path: Path, layers: Mapping[str, Layer]) -> Iterator[Write]:
    library = netcdf.library()
    with atomic(path) as draft, library.Dataset(draft, "w") as dataset:
        cubes = _Cubes(dataset, layers)
        try:
            yield cubes.write
            cubes.flush()
        except RuntimeError as error:
            if not str(error).startswith("NetCDF"):
                raise
            raise OSError(f"{path}: {error}; is the disk full?") from None


@dataclass(frozen=True)
class _Space:
    """The spatial dimensions of a variable, and each site's cell in them."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    cells: Array
    attributes: dict[str, str]


class _Cubes:
    """A pair of (time, ...) variables for each quantity."""

    def __init__(self, dataset: Any, layers: Mapping[str, Layer]) -> None:
        self.dataset = dataset
        dataset.setncatts({"Conventions": "CF-1.8", "source": "fieldfix"})
        dataset.createDimension("time", None)
        self.time = dataset.createVariable("time", "f8", ("time",))
        self.times: list[float] = []
        spaces: dict[bytes, _Space] = {}
        for layer in layers.values():
            if layer.key not in spaces:
                spaces[layer.key] = self._add_space(layer, f"_{len(spaces) + 1}" if spaces else "")
        self.spaces = {name: spaces[layer.key] for name, layer in layers.items()}
        sizes = {name: int(np.prod(space.shape)) for name, space in self.spaces.items()}
        self.capacity = min(4096, max(1, BUFFER_CELLS // max(sizes.values(), default=1)))
        self.buffers = {
            name: np.full((2, self.capacity, size), np.nan, np.float32)
            for name, size in sizes.items()
        }
        self.variables = {name: self._add_pair(name, layer) for name, layer in layers.items()}

    def write(self, time: float, frame: Frame) -> None:
        for name, arrays in frame.items():
            for buffer, array in zip(self.buffers[name], arrays, strict=True):
                buffer[len(self.times)][self.spaces[name].cells] = array
        self.times.append(time)
        if len(self.times) == self.capacity:
            self.flush()

    def flush(self) -> None:
        start, count = len(self.time), len(self.times)
        if not count:
            return
        if not start:
            dated = self.times[0] > DATED_FROM
            calendar = {"units": "seconds since 1970-01-01 00:00:00", "standard_name": "time"}
            self.time.setncatts({"axis": "T", **(calendar if dated else {"units": "s"})})
        self.time[start:] = self.times
        for name, buffers in self.buffers.items():
            for variable, buffer in zip(self.variables[name], buffers, strict=True):
                variable[start : start + count] = buffer[:count].reshape(-1, *variable.shape[1:])
            buffers.fill(np.nan)
        self.times.clear()

    def _add_space(self, layer: Layer, suffix: str) -> _Space:
        names = [name + suffix for name in (("lon", "lat") if layer.geographic else "xy")]
        if layer.names is None and (grid := _grid(layer)):
            x, y, cells = grid
            self._add_axes(names, names, [x, y], layer.geographic)
            return _Space((names[1], names[0]), (len(y), len(x)), cells, {})
        site, count = f"site{suffix}", len(next(iter(layer.columns().values())))
        self.dataset.createDimension(site, count)
        if layer.names is not None:
            ids = self.dataset.createVariable(site, str, (site,))
            ids.cf_role, ids[:] = "timeseries_id", layer.names.astype(object)
        if layer.coords is None:
            return _Space((site,), (count,), np.arange(count), {})
        self._add_axes(names, [site, site], list(layer.coords.T[:2]), layer.geographic)
        return _Space((site,), (count,), np.arange(count), {"coordinates": " ".join(names)})

    def _add_axes(
        self, names: list[str], dimensions: list[str], axes: list[Array], geographic: bool
    ) -> None:
        meanings = _DEGREES if geographic else _METRES
        for name, dimension, axis, meaning in zip(names, dimensions, axes, meanings, strict=True):
            if dimension == name:
                self.dataset.createDimension(name, len(axis))
            variable = self.dataset.createVariable(name, "f8", (dimension,))
            variable.standard_name, variable.units = meaning
            variable[:] = axis

    def _add_pair(self, quantity: str, layer: Layer) -> list[Any]:
        name = re.sub(r"\W", "_", quantity, flags=re.ASCII)
        taken = {*self.dataset.variables, *self.dataset.dimensions}
        while not name[:1].isalpha() or {name, f"{name}_std"} & taken:
            name = f"field_{name}"
        space = self.spaces[quantity]
        shared = space.attributes | ({"units": layer.unit} if layer.unit else {})
        pair = {
            name: {"long_name": quantity, "ancillary_variables": f"{name}_std"},
            f"{name}_std": {"long_name": f"standard deviation of the error in {quantity}"},
        }
        variables = []
        for title, attributes in pair.items():
            variable = self.dataset.createVariable(
                title,
                "f4",
                ("time", *space.dimensions),
                fill_value=np.float32(np.nan),
                chunksizes=(max(1, self.capacity // 16), *space.shape),
            )
            variable.setncatts(attributes | shared)
            variable.set_var_chunk_cache(size=4 * BUFFER_CELLS)  # nothing is read back
            variables.append(variable)
        return variables


def _unbroken(lon: Array) -> Array:
    """Longitudes that run on across the date line, where that makes their span much shorter."""
    choices = [lon, lon % 360, (lon + 180) % 360 - 180]
    shortest: Array = min(choices, key=np.ptp)
    return shortest if np.ptp(shortest) < np.ptp(lon) - 20 else lon


def _grid(layer: Layer) -> tuple[Array, Array, Array] | None:
    """Two axes and each site's cell, if the sites share rows and columns."""
    if layer.coords is None:
        return None
    x, y = layer.coords.T[:2]
    (xs, column), (ys, row) = _axis(_unbroken(x) if layer.geographic else x), _axis(y)
    cells = row * len(xs) + column
    shared = len(x) >= 1.5 * max(len(np.unique(column)), len(np.unique(row)))
    if shared and len(xs) * len(ys) <= MAX_EMPTY * len(x) and len(np.unique(cells)) == len(x):
        return xs, ys, cells
    return None


def _axis(coordinate: Array) -> tuple[Array, Array]:
    """The distinct values, with empty rows put back if they are evenly spaced; and each index."""
    values, index = np.unique(coordinate.round(9), return_inverse=True)
    if len(values) < 3:
        return values, index
    gaps = np.diff(values) / np.diff(values).min()
    if np.abs(gaps - gaps.round()).max() > 0.05 or gaps.sum() > 4 * len(values):
        return values, index
    steps = np.r_[0, gaps.round().cumsum()].astype(int)
    return np.interp(np.arange(steps[-1] + 1), steps, values), steps[index]
