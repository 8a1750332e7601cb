"""NM3 acoustic modem: one ping at a time, answered with a count of clock ticks."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from fieldfix.drivers.decoders.acoustic import AcousticDecoder
from fieldfix.drivers.decoders.base import Decoded, few_enough
from fieldfix.drivers.decoders.options import Name

Address = Annotated[int, Meta(ge=0, le=255)]
TICK = 31.25e-6  # seconds of one-way travel
DATA_STUB = b"#DATA"  # stands in for a data message, ahead of any suffix

_REPLY = re.compile(rb"#R(\d{3})T(\d{5})")
_DATA = re.compile(rb"#(?:B\d{3}|U)(\d\d)|#(?:B\d{0,4}|U\d?)?\Z")  # a header, or the start of one
_CHATTER = re.compile(rb"\$[A-Z?]|#A\d{3}V|" + DATA_STUB)


class Nm3Decoder(AcousticDecoder):
    class Options(AcousticDecoder.Options, frozen=True):
        node: Name = "modem"
        ping: tuple[Address, ...] = ()

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._held = b""  # what may be an unfinished data message

    def script(self) -> Iterator[bytes]:
        yield from self.poll_in_turn([b"$P%03d" % address for address in self.options.ping])

    def feed(self, data: bytes) -> Decoded:
        """A data message's bytes are arbitrary and could pass for a reply, so they are cut out."""
        data, at, kept = self._held + data, 0, []
        while header := _DATA.search(data, at):
            if not header[1] or (end := header.end() + int(header[1])) > len(data):
                break
            kept += [data[at : header.start()], DATA_STUB]
            at = end
        hold = header.start() if header else len(data)
        self._held = data[hold:]
        return super().feed(b"".join([*kept, data[at:hold]]))

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        few_enough(payload.splitlines())
        return self.feed(payload + b"\r\n")

    def line(self, line: bytes) -> Decoded:
        if reply := _REPLY.fullmatch(line):
            self.records += 1
            return [self.range(self.options.node, str(int(reply[1])), int(reply[2]) * TICK)]
        if line == b"#TO":  # nobody answered
            self.records += 1
        elif line == b"E":
            raise ValueError("the modem refused a command")
        elif not _CHATTER.match(line):
            raise ValueError("not an NM3 reply")
        return []
