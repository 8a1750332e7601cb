"""Finding out what is on a serial port or a broker."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from serial.tools.list_ports import comports

from fieldfix.drivers.decoders.base import Decoded, Decoder
from fieldfix.drivers.decoders.guess import Guess, guess_message, guess_stream
from fieldfix.drivers.decoders.sentences import sentence
from fieldfix.drivers.transports.base import Transport
from fieldfix.drivers.transports.serial_port import SerialTransport

BAUDS = (115200, 9600, 4800, 19200, 921600, 38400, 57600)
BY_ID = Path("/dev/serial/by-id")
LISTEN = 2.0  # seconds at each speed
ANSWER = 1.2  # seconds for a probe's reply
POLL = 0.1
SAMPLE = 2**15  # bytes that are enough to judge by
KEPT = 1024  # bytes of a line that are kept for showing


class Probe(NamedTuple):
    """A question that changes no setting and puts no sound in the water."""

    format: str
    baud: int
    question: bytes
    answers: tuple[bytes, ...]


PROBES = (
    Probe("dwm1001", 115200, b"si\r", (b"dwm>", b"@\x01\x01")),
    Probe("dwm1001", 115200, b"\r\r", (b"dwm>",)),
    Probe("micromodem", 19200, sentence("CCCFQ,SRC"), (b"$CA",)),
    Probe("nm3", 9600, b"$?", (b"#A",)),
)


class Traffic(NamedTuple):
    """A line, frame or message, beside what it decodes to."""

    raw: bytes
    decoded: Decoded
    guess: Guess | None
    topic: str | None = None


def serial_ports() -> list[tuple[str, str]]:
    """Each port, by the name that survives a replug if it has one, and its description."""
    lasting = {str(link.resolve()): str(link) for link in BY_ID.glob("*")}
    return [
        (lasting.get(port.device, port.device), port.description) for port in sorted(comports())
    ]


class PortSniffer:
    """Tries `bauds` in turn. A `passive` one never writes to the port."""

    def __init__(self, port: str, bauds: Sequence[int], passive: bool) -> None:
        self._port, self._bauds, self._passive = port, bauds, passive
        self.baud = bauds[0]
        self._transport = SerialTransport(port, self.baud)
        self._heard = b""

    def close(self) -> None:
        self._transport.close()

    def identify(self, deadline: float) -> Guess | None:
        self._listen(LISTEN, deadline)
        if not (self._heard or self._passive) and (guess := self._probe(deadline)):
            return guess
        others = cycle([*self._bauds[1:], self._bauds[0]])
        while not (guess := guess_stream(self._heard)) and monotonic() < deadline:
            if not _is_text(self._heard):  # the wrong speed gives junk, never silence
                self._tune(next(others))
            self._listen(LISTEN, deadline)
        return guess

    def watch(self, guess: Guess | None, deadline: float) -> Iterator[Traffic]:
        """All that was heard at this speed, then what comes until the deadline."""
        decoder, raw = guess and guess.decoder(), b""
        for data in self._chunks(decoder, deadline):
            for piece in data.splitlines(keepends=True):
                raw = (raw + piece)[:KEPT]
                decoded = decoder.feed(piece) if decoder else []
                if decoded or piece.endswith((b"\r", b"\n")):
                    if raw.strip():
                        yield Traffic(raw.strip(b"\r\n"), decoded, guess)
                    raw = b""
        if raw.strip():
            yield Traffic(raw, [], guess)

    def _chunks(self, decoder: Decoder | None, deadline: float) -> Iterator[bytes]:
        yield self._heard
        while monotonic() < deadline:
            if decoder and (command := decoder.poll(monotonic())) and not self._passive:
                self._transport.write(command)
            yield self._read()

    def _probe(self, deadline: float) -> Guess | None:
        for probe in PROBES:
            if monotonic() < deadline:
                self._tune(probe.baud if probe.baud in self._bauds else self.baud)
                self._transport.write(probe.question)
                self._listen(ANSWER, deadline)
            if any(answer in self._heard for answer in probe.answers):
                return Guess(probe.format, {})
            if self._heard:
                return None
        self._tune(self._bauds[0])
        return None

    def _tune(self, baud: int) -> None:
        if baud != self.baud:  # opening a port again restarts some boards
            self._transport.close()
            self._transport = SerialTransport(self._port, baud)
            self.baud, self._heard = baud, b""

    def _listen(self, seconds: float, deadline: float) -> None:
        self._heard = self._heard[-SAMPLE // 2 :]
        end = min(monotonic() + seconds, deadline)
        while monotonic() < end and len(self._heard) < SAMPLE:
            self._heard += self._read()

    def _read(self) -> bytes:
        return b"".join(packet.data for packet in self._transport.read(POLL))


def watch_broker(transport: Transport, given: Guess | None, deadline: float) -> Iterator[Traffic]:
    """A broker may carry several formats, so each message is judged alone unless one is `given`."""
    decoders: dict[str, Decoder] = {}
    while monotonic() < deadline:
        for packet in transport.read(POLL):
            topic, decoded = packet.topic or "", []
            if guess := given or guess_message(topic, packet.data):
                if guess.format not in decoders:
                    decoders[guess.format] = guess.decoder()
                decoded = decoders[guess.format].message(topic, packet.data)
            yield Traffic(packet.data, decoded, guess, topic)


def _is_text(data: bytes) -> bool:
    odd = sum(byte > 126 or (byte < 32 and byte not in b"\r\n\t") for byte in data)
    return odd <= len(data) / 10
