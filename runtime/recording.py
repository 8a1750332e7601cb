"""A log or a CSV file, with the settings to solve it by, as inputs for an engine."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby, islice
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
from fieldfix.runtime.inputs import Arrival, Configure, Input, Notice
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.log.reader import log_span, read_backward, read_log
from fieldfix.runtime.replay import logged, ticked
from fieldfix.runtime.site import load_site
from fieldfix.runtime.store import Store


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
            if self._rows and self._rows[0].readings[0].time is None:
                doubt = f"{self.path.name} has no column named time, so it is taken as one moment"
                engine.apply(Notice(self.start, "alarm", "file", doubt))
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
