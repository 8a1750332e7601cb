"""What a replay writes: positions, sensor values and fields. Each writer is called after a tick."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.fields import Layer, write_fields
from fieldfix.drivers.files.output import csv_rows
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.engine.mapping import Mapper
from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.log.reader import DAMAGE
from fieldfix.runtime.view import field_sites, lonlats
from fieldfix.solvers.arrays import Floats

LISTED = 20  # nodes that a summary names

Writer = Callable[[Engine], None]
Cells = list[float | None]


@contextmanager
def positions_file(path: Path, heights: bool) -> Iterator[Writer]:
    """A row for a moving node whenever it has been heard, or its status has changed."""
    axes = ["x", "y", "z"][: 2 + heights]
    written: dict[str, tuple[float | None, str]] = {}

    def write(engine: Engine) -> None:
        members, changed = engine.state.roster.members, {}
        for name, place in engine.state.positions.places.items():
            if place.moves and (place.position or name in written):
                mark = members[name].heard, place.status
                if mark != written.get(name):
                    changed[name], written[name] = place, mark
                if not place.position:
                    del written[name]
        time, on_earth = round(engine.time, 6), lonlats(changed, engine)
        add(
            [
                *(time, name, *_metres(place, engine)[: len(axes)]),
                *(place.accuracy and round(place.accuracy, 5), place.status),
                *_degrees(on_earth.get(name)),
            ]
            for name, place in changed.items()
        )

    with csv_rows(path, ["time", "node", *axes, "accuracy", "status", "lon", "lat"]) as add:
        yield write


@contextmanager
def values_file(path: Path) -> Iterator[Writer]:
    """Each sensor value, what the other sensors make of it, and where it was measured."""

    def write(engine: Engine) -> None:
        rows = sorted(engine.judged, key=lambda row: row.time)
        on_earth = lonlats({n: row.place for n, row in enumerate(rows) if row.place}, engine)
        add(
            [
                *(round(row.time, 6), row.node, row.quantity, row.value, row.unit),
                *(row.expected, row.flag, *_metres(row.place, engine)[:2]),
                *_degrees(on_earth.get(number)),
            ]
            for number, row in enumerate(rows)
        )

    columns = ["time", "node", "quantity", "value", "unit", "expected", "flag"]
    with csv_rows(path, [*columns, "x", "y", "lon", "lat"]) as add:
        yield write


@contextmanager
def fields_file(path: Path, interval: float) -> Iterator[Writer]:
    """A frame whenever there are new values, at most once in `interval` seconds.

    It bears the time of its newest value. A field's sites can change on the way, so frames wait on
    disk and go onto the last ones.
    """
    frames: list[tuple[float, dict[str, Layer]]] = []
    layers: dict[str, Layer] = {}
    reasons: dict[str, str] = {}  # why each field last had no map
    output = write_fields(path, layers)  # refuses a wrong name now; reads the layers when entered

    def write(engine: Engine) -> None:
        times = (row.time for row in engine.judged if row.quantity in engine.mappers)
        time, last = max(times, default=-inf), frames[-1][0] if frames else -inf
        if time <= last or time < last + interval:
            return
        frame = {}
        for name, mapper in engine.mappers.items():
            if estimate := mapper.estimate:
                frame[name] = layers[name] = _layer(mapper, engine, layers.get(name))
                np.save(spool, np.array([estimate.values, estimate.std], np.float32))
            else:
                reasons[name] = mapper.state.reason
        if frame:
            frames.append((time, frame))

    with tempfile.TemporaryFile(dir=path.parent) as spool:
        yield write
        if not frames:
            why = "; ".join(f"{name} never had a map: {text}" for name, text in reasons.items())
            why = why or "no field under [fields] got a value"
            raise ValueError(f"{path} is not written: {why}")
        spool.seek(0)
        with output as store:
            for time, frame in frames:
                maps = {name: _moved(np.load(spool), frame[name], layers[name]) for name in frame}
                store(time, {name: (values, std) for name, (values, std) in maps.items()})


def summary(engine: Engine) -> Iterator[str]:
    """What a user should know about the results, as the replay ends. Causes come first."""
    state, survey = engine.state, engine.survey
    positions, members = state.positions, state.roster.members
    yield from survey.warnings
    if unheard := [name for name in survey.anchors if members[name].heard is None]:
        yield f"anchors never heard: {', '.join(unheard[:LISTED])}"
        if len(unheard) == len(survey.anchors) and (
            others := sorted(members.keys() - survey.names)
        ):
            yield f"ids must match exactly, and the readings use: {', '.join(others[:LISTED])}"
    if positions.indexed and not positions.anchored:
        yield "there are no anchors, so the positions are only relative to each other"
    moving = {name: place for name, place in positions.places.items() if place.moves}
    unplaced = {name: place.reason for name, place in moving.items() if not place.position}
    if moving:
        yield f"{len(moving) - len(unplaced)} of {len(moving)} moving nodes end with a position"
    yield from (f"{name}: {reason}" for name, reason in list(unplaced.items())[:LISTED])
    for quantity, field in state.maps.items():
        if not field.sample:
            yield f"{quantity} ends with no map: {field.reason}"
    yield f"{engine.recorder.flagged} readings were flagged"
    if (positions.scale, positions.offset) != (1, 0):
        yield f"learned: range = {positions.scale:.4f} x distance {positions.offset:+.3f} m"
    yield from (
        f"{count} readings moved nothing: {why}" for why, count in state.journal.ignored.items()
    )
    for event in state.journal.events:
        if event.level == "alarm" or event.kind == DAMAGE:
            yield event.text


def _layer(mapper: Mapper, engine: Engine, old: Layer | None) -> Layer:
    """The `old` one itself, unless the sites or the unit have changed."""
    sites, unit = field_sites(mapper, engine), engine.unit(mapper.quantity) or None
    if old and old.unit == unit and old.coords is not None and np.array_equal(old.coords, sites):
        return old
    return Layer(sites, engine.survey.frame.geographic, unit)


def _moved(maps: Floats, old: Layer, new: Layer) -> Floats:
    """Values and stds at the nearest old site; NaN beyond the old sites, or in another unit."""
    if old is new:
        return maps
    from scipy.spatial import KDTree

    tree = KDTree(old.coords)
    apart, nearest = tree.query(new.coords)
    spacing = np.median(tree.query(old.coords, 2)[0][:, 1])
    return np.where((apart <= spacing) & (old.unit == new.unit), maps[:, nearest], np.nan)


def _metres(place: Place | None, engine: Engine) -> Cells:
    """x, y and z, as far as they are known. A geographic site has only z."""
    cells: Cells = [round(value, 5) for value in (place and place.position) or ()]
    if engine.survey.frame.geographic:
        cells[:2] = None, None
    return [*cells, None, None, None]


def _degrees(lonlat: tuple[float, float] | None) -> Cells:
    return [round(value, 9) for value in lonlat] if lonlat else [None, None]
