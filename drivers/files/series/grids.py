"""Time series in CF NetCDF: regular or curvilinear grids, and stations that share their times."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fieldfix.drivers.files import netcdf
from fieldfix.drivers.files.header import slug
from fieldfix.drivers.files.series.base import Array, History, Selection
from fieldfix.drivers.files.series.sentinels import drop_sentinels
from fieldfix.drivers.files.times import DAY
from fieldfix.drivers.files.values import passing_flags
from fieldfix.drivers.units import canonical, convert, converts

BLOCK_CELLS = 2**21
YEAR = 365.2425 * DAY

# For each axis: its units, and its standard or plain names.
_AXES = {
    "lon": (r"degrees?_?e(ast)?", "longitude lon long nav_lon"),
    "lat": (r"degrees?_?n(orth)?", "latitude lat nav_lat"),
    "x": (r"(?!)", "projection_x_coordinate x easting"),
    "y": (r"(?!)", "projection_y_coordinate y northing"),
}
_COMPANION = re.compile(r"error|uncertain|deviation|anomal|flag|quality|mask|number_of|_qc\b")
_BAD_FLAG = re.compile(r"bad|fail|suspect|missing|no_data|worst|low_q|invalid|reject|questionable")
_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}


def read_grids(path: Path, selection: Selection) -> Iterator[History]:
    """A few time steps at once, with only the sites that hold a value, so land takes no memory."""
    path.stat()  # the library would also take the address of a server
    try:
        with netcdf.library().Dataset(path.resolve()) as dataset:
            yield from _blocks(path, dataset, selection)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(f"{path}: cannot be read as NetCDF ({cause})") from None


def _blocks(path: Path, dataset: Any, selection: Selection) -> Iterator[History]:
    variable = _variable(path, dataset, selection)
    clock = _clock(dataset, variable)
    time = clock.dimensions[0] if clock is not None and clock.ndim else None
    times = None if clock is None else _times(path, clock)
    axes, geographic = _axes(dataset, variable)
    if any(time in axis.dimensions for axis in axes):
        raise ValueError(f"{path}: positions change along {time!r}; export such a file as CSV")
    others = [name for name in variable.dimensions if name != time]
    space = [name for name in others if not axes or any(name in a.dimensions for a in axes)]
    levels = {name: _level(path, dataset, name, selection) for name in others if name not in space}
    shape = [len(dataset.dimensions[name]) for name in space]
    coords = _coords(axes, geographic, space, shape) if axes else None
    names = _station_ids(dataset, space)
    wanted = np.ones(int(np.prod(shape)), bool)
    if coords is not None:
        wanted = np.isfinite(coords).all(axis=1) & selection.inside(coords, geographic)
    flags = _flags(path, dataset, variable, selection)

    def read(source: Any, steps: slice) -> Any:
        """(time, site), whatever the order of the dimensions."""
        where = [steps if d == time else levels.get(d, slice(None)) for d in source.dimensions]
        kept = [name for name in source.dimensions if name not in levels]
        with warnings.catch_warnings(action="ignore"):  # of attributes that it cannot use
            block = source[tuple(where)]
        block = np.moveaxis(block, kept.index(time), 0) if time in kept else block
        return block.reshape(-1, len(wanted))

    chosen = [0] if times is None else np.flatnonzero(selection.during(times))
    stride = max(1, BLOCK_CELLS // max(1, len(wanted)))
    for start in range(chosen[0], chosen[-1] + 1, stride) if len(chosen) else ():
        steps = slice(start, min(start + stride, chosen[-1] + 1))
        values = _floats(read(variable, steps), np.float32)
        for flag, passing in flags:
            marks = read(flag, steps)
            values[~np.isin(marks.data, passing) & ~np.ma.getmaskarray(marks)] = np.nan
        drop_sentinels(values, path, selection.missing)
        block = History(
            values=values,
            times=None if times is None else times[steps],
            coords=coords,
            geographic=geographic or bool(selection.geographic),
            names=names,
            quantity=variable.name,
            unit=canonical(_text(variable, "units")) or None,
        )
        yield block.take(np.ones(len(values), bool), wanted & np.isfinite(values).any(axis=0))


def _text(variable: Any, attribute: str) -> str:
    return str(variable.getncattr(attribute)).strip() if attribute in variable.ncattrs() else ""


def _floats(masked: Any, dtype: Any = float) -> Array:
    with np.errstate(over="ignore"):
        filled: Array = np.ma.filled(masked.astype(dtype), np.nan)
    return filled


def _is_axis(variable: Any, axis: str) -> bool:
    units, names = _AXES[axis]
    called = _text(variable, "standard_name") or variable.name.lower()
    return called in names.split() or bool(re.fullmatch(units, _text(variable, "units").lower()))


def _variable(path: Path, dataset: Any, selection: Selection) -> Any:
    """The one asked for, or the one that the others, or the file's title, only describe."""
    every = dataset.variables.values()
    described = ("bounds", "coordinates", "grid_mapping", "climatology")
    aside = {name for v in every for key in described for name in _text(v, key).split()}
    data = {
        v.name: v
        for v in every
        if v.ndim
        and v.dtype is not str
        and v.dtype.kind in "fiu"
        and v.name not in {*aside, *dataset.dimensions}
        and not (_is_clock(v) or any(_is_axis(v, axis) for axis in _AXES))
    }
    standard = {_text(v, "standard_name"): v for v in data.values()}
    if selection.variable:
        if selection.variable not in data and selection.variable in standard:
            return standard[selection.variable]
        return selection.choose(path, data)
    title = slug(_text(dataset, "title"))
    about = {name: slug(_text(v, "long_name") or name) for name, v in data.items()}
    for fits in (
        lambda v: selection.expected == v.name,
        lambda v: _clock(dataset, v) is not None,
        lambda v: not _text(v, "flag_meanings"),
        lambda v: not _COMPANION.search(f"{about[v.name]} {v.name.lower()}"),
        lambda v: about[v.name] in title or f"{v.name.lower():_>3}_" in f"_{title}_",  # OISST
    ):
        data = {name: v for name, v in data.items() if fits(v)} or data
    return selection.choose(path, data)


def _is_clock(variable: Any) -> bool:
    return " since " in _text(variable, "units") or variable.name.lower() == "time"


def _clock(dataset: Any, variable: Any) -> Any:
    """The variable's time coordinate: along one of its dimensions, or else a single time."""
    clocks = [
        clock
        for clock in dataset.variables.values()
        if clock.ndim < 2 and _is_clock(clock) and {*clock.dimensions} <= {*variable.dimensions}
    ]
    return max(
        clocks,
        key=lambda c: (c.ndim, "since" in _text(c, "units"), c.name in dataset.dimensions),
        default=None,
    )


def _times(path: Path, clock: Any) -> Array:
    """Unix times. A model's calendar, such as 360 days, is stretched over the real year."""
    numbers, units = np.atleast_1d(_floats(clock[...])), _text(clock, "units")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{path}: {clock.name!r} has missing times")
    if " since " not in units or not len(numbers):
        return convert(numbers, units, "s") if converts(units, "s") else numbers
    calendar = _text(clock, "calendar").lower() or "standard"
    if calendar == "360" or units.startswith("month"):
        calendar = "360_day"
    library = netcdf.library()
    try:
        dates = library.num2date(numbers, units, calendar)
        seconds = np.array(library.date2num(dates, "seconds since 1970-01-01", calendar), float)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path}: cannot read times in {units!r}: {error}") from None
    days = _DAYS_IN_YEAR.get(calendar)
    return seconds * (YEAR / (days * DAY)) if days else seconds


def _axes(dataset: Any, variable: Any) -> tuple[list[Any], bool]:
    """Longitude and latitude if the file has them, or else x and y."""
    nearby = [v for v in dataset.variables.values() if {*v.dimensions} <= {*variable.dimensions}]
    nearby.sort(key=lambda v: -v.ndim)
    for pair in (("lon", "lat"), ("x", "y")):
        axes = [next((v for v in nearby if _is_axis(v, axis)), None) for axis in pair]
        if all(axis is not None for axis in axes):
            return axes, pair[0] == "lon"
    return [], False


def _coords(axes: list[Any], geographic: bool, space: list[str], shape: list[int]) -> Array:
    columns = []
    for axis in axes:
        values = _floats(axis[...])
        if not geographic and converts(unit := _text(axis, "units"), "m"):
            values = convert(values, unit, "m")
        values = values.transpose([axis.dimensions.index(d) for d in space if d in axis.dimensions])
        own = [size if d in axis.dimensions else 1 for d, size in zip(space, shape, strict=True)]
        columns.append(np.broadcast_to(values.reshape(own), shape).ravel())
    return np.column_stack(columns)


def _level(path: Path, dataset: Any, dimension: str, selection: Selection) -> int:
    size, coordinate = len(dataset.dimensions[dimension]), dataset.variables.get(dimension)
    if size == 1:
        return 0
    levels = np.arange(size) if coordinate is None else _floats(coordinate[:])
    return selection.level(f"{path}, along {dimension!r}", levels)


def _station_ids(dataset: Any, space: list[str]) -> Array | None:
    for variable in dataset.variables.values():
        is_id = _text(variable, "cf_role") == "timeseries_id" or (
            variable.dtype is str and variable.name in space
        )
        if is_id and len(space) == 1 and variable.dimensions[:1] == (space[0],):
            ids = variable[:]
            ids = netcdf.library().chartostring(ids) if ids.ndim == 2 else ids
            return np.array([str(name).strip() for name in ids])
    return None


def _flags(
    path: Path, dataset: Any, variable: Any, selection: Selection
) -> list[tuple[Any, list[float]]]:
    """Each variable of quality flags for this one, with the flags that pass."""
    named = {*_text(variable, "ancillary_variables").lower().split(), "quality_level"}
    suffixed = {f"{variable.name.lower()}_{suffix}" for suffix in ("qc", "flag")}
    flags = []
    for flag in dataset.variables.values():
        meanings = _text(flag, "flag_meanings").lower().split()
        described = meanings and "flag_values" in flag.ncattrs()
        ours = flag.name.lower() in suffixed or (described and flag.name.lower() in named)
        if not ours or flag.dimensions != variable.dimensions:
            continue
        if selection.good_flags:
            passing = [code for code in selection.good_flags if code.lstrip("-").isdigit()]
        elif described:
            codes = re.findall(r"-?\d+", _text(flag, "flag_values"))
            passing = [c for c, m in zip(codes, meanings, strict=False) if not _BAD_FLAG.search(m)]
        else:
            seen = {f"{code:g}" for code in np.unique(np.ma.compressed(flag[...]).astype(float))}
            passing = list(seen & passing_flags(seen, f"{path}: {flag.name!r}"))
        flags.append((flag, list(map(float, passing))))
    return flags
