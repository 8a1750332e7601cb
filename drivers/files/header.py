"""Column names: their spellings, and the units written into them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from fieldfix.drivers.units import UNITS, canonical

# What a column can stand for, and its names. Where a table has several, the first one wins.
ROLES = {
    role: (role, *others.split())
    for role, others in {
        "time": "timestamp time_stamp datetime date_time epoch unix_time utc zeit uhrzeit",
        "date": "datum",
        "a": "node_a node1 node_1 from src tx initiator tag tag_id source node",
        "b": "node_b node2 node_2 to dst rx responder anchor anchor_id target neighbour neighbor",
        "range": "distance dist measured_range",
        "rssi": "rss signal_strength",
        "node": "node_id node_name station station_id station_name sensor sensor_id anchor"
        " anchor_id device device_id buoy site site_id id name",
        "quantity": "variable parameter",
        "value": "reading",
        "unit": "units",
        "x": "east easting",
        "y": "north northing",
        "z": "height up",
        "lon": "longitude long lng",
        "lat": "latitude",
        "std": "sigma uncertainty",
    }.items()
}

_BRACKETED = re.compile(r"(.+?) ?[(\[] ?(.*?) ?[)\]]")
_SUFFIXED = re.compile(r"(.+?)(?: in)?[ _/,]+((?:deg_)?[^ _/,]+)")
_FLAG = re.compile(
    r"(?:(.+?)_)??(qc|qf|qa|flags?|quality|(?:qc|quality)_(?:flag|code)|outlier|bad|valid|good)"
)
_OTHER_UNITS = re.compile(r"dbm?|pp[mb]|(utc|gmt)([+-][\d:]+)?", re.IGNORECASE)


class Column(NamedTuple):
    place: int
    title: str  # as written, without a unit
    key: str  # the title in lower case, with underscores between words
    unit: str | None


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def parse_header(cells: Sequence[str]) -> list[Column]:
    titles = [" ".join(cell.split())[:200] for cell in cells]
    whole = {title.casefold() for title in titles}
    columns = []
    for place, title in enumerate(titles):
        unit = None
        match = _BRACKETED.fullmatch(title) or _SUFFIXED.fullmatch(title)
        # Beside a column "range", "range_min" is not the range in minutes.
        if match and match[1].casefold() not in whole and (title[-1] in ")]" or _is_unit(match[2])):
            title, unit = match[1], match[2] or None
        columns.append(Column(place, title, slug(title), unit))
    return columns


def _is_unit(text: str) -> bool:
    return canonical(text) in UNITS or bool(_OTHER_UNITS.fullmatch(text))


def flag_columns(columns: Sequence[Column]) -> dict[str, list[Column]]:
    """Columns of quality flags by the key that they judge: temp for temp_qc, empty for qc."""
    keys = {"", *(column.key for column in columns)}
    flags: dict[str, list[Column]] = {}
    for column in columns:
        if (match := _FLAG.fullmatch(column.key)) and (match[1] or "") in keys:
            flags.setdefault(match[1] or "", []).append(column)
    return flags


def roles(columns: Sequence[Column]) -> set[str]:
    """Every column's key, and every role that one of them can play."""
    keys = {column.key for column in columns} - {""}
    return keys | {role for role, names in ROLES.items() if not keys.isdisjoint(names)}
