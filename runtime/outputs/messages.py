"""The topics under a site's prefix, and what each carries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from msgspec import Struct, structs

from fieldfix.runtime.updates import Event, NodeState, Snapshot

MAX_PREFIX = 1_000


def level(name: str) -> str:
    """One topic level, whatever the name holds. Percent-decoding gives the name back."""
    return "".join(c if c.isprintable() and c not in "/+#%$" else quote(c, safe="") for c in name)


@dataclass(frozen=True)
class Topics:
    prefix: str

    def __post_init__(self) -> None:
        prefix = self.prefix
        wild = prefix.startswith("$") or {"+", "#"} & set(prefix)
        if wild or not prefix.isprintable() or not 0 < len(prefix) <= MAX_PREFIX:
            raise ValueError("publish.prefix must be a topic with no +, # or leading $")

    @property
    def status(self) -> str:
        return f"{self.prefix}/status"

    @property
    def summary(self) -> str:
        return f"{self.prefix}/summary"

    @property
    def geojson(self) -> str:
        return f"{self.prefix}/geojson"

    def node(self, name: str) -> str:
        return f"{self.prefix}/nodes/{level(name)}"

    def event(self, kind: str) -> str:
        return f"{self.prefix}/events/{level(kind)}"


class Measurement(Struct):
    value: float
    unit: str
    flag: str


class NodeReport(Struct, kw_only=True):
    """Every key is always there, and null where there is no value."""

    node: str
    time: float | None  # UTC, in seconds since 1970
    status: str
    basis: str
    x: float | None
    y: float | None
    z: float | None
    lon: float | None
    lat: float | None
    accuracy: float | None
    age: float | None
    reason: str
    zones: list[str]
    values: dict[str, Measurement]

    @classmethod
    def of(cls, name: str, node: NodeState, utc: float | None, geographic: bool) -> "NodeReport":
        x, y, z, *_ = *(node.position or ()), None, None, None
        lon, lat = _lonlat(node) or (None, None)
        return cls(
            node=name,
            time=_rounded(utc),
            status=node.status,
            basis=node.basis,
            x=None if geographic else _rounded(x),
            y=None if geographic else _rounded(y),
            z=_rounded(z),
            lon=lon,
            lat=lat,
            accuracy=_rounded(node.accuracy),
            age=_rounded(node.age),
            reason=node.reason,
            zones=node.zones,
            values={q: Measurement(s.value, s.unit, s.flag) for q, s in node.values.items()},
        )

    def repeats(self, earlier: "NodeReport") -> bool:
        return structs.replace(self, time=earlier.time, age=earlier.age) == earlier


def event_report(event: Event, snapshot: Snapshot) -> dict[str, Any]:
    utc = None if snapshot.utc is None else snapshot.utc - (snapshot.time - event.time)
    report = structs.asdict(event) | {"time": _rounded(utc)}
    del report["acknowledged"]
    return report


def summary(snapshot: Snapshot, events_dropped: int) -> dict[str, Any]:
    sources = [structs.asdict(source) for source in snapshot.sources]
    for source in sources:
        del source["recent_rejects"]  # raw input is for those who hold a token
    return {
        "time": _rounded(snapshot.utc),
        "nodes": len(snapshot.nodes),
        "placed": sum(node.position is not None for node in snapshot.nodes.values()),
        "sources": sources,
        "fields": snapshot.fields,
        "events_dropped": events_dropped,
    }


def feature_collection(nodes: Iterable[tuple[str, NodeState]]) -> dict[str, Any]:
    features = [
        {
            "type": "Feature",
            "id": name,
            "geometry": {"type": "Point", "coordinates": _lonlat(node)},
            "properties": {
                "node": name,
                "status": node.status,
                "accuracy": _rounded(node.accuracy),
                "zones": node.zones,
                "values": {q: sensor.value for q, sensor in node.values.items()},
            },
        }
        for name, node in nodes
        if node.lonlat
    ]
    return {"type": "FeatureCollection", "features": features}


def _lonlat(node: NodeState) -> tuple[float, float] | None:
    if node.lonlat is None:
        return None
    lon, lat = node.lonlat
    return round(lon - 360 if lon > 180 else lon, 8), round(lat, 8)


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 3)
