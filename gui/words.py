"""Numbers, times and names as people read them."""

import html
import math
import re
from datetime import datetime
from functools import lru_cache

from fieldfix.runtime.updates import Snapshot

UNITS = {"degC": "°C", "degF": "°F"}
OPENERS = {"a", "an", "cannot", "no", "none", "nothing", "only", "that", "the", "there", "this"}


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return ""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def unit_name(unit: str) -> str:
    return UNITS.get(unit, unit)


def amount(value: float | None, unit: str, digits: int = 4) -> str:
    return "" if value is None else f"{number(value, digits)} {unit_name(unit)}".strip()


def length(metres: float | None, rough: bool = False) -> str:
    if metres is None:
        return ""
    if abs(metres) >= 10_000:
        return f"{number(metres / 1000)} km"
    if rough:
        return f"{number(metres, 2)} m"
    return f"{metres:,.{2 if abs(metres) < 100 else 1}f} m"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in [("d", 86_400), ("h", 3_600), ("min", 60)]:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{1 if seconds < 10 else 0}f} s"


def rate(per_second: float) -> str:
    if 0 < per_second < 0.1:
        return f"1 per {duration(1 / per_second)}"
    return f"{per_second:,.{1 if per_second < 100 else 0}f}/s"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def place(point: tuple[float, ...] | None, geographic: bool) -> str:
    if point is None:
        return ""
    if not geographic:
        return ", ".join(f"{part:z.2f}" for part in point) + " m"
    lon, lat = (point[0] + 180) % 360 - 180, point[1]
    if abs(lat) > 90:  # the pointer, beyond a pole
        return ""
    return f"{_degrees(lat)}°{'NS'[lat < 0]} {_degrees(lon)}°{'EW'[lon < 0]}"


def _degrees(angle: float) -> str:
    """To about a metre, but a grid's round numbers stay short."""
    return f"{abs(angle):.5f}".removesuffix("000")


def clock(time: float, snapshot: Snapshot | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """A time on the timeline: local time where the input has dates, else the input's seconds."""
    if snapshot is not None and snapshot.utc is not None:
        try:
            return datetime.fromtimestamp(snapshot.utc + time - snapshot.time).strftime(pattern)
        except (OverflowError, OSError, ValueError):  # beyond the calendar
            pass
    return f"{time:,.1f} s"


def as_markup(text: str) -> str:
    """For tooltips and plot labels, which would otherwise read a node's name as HTML."""
    return "<span style='white-space: pre-wrap'>" + html.escape(text) + "</span>"


def as_caption(text: str) -> str:
    """For menus and buttons, where & marks a shortcut."""
    return text.replace("&", "&&")


def bearing(degrees: float | None) -> str:
    return "" if degrees is None else f"{round(degrees) % 360:03}°"


def sentence(text: str) -> str:
    """Messages come as clauses. One that starts with a name must keep the name's spelling."""
    first = text.partition(" ")[0]
    start = text[:1].upper() if first in OPENERS else text[:1]
    return start + text[1:] + ("." if text and text[-1] not in ".…?" else "")


def axis_titles(geographic: bool) -> tuple[str, str]:
    return ("longitude (°E)", "latitude (°N)") if geographic else ("x (m)", "y (m)")


@lru_cache(maxsize=65_536)
def natural(text: str) -> str:
    """A key that sorts B2 before B10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.casefold())


def stopwatch(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}"
