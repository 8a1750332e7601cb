"""Columns of text as ids and as numbers."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

from fieldfix.drivers.files.output import restore
from fieldfix.drivers.readings import MAX_NAME

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—"}

_SPACES = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}  # no-break, and invisible

# Numbers in which the mark separates thousands, or might; and those in which it cannot.
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
    " ": re.compile(r"[+-]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?"),  # noqa: RUF001
}
_DECIMAL = {
    mark: re.compile(
        rf"\0[+\-\u2212]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}\s*\0)"
        rf"(?:\d[\d{other} \xa0\u202f]*)?[{mark}]\d+(?:[eE][+-]?\d+)?\s*(?=\0)"
    )
    for mark, other in (".,", ",.")
}


class CellError(ValueError):
    """A cell cannot be read. The table adds the file, line and column."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(cause)
        self.cell = cell


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def parse_names(cells: Sequence[str]) -> list[str]:
    """Ids stay text, so that 0837 and 0E15 survive. Equal ids share one string."""
    names = {}
    for cell in dict.fromkeys(cells):
        name = unicodedata.normalize("NFC", restore(cell.strip())).translate(_SPACES)
        if len(name) > MAX_NAME:
            raise CellError(cell, f"is longer than {MAX_NAME} characters")
        if re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            raise CellError(cell, "holds a line break or control character")
        names[cell] = name
    return list(map(names.__getitem__, cells))


def decimal_marks(joined: str) -> set[str]:
    """The marks that some cell, in text joined by NUL, can only mean as its decimal mark."""
    text = f"\0{joined}\0"
    return {mark for mark, pattern in _DECIMAL.items() if mark in text and pattern.search(text)}


def parse_numbers(
    cells: Sequence[str], separator: str, file_marks: Callable[[], set[str]]
) -> list[float]:
    """Finite numbers, and NaN where missing. `file_marks` settles what a bare 1,234 means."""
    joined = "\0".join(cells)
    mark = _decimal_mark(cells, joined, separator, file_marks)
    other = "," if mark == "." else "."
    if other not in joined and "_" not in joined:
        plain = joined.replace(",", ".").split("\0") if mark == "," and cells else cells
        try:
            numbers = [float(cell) if cell else math.nan for cell in plain]
        except ValueError:
            pass  # the careful way names the cell, or finds it to be a word for "missing"
        else:
            if math.inf not in numbers and -math.inf not in numbers:
                return numbers
    known = {cell: _number(cell, mark, other) for cell in dict.fromkeys(cells)}
    return list(map(known.__getitem__, cells))


def _decimal_mark(
    cells: Sequence[str], joined: str, separator: str, file_marks: Callable[[], set[str]]
) -> str:
    if "," not in joined and (separator == "," or "." not in joined):
        return "."
    if decisive := decimal_marks(joined):
        return max(decisive)  # the point, if both: the first comma is then reported
    mark, other = (",", ".") if "," in joined else (".", ",")
    unclear = (c for c in cells if c.count(mark) == 1 and _GROUPED[mark].fullmatch(c.strip()))
    if (cell := next(unclear, None)) is None:
        return other
    elsewhere = file_marks()
    if separator == "," and elsewhere == {"."}:
        return "."
    if other not in elsewhere and (mark in elsewhere or mark == "." or separator == ";"):
        return mark
    raise CellError(
        cell,
        f"may be about {cell.strip().partition(mark)[0]} or a thousand times that;"
        " save the numbers with decimal points and no thousands separators",
    )


def _number(cell: str, mark: str, other: str) -> float:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    if is_missing(text):
        return math.nan
    if _GROUPED[other].fullmatch(text):
        text = text.replace(other, "")
    elif _GROUPED[" "].fullmatch(text):
        text = re.sub(r"[^\d.,+-]", "", text)
    if other in text and re.fullmatch(r"[\d.,+-]+", text):
        raise CellError(cell, f"does not use the decimal mark {mark!r} as the other rows do")
    try:
        number = float(text.replace(mark, ".").replace("_", " "))
    except ValueError:
        raise CellError(cell, "is not a number") from None
    if math.isinf(number):
        raise CellError(cell, "is not finite")
    return number
