"""Decawave TREK1000 and its clones: lines of hexadecimal millimetres."""

import re

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder

ANCHOR_PAIRS = [("A0", "A1"), ("A0", "A2"), ("A1", "A2")]  # slots 1 to 3 of an `ma` line

_RECORD = re.compile(
    rb"m(?P<kind>[cra]) +(?P<mask>[0-9a-f]{2})(?P<slots>(?: +[0-9a-f]{8}){4}|(?: +[0-9a-f]{8}){8})"
    rb" +[0-9a-f]{4} +[0-9a-f]{2} +[0-9a-f]{1,8} +[atl](?P<tag>\d{1,5}):\d{1,3}"
    rb"(?P<power> +[0-9a-f]{1,8})?\Z",
    re.IGNORECASE,
)


class Trek1000Decoder(LineDecoder):
    class Options(LineDecoder.Options, frozen=True):
        corrected: bool = True  # `mc` and `mr` lines are one measurement, so only one is used

    options: Options

    def line(self, line: bytes) -> Decoded:
        record = _RECORD.search(line)
        if not record:
            if line.startswith((b"me ", b"$KT", b"$NKT", b"$RANGE_ERROR")):
                return []
            raise ValueError("not a whole TREK1000 record")
        kind, slots = record["kind"], record["slots"].split()
        if kind == (b"c" if self.options.corrected else b"r"):
            # Clones that add the received power put an alarm flag in place of the mask.
            mask = 0xFF if record["power"] else int(record["mask"], 16)
            tag = f"T{int(record['tag'])}"
            links = [(tag, f"A{k}", slot) for k, slot in enumerate(slots) if mask >> k & 1]
        elif kind == b"a" and len(slots) == 4:  # what eight slots mean here is not documented
            links = [(*pair, slot) for pair, slot in zip(ANCHOR_PAIRS, slots[1:], strict=True)]
        else:
            return []
        return [
            checked.distance(a, b, millimetres / 1000)
            for a, b, slot in links
            if 0 < (millimetres := int(slot, 16)) < 2**31  # signed: -1 means no range
        ]
