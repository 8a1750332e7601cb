"""Everything that changes the engine. The log keeps these in the order consumed."""

from typing import Literal

from msgspec import Struct

from fieldfix.drivers.readings import Reading
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.updates import Proposal


class Timed(Struct, tag=True, omit_defaults=True, gc=False):
    time: float  # seconds on the timeline, which never goes back


class Arrival(Timed):
    """Readings that reached a gateway together."""

    utc: float | None  # the wall clock then, which may jump; None where a file gives no date
    source: str
    readings: list[Reading]
    skipped: Literal["backlog", "retained", "overload"] | None = None  # so it moves nothing
    relay: tuple[str, float] | None = None  # the relay that forwarded it, and its time there


class Tick(Timed):
    """Close the epoch: solve with what has arrived."""


class Configure(Timed):
    layout: Layout
    files: dict[str, str] = {}  # the hash in the store of each path in the layout
    change: Literal["load", "edit", "undo"] = "load"


class Notice(Timed):
    """Something outside the engine that operators should see among the events."""

    level: Literal["info", "warning", "alarm"]
    kind: str
    text: str


class Acknowledged(Timed):
    event: int


class Restarted(Timed):
    """Positions are to be solved afresh."""


class Solved(Timed):
    """The result of a large cold solve that ran beside the engine."""

    positions: bytes  # float64 (node, dim)


class Proposed(Timed):
    """A replan's result, or None once it is accepted or discarded."""

    proposal: Proposal | None


Input = Arrival | Tick | Configure | Notice | Acknowledged | Restarted | Solved | Proposed


class Checkpoint(Struct):
    """The engine's whole state after the inputs logged before it."""

    time: float
    state: bytes  # MessagePack
