"""Tasmota's SENSOR messages: an object for each chip, with the units stated beside them."""

from collections.abc import Iterator
from typing import Any

from fieldfix.drivers.decoders.mapping import MappingDecoder, Sample, follow
from fieldfix.drivers.units import QUANTITIES

UNIT_KEYS = {"degC": "TempUnit", "hPa": "PressureUnit"}
DS18B20_FAULTS = (85, -127, 185, -196.6)  # at power-up and with a broken wire, in C and in F


class TasmotaDecoder(MappingDecoder):
    class Options(MappingDecoder.Options, frozen=True):
        node_topic: str | None = "+/{node}/SENSOR"

    def samples(self, document: Any) -> Iterator[Sample]:
        for sample in super().samples(document):
            if sample.probe.startswith("DS18") and sample.amount in DS18B20_FAULTS:
                sample = sample._replace(amount=None)
            if self.options.values:
                yield sample
            elif sample.probe != "ESP32":  # the processor's own temperature
                usual = QUANTITIES[sample.quantity]
                stated = follow(document, UNIT_KEYS[usual]) if usual in UNIT_KEYS else None
                yield sample._replace(unit=str(stated or usual))
