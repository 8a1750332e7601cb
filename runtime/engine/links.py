"""Ranges and signal strengths: gathered into epochs for the tracker, and kept by link."""

from math import inf, isfinite
from typing import NamedTuple

from msgspec import Struct

from fieldfix.drivers.readings import Range, Signal
from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.roster import Member, Roster
from fieldfix.runtime.engine.series import Recorder, series_key
from fieldfix.runtime.survey import Survey
from fieldfix.solvers.arrays import Flags, Floats

MAX_LINKS = 300_000
SHOWN_S = 60.0  # a silent link stays on the map for this long
BAD_RUN = 3  # outliers in a row that make an event; single ones are only flagged
QUIET_S = 60.0  # between two events about one link

Ends = tuple[str, str, bool]  # the names in order, and whether it is a signal strength


class Link(Struct, array_like=True, gc=False):
    key: float
    measured: float = 0.0
    time: float = -inf
    residual: float | None = None
    bad_run: int = 0
    told: float = -inf


class Route(NamedTuple):
    """Where the readings with one pair of device ids go."""

    link: Link
    a: Member
    b: Member
    rssi: bool
    offset: float
    excluded: bool


class Batch(Struct):
    """One epoch's readings."""

    routes: list[Route] = []
    measured: list[float] = []
    times: list[float] = []


def link_key(a: str, b: str, rssi: bool) -> float:
    return series_key("rssi" if rssi else "range", *sorted((a, b)))


class Links:
    def __init__(
        self, table: dict[Ends, Link], roster: Roster, survey: Survey, journal: Journal
    ) -> None:
        self.table = table
        self._used, self._excluded = Batch(), Batch()
        self._roster, self._survey, self._journal = roster, survey, journal
        self._known: dict[Ends, Route] = {}

    def take(self, reading: Range | Signal, time: float) -> None:
        rssi = type(reading) is Signal
        ids = reading.a, reading.b, rssi
        route = self._known.get(ids) or self._route(ids)
        if route is None:
            return
        link, a, b, _, offset, excluded = route
        measured = reading.range - offset if isinstance(reading, Range) else reading.rssi
        a.heard = b.heard = self._journal.time
        a.count += 1
        b.count += 1
        if time >= link.time:
            link.measured, link.time = measured, time
        batch = self._excluded if excluded else self._used
        batch.routes.append(route)
        batch.measured.append(measured)
        batch.times.append(time)

    def close_epoch(self) -> tuple[Batch, Batch]:
        """The readings to solve with, and those on links that an operator excluded."""
        batches = self._used, self._excluded
        self._used, self._excluded = Batch(), Batch()
        return batches

    def judge(self, batch: Batch, residuals: Floats, outliers: Flags, recorder: Recorder) -> None:
        if not batch.routes:
            return
        keys = [route.link.key for route in batch.routes]
        recorder.add(batch.times, keys, batch.measured, residuals, outliers)
        verdicts = zip(batch.routes, residuals.tolist(), outliers.tolist(), strict=True)
        for route, residual, outlier in verdicts:
            link = route.link
            link.residual = residual if isfinite(residual) else None
            link.bad_run = link.bad_run + 1 if outlier else 0
            if link.bad_run == BAD_RUN and self._journal.time - link.told > QUIET_S:
                self._tell(route)

    def prune(self, now: float) -> None:
        members = self._roster.members
        stale = [
            ends
            for ends, link in self.table.items()
            if now - link.time > SHOWN_S or ends[0] not in members or ends[1] not in members
        ]
        for ends in stale:
            del self.table[ends]
        if stale:
            self._known.clear()

    def _route(self, ids: Ends) -> Route | None:
        survey, journal, rssi = self._survey, self._journal, ids[2]
        a = self._roster.admit(ids[0], survey, journal)
        b = a and self._roster.admit(ids[1], survey, journal)
        if not a or not b:
            return None
        ends = min(a.name, b.name), max(a.name, b.name), rssi
        if a is b or (ends not in self.table and len(self.table) >= MAX_LINKS):
            journal.ignore("link from a node to itself" if a is b else f"over {MAX_LINKS} links")
            return None
        link = self.table.setdefault(ends, Link(link_key(*ends)))
        offset = survey.node(a.name).offset + survey.node(b.name).offset
        excluded = ends[:2] in survey.excluded_links
        self._known[ids] = Route(link, a, b, rssi, offset, excluded)
        return self._known[ids]

    def _tell(self, route: Route) -> None:
        link, a, b = route.link, route.a.name, route.b.name
        link.told = self._journal.time
        unit = "dB" if route.rssi else "m"
        size = "" if link.residual is None else f", the last by {link.residual:+.2f} {unit}"
        text = f"{a} to {b}: {BAD_RUN} readings in a row disagree with the rest{size}"
        self._journal.note("warning", "outlier", text, a, b)
