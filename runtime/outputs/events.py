"""Events waiting for the broker, in bounded queues that drain at a limited rate."""

from collections import deque
from collections.abc import Iterator, Sequence

from fieldfix.runtime.updates import Event

MAX_WAITING = 1_000  # in each queue; past that the oldest goes
OUTLIER_RATE = 10  # a second
OTHER_RATE = 100


class Allowance:
    """So many messages a second, with no more than one second's saved up."""

    def __init__(self, rate: float) -> None:
        self._rate = self._left = rate
        self._counted: float | None = None

    def left(self, now: float) -> bool:
        if self._counted is not None:
            self._left = min(self._rate, self._left + (now - self._counted) * self._rate)
        self._counted = now
        return self._left >= 1

    def spend(self, messages: int = 1) -> None:
        self._left -= messages


class EventQueue:
    """Outliers queue apart, so that a storm of them cannot hold up a zone or plan event."""

    def __init__(self) -> None:
        self.dropped = 0
        self._seen: int | None = None  # the latest id
        self._outliers: deque[Event] = deque(maxlen=MAX_WAITING)
        self._others: deque[Event] = deque(maxlen=MAX_WAITING)
        self._lanes = [
            (self._others, Allowance(OTHER_RATE)),
            (self._outliers, Allowance(OUTLIER_RATE)),
        ]

    def add(self, events: Sequence[Event]) -> None:
        """Take what is new in the engine's list. At the start only open alarms are."""
        latest = events[-1].id if events else 0
        if self._seen is None:
            new = [event for event in events if event.level == "alarm" and not event.acknowledged]
        else:
            new = [event for event in events if event.id > self._seen]
            self.dropped += max(latest - self._seen - len(new), 0)
        self._seen = latest
        for event in new:
            queue = self._outliers if event.kind == "outlier" else self._others
            self.dropped += len(queue) == queue.maxlen
            queue.append(event)

    def due(self, now: float) -> Iterator[Event]:
        for queue, allowance in self._lanes:
            while queue and allowance.left(now):
                allowance.spend()
                yield queue.popleft()
