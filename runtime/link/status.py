"""A gateway's state as text for a terminal, or as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, ClassVar

from msgspec import structs

from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.updates import (
    Event,
    Events,
    NodeState,
    SensorState,
    Setup,
    Snapshot,
    SourceState,
    Update,
)

COUNTS = ["received", "logged", "duplicate", "rejected", "dropped", "queued"]
LISTED = 20


@dataclass
class Status:
    KINDS: ClassVar[list[type[Update]]] = [Setup, Snapshot, Events]

    setup: Setup
    snapshot: Snapshot
    events: list[Event]

    @classmethod
    def read(cls, client: LinkClient, timeout: float = 10) -> "Status":
        """From a client that has just connected."""
        latest: dict[type, Any] = {}
        while not latest.keys() >= set(cls.KINDS):
            message = client.receive(timeout)
            latest[type(message)] = message
        return cls(latest[Setup], latest[Snapshot], latest[Events].events)

    def follow(self, client: LinkClient, seconds: float) -> None:
        """Keep up to date for this long."""
        end = monotonic() + seconds
        with suppress(TimeoutError):
            while (left := end - monotonic()) > 0:
                match client.receive(left):
                    case Setup() as setup:
                        self.setup = setup
                    case Snapshot() as snapshot:
                        self.snapshot = snapshot
                    case Events(events):
                        self.events = events

    @property
    def alarms(self) -> list[Event]:
        return [each for each in self.events if each.level == "alarm" and not each.acknowledged]

    def as_json(self) -> dict[str, Any]:
        return {
            "site": self.setup.layout.site.name,
            "geographic": self.setup.geographic,
            "anchored": self.setup.anchored,
            **structs.asdict(self.snapshot),
            "links": [structs.asdict(link) for link in self.snapshot.links],
            "warnings": self.setup.warnings,
            "alarms": self.alarms,
        }

    def as_text(self) -> str:
        parts = [self._headline(), self._sources(), self._fields(), self._nodes(), self._notes()]
        paragraphs = ["\n".join(map(_harmless, lines)) for lines in parts]
        return "\n\n".join(filter(None, paragraphs))

    def _headline(self) -> Iterator[str]:
        snapshot = self.snapshot
        placed = sum(node.position is not None for node in snapshot.nodes.values())
        flagged = sum(link.flag == "outlier" for link in snapshot.links)
        yield (
            f"{self.setup.layout.site.name}: {placed} of {len(snapshot.nodes)} nodes placed,"
            f" {flagged} of {len(snapshot.links)} links flagged"
            + (f", range noise {snapshot.noise:.2g} m" if snapshot.noise else "")
        )
        if snapshot.hint:
            yield snapshot.hint

    def _sources(self) -> Iterator[str]:
        sources = self.snapshot.sources
        yield from _table(["source", "state", "heard", "per s", *COUNTS, ""], map(_source, sources))
        for source in sources:
            for reject in source.recent_rejects[-3:]:
                excerpt = f": {reject.excerpt}" if reject.excerpt else ""
                yield f"{source.name} rejected: {reject.cause}{excerpt}"

    def _fields(self) -> Iterator[str]:
        rows = (
            [
                quantity,
                "learned" if field.learned else "interpolated",
                str(field.sensors),
                "" if field.expected_error is None else f"{field.expected_error:.2g} {field.unit}",
                field.reason,
            ]
            for quantity, field in self.snapshot.fields.items()
        )
        return _table(["field", "map", "sensors", "expected error", ""], rows)

    def _nodes(self) -> Iterator[str]:
        geographic = self.setup.geographic
        nodes = sorted(self.snapshot.nodes.items(), key=lambda n: (n[1].basis == "anchor", n[0]))
        header = ["node", "status", "lon, lat" if geographic else "position (m)", "error", "heard"]
        return _table([*header, "values", ""], (_node(*item, geographic) for item in nodes))

    def _notes(self) -> Iterator[str]:
        snapshot = self.snapshot
        if not self.setup.anchored and snapshot.nodes:
            yield "No anchors fix this frame: positions are only relative to each other."
        if snapshot.unconfigured:
            names = sorted(snapshot.unconfigured)
            more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
            yield f"Heard, but not in the site file: {', '.join(names[:LISTED])}{more}"
        for cause, count in snapshot.ignored.items():
            yield f"Logged but not used ({cause}): {count}"
        yield from (f"Warning: {warning}" for warning in self.setup.warnings)
        yield from (f"ALARM: {alarm.text}" for alarm in self.alarms)


def _source(source: SourceState) -> list[str]:
    state = "connected" if source.connected else "DOWN"
    counts = [str(getattr(source, name)) for name in COUNTS]
    return [source.name, state, _age(source.age), f"{source.rate:.1f}", *counts, source.detail]


def _node(name: str, node: NodeState, geographic: bool) -> list[str]:
    position = node.position or ()
    digits = [6, 6, 2] if geographic else [2, 2, 2]
    notes = [node.reason, *(f"in {zone}" for zone in node.zones)]
    if node.to_target is not None:
        notes.append(f"{node.to_target:.1f} m from its target")
    return [
        name,
        "anchor" if node.basis == "anchor" else node.status,
        ", ".join(f"{x:z.{n}f}" for x, n in zip(position, digits, strict=False)),
        f"{node.accuracy:.2f} m" if node.accuracy else "",
        _age(node.age),
        ", ".join(_value(*item) for item in node.values.items()),
        "; ".join(filter(None, notes)),
    ]


def _value(quantity: str, sensor: SensorState) -> str:
    text = f"{quantity} {sensor.value:.5g} {sensor.unit}".rstrip()
    return text if sensor.flag == "good" else f"{text} ({sensor.reason or sensor.flag})"


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Plain columns: laying out thousands of nodes with rich would take seconds."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if len(lines) > 1:
        for line in lines:
            yield "  ".join(map(str.ljust, line, widths)).rstrip()


def _harmless(text: str) -> str:
    """A device's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
