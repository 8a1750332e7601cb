"""Writing files whole or not at all. Needs only the standard library."""

import csv
import errno
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

Rows = Iterable[Sequence[object]]

GEOJSON = (".geojson", ".json")
WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")

# A spreadsheet would run this as a formula, unless it is only a signed number.
_FORMULA = re.compile(r"(?![+-][\d.]+\Z)\s*[=+\-@\t\r]")

# The first cell of a row that holds no data: a comment, a code fence or totals. "#7" may be a node.
is_aside = re.compile(r"#+(\s|\Z)|```|(grand )?totals?:?\s*\Z", re.IGNORECASE).match


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary path to write, which takes the place of `path` if no error is raised.

    A replaced file keeps its mode and owner, and a symbolic link keeps pointing at it. A device
    or pipe is written directly.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder, not a file", str(path))
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    old = target.stat() if target.exists() else None
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        if old:
            with suppress(PermissionError, AttributeError):  # only root may; Windows cannot
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that would replace an input or cannot be made."""
    read = [path for path in inputs if path and path.is_file()]
    written: set[Path] = set()
    for output in filter(None, outputs):
        if output.exists() and any(map(output.samefile, read)):
            raise ValueError(f"{output} is also an input; choose another name for the output")
        _refuse_workbook(output)
        if output.resolve() in written:
            raise ValueError(f"{output} is named for two outputs")
        if not output.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such folder", str(output.parent))
        written.add(output.resolve())


def _refuse_workbook(path: Path) -> None:
    if path.suffix.lower() in WORKBOOKS:
        raise ValueError(f"{path}: a workbook cannot be written; spreadsheets open a .csv file")


@lru_cache(maxsize=65_536)
def disarm(text: str) -> str:
    """Text that a spreadsheet shows and does not run, and that the table reader does not skip."""
    bare = text.lstrip("'")  # one more apostrophe before those already there keeps this reversible
    return "'" + text if _FORMULA.match(bare) or is_aside(bare) else text


def restore(text: str) -> str:
    """The inverse of `disarm`."""
    return text[1:] if text.startswith("'") and disarm(text) != text else text


@contextmanager
def csv_rows(path: Path, header: Sequence[str]) -> Iterator[Callable[[Rows], None]]:
    """Give a function that adds rows to a CSV file. NaN and None become empty cells."""
    _refuse_workbook(path)
    if path.suffix.lower() in (*GEOJSON, ".nc", ".npz", ".toml", ".mcap"):
        raise ValueError(f"{path}: this output is a CSV table; end its name in .csv")
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)

        def add(rows: Rows) -> None:
            writer.writerows(
                [disarm(c) if isinstance(c, str) else c if c == c else None for c in row]
                for row in rows
            )

        add([header])
        yield add


def write_csv(path: Path, header: Sequence[str], rows: Rows) -> None:
    """Stream rows into a CSV file. Python numbers (`array.tolist()`) are the quickest."""
    with csv_rows(path, header) as add:
        add(rows)


def write_columns(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """As CSV, or if the suffix says so as GeoJSON points at the columns lon and lat."""
    rows = zip(*columns.values(), strict=True)
    if path.suffix.lower() not in GEOJSON:
        write_csv(path, list(columns), rows)
    elif "lon" in columns:
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        write_geojson(path, (((r.pop("lon"), r.pop("lat")), r) for r in records))
    else:
        raise ValueError(f"{path}: GeoJSON needs longitude and latitude, or a site with an origin")


def write_geojson(
    path: Path, points: Iterable[tuple[Sequence[float], Mapping[str, object]]]
) -> None:
    """Write (longitude and latitude, properties) pairs as points. NaN becomes null."""
    features = [
        {
            "type": "Feature",
            "geometry": _point(*place[:2]),
            "properties": {key: v if v == v else None for key, v in properties.items()},
        }
        for place, properties in points
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features}, indent=1)
    with atomic(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _point(lon: float, lat: float) -> dict[str, object] | None:
    if lon != lon or lat != lat:
        return None
    lon = lon - 360 if lon > 180 else lon
    return {"type": "Point", "coordinates": [round(float(lon), 8), round(float(lat), 8)]}
