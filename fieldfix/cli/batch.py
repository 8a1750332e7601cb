"""Options and output that the commands on files share."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from functools import wraps
from time import monotonic
from typing import Any, Self

import click

from fieldfix.drivers.files.cells import CellError
from fieldfix.drivers.files.times import DAY, are_numbers, from_dates


class Numbers(click.ParamType):  # type: ignore[type-arg]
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


class Moment(click.ParamType):  # type: ignore[type-arg]
    """A date, or a number of seconds. A day with no time ends a period at its last moment."""

    name = "TIME"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if isinstance(value, float):
            return value
        if re.fullmatch(r"([^\d.]*|\d\d?\W)(18|19|20|21)\d\d([-/]\d\d?)?|\d\d?:[\d:.]+", value):
            self.fail(f"{value!r} needs a day, as in 2024-01-31; seconds need a point", param, ctx)
        try:
            if are_numbers([value]):
                return float(value)
            (time,) = from_dates([value])
        except ValueError as error:
            cause = error if isinstance(error, CellError) else "is not a date or a number"
            self.fail(f"{value!r} {cause}", param, ctx)
        return time + DAY if param.name == "end" and ":" not in value else time


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "DURATION"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        match = re.fullmatch(r"(\d+\.?\d*) ?(|s|min|h|d)", value)
        if not match or not float(match[1]):
            self.fail(f"{value!r} is not a duration such as 30s, 10min, 1h or 7d", param, ctx)
        return float(match[1]) * {"min": 60, "h": 3600, "d": DAY}.get(match[2], 1)


def period(command: Any) -> Any:
    @click.option(
        "--start", type=Moment(), default=-math.inf, help="Leave out what is earlier (UTC)."
    )
    @click.option("--end", type=Moment(), default=math.inf, help="Leave out what is later.")
    @wraps(command)
    def checked(start: float, end: float, **options: Any) -> Any:
        if start >= end:
            raise click.UsageError("--start must come before --end")
        return command(start=start, end=end, **options)

    return checked


def choosing(command: Any) -> Any:
    """The options that choose from a time series. The command gets `selection` and `every`."""

    @click.option("--variable", help="The quantity to take, where the files hold several.")
    @click.option("--depth", type=float, help="The level to take, where they hold several.")
    @period
    @click.option(
        "--every", type=Duration(), help="Average readings over this long, such as 10min."
    )
    @click.option("--good-flag", "good_flags", multiple=True, help="A quality flag that passes.")
    @click.option("--missing", type=float, multiple=True, help="A code that means no value.")
    @click.option("--frame", type=click.Choice(["local", "geographic"]), help="What x and y are.")
    @wraps(command)
    def chosen(frame: str | None, start: float, end: float, **options: Any) -> Any:
        from fieldfix.drivers.files.series.base import Selection

        own = "variable", "depth", "good_flags", "missing", "box"
        selection = Selection(
            start=start,
            end=end,
            geographic=None if frame is None else frame == "geographic",
            **{name: options.pop(name) for name in own if name in options},
        )
        return command(selection=selection, **options)

    return chosen


class Stages:
    """Shows a long job's progress on standard error: in place on a terminal, else line by line."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._due = monotonic() + (0.3 if self._live else 2.0)

    def __call__(self, share: float, text: str) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + (0.1 if self._live else 2.0)
            line = f"{share:4.0%} {_text(text)[:70]}"
            click.echo(f"{line}\x1b[K\r" if self._live else line, nl=not self._live, err=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            click.echo("\x1b[K", nl=False, err=True)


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
