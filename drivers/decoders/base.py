"""What a transport asks of a decoder."""

from typing import Protocol

from fieldfix.drivers.readings import Reading, Rejected

Decoded = list[Reading | Rejected]


class Decoder(Protocol):
    """Turns one connection's bytes into readings. It never raises, and its buffers are bounded.

    Each reconnect gets a new decoder, so handshakes run again and no partial line survives.
    """

    def feed(self, data: bytes) -> Decoded:
        """Take the next bytes of a serial stream, split anywhere."""

    def message(self, topic: str, payload: bytes) -> Decoded:
        """Take one whole MQTT message."""

    def poll(self, now: float) -> bytes:
        """What to write to the device, if anything. `now` is monotonic seconds.

        A serial transport calls this after every read, and at least five times a second.
        """
