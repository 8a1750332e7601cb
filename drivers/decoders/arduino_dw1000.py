"""The example sketches of the arduino-dw1000 library, as on Makerfabs ESP32 UWB boards."""

import re

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.options import Name

_ADDRESS, _METRES = rb"(?:0x)?([0-9a-f]{1,4})", rb"(-?\d{1,3}\.\d{1,3})"
_NAMED = re.compile(rb"from: *%b\s+Range: *%b *m" % (_ADDRESS, _METRES), re.IGNORECASE)
_UNNAMED = re.compile(rb"Range: *%b *m\s.*Sampling" % _METRES)
_BARE = re.compile(rb"%b, *%b" % (_ADDRESS, _METRES), re.IGNORECASE)
# The `links` JSON repeats the ranges of the `from:` lines, smoothed and late.
_CHATTER = re.compile(rb'device address|###|ranging init|blink|delete inactive|\{"links"')


class ArduinoDw1000Decoder(LineDecoder):
    class Options(LineDecoder.Options, frozen=True):
        node: Name = "tag"
        peer: Name | None = None  # for the sketch that names neither end

    options: Options

    def line(self, line: bytes) -> Decoded:
        node = self.options.node
        if found := _NAMED.search(line) or _BARE.fullmatch(line):
            if found.re is _BARE:
                self.require_whole_line()
            return [checked.distance(node, f"{int(found[1], 16):X}", float(found[2]))]
        if found := _UNNAMED.match(line):
            if not self.options.peer:
                raise ValueError("this sketch does not name the other unit: set the option peer")
            return [checked.distance(node, self.options.peer, float(found[1]))]
        if _CHATTER.match(line):
            return []
        raise ValueError("not an arduino-dw1000 range")
