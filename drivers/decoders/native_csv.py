"""The native `csv` format: one reading to a line, with the keys of `json` as columns."""

import csv
import re

import msgspec

from fieldfix.drivers import units
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.record import SHAPES, Record, RecordReader

MAX_TOPICS = 10_000
LOWEST_RANGE = -10  # metres; below this, a column without a header is likelier to be dBm

_SHAPES = [set(shape.split(",")) for shape in re.findall(r"\w+(?:,\w+)+", SHAPES)]
_NUMBERS = {"range", "rssi", "value", "x", "y", "z", "lon", "lat", "std"}
_DECIMAL = re.compile(r"-?\d*\.\d+|-\d+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


class CsvDecoder(LineDecoder):
    """Columns come from the `columns` option, else the latest header, else the row's shape."""

    class Options(LineDecoder.Options, frozen=True):
        columns: tuple[str, ...] = ()

        def __post_init__(self) -> None:
            if self.columns and not _names_a_reading(list(self.columns)):
                raise ValueError(f"columns must include {SHAPES}")

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._readings = RecordReader().readings
        self._headers: dict[str, list[str]] = {}
        self._topic = ""

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        self._topic = topic
        return super().unpack(topic, payload)

    def line(self, line: bytes) -> Decoded:
        cells = _cells(line.decode().removeprefix("\ufeff"))
        if not any(cells):
            return []
        if _names_a_reading(header := [cell.lower() for cell in cells]):
            if len(self._headers) >= MAX_TOPICS:
                self._headers.clear()
            self._headers[self._topic] = header
            return []
        self.require_whole_line()
        columns = self.options.columns or self._headers.get(self._topic) or _usual_columns(cells)
        if len(cells) != len(columns):
            raise ValueError(f"{len(cells)} fields, but the columns are {','.join(columns)}")
        row = {
            column: _number(cell, column) if column in _NUMBERS else cell
            for column, cell in zip(columns, cells, strict=True)
            if cell
        }
        return self._readings(msgspec.convert(row, Record, strict=False))


def _cells(text: str) -> list[str]:
    separator = "\t" if "\t" in text else ";" if ";" in text else ","
    if separator != ",":
        text = _DECIMAL_COMMA.sub(".", text)
    if '"' in text:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    return [cell.strip() for cell in cells]


def _number(cell: str, column: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError(f"the {column} is not a number") from None


def _names_a_reading(columns: list[str]) -> bool:
    if "a" not in columns and "node" not in columns:
        return False
    return any(shape.issubset(columns) for shape in _SHAPES)


def _usual_columns(cells: list[str]) -> tuple[str, ...]:
    """`[time,]a,b,range`, or `[time,]node,quantity,value` for a quantity of a shared name."""
    if len(cells) in (3, 4):
        time = ("time",) * (len(cells) - 3)
        if cells[-2] in units.QUANTITIES:
            return (*time, "node", "quantity", "value")
        if not _DECIMAL.fullmatch(cells[-2]) and _number(cells[-1], "range") > LOWEST_RANGE:
            return (*time, "a", "b", "range")
    raise ValueError("cannot tell the columns: send a header, or set the option columns")
