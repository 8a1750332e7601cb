"""Makerfabs MaUWB: `AT+RANGE` reports of any firmware, and the vendor sketch's JSON."""

import re
from collections.abc import Iterable

from msgspec import Struct, json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.nesting import shallow

SLOTS = 8

_PAIR = re.compile(rb"(\w+):(?:\(([-\d., ]*)\)|([-\w.]+))(?:, ?|\Z)")
_CHATTER = re.compile(rb"OK\Z|AT[+?]|Hello")


class Sketch(Struct):
    id: int
    range: list[int]


_sketch = json.Decoder(Sketch).decode


class MauwbDecoder(LineDecoder):
    def line(self, line: bytes) -> Decoded:
        _, keyword, report = line.rpartition(b"AT+RANGE=")  # relay sketches add a prefix
        if keyword:
            return _report(_pairs(report))
        if line.startswith(b"{"):
            sketch = _sketch(shallow(line))
            return _ranges(sketch.id, enumerate(sketch.range))
        if _CHATTER.match(line):
            return []
        raise ValueError("not a MaUWB report")


def _pairs(report: bytes) -> dict[bytes, bytes]:
    pairs, at = {}, 0
    while at < len(report):
        pair = _PAIR.match(report, at)
        if not pair:
            raise ValueError("a MaUWB report is cut or spliced")
        pairs[pair[1]], at = pair[2] or pair[3] or b"", pair.end()
    return pairs


def _report(pairs: dict[bytes, bytes]) -> Decoded:
    if not pairs.keys() >= {b"tid", b"mask", b"range"}:
        raise ValueError("a MaUWB report lacks tid, mask or range")
    # Every firmware ends with one of these. Without them a slot's owner may have been cut off.
    if b"rssi" not in pairs and b"ancid" not in pairs:
        raise ValueError("a MaUWB report has neither rssi nor ancid")
    mask, ranges = int(pairs[b"mask"], 16), pairs[b"range"].split(b",")
    anchors = pairs.get(b"ancid", b"0,1,2,3,4,5,6,7").split(b",")
    if not len(ranges) == len(anchors) == SLOTS:
        raise ValueError(f"a MaUWB report does not have {SLOTS} slots")
    slots = [(int(anchors[k]), int(ranges[k])) for k in range(SLOTS) if mask >> k & 1]
    return _ranges(int(pairs[b"tid"]), slots)


def _ranges(tag: int, slots: Iterable[tuple[int, int]]) -> Decoded:
    return [
        checked.distance(f"T{tag}", f"A{anchor}", centimetres / 100)
        for anchor, centimetres in slots
        if anchor >= 0 and 0 < centimetres < 2**31
    ]
