"""What the operator can select: a node, a link or a sensor."""

from typing import Any, Literal

from msgspec import Struct

from fieldfix.runtime.layout import Layout


class Subject(Struct, frozen=True, order=True, gc=False):
    kind: Literal["node", "link", "sensor"]
    node: str
    other: str = ""  # a link's far end, or a sensor's quantity

    @classmethod
    def link(cls, a: str, b: str) -> "Subject":
        return cls("link", a, b) if a < b else cls("link", b, a)

    @property
    def nodes(self) -> tuple[str, ...]:
        return (self.node, self.other) if self.kind == "link" else (self.node,)

    @property
    def title(self) -> str:
        return self.node + {"node": "", "link": " – ", "sensor": " "}[self.kind] + self.other


def exclusions(layout: Layout) -> list[Subject]:
    links = [Subject.link(*pair) for pair in layout.exclude.links]
    return links + [Subject("sensor", *pair) for pair in layout.exclude.sensors]


def toggle_exclusion(layout: Layout, subject: Subject) -> dict[str, Any]:
    """The edit that excludes a link or sensor, or restores it if it is excluded."""
    chosen = set(exclusions(layout)) ^ {subject}
    pairs = sorted([each.node, each.other] for each in chosen if each.kind == subject.kind)
    return {"exclude": {f"{subject.kind}s": pairs}}
