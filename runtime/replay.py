"""Logs and CSV files as inputs for the engine."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, takewhile
from math import inf
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from fieldfix.drivers.files.readings import read_readings
from fieldfix.drivers.files.times import DATED_FROM
from fieldfix.runtime.batch.anchors import with_anchors
from fieldfix.runtime.batch.recordings import is_log
from fieldfix.runtime.engine import EPOCH_S, Engine
from fieldfix.runtime.engine.series import Recorder
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Input, Notice, Tick
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.log.reader import DAMAGE, log_span, read_backward, read_log, segment_at
from fieldfix.runtime.site import load_site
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


class Recording:
    """A log as it ran live; or a CSV file, or a log with other settings, solved afresh."""

    def __init__(self, path: Path, site: Path | None = None, anchors: Path | None = None) -> None:
        self.path = path
        self._rows = None if path.is_dir() or is_log(path) else _csv(path)
        self.settings: Configure | None = None  # in place of those that were logged
        if self._rows:
            self.store = Store()
            self.start, self.end = self._rows[0].time, self._rows[-1].time + EPOCH_S
            self.settings = Configure(self.start, Layout())
        else:
            self.store = Store(path if path.is_dir() else path.parent)
            self.start, self.end = log_span(path)
        if site:
            layout = load_site(site).layout
            files = {name: self.store.borrow(site.parent / name) for name in layout.paths}
            self.settings = Configure(self.start, layout, files)
        if anchors:
            base = self.settings or self._last_settings()
            self.settings = replace(base, layout=with_anchors(base.layout, anchors))

    def engine(self, recorder: Recorder | None = None) -> Engine:
        """Raises ValueError if the settings that were given cannot work."""
        engine = Engine(self.store, defer=self.settings is None, recorder=recorder)
        if self.settings:
            engine.apply(self.settings)
            if faults := engine.faults:
                raise ValueError(faults[0])
        return engine

    def inputs(self, engine: Engine, start: float | None = None) -> Iterator[Input]:
        """From the beginning, or from `start`.

        A log as it ran restores the engine itself. Otherwise the engine must already be as it
        was just after its tick at `start`.
        """
        if self.settings is None:
            return logged(engine, self.path, start)
        since = -inf if start is None else start
        if self._rows:
            first = bisect_left(self._rows, since, key=attrgetter("time"))
            return ticked(engine, islice(self._rows, first, None))
        arrivals = (
            replace(record, skipped=None) if record.skipped == "overload" else record
            for record in read_log(self.path, start)
            if isinstance(record, Arrival) and record.time >= since
        )
        return ticked(engine, arrivals)

    def _last_settings(self) -> Configure:
        found = (record for record in read_backward(self.path) if isinstance(record, Configure))
        return replace(next(found, Configure(0.0, Layout())), time=self.start, change="load")


def _csv(path: Path) -> list[Arrival]:
    """In time order. A file with no times is one moment."""
    readings = sorted(read_readings(path), key=lambda reading: reading.time or 0.0)
    moments = groupby(readings, lambda reading: reading.time or 0.0)
    arrivals = [Arrival(t, t if t > DATED_FROM else None, "", list(some)) for t, some in moments]
    if max(-arrivals[0].time, arrivals[-1].time) > 1e12:
        raise ValueError(f"{path}: its times are too large to be seconds")
    return arrivals
