"""What the readers of time series take and give."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fieldfix.drivers.files.header import slug
from fieldfix.drivers.files.times import DATED_FROM
from fieldfix.drivers.units import convert, converts

log = logging.getLogger(__name__)

Array = NDArray[Any]

MAX_CELLS = 2**29  # time steps times sites: 2 GiB


@dataclass(frozen=True)
class Selection:
    """Which part of the files to read, and what they do not say themselves."""

    variable: str | None = None
    expected: str | None = None  # the variable to take if there are several and none is named
    depth: float | None = None
    box: tuple[float, float, float, float] | None = None  # west, south, east, north
    start: float = -np.inf
    end: float = np.inf  # the first time left out
    good_flags: tuple[str, ...] = ()
    missing: tuple[float, ...] = ()  # codes for "no value", besides the usual ones
    geographic: bool | None = None  # whether x and y are longitude and latitude

    def choose(self, path: Path, variables: Mapping[str, Any]) -> Any:
        """The one variable meant, among those that the file offers by name."""
        wanted = self.variable or self.expected
        by_slug = {slug(name): variable for name, variable in variables.items()}
        if wanted and wanted in variables:
            return variables[wanted]
        if wanted and slug(wanted) in by_slug:
            return by_slug[slug(wanted)]
        if len(variables) == 1 and not self.variable:
            return next(iter(variables.values()))
        if not variables:
            raise ValueError(f"{path}: holds no sensor values")
        held = ", ".join(map(repr, list(variables)[:20]))
        lacks = f" but not {wanted!r}" if wanted else ""
        raise ValueError(f"{path}: holds {held}{lacks}; choose one with --variable")

    def level(self, source: object, levels: Array) -> int:
        """The index of the level nearest the depth asked for, with either sign."""
        listed = ", ".join(f"{level:g}" for level in levels[:12]) + ", ..." * (len(levels) > 12)
        if self.depth is None:
            raise ValueError(f"{source}: holds the levels {listed}; choose one with --depth")
        one_sided = levels.min() >= 0 or levels.max() <= 0
        misses = np.abs(np.abs(levels) - abs(self.depth) if one_sided else levels - self.depth)
        nearest = int(misses.argmin())
        if misses[nearest] > np.abs(np.diff(levels)).max(initial=1.0):
            raise ValueError(f"{source}: no level is near {self.depth:g}; it holds {listed}")
        if misses[nearest] > 1e-3:
            log.warning("%s: took the nearest level, %g", source, levels[nearest])
        return nearest

    def during(self, times: Array) -> Array:
        return (times >= self.start) & (times < self.end)

    @property
    def has_period(self) -> bool:
        return (self.start, self.end) != (-np.inf, np.inf)

    def inside(self, coords: Array, geographic: bool) -> Array:
        """A geographic box runs eastward from its west edge, across the date line if need be."""
        if self.box is None:
            return np.ones(len(coords), bool)
        (x, y), (west, south, east, north) = coords.T, self.box
        if geographic:
            x = west + (x - west) % 360
            east += 360 * (east < west)
        within: Array = (x >= west) & (x <= east) & (y >= south) & (y <= north)
        return within


@dataclass(frozen=True, kw_only=True)
class History:
    values: Array  # (time, site), single precision, NaN where missing
    times: Array | None = None  # seconds, since 1970 if dated
    coords: Array | None = None  # (site, 2)
    geographic: bool = False
    names: Array | None = None  # (site,) ids
    tracks: Array | None = None  # (time, site, 2), if the sensors moved
    memory: float | None = None  # seconds that the field keeps its shape, if the values hide it
    quantity: str | None = None
    unit: str | None = None

    @property
    def dated(self) -> bool:
        if self.times is None:
            return False
        return bool(self.times[-1] > DATED_FROM or self.times[0] < -DATED_FROM)

    def take(self, steps: Array, sites: Array) -> "History":
        """The time steps and sites that two masks keep, copied only if any is left out."""
        if steps.all() and sites.all():
            return self
        return replace(
            self,
            values=self.values[np.ix_(steps, sites)],
            times=None if self.times is None else self.times[steps],
            coords=None if self.coords is None else self.coords[sites],
            names=None if self.names is None else self.names[sites],
            tracks=None if self.tracks is None else self.tracks[np.ix_(steps, sites)],
        )


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Values one by one, from nodes that may report at their own times and move."""

    times: Array
    nodes: Array  # indices into `names`
    names: list[str]
    named_by: Literal["id", "file", "place"] = "id"
    values: Array  # NaN in a sample that only says where its node is
    places: Array  # (sample, 2), NaN where not stated
    geographic: bool = False
    quantity: str | None = None
    unit: str | None = None

    def take(self, rows: Array) -> "Samples":
        arrays = {
            name: getattr(self, name)[rows] for name in ("times", "nodes", "values", "places")
        }
        return replace(self, **arrays)


def in_unit(values: Array, unit: str | None, to: str | None, source: object) -> Array:
    """A missing unit on either side is taken to be the other."""
    if not unit or not to:
        return values
    if not converts(unit, to):
        raise ValueError(f"{source}: values in {unit!r} cannot be converted to {to!r}")
    return convert(values, unit, to)


def checked_shape(steps: int, sites: int) -> tuple[int, int]:
    if steps * sites > MAX_CELLS:
        raise ValueError(
            f"{steps:,} times at {sites:,} sites is past the limit of {MAX_CELLS:,} values;"
            " take less with --box, --start, --end or --every"
        )
    return steps, sites


def index(labels: list[str]) -> tuple[list[str], Array]:
    """The distinct labels in order of first use, and each label's number."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))
