"""One decoder for each wire format. Only the chosen format's module is imported."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from fieldfix.drivers.decoders.base import Decoder


class Format(NamedTuple):
    title: str
    decoder: str  # "module.Class" in this package
    baud: int | None = None  # None where the format does not come over a serial port
    topic: str | None = None  # None where there is no usual MQTT topic


FORMATS = {
    "json": Format("fieldfix's own JSON", "native_json.JsonDecoder", 115200),
    "csv": Format("fieldfix's own CSV", "native_csv.CsvDecoder", 115200),
    "dwm1001": Format("Qorvo DWM1001 tag or listener", "dwm1001.Dwm1001Decoder", 115200),
    "dwm1001-gateway": Format(
        "Qorvo DWM1001 gateway",
        "dwm1001_gateway.Dwm1001GatewayDecoder",
        topic="dwm/node/+/uplink/+",
    ),
    "trek1000": Format("Decawave TREK1000 or a clone", "trek1000.Trek1000Decoder", 115200),
    "dwm3001cdk": Format("Qorvo DWM3001CDK", "dwm3001cdk.Dwm3001cdkDecoder", 115200),
    "mauwb": Format("Makerfabs MaUWB", "mauwb.MauwbDecoder", 115200),
    "arduino-dw1000": Format(
        "arduino-dw1000 sketch", "arduino_dw1000.ArduinoDw1000Decoder", 115200
    ),
    "linktrack": Format("Nooploop LinkTrack", "linktrack.LinktrackDecoder", 921600),
    "espresense": Format(
        "ESPresense", "espresense.EspresenseDecoder", topic="espresense/devices/+/+"
    ),
    "micromodem": Format("WHOI Micromodem", "micromodem.MicromodemDecoder", 19200),
    "nm3": Format("NM3 acoustic modem", "nm3.Nm3Decoder", 9600),
    "nmea": Format("NMEA 0183 instrument", "nmea.NmeaDecoder", 4800),
    "senml": Format("SenML", "senml.SenmlDecoder", 115200),
    "columns": Format("columns of numbers, as from Sea-Bird", "columns.ColumnsDecoder", 9600),
    "zigbee2mqtt": Format("Zigbee2MQTT", "zigbee2mqtt.Zigbee2mqttDecoder", topic="zigbee2mqtt/#"),
    "tasmota": Format("Tasmota", "tasmota.TasmotaDecoder", topic="tele/+/SENSOR"),
    "things-stack": Format(
        "The Things Stack", "lorawan.ThingsStackDecoder", topic="v3/+/devices/+/up"
    ),
    "chirpstack": Format(
        "ChirpStack", "lorawan.ChirpstackDecoder", topic="application/+/device/+/event/up"
    ),
    "mapping": Format("any JSON, by a mapping", "mapping.MappingDecoder", 115200),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise ValueError(f"unknown format {name!r}; {_suggestion(name, FORMATS)}")
    return FORMATS[name]


def make_decoder(format: str, options: Mapping[str, Any]) -> Decoder:
    """A new decoder for one connection. `options` is the source's `[sources.options]` table."""
    module, _, name = find_format(format).decoder.partition(".")
    decoder: type[Decoder] = getattr(import_module(f"{__name__}.{module}"), name)
    known = decoder.Options.__struct_fields__
    for key in options:
        if key not in known:
            raise ValueError(f"format {format!r} has no option {key!r}; {_suggestion(key, known)}")
    try:
        return decoder(msgspec.convert(options, decoder.Options))
    except ValueError as error:
        raise ValueError(f"options of format {format!r}: {error}".replace("$.", "")) from None


def assumed_name(format: str, options: Mapping[str, Any]) -> str | None:
    """What a device that never names itself is called, where `options` leaves that open."""
    node: str | None = getattr(make_decoder(format, options).options, "node", None)
    return None if "node" in options else node


def _suggestion(word: str, choices: Iterable[str]) -> str:
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"the choices are {', '.join(choices)}" if choices else "it takes none"
