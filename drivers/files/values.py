"""Which columns of a table hold sensor values, and which of those values can be trusted."""

import re
from collections.abc import Collection

from fieldfix.drivers.files.cells import is_missing
from fieldfix.drivers.files.header import ROLES, Column
from fieldfix.drivers.files.table import CALENDAR, Table

# The scale of QARTOD, Argo and OceanSITES, and the words that people write.
GOOD = {"", "0", "1", "2", "5", "8", "good", "ok", "pass", "passed", "valid", "v"}
BAD = {"3", "4", "9", "bad", "fail", "failed", "suspect", "invalid", "missing", "outlier"}
TRUE = {"1", "true", "yes"}

_FLAG = re.compile(
    r"(?:(.+?)_)??(qc|qf|qa|flags?|quality|(?:qc|quality)_(?:flag|code)|outlier|bad|valid|good)"
)
_NOT_QUANTITIES = {name for names in ROLES.values() for name in names} | {*CALENDAR, "", "fixed"}


def flag_columns(table: Table) -> dict[Column, str]:
    """Each column of flags, and the key of the column that it judges; empty for all."""
    keys = {column.key for column in table.columns}
    matches = ((column, _FLAG.fullmatch(column.key)) for column in table.columns)
    return {column: m[1] or "" for column, m in matches if m and (not m[1] or m[1] in keys)}


def quantity_columns(table: Table) -> list[Column]:
    """The column `value`, or else each column of numbers that plays no other role."""
    if value := table.find("value"):
        return [value]
    flags = flag_columns(table)
    return [
        column
        for column in table.columns
        if column.key not in _NOT_QUANTITIES and column not in flags and _is_numeric(table, column)
    ]


def _is_numeric(table: Table, column: Column) -> bool:
    """By its first few cells, so that a slip in one is reported and remarks are ignored."""
    filled = (cell for cell in table.cells(column) if not is_missing(cell))
    sample = [cell for cell, _ in zip(filled, range(9), strict=False)]
    numbers = [cell for cell in sample if re.match(r"\s*[+\-\u2212]?[.,]?\d", cell)]
    return 2 * len(numbers) >= len(sample) > 0


def trusted_rows(table: Table, column: Column, good: Collection[str] = ()) -> list[bool]:
    """Whether each value passes its quality flags. `good` lists the flags that pass."""
    trusted = [True] * table.length
    for flags, judged in flag_columns(table).items():
        if judged in ("", column.key):
            cells = [name.lower().removesuffix(".0") for name in table.names(flags)]
            passing = {flag.lower() for flag in good} or _passing(table, flags, cells)
            trusted = [ok and cell in passing for ok, cell in zip(trusted, cells, strict=True)]
    return trusted


def _passing(table: Table, flags: Column, cells: list[str]) -> set[str]:
    seen = set(cells)
    if flags.key.endswith(("outlier", "bad")):
        return seen - TRUE
    if flags.key.endswith(("valid", "good")):
        return TRUE | {""}
    unclear = seen - GOOD - BAD or ({"0"} if seen - {""} == {"0", "1"} else set())
    if unclear:
        row = min(map(cells.index, unclear))
        raise table.error(
            row,
            f"cannot tell whether {flags.title!r} {cells[row]!r} marks a good value; name the good"
            " flags with --good-flag, or write good and bad in the column",
        )
    return GOOD
