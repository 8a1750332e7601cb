"""The shared name of a quantity, from what a device's maker calls it."""

from functools import lru_cache

from fieldfix.drivers.units import QUANTITIES

_NAMES = {name.replace("_", ""): name for name in QUANTITIES} | {
    "temp": "temperature",
    "temperatur": "temperature",
    "watertemperature": "temperature",
    "hum": "humidity",
    "rh": "humidity",
    "relativehumidity": "humidity",
    "feuchtigkeit": "humidity",
    "barometricpressure": "pressure",
    "druck": "pressure",
    "carbondioxide": "co2",
    "pm2.5": "pm25",
}


@lru_cache(maxsize=1024)
def shared_name(key: str) -> str | None:
    """Case and separators do not matter, nor does a channel number as in `temperature_1`."""
    stem, _, channel = key.rpartition("_")
    folded = (stem if channel.isdigit() else key).lower()
    return _NAMES.get(folded.replace("_", "").replace("-", "").replace(" ", ""))
