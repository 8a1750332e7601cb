"""Qorvo DWM3001CDK with CLI firmware: records of several lines, or JSON on older firmware."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct, field, json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import MAX_LINE, Decoded
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.decoders.options import Name
from fieldfix.drivers.decoders.scripted import ScriptedDecoder
from fieldfix.drivers.readings import Range

Address = Annotated[int, Meta(ge=0, le=0xFFFF)]

START = b"SESSION_INFO_NTF"
LISTEN = 2.0  # seconds; a running session reports even when no anchor answers
RESTART = 15.0  # seconds of silence which show that a session has ended

_COUNT = re.compile(rb"n_measurements=(\d{1,3})")
_MEASUREMENT = re.compile(
    rb'\[mac_address=(0x[0-9a-fA-F]{1,16}), ?status="(\w+)"'
    rb"(?:, ?distance\[cm\]=(-?\d{1,6}))?[],]"
)
_CHATTER = re.compile(rb"ok\Z|INITF|STOP|SESSION_STATUS_NTF|\w[\w ]*: ")


class Result(Struct):
    address: str = field(name="Addr")
    status: str = field(name="Status")
    centimetres: float | None = field(name="D_cm", default=None)


class Block(Struct):
    results: list[Result]


_block = json.Decoder(Block).decode


class Dwm3001cdkDecoder(ScriptedDecoder):
    class Options(ScriptedDecoder.Options, frozen=True):
        node: Name = "tag"
        address: Address = 0
        responders: Annotated[tuple[Address, ...], Meta(max_length=32)] = ()

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._record = bytearray()

    def script(self) -> Iterator[bytes]:
        if not self.options.responders:  # the board starts its saved role by itself
            return
        peers = ",".join(map(str, self.options.responders))
        start = f"INITF -MULTI -ADDR={self.options.address} -PADDR=[{peers}]\r\n".encode()
        yield from self.await_silence(LISTEN)
        while True:
            yield start  # refused, and harmless, while a session exists
            yield from self.await_silence(RESTART)
            yield b"STOP\r\n"
            yield from self.wait(0.5)

    def line(self, line: bytes) -> Decoded:
        decoded: Decoded = []
        if START in line:
            self.records += 1
            if self._record:
                decoded.append(self.reject("a record has no end", bytes(self._record)))
            self._record = bytearray(line[line.rindex(START) :])
        elif self._record:
            self._record += line
        elif line.startswith(b'{"Block"'):
            self.records += 1
            return [
                self._range(result.address, result.centimetres)
                for result in _block(shallow(line)).results
                if result.status == "Ok" and result.centimetres is not None
            ]
        elif _CHATTER.match(line):
            return []
        else:
            raise ValueError("not part of a DWM3001CDK record")
        if b"}" in line or len(self._record) > MAX_LINE:
            record, self._record = bytes(self._record), bytearray()
            decoded += self._measurements(record)
        return decoded

    def _measurements(self, record: bytes) -> Decoded:
        count, found = _COUNT.search(record), _MEASUREMENT.findall(record)
        if not count or int(count[1]) != len(found):
            return [self.reject("a record does not hold as many measurements as it says", record)]
        return [
            self._range(address.decode(), int(centimetres))
            for address, status, centimetres in found
            if status == b"SUCCESS" and centimetres
        ]

    def _range(self, address: str, centimetres: float) -> Range:
        return checked.distance(self.options.node, f"{int(address, 16):04X}", centimetres / 100)
