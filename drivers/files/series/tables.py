"""Time series in tables: long, wide (a column for each site), or one file for each station."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from fieldfix.drivers.files.header import Column, parse_header, roles, slug
from fieldfix.drivers.files.nodes import read_axes
from fieldfix.drivers.files.series.base import Array, History, Samples, Selection, in_unit, index
from fieldfix.drivers.files.series.sentinels import drop_sentinels
from fieldfix.drivers.files.sheet import read_sheet
from fieldfix.drivers.files.table import Table
from fieldfix.drivers.files.values import (
    numeric_columns,
    quantity_columns,
    quantity_names,
    trusted_rows,
)
from fieldfix.drivers.units import QUANTITIES, canonical, converts

log = logging.getLogger(__name__)

NEEDS = "time,node,quantity,value, or a time and a column for each site or quantity"


def read_series(path: Path, selection: Selection) -> History | Samples:
    sheet = read_sheet(path, _is_header, NEEDS)
    if not _is_timed(sheet.header) and not sheet.header[0].strip():  # as pandas writes an index
        sheet = replace(sheet, header=["time", *sheet.header[1:]])
    table = Table(sheet)
    axes = _axes(table)
    if not (table.find("node") or table.find("value") or axes):
        columns = numeric_columns(table)
        if _are_sites(columns, selection):
            return _wide(table, columns, selection)
    return _long(table, axes, selection)


def _is_header(cells: list[str]) -> bool:
    has = roles(parse_header(cells))
    indexed = len(has) > 1 and not cells[0].strip() and all(map(str.strip, cells[1:]))
    return len(has) > 1 and (_is_timed(cells) or {"node", "value"} <= has or indexed)


def _is_timed(cells: list[str]) -> bool:
    has = roles(parse_header(cells))
    return bool(has & {"time", "date"}) or {"year", "month"} <= has


def _axes(table: Table) -> str | None:
    """Which columns give positions. "North" and "East" alone are more likely to be sites."""
    if table.find_all("lon", "lat") and not _filled(table, "x"):
        return "lonlat"
    found = table.find_all("x", "y")
    return "xy" if found and (found[0].key != "east" or table.find("node")) else None


def _filled(table: Table, role: str) -> bool:
    return any(any(table.cells(column)) for column in table.find_all(role))


def _are_sites(columns: list[Column], selection: Selection) -> bool:
    """Or else they are the quantities of one station."""
    keys = {column.key for column in columns}
    if len(columns) < 2 or slug(selection.variable or "") in keys - {""}:
        return False
    units = {column.unit for column in columns if column.unit}
    several = any(not converts(unit, max(units)) for unit in units)
    return not (keys & QUANTITIES.keys() or several)


def _times(table: Table, needed: Array) -> Array:
    times = np.array(table.times() or [0.0] * table.length)
    if len(lacking := np.flatnonzero(np.isnan(times) & needed)):
        raise table.error(int(lacking[0]), "the time is missing")
    return times


def _values(table: Table, column: Column, selection: Selection) -> Array:
    with np.errstate(over="ignore"):
        values = np.array(table.numbers(column), np.float32)
    values[np.logical_not(trusted_rows(table, column, selection.good_flags))] = np.nan
    return values


def _wide(table: Table, columns: list[Column], selection: Selection) -> History | Samples:
    values = np.empty((table.length, len(columns)), np.float32)
    for site, column in enumerate(columns):
        values[:, site] = _values(table, column, selection)
    drop_sentinels(values, table.path, selection.missing)
    names = table.titles(columns)
    # "buoy_c" may be no more than a name; a unit stands in brackets or in a row of its own.
    units = [c.unit if c.title == name else None for c, name in zip(columns, names, strict=True)]
    unit = next(filter(None, units), None)
    for site, own in enumerate(units):
        values[:, site] = in_unit(values[:, site], own, unit, table.path)
    known = np.isfinite(values)
    times = _times(table, known.sum(axis=1) > 0)
    if known.mean() > 0.5 and (np.diff(times) > 0).all():
        return History(
            values=values,
            times=times,
            names=np.array(names),
            quantity=selection.variable,
            unit=unit,
        )
    rows, nodes = np.nonzero(known)
    return Samples(
        times=times[rows],
        nodes=nodes,
        names=names,
        values=values[known],
        places=np.full((len(rows), 2), np.nan),
        quantity=selection.variable,
        unit=unit,
    )


def _long(table: Table, axes: str | None, selection: Selection) -> Samples:
    quantity, column, rows = _quantity(table, selection)
    values = _values(table, column, selection)
    values[~rows] = np.nan
    drop_sentinels(values, table.path, selection.missing)
    unit = _unify_units(table, column, values)
    places = np.full((table.length, 2), np.nan)
    if axes:
        places = np.array(read_axes(table, axes == "lonlat")[:2]).T
    times = _times(table, np.isfinite(values))
    named_by, names, nodes = _nodes(table, values, times, places)
    if not table.time_columns() and np.bincount(nodes, np.isfinite(values)).max() > 1:
        log.warning("%s: has no column named time, so each node's values are averaged", table.path)
    if (depth := table.find("depth")) and depth != column:
        _keep_depth(table, np.array(table.lengths(depth)), values, times + 1j * nodes, selection)
    kept = (np.isfinite(values) | np.isfinite(places).all(axis=1)) & np.isfinite(times)
    return Samples(
        times=times[kept],
        nodes=nodes[kept],
        names=names,
        named_by=named_by,
        values=values[kept],
        places=places[kept],
        geographic=axes == "lonlat" or bool(selection.geographic),
        quantity=quantity,
        unit=unit,
    )


def _quantity(table: Table, selection: Selection) -> tuple[str | None, Column, Array]:
    """The quantity's name, the column that holds it, and the rows."""
    everywhere = np.ones(table.length, bool)
    value, named = table.find("value"), table.find("quantity")
    if value and named:
        labels = quantity_names(table, named, table.numbers(value))
        quantities, numbers = index(labels)
        quantity = selection.choose(table.path, {name: name for name in quantities if name})
        return quantity, value, numbers == quantities.index(quantity)
    if value:
        return selection.variable, value, everywhere
    columns = numeric_columns(table) if selection.variable else quantity_columns(table)
    if len(columns) > 1 and not selection.variable:
        columns = [column for column in columns if column.key != "depth"]
    column = selection.choose(table.path, {column.key: column for column in columns})
    return column.key, column, everywhere


def _unify_units(table: Table, column: Column, values: Array) -> str | None:
    """Convert every row to the first unit stated."""
    stated = table.find("unit")
    if stated is None:
        return column.unit and canonical(column.unit)
    units, numbers = index(table.names(stated))
    first = column.unit
    for number, unit in enumerate(units):
        rows = (numbers == number) & np.isfinite(values)
        if unit and rows.any():
            first = first or unit
            if not converts(unit, first):
                raise table.error(
                    int(rows.argmax()), f"the unit {unit!r} does not go with {first!r}"
                )
            values[rows] = in_unit(values[rows], unit, first, table.path)
    return first and canonical(first)


def _nodes(
    table: Table, values: Array, times: Array, places: Array
) -> tuple[Literal["id", "file", "place"], list[str], Array]:
    """By the table's ids; else by place, if many report at once; else the file is one node."""
    if column := table.find("node"):
        return "id", *index(table.ids(column, values.tolist()))
    if len(np.unique(times)) < len(times) / 1.5 and np.isfinite(places).all():
        distinct, nodes = np.unique(places @ [1, 1j], return_inverse=True)
        if len(distinct) > 1:
            return "place", [f"{place.real:.9g} {place.imag:.9g}" for place in distinct], nodes
    station = re.split(r"[ _]-[ _]", table.path.stem)[0]
    return "file", [station], np.zeros(table.length, np.intp)


def _keep_depth(
    table: Table, depths: Array, values: Array, visits: Array, selection: Selection
) -> None:
    """Where a node reports several depths at once, blank all but the one nearest that asked."""
    rows = np.flatnonzero(np.isfinite(values) & np.isfinite(depths))
    if not len(rows):
        return
    levels = np.unique(depths[rows])
    if selection.depth is not None:
        values[depths != levels[selection.level(table.path, levels)]] = np.nan
        return
    rows = rows[np.argsort(visits[rows])]
    if ((np.diff(visits[rows]) == 0) & (np.diff(depths[rows]) != 0)).any():
        selection.level(table.path, levels)
