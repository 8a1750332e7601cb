"""Readings from a log or a table, and a log's readings as a table."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fieldfix.drivers.files.output import write_csv
from fieldfix.drivers.files.readings import read_readings
from fieldfix.drivers.readings import Position, Range, Reading, Signal, Value
from fieldfix.runtime.inputs import Arrival, Configure, Notice
from fieldfix.runtime.layout import Layout

log = logging.getLogger(__name__)

COLUMNS = [
    *("time", "a", "b", "range", "rssi"),
    *("node", "quantity", "value", "unit"),
    *("x", "y", "z", "lon", "lat", "std", "fixed"),
    *("source", "utc", "device_time", "skipped"),
]


def is_log(path: Path) -> bool:
    return path.suffix.lower() == ".mcap" or (path.is_dir() and any(path.glob("*.mcap")))


def files_of(path: Path) -> list[Path]:
    """What must not be overwritten by a command that reads `path`."""
    return [*path.iterdir(), *path.glob("store/*")] if path.is_dir() else [path]


def logged_layout(path: Path) -> Layout:
    """The last settings in a log. A table has none."""
    if not is_log(path):
        return Layout()
    from fieldfix.runtime.log.reader import read_backward

    return next((r.layout for r in read_backward(path) if isinstance(r, Configure)), Layout())


def arrivals(path: Path, start: float = -math.inf, end: float = math.inf) -> Iterator[Arrival]:
    from fieldfix.runtime.log.reader import DAMAGE, read_log

    if path.is_dir() and not is_log(path):
        raise ValueError(f"{path} holds no log: it has no .mcap files")
    for record in read_log(path, start if start > -math.inf else None):
        if record.time >= end:
            return
        if isinstance(record, Arrival) and record.time >= start:
            yield record
        elif isinstance(record, Notice) and record.kind == DAMAGE:
            log.warning("%s", record.text)


def timed_readings(path: Path, start: float, end: float) -> Iterator[tuple[float, Reading]]:
    """Each reading after its time, which is 0 in a table that gives none."""
    if path.is_dir() or is_log(path):
        for arrival in arrivals(path, start, end):
            if not arrival.skipped or arrival.skipped == "overload":  # the others are stale
                yield from ((arrival.time, reading) for reading in arrival.readings)
    else:
        timed = ((reading.time or 0.0, reading) for reading in read_readings(path))
        yield from (pair for pair in timed if start <= pair[0] < end)


def export(path: Path, output: Path, start: float, end: float) -> Counter[str]:
    """Write every logged reading, as measured, and count them by kind."""
    counts: Counter[str] = Counter()

    def rows() -> Iterator[tuple[object, ...]]:
        for arrival in arrivals(path, start, end):
            for reading in arrival.readings:
                counts[type(reading).__name__] += 1
                origin = arrival.source, arrival.utc, reading.time, arrival.skipped
                yield arrival.time, *_cells(reading), *origin

    write_csv(output, COLUMNS, rows())
    return counts


def _cells(reading: Reading) -> tuple[object, ...]:
    """The columns from `a` to `fixed`."""
    match reading:
        case Range():
            return reading.a, reading.b, reading.range, *[None] * 12
        case Signal():
            return reading.a, reading.b, None, reading.rssi, *[None] * 11
        case Value():
            value = reading.node, reading.quantity, reading.value, reading.unit
            return *[None] * 4, *value, *[None] * 7
        case Position():
            point = (*(reading.position or ()), None, None, None)[:3]
            place = *point, *(reading.lonlat or (None, None)), reading.std, reading.anchor or None
            return *[None] * 4, reading.node, *[None] * 3, *place
