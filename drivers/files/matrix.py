"""A square matrix of distances, with or without the nodes' ids along its edges."""

import re
from dataclasses import replace
from itertools import islice

from fieldfix.drivers.files.cells import is_missing
from fieldfix.drivers.files.sheet import Sheet
from fieldfix.drivers.files.table import Table
from fieldfix.drivers.readings import Range, Reading


def read_matrix(sheet: Sheet) -> list[Reading] | None:
    """A range for each cell that is neither empty nor zero; None if this is no such matrix.

    Nodes without ids are numbered from 0. A unit may stand in the corner: `range (cm)`.
    """
    top = [cell.strip() for cell in sheet.header]
    side = [row[0].strip() for _, row in islice(sheet.rows(), len(top) + 1)]
    while len(top) > len(side) + 1 and not top[-1]:
        top.pop()
    if len(side) < 2:
        return None
    if len(top) == len(side) + 1 and _has_no_ids(top):
        ids = [str(number) for number in range(len(top))]
        header = ids + [""] * (len(sheet.header) - len(top))
        table = Table(replace(sheet, header=header, header_line=sheet.header_line - 1), False)
        sources, columns = ids, dict(zip(ids, table.columns, strict=False))
    elif sorted(top[1:]) == sorted(side):
        table = Table(sheet, units_row=False)
        corner, sources = table.columns[0], table.names(table.columns[0])
        if len(set(sources) - {""}) < len(sources):
            raise ValueError(f"{sheet.path}: each row of a distance matrix needs its own id")
        name_of = dict(zip(side, sources, strict=True))
        columns = {
            name_of[cell]: column._replace(unit=corner.unit)
            for cell, column in zip(top[1:], table.columns[1:], strict=False)
        }
    else:
        return None
    rows = zip(*map(table.lengths, columns.values()), strict=True)
    return [
        Range(a, b, distance)
        for a, row in zip(sources, rows, strict=True)
        for b, distance in zip(columns, row, strict=True)
        if a != b and distance == distance and distance != 0
    ]


def _has_no_ids(top: list[str]) -> bool:
    """Whether the first row is distances. Whole numbers after an empty corner are ids."""
    numbers = all(is_missing(cell) or re.fullmatch(r"[\d.,eE+-]+", cell) for cell in top)
    return numbers and (bool(top[0]) or not all(cell.isalnum() for cell in top[1:]))
