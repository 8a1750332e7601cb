"""A pass through a whole recording, in slices, for the timeline's marks, the plots and seeking."""

from bisect import bisect_right
from operator import attrgetter
from time import monotonic

from fieldfix.runtime.engine.series import Recorder
from fieldfix.runtime.inputs import Checkpoint, Tick
from fieldfix.runtime.recording import Recording
from fieldfix.runtime.updates import Event, Marks

BINS = 500
MAX_EVENTS = 5_000
SERIES_ROWS = 3_000_000
CHECKPOINT_BYTES = 200 * 2**20


class Scan:
    def __init__(self, recording: Recording) -> None:
        self.done = False
        self.engine = recording.engine(Recorder(SERIES_ROWS))
        self._recording = recording
        self._inputs = recording.inputs(self.engine)
        self._outliers = [0] * BINS
        self._events: list[Event] = []
        self._last_event = self._flagged = self._ticks = 0
        self._checkpoints: list[Checkpoint] = []  # a log as it ran has its own
        self._spacing = 100  # ticks

    def advance(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        for item in self._inputs:
            if item.time > self._recording.end:  # a running gateway's log goes on growing
                break
            self.engine.apply(item)
            if isinstance(item, Tick):
                self._mark()
                if monotonic() > deadline:
                    return
        self._mark()
        self.done = True

    def marks(self) -> Marks:
        scanned = self._recording.end if self.done else max(self.engine.time, self._recording.start)
        return Marks(scanned, list(self._outliers), list(self._events))

    def checkpoint(self, time: float) -> Checkpoint | None:
        """The latest one at or before `time`."""
        count = bisect_right(self._checkpoints, time, key=attrgetter("time"))
        return self._checkpoints[count - 1] if count else None

    def _mark(self) -> None:
        engine, start, end = self.engine, self._recording.start, self._recording.end
        share = (max(engine.time, start) - start) / (end - start or 1)
        self._outliers[min(int(share * BINS), BINS - 1)] += engine.recorder.flagged - self._flagged
        self._flagged = engine.recorder.flagged
        events = engine.state.journal.events
        if events and events[-1].id != self._last_event:
            self._events += [event for event in events if event.id > self._last_event]
            self._last_event = events[-1].id
            if len(self._events) > MAX_EVENTS:
                kept = enumerate(self._events)
                self._events = [e for n, e in kept if n % 2 or e.level == "alarm"][-MAX_EVENTS:]
        self._ticks += 1
        if (
            self._recording.settings
            and self._ticks % self._spacing == 0
            and not engine.state.waiting
        ):
            self._checkpoints.append(engine.checkpoint())
            if sum(len(each.state) for each in self._checkpoints) > CHECKPOINT_BYTES:
                self._checkpoints, self._spacing = self._checkpoints[1::2], 2 * self._spacing
