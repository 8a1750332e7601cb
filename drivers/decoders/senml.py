"""SenML (RFC 8428) in JSON: a pack of records that share base fields."""

import re
import time
from typing import Any

import msgspec
from msgspec import Struct

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded, few_enough
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.decoders.options import Name
from fieldfix.drivers.decoders.quantities import shared_name
from fieldfix.drivers.readings import MAX_NAME, Reading

VERSION = 10
SEPARATORS = ":/._-"
UNITS = {"%": "ratio", "/": "ratio"}  # SenML's % is not a percentage
IMPLIED_QUANTITIES = {
    "Cel": "temperature",
    "K": "temperature",
    "%RH": "humidity",
    "Pa": "pressure",
    "lx": "illuminance",
    "S/m": "conductivity",
    "pH": "ph",
    "lat": "lat",
    "lon": "lon",
}

_LAST_LEVEL = re.compile(r"(.*)[:/]([^:/]*)", re.DOTALL)


class Record(Struct):
    """With the base fields that are in force."""

    bn: str = ""
    bt: float = 0.0
    bu: str = ""
    bv: float = 0.0
    bver: int = VERSION
    n: str = ""
    t: float = 0.0
    u: str = ""
    v: float | None = None


_pack = msgspec.json.Decoder(list[dict[str, Any]]).decode


class SenmlDecoder(LineDecoder):
    class Options(LineDecoder.Options, frozen=True):
        node: Name | None = None  # for packs that name quantities only

    options: Options

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        return self.line(payload)

    def line(self, line: bytes) -> Decoded:
        records = _resolved(few_enough(_pack(shallow(line))))
        now = time.time() if any(record.bt + record.t for record in records) else None
        decoded: Decoded = []
        places: dict[tuple[str, float], dict[str, float]] = {}
        for record in records:
            if record.v is None:  # text, a boolean, data or a sum
                continue
            amount, unit, when = record.bv + record.v, record.u or record.bu, record.bt + record.t
            try:
                node, quantity = self._names(record, unit)
                reading: Reading
                if unit in ("lon", "lat"):
                    place = places.setdefault((node, when), {})
                    place[unit] = amount
                    if len(place) < 2:
                        continue
                    reading = checked.lonlat(node, place["lon"], place["lat"])
                else:
                    reading = checked.value(node, quantity, amount, UNITS.get(unit, unit))
                if now:
                    reading.time = checked.seconds(when if when >= checked.CALENDAR else now + when)
                decoded.append(reading)
            except ValueError as error:
                decoded.append(self.reject(error, line))
        return decoded

    def _names(self, record: Record, unit: str) -> tuple[str, str]:
        """The node and the quantity, which the standard runs together into one name."""
        if max(len(record.bn), len(record.n)) > MAX_NAME:
            raise ValueError(f"a name is over {MAX_NAME} characters")
        base, whole = record.bn.rstrip(SEPARATORS), record.bn + record.n
        levels = _LAST_LEVEL.fullmatch(whole)
        if levels and (quantity := shared_name(levels[2])):
            return levels[1], quantity
        if record.n and (node := base or self.options.node):
            name = record.n.lstrip(SEPARATORS)
            return node, shared_name(name) or name.lower()
        if shared_name(whole):
            raise ValueError("a SenML record names no node: send bn, or set the option node")
        if unit not in IMPLIED_QUANTITIES:
            raise ValueError("cannot tell a SenML record's quantity from its name or unit")
        return whole.rstrip(SEPARATORS) or self.options.node or "", IMPLIED_QUANTITIES[unit]


def _resolved(pack: list[dict[str, Any]]) -> list[Record]:
    bases: dict[str, Any] = {}
    records = []
    for fields in pack:
        for key, value in fields.items():
            if key.endswith("_"):
                raise ValueError("a SenML record has an extension that must be understood")
            if key in ("bn", "bt", "bu", "bv", "bver"):
                bases[key] = value
        records.append(msgspec.convert(bases | fields, Record))
        if records[-1].bver > VERSION:
            raise ValueError(f"SenML versions above {VERSION} are not understood")
    return records
