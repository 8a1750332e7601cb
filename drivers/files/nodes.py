"""Tables of anchors and other nodes: `node,x,y[,z]` or `node,lon,lat[,z]`."""

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path

from fieldfix.drivers.files.header import Column
from fieldfix.drivers.files.table import Table, read_table
from fieldfix.drivers.units import convert, converts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Nodes:
    positions: dict[str, tuple[float, ...]]  # metres; or longitude, latitude and perhaps height
    geographic: bool
    table: Table

    def amounts(self, role: str, unit: str | None) -> dict[str, float]:
        """Each node's `std` of position, sensor `accuracy` or `offset`, in `unit`."""
        table, column = self.table, self.table.find(role)
        if column is None:
            return {}
        scale = 1.0
        if column.unit and unit:
            if not converts(column.unit, unit):
                raise table.header_error(column, f"is in {column.unit!r}, and not in {unit!r}")
            scale = convert(1.0, column.unit, unit) - convert(0.0, column.unit, unit)
        numbers = table.numbers(column)
        for row, number in enumerate(numbers):
            if number < 0 and role != "offset":
                raise table.error(row, f"{role} {number:g} is negative")
        names = table.names(*table.find_all("node"))
        return {name: n * scale for name, n in zip(names, numbers, strict=True) if n == n}


def read_nodes(path: Path, prefer_lonlat: bool = False) -> Nodes:
    """A node with no coordinates at all, as `locate` writes an unplaced one, is left out."""
    table = read_table(
        path,
        lambda has: "node" in has and ({"x", "y"} <= has or {"lon", "lat"} <= has),
        "the columns node,x,y[,z] or node,lon,lat",
    )
    names = table.names(*table.find_all("node"))
    geographic = bool(table.find_all("lon", "lat")) and (
        prefer_lonlat or not table.find_all("x", "y")
    )
    axes = read_axes(table, geographic)
    positions, seen = {}, set()
    for row, (name, *position) in enumerate(zip(names, *axes, strict=True)):
        if not name:
            raise table.error(row, "the node has no id")
        if name in seen:
            raise table.error(row, f"node {name!r} is listed twice")
        seen.add(name)
        if all(map(math.isnan, position[:2])):
            log.warning("%s: node %r has no position and is left out", path, name)
        elif any(map(math.isnan, position)):
            raise table.error(row, f"node {name!r} lacks one of its {len(axes)} coordinates")
        else:
            positions[name] = tuple(position)
    if not positions:
        raise ValueError(f"{path}: no node has a position")
    return Nodes(positions, geographic, table)


def read_axes(table: Table, geographic: bool) -> list[list[float]]:
    """Two columns of coordinates, and the height if any row has one; NaN where missing."""
    if geographic:
        axes = [_degrees(table, column) for column in table.find_all("lon", "lat")]
        for row, (lon, lat) in enumerate(zip(*axes, strict=True)):
            if lon < -180 or lon > 360 or abs(lat) > 90:
                cause = f"longitude {lon:g}, latitude {lat:g} is not on Earth; are they swapped?"
                raise table.error(row, cause)
    else:
        axes = [table.lengths(column) for column in table.find_all("x", "y")]
    heights = [table.lengths(column) for column in table.find_all("z")]
    return axes + [z for z in heights if not all(map(math.isnan, z))]


def _degrees(table: Table, column: Column) -> list[float]:
    """East and north. Under a header such as `longitude (°W)`, the sign may be left out."""
    degrees = table.numbers(column)
    reverse = re.search(r"(?<![a-z])(deg)?(w|west|s|south)\Z", column.unit or "", re.I)
    return [-each for each in degrees] if reverse and any(d > 0 for d in degrees) else degrees
