"""Units: their spellings, conversion between them, and the one that each quantity is given in."""

import re
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

Amount = TypeVar("Amount", bound=Any)  # a number or an array


class Unit(NamedTuple):
    """`value * scale + offset` is in the first unit listed for the same dimension."""

    dimension: str
    scale: float
    spellings: str = ""
    offset: float = 0.0


UNITS = {
    "m": Unit("length", 1, "meter meters metre metres"),
    "km": Unit("length", 1e3, "kilometer kilometers kilometre kilometres"),
    "dm": Unit("length", 0.1, "decimeter decimeters decimetre decimetres"),
    "cm": Unit("length", 0.01, "centimeter centimeters centimetre centimetres"),
    "mm": Unit("length", 1e-3, "millimeter millimeters millimetre millimetres"),
    "ft": Unit("length", 0.3048, "foot feet"),
    "in": Unit("length", 0.0254, "inch inches"),
    "yd": Unit("length", 0.9144, "yard yards"),
    "nmi": Unit("length", 1852, "nauticalmile nauticalmiles"),
    "s": Unit("time", 1, "sec secs second seconds"),
    "ms": Unit("time", 1e-3, "msec msecs millis millisecond milliseconds"),
    "us": Unit("time", 1e-6, "µs usec micros microsecond microseconds"),
    "ns": Unit("time", 1e-9, "nanosecond nanoseconds"),
    "min": Unit("time", 60, "minute minutes"),
    "h": Unit("time", 3600, "hr hour hours"),
    "degC": Unit("temperature", 1, "C ℃ Cel celsius centigrade"),
    "degF": Unit("temperature", 5 / 9, "F ℉ fahrenheit", -160 / 9),
    "K": Unit("temperature", 1, "kelvin kelvins", -273.15),
    "Pa": Unit("pressure", 1, "pascal pascals"),
    "hPa": Unit("pressure", 100, "mbar mb millibar millibars hectopascal"),
    "kPa": Unit("pressure", 1e3, "kilopascal"),
    "dbar": Unit("pressure", 1e4, "decibar decibars"),
    "bar": Unit("pressure", 1e5, "bars"),
    "mmHg": Unit("pressure", 133.322387, "torr"),
    "inHg": Unit("pressure", 3386.389),
    "psi": Unit("pressure", 6894.757),
    "m/s": Unit("speed", 1, "ms-1 mps"),
    "cm/s": Unit("speed", 0.01, "cms-1"),
    "km/h": Unit("speed", 1 / 3.6, "kph kmh"),
    "ft/s": Unit("speed", 0.3048),
    "mph": Unit("speed", 0.44704),
    "kn": Unit("speed", 1852 / 3600, "kt kts knot knots"),
    "S/m": Unit("conductivity", 1, "Sm-1"),
    "mS/cm": Unit("conductivity", 0.1, "mScm-1"),
    "uS/cm": Unit("conductivity", 1e-4, "µS/cm uScm-1"),
    "%": Unit("fraction", 1, "%RH percent pct"),
    "ratio": Unit("fraction", 100),
    "V": Unit("voltage", 1, "volt volts"),
    "mV": Unit("voltage", 1e-3, "millivolt millivolts"),
    "psu": Unit("salinity", 1, "PSS-78 1e-3 0.001"),
    "lx": Unit("illuminance", 1, "lux"),
    "deg": Unit("angle", 1, "° degree degrees"),
}

# The quantity names that decoders share, and the unit of each.
QUANTITIES = {
    "temperature": "degC",
    "air_temperature": "degC",
    "dew_point": "degC",
    "humidity": "%",
    "soil_moisture": "%",
    "pressure": "hPa",
    "water_pressure": "dbar",
    "depth": "m",
    "salinity": "psu",
    "conductivity": "S/m",
    "sound_speed": "m/s",
    "wind_speed": "m/s",
    "wind_direction": "deg",
    "illuminance": "lx",
    "co2": "ppm",
    "pm25": "ug/m3",
    "pm10": "ug/m3",
    "ph": "pH",
}


_DEGREES = re.compile(r"\A(?:°|º|deg(?:rees?)?)(?=[cfk])")  # before a temperature scale


def _folded(spelling: str) -> str:
    return _DEGREES.sub("", spelling.casefold().replace("_", "").replace(" ", ""))


_NAMES = {
    _folded(spelling): name
    for name, unit in UNITS.items()
    for spelling in [name, *unit.spellings.split()]
}
_OTHER_BY_CASE = {"S", "mS", "uS", "µS", "nS", "H", "Mm", "MV", "kN", "mM"}  # siemens, not seconds


@lru_cache(maxsize=256)
def canonical(unit: str) -> str:
    """One name for all spellings of a unit. An unknown unit comes back unchanged."""
    return unit if unit in _OTHER_BY_CASE else _NAMES.get(_folded(unit), unit)


def converts(unit: str, to: str) -> bool:
    source, target = canonical(unit), canonical(to)
    if source in UNITS and target in UNITS:
        return UNITS[source].dimension == UNITS[target].dimension
    return source == target


def convert(value: Amount, unit: str, to: str) -> Amount:
    """A number or an array in another unit."""
    if canonical(unit) == canonical(to):
        return value
    if not converts(unit, to):
        raise ValueError(f"cannot convert {unit!r} to {to!r}")
    source, target = UNITS[canonical(unit)], UNITS[canonical(to)]
    converted: Amount = (value * source.scale + (source.offset - target.offset)) / target.scale
    return converted
