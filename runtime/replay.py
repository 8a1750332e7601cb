"""Bringing an engine through a log, or through arrivals that have no ticks yet."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import inf
from pathlib import Path

from msgspec.structs import replace

from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Input, Notice, Tick
from fieldfix.runtime.log.reader import DAMAGE, read_log, segment_at
from fieldfix.runtime.store import Store

REBUILD_S = 120.0


def resume(log_dir: Path, store: Store) -> Engine:
    """The engine as the log left it; a blank one for an empty log."""
    engine = Engine(store, defer=True)
    for item in logged(engine, log_dir, inf) if log_dir.is_dir() else ():
        engine.apply(item)
    return engine


def logged(engine: Engine, path: Path, start: float | None = None) -> Iterator[Input]:
    """The inputs to apply, after restoring `engine` from the latest checkpoint up to `start`.

    If that cannot be read, as after an upgrade, the state is rebuilt from the readings of the
    minutes before it.
    """
    stale = True  # records may be missing, so the engine may differ from the one that ran live
    for number, record in enumerate(read_log(path, start)):
        if not isinstance(record, Checkpoint):
            # Settings open each segment, which is also how a log goes on after a gap.
            stale |= type(record) is Configure or (type(record) is Notice and record.kind == DAMAGE)
            yield record
        elif stale:
            try:
                engine.restore(record)
                stale = False
            except ValueError:
                if number == 0:
                    yield from _rebuilding(path, record.time)


def _rebuilding(path: Path, until: float) -> Iterator[Input]:
    since = until - REBUILD_S
    segment = (path.is_dir() and segment_at(path, until)) or path
    for record in takewhile(lambda record: record.time <= until, read_log(segment)):
        if isinstance(record, Configure):
            yield replace(record, time=min(since, record.time))
    for record in takewhile(lambda record: record.time < until, read_log(path, since)):
        if isinstance(record, Arrival | Tick):
            yield record


def ticked(engine: Engine, arrivals: Iterable[Arrival]) -> Iterator[Input]:
    """The arrivals, and each tick as it falls due. Apply each before asking for the next."""
    for arrival in arrivals:
        while (due := engine.due) is not None and due <= arrival.time:
            yield Tick(due)
        yield arrival
    while (engine.state.waiting or engine.state.sensors.dirty) and (due := engine.due) is not None:
        yield Tick(due)
