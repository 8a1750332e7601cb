"""Tables of anchors and other nodes: `node,x,y[,z]` or `node,lon,lat[,z]`."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from fieldfix.drivers.files.table import Table, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Nodes:
    positions: dict[str, tuple[float, ...]]  # metres; or longitude, latitude and perhaps height
    geographic: bool
    std: dict[str, float]  # of the position, in metres
    accuracy: dict[str, float]  # of the node's sensor, as a standard deviation
    offset: dict[str, float]  # what the node reads too much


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
    extras = (_extra(table, names, role) for role in ("std", "accuracy", "offset"))
    return Nodes(positions, geographic, *extras)


def read_axes(table: Table, geographic: bool) -> list[list[float]]:
    """Two columns of coordinates, and the height if any row has one; NaN where missing."""
    if geographic:
        axes = [table.numbers(column) for column in table.find_all("lon", "lat")]
        for row, (lon, lat) in enumerate(zip(*axes, strict=True)):
            if lon < -180 or lon > 360 or abs(lat) > 90:
                cause = f"longitude {lon:g}, latitude {lat:g} is not on Earth; are they swapped?"
                raise table.error(row, cause)
    else:
        axes = [table.lengths(column) for column in table.find_all("x", "y")]
    heights = [table.lengths(column) for column in table.find_all("z")]
    return axes + [z for z in heights if not all(map(math.isnan, z))]


def _extra(table: Table, names: list[str], role: str) -> dict[str, float]:
    column = table.find(role)
    if column is None:
        return {}
    numbers = table.lengths(column) if role == "std" else table.numbers(column)
    for row, number in enumerate(numbers):
        if number < 0 and role != "offset":
            raise table.error(row, f"{role} {number:g} is negative")
    return {name: number for name, number in zip(names, numbers, strict=True) if number == number}
