"""Readings from a table: ranges, signal strengths, sensor values, positions, or a mix."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from pathlib import Path

from fieldfix.drivers.files.header import Column
from fieldfix.drivers.files.matrix import read_matrix
from fieldfix.drivers.files.nodes import read_axes
from fieldfix.drivers.files.sheet import NoHeaderError, read_sheet
from fieldfix.drivers.files.table import Table, read_table
from fieldfix.drivers.files.values import TRUE, quantity_columns, quantity_names, trusted_rows
from fieldfix.drivers.readings import Position, Range, Reading, Signal, Value
from fieldfix.drivers.units import convert, converts

log = logging.getLogger(__name__)

NEEDS = "the columns a,b,range or a,b,rssi or node,quantity,value, and no square matrix"

Slots = list[Reading | None]  # what each row of the table gives


def read_readings(path: Path) -> list[Reading]:
    """Every reading, in the file's order. Rows with no measurement are counted in a warning."""
    try:
        return _readings(read_table(path, _is_header, NEEDS))
    except ValueError:
        # Nodes called A and B can make a matrix look like a faulty table of a,b,range.
        with suppress(NoHeaderError):
            if ranges := read_matrix(read_sheet(Path(path), lambda row: len(row) > 2, "")):
                return ranges
        raise


def _readings(table: Table) -> list[Reading]:
    kinds = list(_links(table))
    # Beside links, only columns named as `export` names them are read as anything else.
    if not kinds or {"a", "b", "node"} <= {column.key for column in table.columns}:
        columns = table.find_all("value") if kinds else quantity_columns(table)
        kinds += [*_positions(table), *(_values(table, column) for column in columns)]
    times = table.times()
    rows = zip(*kinds, strict=True)
    readings = []
    for row, (slots, time) in enumerate(zip(rows, times or repeat(None), strict=False)):
        for reading in slots:
            if reading is not None:
                if time != time:
                    raise table.error(row, "the time is missing")
                reading.time = time
                readings.append(reading)
    if not readings:
        raise ValueError(f"{table.path}: no row holds a measurement")
    if empty := list(zip(*kinds, strict=True)).count((None,) * len(kinds)):
        log.warning(
            "%s: skipped %d of %d rows with no usable value", table.path, empty, table.length
        )
    return readings


def _is_header(has: set[str]) -> bool:
    if {"a", "b"} <= has and has & {"range", "rssi"}:
        return True
    return "node" in has and bool(has & {"value", "time", "date"})


def _links(table: Table) -> Iterator[Slots]:
    ends = table.find_all("a", "b")
    ranges = [_metres(table, column) for column in table.find_all("range") if ends]
    signals = [table.numbers(column) for column in table.find_all("rssi") if ends]
    if ranges and signals and any(r + s == r + s for r, s in zip(*ranges, *signals, strict=True)):
        signals = []  # beside a range, the strength only describes that range
    for kind, found in ((Range, ranges), (Signal, signals)):
        for numbers in found:
            a, b = (table.ids(end, numbers) for end in ends)
            yield [kind(i, j, n) if n == n else None for i, j, n in zip(a, b, numbers, strict=True)]


def _metres(table: Table, column: Column) -> list[float]:
    """A row's own unit comes before the header's, as for sensor values."""
    ranges = table.lengths(column)
    if stated := table.find("unit"):
        rows = zip(table.names(stated), table.numbers(column), strict=True)
        for row, (unit, number) in enumerate(rows):
            if unit and number == number:
                if not converts(unit, "m"):
                    raise table.error(row, f"the unit {unit!r} is not a known unit of length")
                ranges[row] = round(convert(number, unit, "m"), 12)
    return ranges


def _positions(table: Table) -> Iterator[Slots]:
    for geographic, roles in ((False, ("x", "y")), (True, ("lon", "lat"))):
        if not table.find_all(*roles):
            continue
        axes = read_axes(table, geographic)
        slots: Slots = [None] * table.length
        nodes = table.ids(table.find_all("node")[0], axes[0])
        stds = next((table.lengths(column) for column in table.find_all("std")), None)
        fixed = next((table.names(column) for column in table.find_all("fixed")), None)
        for row, (x, y, *z) in enumerate(zip(*axes, strict=True)):
            if x + y != x + y:
                continue
            slots[row] = Position(
                nodes[row],
                position=None if geographic else (x, y, *(h for h in z if h == h)),
                lonlat=(x, y) if geographic else None,
                std=stds[row] if stds and stds[row] > 0 else None,
                anchor=bool(fixed and fixed[row].lower() in TRUE),
            )
        yield slots


def _values(table: Table, column: Column) -> Slots:
    numbers = table.numbers(column)
    (nodes,), named, units = table.find_all("node"), table.find("quantity"), table.find("unit")
    rows = zip(
        table.ids(nodes, numbers),
        quantity_names(table, named, numbers) if named else [column.key] * table.length,
        numbers,
        table.names(units) if units else [""] * table.length,
        trusted_rows(table, column),
        strict=True,
    )
    return [
        Value(node, quantity, n, unit or column.unit) if n == n and trusted else None
        for node, quantity, n, unit, trusted in rows
    ]
