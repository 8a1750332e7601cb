"""Relay mode: forwarding every logged reading to a gateway that solves."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from secrets import randbits
from threading import Event, Lock
from time import monotonic

from msgspec import json

from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.transports.base import Packet, Transport
from fieldfix.drivers.transports.broker import parse_address
from fieldfix.drivers.transports.mqtt import MqttTransport
from fieldfix.runtime.gateway.batches import RECEIPTS, Batch, Receipt
from fieldfix.runtime.gateway.connection import POLL, Connection
from fieldfix.runtime.gateway.notices import Notices
from fieldfix.runtime.gateway.recorder import Recorder
from fieldfix.runtime.inputs import Arrival
from fieldfix.runtime.log.reader import log_span, read_log
from fieldfix.runtime.site import Relay
from fieldfix.runtime.updates import SourceState

BATCH_BYTES = 2**16
RECENT = 10_000  # readings kept in memory; older ones are read from the log
HEARTBEAT = 1.0  # seconds between empty batches, which ask for the mark
PATIENCE = 3.0  # seconds to wait for the receipt of readings
GATHER = 0.02  # seconds between batches once it has caught up


class Forwarder(Connection):
    def __init__(
        self,
        settings: Relay,
        folder: Path,
        gateway_id: str,
        recorder: Recorder,
        notices: Notices,
        now: Callable[[], float],
    ) -> None:
        super().__init__(f"relay to {parse_address(settings.mqtt)}/{settings.topic}", notices)
        self._settings, self._folder, self._recorder, self._now = settings, folder, recorder, now
        self._relay = f"relay-{gateway_id[:12]}"
        self._first = self._number = randbits(48)  # tells its receipts from a twin's
        self._lock = Lock()
        self._news = Event()
        self._recent: deque[Arrival] = deque()
        self._recent_readings = 0
        self._horizon = now()  # `_recent` holds every arrival after this
        self._answered: float | None = None

    def offer(self, arrival: Arrival) -> None:
        """Take each arrival as it is logged, in order."""
        with self._lock:
            self._recent.append(arrival)
            self._recent_readings += len(arrival.readings)
            while self._recent_readings > RECENT:
                oldest = self._recent.popleft()
                self._recent_readings -= len(oldest.readings)
                self._horizon = oldest.time
        self._news.set()

    def state(self) -> SourceState:
        age = None if self._answered is None else monotonic() - self._answered
        return SourceState(name=self.name, connected=self.connected, detail=self.detail, age=age)

    def open(self) -> Transport:
        settings = self._settings
        return MqttTransport(settings.mqtt, settings, self._folder, RECEIPTS + self._relay)

    def serve(self, transport: Transport, halt: Event) -> None:
        assert isinstance(transport, MqttTransport)
        while not halt.is_set():
            mark = self._exchange(transport, 0.0, [], halt)
            if mark is None:
                self.report("no gateway answers; readings wait in the log")
            elif mark > self._now():
                self.report("the solver holds later readings from this relay; is the clock wrong?")
                halt.wait(HEARTBEAT)
            else:
                self.report("")
                self._forward(transport, mark, halt)
                halt.wait(GATHER)

    def _forward(self, transport: MqttTransport, mark: float, halt: Event) -> None:
        """Send all after `mark`, for as long as each receipt is the one expected."""
        while not halt.is_set():
            self._news.clear()
            for arrivals in _in_batches(self._logged_after(mark)):
                expected = arrivals[-1].time if arrivals else mark
                if self._exchange(transport, mark, arrivals, halt) != expected:
                    return
                mark = expected
            halt.wait(GATHER)
            self._news.wait(HEARTBEAT)

    def _exchange(
        self, transport: MqttTransport, after: float, arrivals: list[Arrival], halt: Event
    ) -> float | None:
        """Send a batch, and give the solver's mark if its receipt comes in time."""
        number = self._number = self._number + 1
        batch = Batch(
            relay=self._relay, number=number, sent=self._now(), after=after, arrivals=arrivals
        )
        transport.publish(self._settings.topic, json.encode(batch))
        deadline = monotonic() + (PATIENCE if arrivals else HEARTBEAT)
        while monotonic() < deadline and not halt.is_set():
            for receipt in filter(None, map(self._receipt, transport.read(POLL))):
                # On a slow line, a late answer to an empty batch will do for this one.
                if receipt.number == number or not arrivals:
                    self._answered = monotonic()
                    return receipt.mark
        return None

    def _receipt(self, packet: Packet) -> Receipt | None:
        try:
            receipt = json.decode(shallow(packet.data), type=Receipt)
        except ValueError:
            return None
        if self._first < receipt.number <= self._number:
            return receipt
        self._warn("another relay has a copy of this log folder; delete the file `id` in one")
        return None

    def _warn(self, text: str) -> None:
        self._notices.post("warning", "source", f"{self.name}: {text}", text)

    def _logged_after(self, mark: float) -> Iterator[Arrival]:
        def is_newer(arrival: Arrival) -> bool:
            return arrival.time > mark

        while True:
            with self._lock:
                horizon, newer = self._horizon, list(takewhile(is_newer, reversed(self._recent)))
            if mark >= horizon:
                yield from reversed(newer)
                return
            self._recorder.flush()
            if 0 < mark < log_span(self._recorder.folder)[0]:
                self._warn("segments were deleted that may not have been forwarded")
            for record in read_log(self._recorder.folder, mark):
                if isinstance(record, Arrival) and record.readings and is_newer(record):
                    mark = record.time
                    yield record
            mark = max(mark, horizon)


def _in_batches(arrivals: Iterator[Arrival]) -> Iterator[list[Arrival]]:
    """At least one, which may be empty."""
    batch: list[Arrival] = []
    size = 0
    for arrival in arrivals:
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(arrival)
        size += len(json.encode(arrival))
    yield batch
