"""From the site file's sources to transports and decoders. Nothing is opened here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

from fieldfix.drivers.decoders import assumed_name, find_format, make_decoder
from fieldfix.drivers.transports.base import Transport
from fieldfix.drivers.transports.broker import make_client, parse_address
from fieldfix.drivers.transports.mqtt import MqttTransport, check_filter
from fieldfix.drivers.transports.serial_port import SerialTransport
from fieldfix.runtime.site import Login, Relay, Site, Source


@dataclass
class Wiring:
    name: str
    settings: Source
    connect: Callable[[], Transport]
    listen: Callable[[], Transport] | None = None  # leaves the broker's session untouched


def wire_sources(site: Site, site_path: Path, gateway_id: str = "") -> list[Wiring]:
    """Raises ValueError, naming the source, for a setting that can never work."""
    wirings: dict[str, Wiring] = {}
    for number, source in enumerate(site.sources, 1):
        try:
            wiring = _wire(source, site_path, gateway_id)
            for other in wirings.values():
                _check_distinct(wiring, other)
        except ValueError as error:
            raise ValueError(f"sources[{number}]: {error}") from None
        wirings[wiring.name] = wiring
    if site.relay:
        try:
            _check_relay(site.relay, site_path.parent)
        except ValueError as error:
            raise ValueError(f"relay: {error}") from None
    return list(wirings.values())


def _wire(source: Source, site_path: Path, gateway_id: str) -> Wiring:
    folder = site_path.parent
    make_decoder(source.format, source.options)
    if source.mqtt is not None:
        return _subscription(source, source.mqtt, folder, gateway_id)
    for setting in ("topic", "client_id", *Login.__struct_fields__):
        if getattr(source, setting) is not None:
            raise ValueError(f"{setting} is a setting of mqtt sources only")
    if source.serial is not None:
        usual_baud = find_format(source.format).baud
        if usual_baud is None:
            raise ValueError(f"format {source.format!r} is read from MQTT only")
        port, baud = str(folder / source.serial), source.baud or usual_baud
        connect = partial(SerialTransport, port, baud, source.dtr)
        return Wiring(source.name or source.serial, source, connect)
    from fieldfix.runtime.simulator.transport import SimulatedTransport, count_buoys

    assert source.simulate is not None
    count_buoys(source.simulate)
    simulate = partial(SimulatedTransport, source.simulate, site_path)
    return Wiring(source.name or source.simulate, source, simulate)


def _subscription(source: Source, url: str, folder: Path, gateway_id: str) -> Wiring:
    topic = source.topic or find_format(source.format).topic
    if topic is None:
        raise ValueError(f"format {source.format!r} has no usual topic, so give one")
    check_filter(topic)
    make_client(url, source, folder)
    # A session keeps its subscription, so another topic needs another session.
    digest = sha256(f"{gateway_id}|{topic}|{source.name}".encode()).hexdigest()
    client_id = source.client_id or f"fieldfix{digest}"[:23]  # every broker allows 23
    listen = partial(MqttTransport, url, source, folder, topic)
    name = source.name or f"{parse_address(url)}/{topic}"
    return Wiring(name, source, partial(listen, client_id), listen)


def _check_distinct(wiring: Wiring, other: Wiring) -> None:
    new, old = wiring.settings, other.settings
    if new.serial and new.serial == old.serial:
        raise ValueError(f"an earlier source already reads {new.serial}")
    if new.client_id and (new.mqtt, new.client_id) == (old.mqtt, old.client_id):
        raise ValueError("an earlier source has the same client_id")
    node = assumed_name(new.format, new.options)
    if node and node == assumed_name(old.format, old.options):
        raise ValueError(
            f"an earlier source's device is also called {node}; give each a node option"
        )
    if wiring.name == other.name:
        raise ValueError(f"an earlier source is also called {wiring.name}; give each a name")


def _check_relay(relay: Relay, folder: Path) -> None:
    make_client(relay.mqtt, relay, folder)
    check_filter(relay.topic)
    if {"+", "#"} & set(relay.topic):
        raise ValueError("the topic to publish on cannot hold + or #")
