"""ESPresense: Bluetooth signal strength, and the distance derived from it, over MQTT."""

from typing import Literal

from msgspec import Struct, json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded, Decoder
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.readings import Rejected


class Sighting(Struct):
    """Only these keys are read, which leaves out a phone's private key."""

    id: str | None = None
    distance: float | None = None
    rssi: float | None = None
    temp: float | None = None
    rh: float | None = None


_sighting = json.Decoder(Sighting).decode


class EspresenseDecoder(Decoder):
    class Options(Decoder.Options, frozen=True):
        use: Literal["distance", "rssi"] = "distance"  # they are one measurement

    options: Options

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        device: str | None
        match topic.split("/")[1:]:
            case ["devices", device, receiver]:
                sighting = _sighting(shallow(payload))
            case ["rooms", receiver]:  # older firmware
                sighting = _sighting(shallow(payload))
                device = sighting.id
            case ["devices" | "rooms" | "settings" | "companion", *_]:
                return []
            case _:
                raise ValueError("the topic is not espresense/devices/<device>/<node>")
        device = (device or "").removeprefix("node:")  # receivers hear each other too
        decoded: Decoded = []
        if self.options.use == "distance" and sighting.distance is not None:
            decoded.append(checked.distance(device, receiver, sighting.distance))
        elif sighting.rssi is not None:
            decoded.append(checked.signal(device, receiver, sighting.rssi))
        if sighting.temp is not None:
            decoded.append(checked.value(device, "temperature", sighting.temp, "degC"))
        if sighting.rh is not None:
            decoded.append(checked.value(device, "humidity", sighting.rh, "%"))
        return decoded

    def reject(self, cause: str | ValueError, data: bytes) -> Rejected:
        """No excerpt: any part of a damaged payload may be the key."""
        return super().reject(cause, b"")
