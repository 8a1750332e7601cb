"""Time series in NumPy's .npz and .npy files."""

import logging
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.npz import read_arrays
from fieldfix.drivers.files.series.base import Array, History, Selection
from fieldfix.drivers.files.series.sentinels import drop_sentinels
from fieldfix.drivers.units import canonical

log = logging.getLogger(__name__)

MAX_BYTES = 8 * 2**30
DESCRIPTIONS = {"x", "y", "lon", "lat", "coords", "time", "times", "site", "quantity", "unit"}


def read_npz(path: Path, selection: Selection) -> History:
    """`values` (time, site), and optionally x and y or lon and lat, time, site, quantity, unit."""
    arrays = read_arrays(path, MAX_BYTES)
    if {"header", "modes"} <= arrays.keys():
        raise ValueError(f"{path}: is a model from `fieldfix plan`, not a history or readings")
    data = {name: name for name, a in arrays.items() if name not in DESCRIPTIONS and a.ndim > 1}
    name = "values" if "values" in data else selection.choose(path, data)
    if arrays[name].dtype.kind not in "fiu":
        raise ValueError(f"{path}: {name!r} does not hold numbers")
    steps, *shape = arrays[name].shape
    with np.errstate(over="ignore"):
        values = arrays.pop(name).astype(np.float32, copy=False).reshape(steps, np.prod(shape))
    drop_sentinels(values, path, selection.missing)
    coords, names = _coords(path, arrays, shape), arrays.get("site")
    if names is not None and names.shape != values.shape[1:]:
        raise ValueError(f"{path}: 'site' needs one id for each of {values.shape[1]} sites")
    geographic = selection.geographic or "lon" in arrays
    if coords is not None and selection.geographic is None and not geographic:
        geographic = _look_geographic(coords)
        meaning = "longitude and latitude" if geographic else "metres"
        log.warning("%s: took x and y to be %s; --frame says otherwise", path, meaning)
    quantity = str(arrays.get("quantity", name))
    return History(
        values=values,
        times=_times(path, arrays.get("time", arrays.get("times")), steps),
        coords=coords,
        geographic=geographic,
        names=None if names is None else names.astype(str),
        quantity=selection.variable if quantity == "values" else quantity,
        unit=canonical(str(arrays.get("unit", ""))) or None,
    )


def _coords(path: Path, arrays: dict[str, Array], shape: list[int]) -> Array | None:
    keys = ["coords"] if "coords" in arrays else ["lon", "lat"] if "lon" in arrays else ["x", "y"]
    if not any(key in arrays for key in keys):
        return None
    try:
        x, y = arrays["coords"].T[:2] if keys == ["coords"] else (arrays[key] for key in keys)
        if [*y.shape, *x.shape] == shape:
            x, y = np.meshgrid(x, y)
        coords = np.column_stack([x.ravel(), y.ravel()]).astype(float)
        if len(coords) == np.prod(shape) and np.isfinite(coords).all():
            return coords
    except (KeyError, ValueError, IndexError):
        pass
    named = " and ".join(map(repr, keys))
    raise ValueError(f"{path}: {named} must place each of the {np.prod(shape)} sites")


def _look_geographic(coords: Array) -> bool:
    """A local site lies at its origin; of places on Earth, little but the globe does."""
    low, high = coords.min(axis=0), coords.max(axis=0)
    if (low < (-180, -90)).any() or (high > (360, 90)).any():
        return False
    margin = (high - low).max() / 4
    return bool(high[0] - low[0] > 300 and low[1] < 0) or not (
        (low <= margin).all() and (high >= -margin).all()
    )


def _times(path: Path, times: Array | None, steps: int) -> Array | None:
    if times is None:
        return None
    try:
        if times.dtype.kind in "MUS":
            times = (times.astype("M8[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
        if times.shape == (steps,) and np.isfinite(times).all():
            return times.astype(float)
    except (ValueError, TypeError):
        pass
    raise ValueError(f"{path}: 'time' must date each of the {steps} rows of values")
