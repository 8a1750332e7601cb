"""Home Assistant's MQTT discovery: a device for each node.

Nothing is retained. Home Assistant says when it has started, and all is announced again.
"""

import hashlib
import json
import re
from collections.abc import Container, Iterator
from itertools import islice
from typing import Any

from fieldfix.runtime.outputs.messages import NodeReport, Topics

BIRTH = "homeassistant/status"
MAX_UNNAMED = 100  # Home Assistant keeps a device for ever, and passing phones are endless
MAX_QUANTITIES = 32  # of one node

_UNITS = {"degC": "°C", "degF": "°F", "deg": "°", "ug/m3": "µg/m³"}
_CLASSES = {
    ("temperature", "degC"): "temperature",
    ("air_temperature", "degC"): "temperature",
    ("humidity", "%"): "humidity",
    ("pressure", "hPa"): "pressure",
    ("illuminance", "lx"): "illuminance",
}
# With no latitude, a tracker is in those of Home Assistant's zones that share a name with ours.
_WHEREABOUTS = (
    "{{ ({'in_zones': value_json.zones} if value_json.lat is none else"
    " {'latitude': value_json.lat, 'longitude': value_json.lon,"
    " 'gps_accuracy': value_json.accuracy or 0}) | tojson }}"
)
_ZONE = (
    "{{ None if value_json.status == 'lost' else"
    " (value_json.zones | join(', '))[:255] or 'outside' }}"
)
_VALUE = (
    "{% set v = value_json['values'].get(QUANTITY) %}"
    "{{ v.value if v and v.flag in ('good', 'unused') else None }}"
)

Config = dict[str, Any]


class Discovery:
    def __init__(self, topics: Topics, expire_after: float) -> None:
        self._topics = topics
        self._expire_after = round(expire_after)
        self._unnamed: set[str] = set()
        self._announced: dict[str, dict[str, Config]] = {}  # by node, then by entity

    def forget(self) -> None:
        self._announced.clear()

    def announcements(self, report: NodeReport, named: Container[str]) -> list[tuple[str, Config]]:
        """The topic and configuration of each of the node's entities that is new or changed."""
        if report.node not in named:
            if len(self._unnamed) < MAX_UNNAMED:
                self._unnamed.add(report.node)
            if report.node not in self._unnamed:
                return []
        entities = dict(self._entities(report))
        known = self._announced.get(report.node, {})
        self._announced[report.node] = entities
        return [
            self._complete(report.node, entity, config)
            for entity, config in entities.items()
            if known.get(entity) != config
        ]

    def _entities(self, report: NodeReport) -> Iterator[tuple[str, Config]]:
        if report.basis in ("solved", "reported"):
            yield "tracker", {"name": None, "json_attributes_template": _WHEREABOUTS}
            yield "status", {"name": "Status", "value_template": "{{ value_json.status }}"}
            yield "zone", {"name": "Zone", "value_template": _ZONE}
            for axis in "xyz":
                if getattr(report, axis) is not None:
                    template = f"{{{{ value_json.{axis} }}}}"
                    yield axis, _number(axis.upper(), template, "m", "distance")
        for quantity, measured in islice(report.values.items(), MAX_QUANTITIES):
            # As a JSON string, a device's text cannot break out of the template.
            template = _VALUE.replace("QUANTITY", json.dumps(quantity, ensure_ascii=False))
            unit, kind = measured.unit, _CLASSES.get((quantity, measured.unit))
            yield f"value {quantity}", _number(quantity, template, _UNITS.get(unit, unit), kind)

    def _complete(self, node: str, entity: str, config: Config) -> tuple[str, Config]:
        topics = self._topics
        unique_id = _identifier(topics.prefix, node, entity)
        common = {
            "unique_id": unique_id,
            "availability_topic": topics.status,
            "device": {"identifiers": [_identifier(topics.prefix, node)], "name": node},
            "origin": {"name": "fieldfix"},
        }
        source: Config
        if entity == "tracker":
            component, source = "device_tracker", {"json_attributes_topic": topics.node(node)}
        else:
            component = "sensor"
            source = {"state_topic": topics.node(node), "expire_after": self._expire_after}
        return f"homeassistant/{component}/{unique_id}/config", config | source | common


def _number(name: str, template: str, unit: str, device_class: str | None) -> Config:
    config = {
        "name": name,
        "value_template": template,
        "state_class": "measurement",
        "unit_of_measurement": unit,
        "device_class": device_class,
    }
    return {key: value for key, value in config.items() if value}


def _identifier(prefix: str, *names: str) -> str:
    """Only letters, digits, _ and - are allowed, so a hash keeps similar names apart."""
    digest = hashlib.sha256(json.dumps([prefix, *names]).encode()).hexdigest()[:12]
    return re.sub("[^A-Za-z0-9-]+", "_", "_".join(["fieldfix", *names]))[:60] + f"_{digest}"
