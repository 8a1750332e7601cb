"""One quantity's history, from any mix of tables, NetCDF, NumPy files and logs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fieldfix.drivers.files import netcdf
from fieldfix.drivers.files.series.arrays import read_npz
from fieldfix.drivers.files.series.base import History, Samples, Selection, index
from fieldfix.drivers.files.series.grids import read_grids
from fieldfix.drivers.files.series.merge import merge
from fieldfix.drivers.files.series.sentinels import drop_sentinels
from fieldfix.drivers.files.series.tables import read_series
from fieldfix.drivers.files.series.tabulate import tabulate
from fieldfix.runtime.batch.recordings import is_log
from fieldfix.runtime.inputs import Tick

if TYPE_CHECKING:
    from fieldfix.runtime.engine.sensors import Judged

log = logging.getLogger(__name__)

Progress = Callable[[float, str], None]

ARRAYS = (".npz", ".npy")
TABLES = (".csv", ".tsv")
FAULTY = ("wild", "stuck", "excluded")
NOWHERE = np.nan, np.nan


def expand(paths: Sequence[Path]) -> list[Path]:
    """A folder that is no log stands for its NetCDF files, or else its tables or arrays."""
    files = []
    for path in paths:
        if not path.is_dir() or is_log(path):
            files.append(path)
            continue
        inside = sorted(file for file in path.iterdir() if not file.name.startswith("."))
        kinds = netcdf.SUFFIXES, TABLES, ARRAYS
        groups = ([file for file in inside if file.suffix.lower() in kind] for kind in kinds)
        if not (group := next(filter(None, groups), None)):
            raise ValueError(f"{path} holds no NetCDF, CSV, NumPy or log files")
        files += group
    return list(dict.fromkeys(files))


def read_history(
    paths: Sequence[Path],
    selection: Selection,
    step: float | None = None,
    progress: Progress = lambda share, text: None,
) -> History:
    """With `step`, the values in tables and logs are averaged over that many seconds.

    The box applies to grids alone, since stations may yet get their positions from elsewhere.
    """
    files = expand(paths)
    samples: list[Samples] = []

    def parts() -> Iterator[tuple[object, History]]:
        for number, path in enumerate(files):
            progress(number / len(files), f"Reading {path.name}")
            for part in _read(path, selection, progress):
                if isinstance(part, History):
                    yield path, _during(part, selection, path)
                elif len((part := part.take(selection.during(part.times))).times):
                    samples.append(part)
        if samples:
            yield files[-1], tabulate(samples, step)

    history = merge(parts())
    if history is None or np.isnan(np.fmax.reduce(history.values, axis=None)):
        chosen = selection.box or selection.has_period
        raise ValueError(f"{paths[0]}: holds no values{' in that box or period' * bool(chosen)}")
    if step and not samples:
        raise ValueError("--every is for logs, and for tables with a row for each reading")
    return history


def _read(path: Path, selection: Selection, progress: Progress) -> Iterator[History | Samples]:
    if is_log(path):
        yield _read_log(path, selection, progress)
    elif path.suffix.lower() in netcdf.SUFFIXES:
        yield from read_grids(path, selection)
    elif path.suffix.lower() in ARRAYS:
        yield read_npz(path, selection)
    else:
        yield read_series(path, selection)


def _during(part: History, selection: Selection, path: Path) -> History:
    if not selection.has_period:
        return part
    if part.times is None:
        raise ValueError(f"{path}: has no times to choose by")
    return part.take(selection.during(part.times), np.ones(part.values.shape[1], bool))


def _read_log(path: Path, selection: Selection, progress: Progress) -> Samples:
    """Run the log through the engine, which places each value and knows the faulty ones."""
    from fieldfix.runtime.recording import Recording

    recording = Recording(path)
    engine, span = recording.engine(), recording.end - recording.start or 1.0
    by_quantity: dict[str, list[Judged]] = defaultdict(list)
    for item in recording.inputs(engine):
        engine.apply(item)
        progress((item.time - recording.start) / span, "Replaying the log")
        for row in engine.judged if isinstance(item, Tick) else ():
            # With no anchors, solved positions are relative, and say nothing of the field's frame.
            adrift = (
                row.place and row.place.basis == "solved" and not engine.state.positions.anchored
            )
            by_quantity[row.quantity].append(row._replace(place=None) if adrift else row)
    quantity = selection.choose(path, {name: name for name in by_quantity})
    unit = by_quantity[quantity][-1].unit
    rows = [row for row in by_quantity[quantity] if row.unit == unit and row.flag not in FAULTY]
    names, nodes = index([row.node for row in rows])
    values = np.array([row.value for row in rows], np.float32)
    drop_sentinels(values, path, selection.missing)
    places = [row.place.position if row.place else None for row in rows]
    return Samples(
        times=np.array([row.date or row.time for row in rows]),
        nodes=nodes,
        names=names,
        values=values,
        places=np.reshape([place[:2] if place else NOWHERE for place in places], (-1, 2)),
        geographic=engine.survey.frame.geographic,
        quantity=quantity,
        unit=unit or None,
    )
