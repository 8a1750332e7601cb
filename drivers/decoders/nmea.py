"""NMEA 0183 instruments: GGA fixes, and the values in MTW, XDR and MDA."""

import re
from functools import lru_cache

from pynmea2.nmea_utils import dm_to_sd

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.options import Name
from fieldfix.drivers.decoders.sentences import SentenceReader
from fieldfix.drivers.readings import Value

FIELD_COUNTS = {"GGA": 14, "MTW": 2, "XDR": 4, "MDA": 20}  # at least
# Typical error in metres at an HDOP of 1, by fix quality. Others are no fix, or dead reckoning.
FIX_ERRORS = {"1": 3.0, "2": 1.0, "3": 3.0, "4": 0.02, "5": 0.5, "9": 1.0}
# By transducer type and unit letter.
TRANSDUCERS = {
    ("C", "C"): ("temperature", "degC"),
    ("C", "F"): ("temperature", "degF"),
    ("C", "K"): ("temperature", "K"),
    ("P", "B"): ("pressure", "bar"),
    ("P", "P"): ("pressure", "Pa"),
    ("H", "P"): ("humidity", "%"),
    ("L", "S"): ("salinity", "psu"),
}
# Each quantity's fields, best first.
MDA_FIELDS = {
    "pressure": [(2, "bar"), (0, "inHg")],
    "air_temperature": [(4, "degC")],
    "temperature": [(6, "degC")],
    "humidity": [(8, "%")],
    "dew_point": [(10, "degC")],
    "wind_direction": [(12, "deg")],
    "wind_speed": [(18, "m/s"), (16, "kn")],
}

_PLAIN_WORDS = re.compile(
    r"temp(erature)?|water|sea|press(ure)?|baro(meter)?|hum(idity)?|rh|sal(inity)?|env|[\W_]"
)


class NmeaDecoder(LineDecoder):
    class Options(LineDecoder.Options, frozen=True):
        node: Name = "sensor"
        transducers: dict[str, Name] = {}  # an XDR name, and its quantity

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._sentences = SentenceReader(FIELD_COUNTS)

    def line(self, line: bytes) -> Decoded:
        kind, fields = self._sentences.read(line)
        if len(fields) < FIELD_COUNTS.get(kind, 0):
            raise ValueError(f"an NMEA {kind} sentence has too few fields")
        match kind:
            case "GGA":
                return self._fix(fields)
            case "MTW" if fields[0]:
                return [self._value("temperature", fields[0], fields[1] or "degC")]
            case "XDR":
                return self._transducers(fields)
            case "MDA":
                return self._weather(fields)
        return []

    def _value(self, quantity: str, amount: str, unit: str) -> Value:
        return checked.value(self.options.node, quantity, float(amount), unit)

    def _fix(self, fields: list[str]) -> Decoded:
        _, lat, north, lon, east, quality, _, hdop, *_ = fields
        if quality not in FIX_ERRORS:
            return []
        if not (lat and lon and north in ("N", "S") and east in ("E", "W")):
            raise ValueError("an NMEA GGA sentence claims a fix but gives no position")
        return [
            checked.lonlat(
                self.options.node,
                dm_to_sd(lon) * (1 if east == "E" else -1),
                dm_to_sd(lat) * (1 if north == "N" else -1),
                FIX_ERRORS[quality] * float(hdop or 1),
            )
        ]

    def _transducers(self, fields: list[str]) -> Decoded:
        decoded: Decoded = []
        for at in range(0, len(fields) - 3, 4):
            kind, amount, letter, name = fields[at : at + 4]
            measured, unit = TRANSDUCERS.get((kind, letter), ("", letter))
            quantity = self.options.transducers.get(name) or _quantity(measured, name)
            if amount and quantity:
                decoded.append(self._value(quantity, amount, unit))
        return decoded

    def _weather(self, fields: list[str]) -> Decoded:
        decoded: Decoded = []
        for quantity, choices in MDA_FIELDS.items():
            for at, unit in choices:
                if fields[at]:
                    decoded.append(self._value(quantity, fields[at], unit))
                    break
        return decoded


@lru_cache(maxsize=256)
def _quantity(measured: str, name: str) -> str:
    """A name that says more than what is measured stays, so an engine never passes for the sea."""
    rest = _PLAIN_WORDS.sub("", name.lower())
    if measured == "temperature" and rest in ("air", "outair"):
        return "air_temperature"
    return f"{rest}_{measured}" if measured and rest else measured
