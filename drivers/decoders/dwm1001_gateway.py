"""The MQTT feed of a DWM1001 gateway (DRTLS): tags' fixes and anchors' positions, but no ranges."""

import math
import re

from msgspec import Struct, field, json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded, Decoder
from fieldfix.drivers.decoders.nesting import shallow

_TOPIC = re.compile(r"node/([0-9a-fA-F]{4})/uplink/(\w+)\Z")


class Point(Struct):
    x: float
    y: float
    z: float


class Located(Struct):
    position: Point | None = None


class Configuration(Struct):
    anchor: Located = field(default_factory=Located)


class Uplink(Located):
    configuration: Configuration = field(default_factory=Configuration)


_uplink = json.Decoder(Uplink, strict=False).decode  # a failed fix is the text "NaN"


class Dwm1001GatewayDecoder(Decoder):
    def unpack(self, topic: str, payload: bytes) -> Decoded:
        levels = _TOPIC.search(topic)
        if not levels:
            raise ValueError("the topic does not end in node/<id>/uplink/<kind>")
        node, kind = levels[1].upper(), levels[2]  # the shell prints ids in upper case
        if kind not in ("location", "config") or not payload:
            return []
        uplink = _uplink(shallow(payload))
        point = uplink.position or uplink.configuration.anchor.position
        if not point or math.isnan(point.x):
            return []
        return [checked.position(node, (point.x, point.y, point.z), anchor=kind == "config")]
