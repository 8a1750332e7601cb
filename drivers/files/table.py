"""The one table reader: named columns of ids, numbers, lengths and times."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, takewhile
from pathlib import Path

from fieldfix.drivers.files import times
from fieldfix.drivers.files.cells import CellError, decimal_marks, parse_names, parse_numbers
from fieldfix.drivers.files.header import ROLES, Column, flag_columns, parse_header, roles
from fieldfix.drivers.files.sheet import Sheet, read_sheet
from fieldfix.drivers.units import convert

log = logging.getLogger(__name__)

CALENDAR = ("year", "month", "day", "hour", "minute", "second")


def read_table(path: Path, accepts: Callable[[set[str]], bool], needs: str) -> "Table":
    """Read the table under the header whose roles `accepts` takes, and `needs` describes."""
    return Table(read_sheet(Path(path), lambda row: accepts(roles(parse_header(row))), needs))


class Table:
    """Cells by column. Every method's error names the file, line, column and cause."""

    def __init__(self, sheet: Sheet, units_row: bool = True) -> None:
        self.sheet, self.path = sheet, sheet.path
        self.columns = parse_header(sheet.header)
        self._by_key: dict[str, list[int]] = {}
        for column in self.columns:
            self._by_key.setdefault(column.key, []).append(column.place)
        rows: Iterator[list[str]] = (row for _, row in sheet.rows())
        first = list(islice(rows, 1))
        self._first_row = int(units_row and bool(first) and self._take_units(first[0]))
        rows = chain(first[self._first_row :], rows)
        self.flags = flag_columns(self.columns)
        # A column is kept as a few long strings, since a string for each cell takes 60 bytes.
        self._pieces: list[list[str]] = [[] for _ in self.columns]
        self.length = 0
        while block := list(islice(rows, max(16, 1024 // len(self.columns)))):
            self.length += len(block)
            for pieces, cells in zip(self._pieces, zip(*block, strict=True), strict=True):
                pieces.append("\0".join(cells))
        if not self.length:
            raise ValueError(f"{self.path}: no rows below the header")

    def _take_units(self, row: list[str]) -> bool:
        """Take a first row with no number and no id as the columns' units."""
        units = [cell.strip(" ([])-") for cell in row]
        ids = filter(None, map(self.find, ("node", "a", "b")))
        if any(re.match(r"[+.]?\d", unit) for unit in units) or any(units[c.place] for c in ids):
            return False
        self.columns = [c._replace(unit=c.unit or units[c.place] or None) for c in self.columns]
        return True

    def find(self, role: str) -> Column | None:
        for key in ROLES.get(role, (role,)):
            places = self._by_key.get(key, [])
            if len(places) > 1:
                line = self.sheet.header_line
                raise ValueError(f"{self.path}, line {line}: two columns are named {key!r}")
            if places:
                return self.columns[places[0]]
        return None

    def find_all(self, *wanted: str) -> list[Column]:
        """A column for each role, or none at all."""
        found = [column for role in wanted if (column := self.find(role))]
        return found if len(found) == len(wanted) else []

    def error(self, row: int, cause: str) -> ValueError:
        line, _ = next(islice(self.sheet.rows(), row + self._first_row, None))
        return ValueError(f"{self.path}, line {line}: {cause}")

    def header_error(self, column: Column, cause: str) -> ValueError:
        line = self.sheet.header_line
        return ValueError(f"{self.path}, line {line}: column {column.title!r} {cause}")

    def titles(self, columns: list[Column]) -> list[str]:
        """The columns' names as ids: as written, less a unit in brackets."""
        written = (self.sheet.header[column.place].strip() for column in columns)
        cells = [c.title if w[-1] in ")]" else w for c, w in zip(columns, written, strict=True)]
        where = f"{self.path}, line {self.sheet.header_line}"
        try:
            names = parse_names(cells)
        except CellError as error:
            raise ValueError(f"{where}: {error.cell[:60]!r} {error}") from None
        if len(set(names)) < len(names):
            raise ValueError(
                f"{where}: two columns are named {Counter(names).most_common()[0][0]!r}"
            )
        return names

    def cells(self, column: Column) -> list[str]:
        return "\0".join(self._pieces[column.place]).split("\0")

    def names(self, column: Column) -> list[str]:
        cells = self.cells(column)
        with self._blaming(column, cells):
            return parse_names(cells)

    def ids(self, column: Column, measured: list[float]) -> list[str]:
        """Names, which every row needs that has a measurement."""
        names = self.names(column)
        folded: dict[str, str] = {}
        for name in dict.fromkeys(names):
            if (other := folded.setdefault(name.casefold(), name)) != name:
                log.warning("%s: %r and %r differ only in case", self.path, other, name)
        if "" in names:
            for row, (name, number) in enumerate(zip(names, measured, strict=True)):
                if not name and number == number:
                    raise self.error(row, f"column {column.title!r} is empty")
        return names

    def numbers(self, column: Column) -> list[float]:
        """NaN where a cell is empty or says that it is missing."""
        cells = self.cells(column)
        with self._blaming(column, cells):
            return parse_numbers(cells, self.sheet.separator, lambda: self._decimal_marks)

    def lengths(self, column: Column) -> list[float]:
        """Metres, from the unit in the header."""
        try:
            metres = convert(1.0, column.unit or "m", "m")
        except ValueError:
            cause = f"is in {column.unit!r}, which is not a known unit of length"
            raise self.header_error(column, cause) from None
        numbers = self.numbers(column)
        return numbers if metres == 1 else [round(number * metres, 12) for number in numbers]

    def time_columns(self) -> list[Column]:
        """A time; or a date, or year, month and day, with a time or hour, minute and second."""
        return list(chain(*self._day_and_clock()))

    def times(self) -> list[float] | None:
        """Seconds, since 1970 if the file gives dates; NaN where missing."""
        day, clock = self._day_and_clock()
        if not day and not clock:
            return None
        column = (clock or day)[0]
        cells = self._joined(clock or day)
        if day and clock:
            cells = times.beside_days(self._joined(day), cells)
        with self._blaming(column, cells):
            if not times.are_numbers(cells):
                return times.from_dates(cells, " ".join(c.unit for c in day + clock if c.unit))
            seconds = times.from_numbers(self.numbers(column), column.unit, "dat" in column.key)
        if day and clock and not any(t > times.DATED_FROM for t in seconds):
            raise self.error(0, f"{column.title} must be hh:mm[:ss] beside a column of dates")
        return seconds

    def _day_and_clock(self) -> tuple[list[Column], list[Column]]:
        day = self.find_all("date") or self._parts(CALENDAR[:3], least=2)
        if (clock := self.find_all("time")) or not day or not self.find("hour"):
            return day, clock
        return day, [] if times.has_clocks(self.cells(day[0])) else self._parts(CALENDAR[3:], 1)

    def _parts(self, keys: tuple[str, ...], least: int) -> list[Column]:
        found = list(takewhile(bool, (self.find_all(key) for key in keys)))
        return list(chain(*found)) if len(found) >= least else []

    def _joined(self, columns: list[Column]) -> list[str]:
        """Year, month and day as a date, or hour, minute and second as a time of day."""
        cells = self.cells(columns[0])
        if columns[0].key == "year":
            layout, filler = "{:04.0f}-{:02.0f}-{:02.0f}", 1.0
        elif columns[0].key == "hour" and times.are_numbers(cells):
            layout, filler = "{:02.0f}:{:02.0f}:{:06.3f}", 0.0
        else:
            return cells
        parts = [*map(self.numbers, columns), *[[filler] * self.length] * (3 - len(columns))]
        return list(map(layout.format, *parts))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return set().union(*(decimal_marks("\0".join(pieces)) for pieces in self._pieces))

    @contextmanager
    def _blaming(self, column: Column, cells: list[str]) -> Iterator[None]:
        try:
            yield
        except times.UnitError as error:
            raise self.header_error(column, f"is in {error.unit!r}, {error}") from None
        except CellError as error:
            title = column.title if column.title.isprintable() else repr(column.title)
            cause = f"{title or f'column {column.place + 1}'} {error.cell[:60]!r} {error}"
            raise self.error(cells.index(error.cell), cause) from None
