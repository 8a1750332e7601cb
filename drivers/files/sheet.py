"""Delimited text as rows of cells, whatever its encoding and separator."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from fieldfix.drivers.files.output import WORKBOOKS, is_aside

MAX_BYTES = 512 * 2**20
HEADER_LINES = 200  # the header stands within this many lines of the top
HEADER_CELLS = 100_000  # and starts within this many cells
SEPARATORS = "\t;|, "


class NoHeaderError(ValueError):
    """The file is text, but not the table that was asked for."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    text: bytes  # UTF-8, a quarter of the size that io.StringIO would take
    separator: str
    header: list[str]
    header_line: int

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row of data, as wide as the header, after its line number."""
        width = len(self.header)
        reader = csv.reader(
            islice(_lines(self.text), self.header_line, None),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,  # or an open quote would swallow the rest of the file
        )
        try:
            for row in reader:
                joined = "".join(row)
                if not joined.strip() or is_aside(row[0]) or row == self.header:
                    continue
                line = self.header_line + reader.line_num
                if "\0" in joined:  # which Table joins cells with
                    raise ValueError(f"{self.path}, line {line}: holds NUL bytes, so it is damaged")
                yield line, row if len(row) == width else self._fit(row, line)
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise ValueError(f"{self.path}, line {line}: {error}; is a quote left open?") from None

    def _fit(self, row: list[str], line: int) -> list[str]:
        width = len(self.header)
        if "".join(row[width:]).strip():
            hint = "; decimal commas need another separator" if self.separator == "," else ""
            raise ValueError(
                f"{self.path}, line {line}: {len(row)} cells under a header of {width}{hint}"
            )
        return row[:width] + [""] * (width - len(row))


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], needs: str) -> Sheet:
    """Find the separator and the header: the widest row near the top that `is_header` accepts.

    `needs` describes that header, for the message if there is none.
    """
    if path.suffix.lower() in WORKBOOKS:
        raise ValueError(f"{path}: a workbook cannot be read; save the sheet as CSV")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path}: a table may hold {MAX_BYTES >> 20} MiB at most; split it")
    # A sample of one character gives nothing to guess from, so an id reads alike in every file.
    decoded = from_bytes(
        path.read_bytes(),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if decoded is None:
        raise ValueError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252")
    text = str(decoded).encode()
    top = list(islice(_lines(text), HEADER_LINES))
    for separator in SEPARATORS:
        found = [(line, row) for line, row in _candidates(top, separator) if is_header(row)]
        if found:
            line, header = max(found, key=lambda candidate: _width(candidate[1]))
            return Sheet(path, text, separator if len(header) > 1 else ",", header, line)
    if not text.strip():
        raise ValueError(f"{path}: the file is empty")
    first = next((line.strip() for line in top if line.strip()), "")
    raise NoHeaderError(f"{path}: found no header with {needs}; it starts with {first[:80]!r}")


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _candidates(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    cells = 0
    for number, line in enumerate(lines, 1):
        if separator not in line and separator != SEPARATORS[-1]:  # the last may find one column
            continue
        try:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # one enormous cell: this is not the separator
            continue
        yield number, row
        cells += len(row)
        if cells > HEADER_CELLS:
            return


def _width(row: list[str]) -> int:
    """Cells up to the last that is not empty."""
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)
