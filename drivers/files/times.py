"""Columns of dates and times as seconds. A date with no zone is in UTC."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from fieldfix.drivers.files.cells import CellError, is_missing
from fieldfix.drivers.units import convert, converts

DAY = 86_400
DATED_FROM = 1e8  # a number of seconds beyond this is a Unix time, from 1973 on
SERIAL_1970 = 25_569  # that date as a spreadsheet's day number

_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{4}|\d{6})?")
_NUMBER = re.compile(r"[+-]?[\d.,\s]+(e[+-]?\d+)?", re.I)
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?:\s*([ap])\.?m\b\.?)?", re.I)
_TIME_OF_DAY = re.compile(r"\s*\d+(:|\.\d\d\.\d\d(,\d+)?\s*\Z)")
_NUMERIC_DATE = re.compile(r"(?<![\d./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d\d+)")
_ZONE_NAME = re.compile(r"\b(?!GMT|UT\b)[A-Z]{1,4}T\b")
_ZONE_PREFIX = re.compile(r"(?:UTC|GMT)\s*(?=[+-])", re.I)
_REMEDY = "add (DD/MM/YYYY) or (MM/DD/YYYY) to the column's name, or write dates as YYYY-MM-DD"
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)


class UnitError(ValueError):
    """What the header says of the times cannot be followed. The table adds the file and column."""

    def __init__(self, unit: str, cause: str) -> None:
        super().__init__(cause)
        self.unit = unit


def are_numbers(cells: Sequence[str]) -> bool:
    """Whether the column counts seconds or days. Three cells decide, since one may be faulty."""
    first = list(islice((cell.strip() for cell in cells if not is_missing(cell)), 3))
    if first and _COMPACT.fullmatch(first[0]):
        return not all(_COMPACT.fullmatch(cell.strip()) or is_missing(cell) for cell in cells)
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell) and not _NUMERIC_DATE.match(cell)]
    return not first or 2 * len(numbers) > len(first)


def from_numbers(numbers: list[float], unit: str | None, named_date: bool) -> list[float]:
    """Seconds, unless the header, the size or the fractions show another unit."""
    step, _, origin = (unit or "").partition(" since ")
    step = step.lower()
    if step in ("d", "day", "days"):
        scale = float(DAY)
    elif converts(step, "s"):
        scale = convert(1.0, step, "s")
    else:
        known = [number for number in numbers if number == number] or [0.0]
        low, high = min(known), max(known)
        if low > 3_000 and high < 80_000 and (named_date or _count_days(known)):
            return [round((day - SERIAL_1970) * DAY, 3) for day in numbers]
        if unit and low < DATED_FROM and not re.match("utc|gmt|unix|epoch", step):
            raise UnitError(unit, "which is not a known unit of time")
        scale = 1e-9 if low > 1e17 else 1e-6 if low > 1e14 else 1e-3 if low > 1e11 else 1.0
    if scale < 1:
        per_second = round(1 / scale)
        numbers = [number / per_second for number in numbers]
    elif scale > 1:
        numbers = [number * scale for number in numbers]
    if not origin[:1].isdigit():  # none, or one such as "boot"
        return numbers
    try:
        (start,) = from_dates([origin])
    except CellError as error:
        raise UnitError(f"{step} since {origin}", f"whose start {error}") from None
    return [start + number for number in numbers]


def beside_days(days: list[str], clocks: list[str]) -> list[str]:
    """Each day with its time of day; or the second column alone, if it holds more than that."""
    if not any(map(_TIME_OF_DAY.match, clocks[:100])):
        return clocks
    if ":" not in "".join(clocks[:100]):
        clocks = [clock.replace(".", ":", 2) for clock in clocks]
    parts = {day: _CLOCK.split(day, 1) for day in set(days)}
    layouts = {day: (p[0].removesuffix("T"), p[-1] if p[1:] else "") for day, p in parts.items()}
    rows = zip(map(layouts.__getitem__, days), clocks, strict=True)
    return [f"{day.strip()} {clock}{zone}".strip() for (day, zone), clock in rows]


def has_clocks(days: list[str]) -> bool:
    """Whether any of these dates has a time of day other than midnight."""
    clocks = filter(None, map(_CLOCK.search, days[:100]))
    return any(re.search("[1-9]", clock[0]) for clock in clocks)


def _count_days(numbers: list[float]) -> bool:
    """Spreadsheet dates are whole seconds if read as days, and ragged if read as seconds."""
    whole = all(abs(n * DAY - round(n * DAY)) < 0.01 for n in numbers)
    return whole and any(abs(n * 1000 - round(n * 1000)) > 0.001 for n in numbers)


def from_dates(cells: Sequence[str], hint: str | None = None) -> list[float]:
    """Unix times, NaN where missing. `hint`, from the header, may give DD/MM or an offset."""
    distinct = list(dict.fromkeys(cells))
    offset = re.search(r"(?:UTC|GMT)\s*([+-])(\d\d?):?(\d\d)?", hint or "", re.I)
    local_epoch = _EPOCH
    if offset:
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        local_epoch += shift if offset[1] == "+" else -shift
    elif zone := _ZONE_NAME.search(hint or ""):
        raise UnitError(zone[0], "which is a zone's name; write an offset such as (UTC+01:00)")

    def seconds(moment: datetime) -> float:
        return (moment - (_EPOCH_UTC if moment.tzinfo else local_epoch)).total_seconds()

    known, spelled = {}, {}
    for cell in distinct:
        try:
            known[cell] = seconds(datetime.fromisoformat(cell if len(cell) > 14 else _iso(cell)))
        except ValueError:
            if is_missing(cell):
                known[cell] = math.nan
            else:
                spelled[cell] = _split_clock(cell)
    # Many rows share a day, and dateutil is slow: it sees each day once, at midnight.
    days = {day: cell for cell, (day, _) in reversed(spelled.items())}
    if set(days) == {"00:00"} and all(map(math.isnan, known.values())):
        return _unwrap([spelled[cell][1] if cell in spelled else math.nan for cell in cells])
    day_first = _day_first(days, hint or "")
    midnights = {day: seconds(_parse_day(day, cell, day_first)) for day, cell in days.items()}
    known |= {cell: midnights[day] + clock for cell, (day, clock) in spelled.items()}
    return list(map(known.__getitem__, cells))


def _iso(cell: str) -> str:
    """Put the T into 202401311200, whose first digit of the hour would pass for it."""
    return f"{cell[:8]}T{cell[8:]}" if cell.isdigit() and len(cell) > 8 else cell


def _split_clock(cell: str) -> tuple[str, float]:
    """The text with its clock set to midnight, and the seconds taken out."""
    text = _ZONE_PREFIX.sub("", cell.strip())  # dateutil gives GMT+1 the sign of POSIX
    clock = _CLOCK.search(text)
    if not clock:
        return text, 0.0
    hour, minute, second, half = clock.groups()
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    if int(hour) > (12 if half else 24):
        raise CellError(cell, "is not a time of day")
    seconds = hours * 3600 + int(minute) * 60 + float((second or "0").replace(",", "."))
    return f"{text[: clock.start()]}00:00{text[clock.end() :]}", seconds


def _unwrap(clocks: list[float]) -> list[float]:
    """Times of day with no date, running on through midnight."""
    days, result = 0, clocks[:1]
    for before, after in pairwise(clocks):
        days += (before - after > DAY / 2) - (after - before > DAY * 0.99)
        result.append(after + days * DAY)
    return result


def _day_first(days: dict[str, str], hint: str) -> bool:
    if order := re.match(r"(d|m)\1?[./-][dm]", hint, re.I):
        return order[1] in "dD"
    numeric = {cell: match for day, cell in days.items() if (match := _NUMERIC_DATE.search(day))}
    short = {cell: m for cell, m in numeric.items() if len(m[4]) == 2 and m[2] != "."}
    firsts, lasts = ({m[part] for m in short.values()} for part in (1, 4))
    if len(lasts) > len(firsts) or any(m[2] == "-" for m in short.values()):
        raise CellError(list(short)[-1], f"may have the year first or last; {_REMEDY}")
    day_first = [cell for cell, m in numeric.items() if int(m[1]) > 12 or m[2] == "."]
    month_first = [cell for cell, m in numeric.items() if int(m[3]) > 12]
    if day_first and month_first:
        raise CellError(month_first[-1], f"has the month first, but {day_first[-1]!r} the day")
    unclear = [cell for cell, m in numeric.items() if int(m[1]) != int(m[3])]
    if unclear and not day_first and not month_first:
        raise CellError(unclear[-1], f"may have the day or the month first; {_REMEDY}")
    return bool(day_first)


def _parse_day(day: str, cell: str, day_first: bool) -> datetime:
    from dateutil.parser import parse

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise CellError(cell, f"has the zone name {name}; write an offset such as +01:00")
        return offset

    try:
        moment = parse(
            day[:100],
            default=datetime.min,
            dayfirst=day_first and bool(_NUMERIC_DATE.search(day)),
            tzinfos=zone,
        )
    except CellError:
        raise
    except (ValueError, OverflowError):
        raise CellError(cell, "is not a date or time") from None
    if moment.year == datetime.min.year:
        raise CellError(cell, "is not a full date")
    return moment
