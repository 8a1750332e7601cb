"""Which columns of a table hold sensor values, and which of those values can be trusted."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain, islice
from unicodedata import normalize

from fieldfix.drivers.files.cells import is_missing
from fieldfix.drivers.files.header import ROLES, Column
from fieldfix.drivers.files.table import CALENDAR, Table

# The scale of QARTOD, Argo and OceanSITES, and the words that people write.
GOOD = {"", "0", "1", "2", "5", "8", "good", "ok", "pass", "passed", "valid", "unchecked"}
BAD = {"3", "4", "9", "bad", "fail", "failed", "suspect", "invalid", "missing", "outlier"}
BAD |= {"wild", "stuck", "excluded", "unused"}  # as fieldfix writes them
TRUE = {"1", "true", "yes"}

_NOT_QUANTITIES = {name for names in ROLES.values() for name in names} | {*CALENDAR, "fixed"}


def numeric_columns(table: Table) -> list[Column]:
    """Each named column of numbers that holds neither times nor flags."""
    aside = {*table.time_columns(), *chain(*table.flags.values())}
    return [c for c in table.columns if c.title and c not in aside and is_numeric(table, c)]


def quantity_columns(table: Table) -> list[Column]:
    """The column `value`, or else each column of numbers that plays no other role."""
    if value := table.find("value"):
        return [value]
    return [column for column in numeric_columns(table) if column.key not in _NOT_QUANTITIES]


def is_numeric(table: Table, column: Column) -> bool:
    """By its first few cells, so that a slip in one is reported and remarks are ignored."""
    filled = (cell for cell in table.cells(column) if not is_missing(cell))
    sample = list(islice(filled, 9))
    numbers = [cell for cell in sample if re.match(r"\s*[+\-\u2212]?[.,]?\d", cell)]
    return 2 * len(numbers) >= len(sample) > 0


def quantity_names(table: Table, column: Column, values: list[float]) -> list[str]:
    """Each row's quantity. Spellings that differ only in case all become the commonest."""
    names = table.ids(column, values)
    commonest: dict[str, str] = {}
    spelled = {
        name: commonest.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        for name, _ in Counter(names).most_common()
    }
    return list(map(spelled.__getitem__, names))


def trusted_rows(table: Table, column: Column, good: Collection[str] = ()) -> list[bool]:
    """Whether each value passes its quality flags. `good` lists the flags that pass."""
    trusted = [True] * table.length
    for flags in chain(*(table.flags.get(key, []) for key in {"", column.key})):
        cells = [name.lower().removesuffix(".0") for name in table.names(flags)]
        if good:
            passing = {flag.lower() for flag in good}
        elif flags.key.endswith(("outlier", "bad")):
            passing = set(cells) - TRUE
        elif flags.key.endswith(("valid", "good")):
            passing = TRUE | {""}
        else:
            passing = passing_flags(set(cells), f"{table.path}: column {flags.title!r}")
        trusted = [ok and cell in passing for ok, cell in zip(trusted, cells, strict=True)]
    return trusted


def passing_flags(seen: set[str], source: str) -> set[str]:
    """Flags of 0 and 1 alone could mean either, and unknown ones anything."""
    if seen - GOOD - BAD or seen - {""} == {"0", "1"}:
        raise ValueError(
            f"{source} holds the flags {sorted(seen - {''})[:12]}; say which are good with"
            " --good-flag, or write good and bad"
        )
    return GOOD
