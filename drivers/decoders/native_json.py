"""The native `json` format: one object, or an array of them, to a line or message."""

import re
from codecs import BOM_UTF8

from msgspec import DecodeError, Raw, json

from fieldfix.drivers.decoders.base import Decoded, few_enough
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.decoders.record import Record, RecordReader

_SEVERAL_LINES = re.compile(rb"[]}]\r?\n[{[]")
_record = json.Decoder(Record, strict=False).decode
_array = json.Decoder(list[Raw]).decode


class JsonDecoder(LineDecoder):
    def __init__(self, options: LineDecoder.Options) -> None:
        super().__init__(options)
        self._readings = RecordReader().readings

    def line(self, line: bytes) -> Decoded:
        if shallow(line)[:1] != b"[":
            return self._readings(_record(line))
        decoded: Decoded = []
        for item in few_enough(_array(line)):  # one by one, so a bad one costs only itself
            try:
                decoded += self._readings(_record(item))
            except ValueError as error:
                decoded.append(self.reject(error, bytes(item)))
        return decoded

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        payload = payload.removeprefix(BOM_UTF8).strip()
        try:
            return self.line(payload)
        except DecodeError:
            if not _SEVERAL_LINES.search(payload):
                raise
            return super().unpack(topic, payload)
