"""Builds readings from untrusted parts, or raises ValueError with the cause."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b

from msgspec import json

from fieldfix.drivers import units
from fieldfix.drivers.decoders.redaction import pseudonym
from fieldfix.drivers.readings import MAX_NAME, Position, Range, Reading, Signal, Value

MAX_LENGTH = 1e8  # metres
MAX_VALUE = 1e30
CALENDAR = 2**28  # a time from here up is Unix time rather than uptime

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@lru_cache(maxsize=4096)
def name(raw: str | int) -> str:
    """A node id, quantity or unit."""
    text = str(raw).strip()
    if not text:
        raise ValueError("a name is empty")
    if len(text) > MAX_NAME:
        raise ValueError(f"a name is over {MAX_NAME} characters")
    if _CONTROL.search(text):
        raise ValueError("a name holds a control character")
    return pseudonym(text)


def distance(a: str | int, b: str | int, metres: float) -> Range:
    """A range. Small negative ones are real output of uncalibrated radios, so they pass."""
    a, b = name(a), name(b)
    if a == b:
        raise ValueError("both ends of a link are the same node")
    if not -MAX_LENGTH < metres < MAX_LENGTH:
        raise ValueError(f"{metres} is not a possible range")
    return Range(a, b, metres)


def signal(a: str | int, b: str | int, dbm: float) -> Signal:
    a, b = name(a), name(b)
    if a == b:
        raise ValueError("both ends of a link are the same node")
    if not -200 < dbm < 50:
        raise ValueError(f"{dbm} is not a possible signal strength in dBm")
    return Signal(a, b, dbm)


def position(
    node: str | int, metres: Sequence[float], std: float | None = None, anchor: bool = False
) -> Position:
    for coordinate in metres:
        if not -MAX_LENGTH < coordinate < MAX_LENGTH:
            raise ValueError(f"{coordinate} is not a possible coordinate")
    return Position(name(node), tuple(metres), std=_spread(std), anchor=anchor)


def lonlat(node: str | int, lon: float, lat: float, std: float | None = None) -> Position:
    if not (-180 <= lon <= 360 and -90 <= lat <= 90):
        raise ValueError(f"longitude {lon} and latitude {lat} are not on the globe")
    return Position(name(node), lonlat=(lon, lat), std=_spread(std))


def _spread(std: float | None) -> float | None:
    if std is not None and not 0 <= std < MAX_LENGTH:
        raise ValueError(f"{std} is not a possible std")
    return std or None  # devices write 0 for "unknown"


def value(node: str | int, quantity: str, amount: float, unit: str | None = None) -> Value:
    """A sensor value, in its quantity's shared unit wherever `unit` converts to that."""
    if not -MAX_VALUE < amount < MAX_VALUE:
        raise ValueError(f"{amount} is not a possible value")
    quantity = name(quantity)
    if unit:
        unit = units.canonical(name(unit))
        shared = units.QUANTITIES.get(quantity, unit)
        if shared != unit and units.converts(unit, shared):
            amount, unit = units.convert(amount, unit, shared), shared
    return Value(name(node), quantity, amount, unit or None)


def seconds(time: float | str) -> float:
    """A device's time, from a number or ISO 8601 text. Text without a zone is UTC."""
    try:
        count = float(time)
    except ValueError:
        try:
            moment = datetime.fromisoformat(str(time))
        except ValueError:
            raise ValueError("a time is neither seconds nor an ISO 8601 date") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not -1e11 < count < 1e20:
        raise ValueError(f"{count} is not a possible time")
    while count > 1e11:  # past the year 5000, so Unix time in ms, us or ns
        count /= 1000
    return count


def identity(message: str, reading: Reading) -> str:
    """An id for one of the readings in the message that `message` identifies."""
    return f"{message}:{blake2b(json.encode(reading), digest_size=8).hexdigest()}"
