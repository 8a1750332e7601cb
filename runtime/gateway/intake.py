"""One source's way from bytes to the log."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from threading import Event
from time import monotonic

from fieldfix.drivers.decoders import make_decoder
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.readings import Reading, Rejected, Value
from fieldfix.drivers.transports.base import Packet, Stale, Transport
from fieldfix.drivers.transports.mqtt import MqttTransport
from fieldfix.runtime.engine.engine import LATE_S
from fieldfix.runtime.gateway import batches
from fieldfix.runtime.gateway.connection import POLL, Connection
from fieldfix.runtime.gateway.notices import Notices
from fieldfix.runtime.gateway.recorder import Recorder
from fieldfix.runtime.gateway.wiring import Wiring
from fieldfix.runtime.inputs import Arrival
from fieldfix.runtime.updates import SourceState

MAX_RATE = 100_000  # readings a second; a faster source is made to wait
MAX_ARRIVAL = 1000  # readings in one record
GATHER = 0.004  # seconds after a small read, so that a steady trickle shares records
SMALL_READ = 20  # readings
SILENCE = 60.0  # seconds for a serial port with no timeout; doubled each time it runs out
USUAL_QUEUE = 1000  # messages that Mosquitto keeps for an absent client, by default


class Intake(Connection):
    """`on_sound_speed` shares a measured speed of sound with every source's decoder."""

    def __init__(
        self,
        wiring: Wiring,
        recorder: Recorder,
        notices: Notices,
        now: Callable[[], float],
        on_sound_speed: Callable[[Value], None],
    ) -> None:
        super().__init__(wiring.name, notices)
        self._wiring, self._settings = wiring, wiring.settings
        self._recorder, self._now, self._on_sound_speed = recorder, now, on_sound_speed
        self._decoder = make_decoder(self._settings.format, self._settings.options)
        self._sound_speed: Value | None = None
        self._silence = self._settings.timeout or (SILENCE if self._settings.serial else None)
        self._outages = recorder.outages
        self._rejects: deque[Rejected] = deque(maxlen=5)
        self._heard: float | None = None
        self._counts: deque[tuple[float, int]] = deque(maxlen=5)
        self._rate = 0.0
        self._allowed_at = -math.inf
        self._backlog = 0

    def hear(self, sound_speed: Value) -> None:
        """The speed that the decoder follows is kept, for the one made at a reconnection."""
        if sound_speed.node == self._settings.options.get("sound_speed_from"):
            self._sound_speed = sound_speed
        self._decoder.hear(sound_speed)

    def measure_rate(self) -> None:
        """Call it about once a second."""
        books, now = self._recorder.books(self.name), monotonic()
        self._counts.append((now, books.received - books.rejected))
        (began, first), (_, last) = self._counts[0], self._counts[-1]
        self._rate = (last - first) / max(now - began, 1.0)

    def state(self) -> SourceState:
        state, now = self._recorder.books(self.name), monotonic()
        state.connected, state.detail, state.rate = self.connected, self.detail, self._rate
        state.age = None if self._heard is None else max(now - self._heard, 0.0)
        state.recent_rejects = list(self._rejects.copy())
        return state

    def open(self) -> Transport:
        """While the log is down nothing may be acknowledged, so the broker would stop sending.

        Then the session is left to queue at the broker, and solving lives on a plain subscription.
        """
        self._decoder = make_decoder(self._settings.format, self._settings.options)
        if self._sound_speed:
            self._decoder.hear(self._sound_speed)
        self._outages = self._recorder.outages
        if self._wiring.listen and not self._recorder.recording:
            return self._wiring.listen()
        return self._wiring.connect()

    def serve(self, transport: Transport, halt: Event) -> None:
        quiet_since, self._backlog = monotonic(), 0
        while not halt.is_set() and self._session_holds():
            if prompt := self._decoder.poll(monotonic()):
                transport.write(prompt)
            pause = 0.0
            if packets := transport.read(POLL):
                quiet_since = self._heard = monotonic()
                self.report("")
                self._watch_backlog(packets)
                pause = self._pause_after(self._take(packets, transport))
            elif self._silence and monotonic() - quiet_since > self._silence:
                self.report(f"silent for over {self._silence:g} s")
                if self._settings.serial:  # opening it again may revive a hung device
                    self._silence = self._settings.timeout or 2 * self._silence
                    return
            if transport.wants_acknowledgement():
                self._acknowledge(transport)
            if pause:
                halt.wait(pause)
        self._acknowledge(transport)

    def _pause_after(self, count: int) -> float:
        """Seconds to wait after so many readings. A second's worth may come in one burst."""
        now = monotonic()
        self._allowed_at = max(self._allowed_at, now - 1) + count / MAX_RATE
        if self._allowed_at <= now:
            return GATHER if count < SMALL_READ else 0.0
        text = f"{self.name}: slowed to the limit of {MAX_RATE:,} readings a second"
        self._notices.post("warning", "overload", text, self.name)
        return self._allowed_at - now

    def _watch_backlog(self, packets: list[Packet]) -> None:
        """A broker with a full queue drops messages, and tells no client."""
        before = self._backlog
        self._backlog += sum(packet.stale == "backlog" for packet in packets)
        if before < USUAL_QUEUE <= self._backlog:
            text = (
                f"{self.name}: {USUAL_QUEUE:,} or more messages waited at the broker;"
                " any past its queue limit (max_queued_messages) were lost there"
            )
            self._notices.post("warning", "source", text, f"backlog of {self.name}")

    def _session_holds(self) -> bool:
        return not self._wiring.listen or self._outages == self._recorder.outages

    def _acknowledge(self, transport: Transport) -> None:
        self._recorder.sync()
        if self._session_holds():
            transport.acknowledge()

    def _take(self, packets: list[Packet], transport: Transport) -> int:
        """Log the packets' readings, and give the count of all that they held."""
        now, utc = self._now(), time.time()
        groups: defaultdict[Stale | None, list[Reading]] = defaultdict(list)
        rejects: list[Rejected] = []
        count = 0
        for packet in packets:
            if packet.data.startswith(batches.PREFIX) and isinstance(transport, MqttTransport):
                count += self._take_relayed(packet, transport)
                continue
            for item in self._decode(packet):
                count += 1
                if isinstance(item, Rejected):
                    rejects.append(item)
                elif packet.stale == "backlog" and _still_counts(item, utc):
                    groups[None].append(item)
                else:
                    groups[packet.stale].append(item)
        arrivals = [
            Arrival(now, utc, self.name, readings[at : at + MAX_ARRIVAL], skipped)
            for skipped, readings in groups.items()
            for at in range(0, len(readings), MAX_ARRIVAL)
        ]
        self._admit(arrivals, rejects)
        return count

    def _decode(self, packet: Packet) -> Decoded:
        try:
            if packet.topic is None:
                return self._decoder.feed(packet.data)
            return self._decoder.message(packet.topic, packet.data)
        except Exception as error:  # noqa: BLE001 (or the broker would send it again for ever)
            return [Rejected(f"internal error in the decoder: {type(error).__name__}")]

    def _take_relayed(self, packet: Packet, transport: MqttTransport) -> int:
        marks = self._recorder.memory.marks
        try:
            batch = batches.read_batch(packet.data, marks)
        except ValueError as error:
            self._admit([], [self._decoder.reject(error, packet.data)])
            return 1
        count = sum(len(arrival.readings) for arrival in batch.arrivals)
        if batch.after > marks.get(batch.relay, 0.0):
            self._recorder.admit(self.name, [], dropped=count)  # the relay will send it again
        else:
            self._admit(*batches.unpack(batch, self._now(), time.time()))
        transport.publish(*batches.receipt(batch, marks.get(batch.relay, 0.0)))
        return count

    def _admit(self, arrivals: list[Arrival], rejects: list[Rejected]) -> None:
        self._rejects.extend(rejects)
        self._recorder.admit(self.name, arrivals, len(rejects))
        for arrival in arrivals:
            for reading in () if arrival.skipped else arrival.readings:
                if isinstance(reading, Value) and reading.quantity == "sound_speed":
                    self._on_sound_speed(reading)


def _still_counts(queued: Reading, utc: float) -> bool:
    """An old sensor value counts at its own time, but an old range would show as a fresh fix."""
    if queued.time is None:
        return False
    return isinstance(queued, Value) or abs(utc - queued.time) < LATE_S
