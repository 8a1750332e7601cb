"""Bare columns of numbers, as Sea-Bird CTDs and many other instruments print them."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.options import Command, Name, Seconds, channel
from fieldfix.drivers.decoders.scripted import ScriptedDecoder

SKIP = "-"

_LEAD_IN = re.compile(rb"(?:S>|#|\d{4}-\d\d-\d\dT\S+\s|\s)*")  # prompts, and a logger's stamp
_CHATTER = (b"", b"<Executed/>")


class ColumnsDecoder(ScriptedDecoder):
    class Options(ScriptedDecoder.Options, frozen=True):
        columns: Annotated[tuple[str, ...], Meta(min_length=1)]  # "quantity [unit]", or "-"
        node: Name = "sensor"
        request: Command | None = None  # for an instrument that samples only when asked
        interval: Seconds = 10.0

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._channels = {
            at: channel(text) for at, text in enumerate(options.columns) if text != SKIP
        }
        self._echo = (options.request or "").encode()

    def script(self) -> Iterator[bytes]:
        while self._echo:
            yield b"\r"  # wakes the instrument
            yield from self.wait(min(1, self.options.interval / 2))
            yield self._echo + b"\r"
            yield from self.wait(self.options.interval - min(1, self.options.interval / 2))

    def line(self, line: bytes) -> Decoded:
        row = _LEAD_IN.sub(b"", line, count=1)
        if row in _CHATTER or row == self._echo:
            return []
        self.require_whole_line()
        cells = row.split(b",") if b"," in row else row.split()
        if len(cells) != len(self.options.columns):
            raise ValueError(
                f"{len(cells)} fields, but {len(self.options.columns)} columns are set"
            )
        node = self.options.node
        return [
            checked.value(node, quantity, float(cells[at].rpartition(b"=")[2]), unit)  # "t1= 21.8"
            for at, (quantity, unit) in self._channels.items()
        ]
