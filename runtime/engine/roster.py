"""The nodes that are named or have been heard."""

from math import exp

from msgspec import Struct

from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.layout import MAX_NODES
from fieldfix.runtime.survey import Survey
from fieldfix.runtime.updates import Point

PATIENCE_S = 120.0, 3 * 86_400.0  # least and most silence before an unnamed node is forgotten
MAX_STRANGERS = 200
MAX_PASSED = 1_000  # silent nodes that were heard only briefly
MAX_UNPACED = 5_000
RATE_WINDOW_S = 10.0


class Pace(Struct, array_like=True, gc=False):
    """When something was last reported, and how long it usually takes to come again."""

    time: float
    interval: float | None = None

    def mark(self, time: float) -> None:
        if time > self.time:  # long gaps count at once, so bursts do not shorten the interval
            self.interval = max(time - self.time, 0.8 * (self.interval or 0))
            self.time = time

    def overdue(self, now: float, intervals: float, least: float) -> bool:
        wait = PATIENCE_S[1] if self.interval is None else intervals * self.interval
        return now - self.time > max(wait, least)


class Report(Struct, array_like=True):
    """A node's latest ready-made position."""

    position: Point
    std: float | None
    pace: Pace

    def ended(self, now: float) -> bool:
        return self.pace.overdue(now, intervals=10, least=30)


class Member(Struct, array_like=True):
    name: str
    first: float  # when it joined
    heard: float | None = None
    count: int = 0  # readings since the rates were last updated
    rate: float = 0.0
    report: Report | None = None
    depth: float | None = None
    index: int | None = None  # in the tracker, once it has a link


class Roster(Struct):
    members: dict[str, Member] = {}
    strangers: list[str] = []  # heard lately, but not on the allow-list
    counted: float = 0.0
    # When what came only once did, by node and quantity, so that a monthly pace can be learned.
    unpaced: dict[tuple[str, str], float] = {}

    def pace(self, name: str, quantity: str, time: float) -> Pace:
        """For something newly reported. The quantity of a position is empty."""
        return Pace(min(self.unpaced.pop((name, quantity), time), time))

    def keep_pace(self, name: str, quantity: str, pace: Pace) -> None:
        """Of something that is being forgotten."""
        if pace.interval is None:
            self.unpaced[name, quantity] = pace.time
            if len(self.unpaced) > MAX_UNPACED:
                del self.unpaced[next(iter(self.unpaced))]

    def remove(self, member: Member) -> None:
        del self.members[member.name]
        if member.report:
            self.keep_pace(member.name, "", member.report.pace)

    def admit(self, device_id: str, survey: Survey, journal: Journal) -> Member | None:
        """The node that a device calls by this id, or None if its reading is to be ignored."""
        name = survey.names.get(device_id, device_id)
        if name in self.members:
            return self.members[name]
        if not survey.allows(name):
            journal.ignore("node not allowed")
            if name not in self.strangers:
                self.strangers = [*self.strangers[1 - MAX_STRANGERS :], name]
        elif len(self.members) >= MAX_NODES:
            journal.ignore(f"over {MAX_NODES} nodes")
        else:
            self.members[name] = Member(name, journal.time)
        return self.members.get(name)

    def configure(self, survey: Survey, now: float) -> list[Member]:
        """Add the named nodes. Gives those that have to go: now an alias, or no longer allowed."""
        for name in survey.names.values():
            self.members.setdefault(name, Member(name, now))
        self.strangers = [s for s in self.strangers if not (s in survey.names or survey.allows(s))]
        return [
            member
            for name, member in self.members.items()
            if survey.names.get(name) != name
            and (name in survey.names or member.heard is None or not survey.allows(name))
        ]

    def silent(self, survey: Survey, now: float, measuring: set[str]) -> list[Member]:
        """Unnamed nodes to forget. One that was heard for longer is awaited for longer."""
        least, most = PATIENCE_S
        crowded = len(self.members) > 0.9 * MAX_NODES
        gone, passed = [], []
        for name, member in self.members.items():
            heard = member.first if member.heard is None else member.heard
            if name in survey.names or now - heard < RATE_WINDOW_S:
                continue
            reporting = member.report and not member.report.pace.overdue(now, 10, least)
            awaited = name in measuring or reporting or now - heard < 10 * (heard - member.first)
            if crowded or (now - heard > (most if awaited else least) and name not in measuring):
                gone.append(member)
            elif not awaited:
                passed.append(member)
        return gone + passed[:-MAX_PASSED]

    def update_rates(self, now: float) -> None:
        elapsed, self.counted = now - self.counted, now
        keep = exp(-elapsed / RATE_WINDOW_S)
        for member in self.members.values():
            latest = member.count / elapsed
            weight = max(1 - keep, elapsed / max(now - member.first, elapsed))
            member.rate += weight * (latest - member.rate)
            member.count = 0
