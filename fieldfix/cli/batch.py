"""Options and output that the commands on files share."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from fieldfix.drivers.files.cells import CellError
from fieldfix.drivers.files.times import DAY, are_numbers, from_dates

EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


class Numbers(click.ParamType):
    """Finite numbers with commas between."""

    def __init__(self, name: str, *counts: int) -> None:
        self.name, self.counts = name, counts

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, value.split(",")))
        except ValueError:
            numbers = ()
        if len(numbers) not in self.counts or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not {self.name}", param, ctx)
        return numbers


class Moment(click.ParamType):
    """A date, or a number of seconds. A day with no time ends a period at its last moment."""

    name = "TIME"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if isinstance(value, float):
            return value
        try:
            if are_numbers([value]):
                return float(value)
            (time,) = from_dates([value])
        except ValueError as error:
            cause = error if isinstance(error, CellError) else "is not a date or a number"
            self.fail(f"{value!r} {cause}", param, ctx)
        return time + DAY if param.name == "end" and ":" not in value else time


def period(command: Any) -> Any:
    end = click.option("--end", type=Moment(), default=math.inf, help="Leave out what is later.")
    start = click.option(
        "--start", type=Moment(), default=-math.inf, help="Leave out what is earlier (UTC)."
    )
    return start(end(command))


def echo_table(columns: Mapping[str, Sequence[object]], limit: int | None = None) -> None:
    """Print aligned columns, less the empty ones."""
    count = len(next(iter(columns.values())))
    texts = [[title, *map(_text, cells[:limit])] for title, cells in columns.items()]
    texts = [cells for cells in texts if any(cells[1:])]
    widths = [max(map(len, cells)) for cells in texts]
    for row in zip(*texts, strict=True):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if limit and count > limit:
        click.echo(f"and {count - limit:,} more")


def _text(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    text = f"{cell:.10g}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else ascii(text)
