"""The one door to the log and the engine, which puts all inputs in a single order.

Sources log from their own threads, so a busy solver never holds up the log. The engine's thread
then takes the same inputs, in the same order, from a queue.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from threading import Condition, Event, RLock
from time import monotonic

from fieldfix.runtime.gateway.memory import Memory
from fieldfix.runtime.gateway.notices import Notices
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Input
from fieldfix.runtime.log.segment import Record
from fieldfix.runtime.log.upkeep import MB, require_space, retain, sync_folder
from fieldfix.runtime.log.writer import SEGMENT_BYTES, SegmentWriter, next_segment
from fieldfix.runtime.updates import SourceState

SYNC_AFTER = 0.6  # seconds; later than a broker's sources sync, so that they share one
RETRY = 2.0  # seconds between attempts to write to a disk that failed
MAX_UNSOLVED = 25_000  # readings of one source that wait for the engine; more are skipped
MAX_WAITING = 100_000  # skipped ones included; at this the source has to wait


class Recorder:
    """Any thread may use it. The log opens at the first `checkpoint`, once the site has loaded."""

    def __init__(
        self, folder: Path, keep_mb: float | None, notices: Notices, wake: Callable[[], None]
    ) -> None:
        self.folder, self._keep_mb, self._notices, self._wake = folder, keep_mb, notices, wake
        self._segment_bytes = int(min(SEGMENT_BYTES, (keep_mb or math.inf) * MB / 4))
        self._lock = Condition()
        self._disk = RLock()  # held through a sync, and taken before _lock
        self._segment: SegmentWriter | None = None
        self._full_at = 0  # bytes
        self._failed_at: float | None = None
        self._dirty_since: float | None = None
        self._time = -math.inf
        self._queue: list[Input] = []
        self._early: list[Input] | None = []  # recorded before the log opened
        self._waiting: Counter[str] = Counter()
        self._books: dict[str, SourceState] = {}
        self.memory = Memory(folder)
        self.outages = 0  # rises when the log fails, comes back or closes
        self.overloaded = False  # whether the last `take` held skipped readings
        self._skipping = False

    @property
    def recording(self) -> bool:
        with self._lock:
            return self._failed_at is None

    @property
    def needs_segment(self) -> bool:
        with self._lock:
            if self._segment:
                return self._segment.is_full(self._full_at)
            return self._failed_at is None or monotonic() - self._failed_at >= RETRY

    def books(self, source: str) -> SourceState:
        """A copy of the source's counts, which balance."""
        with self._lock:
            return copy(self._books_of(source))

    def record(self, item: Input) -> None:
        """Log it and queue it for the engine. Its time is raised to follow all before it."""
        with self._lock:
            item.time = self._time = max(item.time, math.nextafter(self._time, math.inf))
            self._write(item)
            if self._early is not None:
                self._early.append(item)
            self._queue.append(item)
            if len(self._queue) == 1:
                self._wake()

    def admit(
        self, source: str, arrivals: list[Arrival], rejected: int = 0, dropped: int = 0
    ) -> None:
        """Enter what a source has read in its books, and record all but the duplicates."""
        with self._lock:
            self._lock.wait_for(lambda: self._waiting[source] < MAX_WAITING)
            books = self._books_of(source)
            books.received += rejected + dropped
            books.rejected += rejected
            books.dropped += dropped
            behind = self._waiting[source] >= MAX_UNSOLVED
            for arrival in arrivals:
                received = len(arrival.readings)
                arrival.readings = self.memory.fresh(arrival)
                count = len(arrival.readings)
                books.received += received
                books.duplicate += received - count
                if self._segment:
                    books.queued += count
                else:
                    books.dropped += count
                if count and behind and not arrival.skipped:
                    arrival.skipped, self._skipping = "overload", True
                if count:
                    self._waiting[source] += count
                    self.record(arrival)

    def take(self) -> list[Input]:
        """The inputs that the engine has yet to apply."""
        with self._lock:
            inputs, self._queue = self._queue, []
            self.overloaded, self._skipping = self._skipping, False
            self._waiting.clear()
            self._lock.notify_all()
        return inputs

    def flush(self) -> None:
        """Let readers of the log see everything recorded so far."""
        with self._lock, self._surviving():
            if self._segment:
                self._segment.flush()

    def sync(self) -> None:
        """Make everything recorded so far safe, or count an outage. Recording goes on meanwhile."""
        with self._disk, self._surviving():
            with self._lock:
                segment = self._segment
                if not segment or self._dirty_since is None:
                    return
                self._dirty_since = None
                synced = [(books, books.queued) for books in self._books.values()]
                segment.flush()
            segment.sync()
            with self._lock:
                if segment is self._segment:
                    for books, count in synced:
                        books.queued -= count
                        books.logged += count
            require_space(self.folder)

    def keep_syncing(self, halt: Event) -> None:
        """The body of a thread that bounds how long any input stays unsynced."""
        while True:
            since = self._dirty_since
            left = SYNC_AFTER if since is None else since + SYNC_AFTER - monotonic()
            if left <= 0:
                self.sync()
            elif halt.wait(left):
                return

    def checkpoint(self, capture: Callable[[], tuple[Configure, Checkpoint]]) -> None:
        """Log the engine's state, in a new segment if one is needed.

        Sources are held up while `capture` applies the queue's last inputs and gives that state.
        """
        if self.needs_segment:
            with self._disk, self._lock, self._surviving():
                configuration, checkpoint = capture()
                self._finish_segment()
                early, self._early = self._early or [], None
                self._open(early if configuration in early else [*early, configuration], checkpoint)
            self._retain()
        else:
            with self._lock:
                for record in self._with_reminders(capture()[1]):
                    self._write(record)

    def close(self) -> None:
        with self._disk, self._lock:
            self._finish_segment()
            self.outages += 1

    def _finish_segment(self) -> None:
        self.sync()
        with self._surviving():
            if self._segment:
                self._segment.close()
                self._segment = None

    def _books_of(self, source: str) -> SourceState:
        if source not in self._books:
            self._books[source] = SourceState(name=source, connected=False)
        return self._books[source]

    def _open(self, opening: list[Input], checkpoint: Checkpoint) -> None:
        recovering = self._failed_at is not None
        require_space(self.folder, reserves=2 if recovering else 1)
        segment = SegmentWriter(next_segment(self.folder))
        try:
            if recovering:
                segment.flush()  # fails at once if the disk still does
                self.memory = Memory(self.folder)  # what went unrecorded may come again
            for record in opening + self._with_reminders(checkpoint):
                segment.write(record)
            segment.flush()
            segment.sync()
            sync_folder(self.folder)
        except OSError:
            segment.abandon()
            segment.path.unlink()
            raise
        self._segment, self._failed_at = segment, None
        self._full_at = segment.size + self._segment_bytes
        if recovering:
            self.outages += 1
            self._notices.post("info", "log", "the log is being written again, after a gap")

    def _with_reminders(self, checkpoint: Checkpoint) -> list[Record]:
        return [checkpoint, *self.memory.reminders(checkpoint.time)]

    def _write(self, record: Record) -> None:
        if self._segment:
            self._dirty_since = self._dirty_since or monotonic()
            try:
                self._segment.write(record)
            except OSError as error:
                self._fail(error)

    def _retain(self) -> None:
        try:
            if self._keep_mb:
                retain(self.folder, self._keep_mb)
        except OSError as error:
            text = f"old segments cannot be deleted: {error.strerror}"
            self._notices.post("warning", "log", text, "retention")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        with self._lock:
            if self._segment:
                self._segment.abandon()
            if self._failed_at is None:
                self.outages += 1
                text = f"the log cannot be written: {error.strerror}; solving goes on, unrecorded"
                self._notices.post("alarm", "log", text)
            self._segment, self._failed_at, self._dirty_since = None, monotonic(), None
            for books in self._books.values():
                books.dropped += books.queued
                books.queued = 0
