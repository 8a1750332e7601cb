"""Zigbee2MQTT: a flat object under each device's friendly name, which may hold slashes."""

import re

from msgspec import field

from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.mapping import MappingDecoder

KEYS = ("temperature", "humidity", "pressure", "soil_moisture", "co2", "pm25", "illuminance")

_NOT_A_REPORT = re.compile(r"/bridge/|/(?:set|get|availability|action)(?:/|\Z)")


class Zigbee2mqttDecoder(MappingDecoder):
    class Options(MappingDecoder.Options, frozen=True):
        node_topic: str | None = "+/{node}"
        values: dict[str, str] = field(default_factory=lambda: {key: key for key in KEYS})

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        return [] if _NOT_A_REPORT.search(topic) else super().unpack(topic, payload)
