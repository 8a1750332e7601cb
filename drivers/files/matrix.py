"""A square matrix of distances, with or without the nodes' ids along its edges."""

import re
from dataclasses import replace
from itertools import islice

from fieldfix.drivers.files.cells import is_missing
from fieldfix.drivers.files.header import Column
from fieldfix.drivers.files.sheet import Sheet
from fieldfix.drivers.files.table import Table
from fieldfix.drivers.files.values import is_numeric
from fieldfix.drivers.readings import Range, Reading


def read_matrix(sheet: Sheet) -> list[Reading]:
    """A range for each cell that is neither empty nor zero; none if this is no such matrix.

    Nodes without ids are numbered from 0. A unit may stand in the corner: `range (cm)`.
    """
    top = [cell.strip() for cell in sheet.header]
    rows = [row for _, row in islice(sheet.rows(), len(top) + 2)]
    if len(rows) < 2 or len(rows) > len(top) + 1:
        return []
    size = len(rows) + 1
    if len(top) >= size and not any(top[size:]) and _are_distances(top[:size]):
        ids = [str(number) for number in range(size)]
        header = ids + top[size:]
        table = Table(replace(sheet, header=header, header_line=sheet.header_line - 1), False)
        return _ranges(table, ids, dict(zip(ids, table.columns, strict=False)))
    titles = {title.casefold() for title in top}
    for edge in (0, len(top) - 1):
        side = {row[edge].strip().casefold() for row in rows} - {""}
        if len(side) > 1 and side <= titles:
            return _labelled(Table(sheet, units_row=False), edge)
    return []


def _are_distances(top: list[str]) -> bool:
    """Or else the first row is ids, as whole numbers after an empty corner are."""
    numbers = all(is_missing(cell) or re.fullmatch(r"[\d.,eE+-]+", cell) for cell in top)
    return numbers and (bool(top[0]) or not all(cell.isalnum() for cell in top[1:]))


def _labelled(table: Table, edge: int) -> list[Reading]:
    corner = table.columns[edge]
    sources = table.names(corner)
    spelled = {name.casefold(): name for name in sources}
    others = [column for column in table.columns if column.title and column != corner]
    columns = {}
    for title, column in zip(table.titles(others), others, strict=True):
        name = title if title in sources else spelled.get(title.casefold())
        if name or is_numeric(table, column):  # the last row of a triangle may be left out
            columns[name or title] = column._replace(unit=corner.unit)
    return _ranges(table, sources, columns)


def _ranges(table: Table, sources: list[str], columns: dict[str, Column]) -> list[Reading]:
    ranges: list[Reading] = []
    for row, distances in enumerate(zip(*map(table.lengths, columns.values()), strict=True)):
        a = sources[row]
        cells = zip(columns, distances, strict=True)
        found = [Range(a, b, d) for b, d in cells if a != b and d == d and d != 0]
        if found and not a:
            raise table.error(row, "the row has no id")
        ranges += found
    return ranges
