"""What a transport asks of a decoder."""

from typing import TypeVar

from msgspec import Struct

from fieldfix.drivers.decoders.redaction import rejected
from fieldfix.drivers.readings import Reading, Rejected, Value

MAX_LINE = 2**16  # bytes in a line or frame of a serial stream
MAX_MESSAGE = 2**20  # bytes in an MQTT message
MAX_RECORDS = 30_000  # lines, or items of an array, in one message

Decoded = list[Reading | Rejected]
Item = TypeVar("Item")


def few_enough(records: list[Item]) -> list[Item]:
    if len(records) > MAX_RECORDS:
        raise ValueError(f"a message holds over {MAX_RECORDS} records")
    return records


class Decoder:
    """Turns one connection's bytes into readings. It never raises, and its buffers are bounded.

    Each reconnect gets a new decoder, so handshakes run again and no partial line survives.
    Banners, prompts and echoes that are normal for the device give neither reading nor rejection.
    """

    class Options(Struct, forbid_unknown_fields=True, frozen=True):
        """A source's `[sources.options]` table."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def feed(self, data: bytes) -> Decoded:
        """Take the next bytes of a serial stream, split anywhere."""
        return [Rejected("this format is read from MQTT only")]

    def message(self, topic: str, payload: bytes) -> Decoded:
        """Take one whole MQTT message."""
        if len(payload) > MAX_MESSAGE:
            return [self.reject(f"a message is over {MAX_MESSAGE} bytes", payload)]
        try:
            return self.unpack(topic, payload)
        except ValueError as error:
            return [self.reject(error, payload)]

    def poll(self, now: float) -> bytes:
        """What to write to the device, if anything. `now` is monotonic seconds.

        A serial transport calls this on opening, after every read, and at least every 0.2 s.
        """
        return b""

    def hear(self, value: Value) -> None:
        """Take note of a sensor value from any source. Any thread may call this."""

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        """Each format's part of `message`. It may raise ValueError."""
        raise NotImplementedError

    def reject(self, cause: str | ValueError, data: bytes) -> Rejected:
        return rejected(str(cause), data)
