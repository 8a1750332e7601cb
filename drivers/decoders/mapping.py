"""Sensor values in anybody's JSON, found by paths such as `data.temp` or `probes.0.value`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.lines import LineDecoder
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.decoders.options import Name, channel
from fieldfix.drivers.decoders.quantities import shared_name
from fieldfix.drivers.readings import Reading

_WILDCARDS = {r"\{node\}": "(?P<node>.+)", r"\+": "[^/]*", r"\#": ".*"}


class Sample(NamedTuple):
    probe: str  # tells it from the node's other samples of the quantity
    quantity: str
    amount: Any
    unit: str | None


class MappingDecoder(LineDecoder):
    class Options(LineDecoder.Options, frozen=True):
        node: Name | None = None  # the node is this one,
        node_path: str | None = None  # or the payload names it,
        node_topic: str | None = None  # or the topic does: "sensors/{node}/+"
        root: str = ""  # where the paths in `values` start
        values: dict[str, str] = {}  # a path, and its "quantity [unit]"
        time_path: str | None = None
        id_path: str | None = None  # a value that no other message has
        lonlat_paths: tuple[str, str] | None = None

        def __post_init__(self) -> None:
            if not (self.node or self.node_path or self.node_topic):
                raise ValueError("one of node, node_path and node_topic must name the node")
            if self.node_topic and self.node_topic.count("{node}") != 1:
                raise ValueError("node_topic must hold {node} once")

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._channels = {path: channel(text) for path, text in options.values.items()}
        pattern = re.escape(options.node_topic or "")
        for wildcard, meaning in _WILDCARDS.items():
            pattern = pattern.replace(wildcard, meaning)
        self._topic = re.compile(pattern)

    def line(self, line: bytes) -> Decoded:
        return self.unpack("", line)

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        document = json.decode(shallow(payload))
        if _is_number(document):  # a topic for each value
            document = {topic.rpartition("/")[2]: document}
        node = self._node(topic, document)
        samples = list(self.samples(document))
        counts = Counter(sample.quantity for sample in samples)
        decoded: Decoded = []
        readings = self._position(node, document)
        for probe, quantity, amount, unit in samples:
            try:
                # Two thermometers on one device may hang in different places.
                name = f"{node}/{probe}" if counts[quantity] > 1 else node
                readings.append(checked.value(name, quantity, _number(amount, probe), unit))
            except ValueError as error:
                decoded.append(self.reject(error, payload))
        self._stamp(readings, document)
        return [*readings, *decoded]

    def samples(self, document: Any) -> Iterator[Sample]:
        """Those in `values`; without that table, all whose keys name a shared quantity."""
        root = follow(document, self.options.root)
        if not isinstance(root, dict | list):
            raise ValueError(f"the payload has no values at {self.options.root or 'its top'}")
        if not self._channels:
            yield from _recognised(root)
        for path, (quantity, unit) in self._channels.items():
            if (amount := follow(root, path, absent=...)) is not ...:
                yield Sample(path, quantity, amount, unit)

    def _node(self, topic: str, document: Any) -> str:
        options = self.options
        if options.node:
            return options.node
        if options.node_path:
            node = follow(document, options.node_path)
            if type(node) not in (str, int):
                raise ValueError(f"the payload names no node at {options.node_path}")
            return checked.name(node)
        if levels := self._topic.fullmatch(topic):
            return checked.name(levels["node"])
        raise ValueError(f"the topic does not match {options.node_topic}")

    def _position(self, node: str, document: Any) -> list[Reading]:
        if not self.options.lonlat_paths:
            return []
        lon, lat = (follow(document, path) for path in self.options.lonlat_paths)
        known = _is_number(lon) and _is_number(lat) and (lon or lat)  # 0, 0 means no fix
        return [checked.lonlat(node, _number(lon, "lon"), _number(lat, "lat"))] if known else []

    def _stamp(self, readings: list[Reading], document: Any) -> None:
        paths = self.options.time_path, self.options.id_path
        when, identity = (follow(document, path) if path else None for path in paths)
        time = None if when is None else checked.seconds(str(when))
        for reading in readings:
            reading.time = time
            if identity is not None:
                reading.id = checked.identity(checked.name(str(identity)), reading)


def follow(document: Any, path: str, absent: Any = None) -> Any:
    """What stands at a dotted path. A key that itself holds dots is found too."""
    while path:
        if isinstance(document, dict) and path in document:
            return document[path]
        key, _, path = path.partition(".")
        if isinstance(document, dict) and key in document:
            document = document[key]
        elif isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            return absent
    return document


def _recognised(table: Any, parent: str = "") -> Iterator[Sample]:
    for key, item in table.items() if isinstance(table, dict) else ():
        if isinstance(item, dict):
            yield from _recognised(item, key)
        elif quantity := shared_name(key):
            yield Sample(parent or key, quantity, item, None)


def _is_number(amount: Any) -> bool:
    return type(amount) in (int, float)


def _number(amount: Any, where: str) -> float:
    """Some devices quote their numbers. A failed sensor gives null."""
    if not (_is_number(amount) or isinstance(amount, str)):
        raise ValueError(f"the value at {where} is not a number")
    return float(str(amount))
