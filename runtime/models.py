"""The model file: an .npz of plain arrays and one JSON header. Any file may be hostile."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from fieldfix.drivers.files.npz import read_arrays
from fieldfix.drivers.files.output import atomic
from fieldfix.drivers.readings import MAX_NAME
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.layout import LonLat, Number
from fieldfix.solvers.fields import ErrorCurve, FieldModel

VERSION = 1
MAX_BYTES = 2**30  # unpacked
MAX_RATIO = 20  # of unpacked to stored bytes; fieldfix itself does not compress
MAX_MODES = MAX_SENSORS = 4_096  # work grows with their square
LARGEST = 1e18  # of any value, so that its square fits single precision

Array = NDArray[Any]
Label = Annotated[str, Meta(max_length=MAX_NAME, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]
Size = Annotated[float, Meta(ge=0, le=LARGEST**2)]

# Each array's type, its dimensions, and its bounds. NaN is out of any bounds.
_ARRAYS: dict[str, tuple[type, tuple[str, ...], float, float]] = {
    "modes": (np.float32, ("site", "mode"), -LARGEST, LARGEST),
    "mean": (np.float32, ("site",), -LARGEST, LARGEST),
    "residual": (np.float32, ("site",), 0, LARGEST**2),
    "unforeseen": (np.float32, ("site",), 0, LARGEST**2),
    "sites": (np.intp, ("sensor",), 0, np.inf),
    "periods": (np.float64, ("period",), 1e-3, LARGEST),
    "coords": (np.float64, ("site", "axis"), -1e9, 1e9),
    "curve_sensors": (np.intp, ("point",), 0, np.inf),
    "curve_errors": (np.float64, ("point",), 0, LARGEST),
}


class Version(Struct):
    version: int


class Header(Version):
    geographic: bool
    origin: LonLat | None
    bearing: Number
    quantity: Label
    unit: Label
    learned: bool
    memory: Annotated[float, Meta(gt=0, le=LARGEST)]
    noise: Size
    overconfidence: Annotated[float, Meta(gt=0, le=LARGEST)]
    cycle_error: Size | None


_SCALARS = [name for name in Header.__struct_fields__ if name in FieldModel.__dataclass_fields__]


class Stored(NamedTuple):
    model: FieldModel
    frame: Frame
    names: Array | None  # of the sites, where the history named its stations


def save_model(
    model: FieldModel,
    path: str | PathLike[str],
    frame: Frame | None = None,
    names: Array | None = None,
) -> None:
    """Write the file whole or not at all. `frame` ties a local model to an origin and bearing."""
    if frame and frame.geographic != model.geographic:
        raise ValueError("the model and its frame must both be geographic, or both local")
    local = frame if frame and not frame.geographic else Frame()
    header = {"version": VERSION, "origin": local.origin, "bearing": local.bearing}
    header |= {name: getattr(model, name) for name in _SCALARS}
    text = msgspec.json.encode(header, enc_hook=lambda scalar: scalar.item())
    arrays = {name: getattr(model, name, None) for name in _ARRAYS} | {"names": names}
    if curve := model.held_out:
        arrays |= {"curve_sensors": curve.sensors, "curve_errors": curve.errors}
    stored: dict[str, Any] = {name: array for name, array in arrays.items() if array is not None}
    stored["header"] = np.frombuffer(text, np.uint8)
    _decode(stored, Path(path))  # never write what cannot be read back
    with atomic(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, **stored)


def load_model(path: str | PathLike[str]) -> FieldModel:
    """Raises ValueError for a file that is no model, is damaged, or is of a newer version."""
    return load_stored(Path(path)).model


def load_framed(path: Path) -> tuple[FieldModel, Frame]:
    """A model that can stand on a site, and the frame of its coordinates."""
    model, frame, _ = load_stored(path)
    if model.coords is None:
        raise ValueError(f"{path}: the model was planned without the positions of its sites")
    return model, frame


def load_stored(path: Path) -> Stored:
    return _decode(read_arrays(path, MAX_BYTES, MAX_RATIO), path)


def _decode(arrays: dict[str, Array], path: Path) -> Stored:
    if "header" not in arrays:
        raise ValueError(f"{path} is not a fieldfix model; `fieldfix plan` makes one from history")
    text = arrays["header"].ravel()[:10_000].tobytes()
    try:
        version = msgspec.json.decode(text, type=Version).version
        if version <= VERSION:
            return _build(msgspec.json.decode(text, type=Header), arrays)
    except KeyError as error:
        raise ValueError(f"{path}: the model is damaged: it lacks the array {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: the model is damaged: {error}") from None
    raise ValueError(f"{path}: the model has version {version}, which needs a newer fieldfix")


def _build(header: Header, arrays: dict[str, Array]) -> Stored:
    sizes = {"axis": 2}
    checked = {name: _checked(name, arrays[name], sizes) for name in _ARRAYS if name in arrays}
    curve = None
    if "point" in sizes:
        curve = ErrorCurve(checked["curve_sensors"], checked["curve_errors"])
    model = FieldModel(
        mean=checked["mean"],
        modes=checked["modes"],
        residual=checked["residual"],
        unforeseen=checked["unforeseen"],
        sites=checked["sites"],
        periods=checked["periods"],
        coords=checked.get("coords"),
        held_out=curve,
        **{name: getattr(header, name) for name in _SCALARS},
    )
    names, present, sites = arrays.get("names"), np.isfinite(model.mean), model.sites
    if sizes["mode"] > MAX_MODES or sizes["sensor"] > MAX_SENSORS:
        raise ValueError(f"it is past the limit of {MAX_MODES} modes or {MAX_SENSORS} sensors")
    if not present.any():
        raise ValueError("no site has a mean")
    if (sites >= len(present)).any() or not present[sites].all() or len({*sites}) < len(sites):
        raise ValueError("its sensors do not stand at distinct sites that have data")
    if model.cycle_modes > sizes["mode"] or sizes.get("point") == 0:
        raise ValueError("its cycle or its error curve is cut short")
    if model.geographic and model.coords is not None and np.abs(model.coords[:, 1]).max() > 90:
        raise ValueError("a latitude is beyond 90 degrees")
    if names is not None and (names.dtype.kind != "U" or names.shape != present.shape):
        raise ValueError("'names' does not name each site")
    frame = Frame(True) if model.geographic else Frame(False, header.origin, header.bearing)
    return Stored(model, frame, names)


def _checked(name: str, array: Array, sizes: dict[str, int]) -> Array:
    """The array in its proper type, which takes no copy of one that fieldfix wrote."""
    dtype, dimensions, low, high = _ARRAYS[name]
    expected = tuple(map(sizes.setdefault, dimensions, array.shape))
    if array.ndim != len(dimensions) or array.shape != expected:
        raise ValueError(f"{name!r} has the shape {array.shape}, which does not fit the rest")
    if array.dtype.kind != np.dtype(dtype).kind:
        raise ValueError(f"{name!r} holds {array.dtype}, not {np.dtype(dtype)}")
    known = array[~np.isnan(array)] if name == "mean" else array
    if known.size and not low <= float(known.min()) <= float(known.max()) <= high:
        raise ValueError(f"{name!r} holds NaN, or a number out of range")
    return array.astype(dtype, copy=False)
