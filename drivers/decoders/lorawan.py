"""Uplinks from LoRaWAN servers. A payload decoder on the server chooses the values' keys."""

from fieldfix.drivers.decoders.mapping import MappingDecoder

_PLACE = "uplink_message.locations.user"


class ThingsStackDecoder(MappingDecoder):
    class Options(MappingDecoder.Options, frozen=True):
        node_path: str | None = "end_device_ids.device_id"
        root: str = "uplink_message.decoded_payload"
        time_path: str | None = "received_at"
        id_path: str | None = "received_at"
        lonlat_paths: tuple[str, str] | None = (f"{_PLACE}.longitude", f"{_PLACE}.latitude")


class ChirpstackDecoder(MappingDecoder):
    class Options(MappingDecoder.Options, frozen=True):
        node_path: str | None = "deviceInfo.deviceName"
        root: str = "object"
        time_path: str | None = "time"
        id_path: str | None = "time"
