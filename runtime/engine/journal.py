"""Events for operators, and counts of the readings that moved nothing."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fieldfix.runtime.updates import Event

KEPT = 200  # events, and as many older alarms that nobody has acknowledged


class Journal(Struct):
    time: float = 0.0
    events: list[Event] = []  # replaced on each change, never altered, so viewers can share it
    ignored: dict[str, int] = {}

    def note(
        self,
        level: Literal["info", "warning", "alarm"],
        kind: str,
        text: str,
        *nodes: str,
        subject: str = "",
    ) -> None:
        number = self.events[-1].id + 1 if self.events else 1
        old, recent = self.events[: 1 - KEPT], self.events[1 - KEPT :]
        alarms = [event for event in old if event.level == "alarm" and not event.acknowledged]
        event = Event(number, self.time, level, kind, text, nodes, subject)
        self.events = [*alarms[-KEPT:], *recent, event]

    def told(self, kind: str, seconds: float, subject: str = "") -> bool:
        """Whether such an event was noted this lately."""
        recent = (event for event in self.events if event.time > self.time - seconds)
        return any((event.kind, event.subject) == (kind, subject) for event in recent)

    def acknowledge(self, number: int) -> None:
        self.events = [
            replace(event, acknowledged=True) if event.id == number else event
            for event in self.events
        ]

    def ignore(self, cause: str, count: int = 1) -> None:
        self.ignored[cause] = self.ignored.get(cause, 0) + count
