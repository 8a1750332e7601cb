"""Feeds the tracker, which knows only indices and metres, and names what comes back."""

from collections.abc import Callable, Iterable
from math import isfinite

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldfix.drivers.readings import Position
from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.links import Batch, Links
from fieldfix.runtime.engine.places import (
    NOT_HEARD,
    Place,
    moving_place,
    solved_places,
    stated_places,
)
from fieldfix.runtime.engine.roster import Member, Report, Roster
from fieldfix.runtime.engine.series import Recorder
from fieldfix.runtime.survey import GPS_STD, Survey
from fieldfix.runtime.updates import Point
from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.tracking import Track, Tracker

SHARED_SPOT_STD = 0.01  # of a second node on one mast, since exact anchors must differ
DEFER_ABOVE = 300  # nodes in a cold solve that would hold up live positions


class PositionsState(Struct):
    places: dict[str, Place] = {}
    indexed: list[str | None] = []  # the name at each of the tracker's indices
    vacant: list[int] = []
    anchored: bool = False  # the solved positions are in the site's frame
    lost: dict[str, Point] = {}  # where each node that lost its position last was
    suspects: dict[str, str] = {}
    noise: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    solving: bool = False  # a cold solve is running beside the engine


def new_tracker(dim: int, defer: bool) -> Tracker:
    return Tracker(dim, defer_above=DEFER_ABOVE if defer else None)


class Positions:
    def __init__(
        self,
        state: PositionsState,
        tracker: Tracker,
        roster: Roster,
        survey: Survey,
        journal: Journal,
    ) -> None:
        self.state, self.tracker = state, tracker
        self.job: Callable[[], Floats] | None = None
        self._roster, self._survey, self._journal = roster, survey, journal
        self._stated = stated_places(survey)

    def configure(self) -> None:
        """Tell the tracker what is stated about the nodes that it has."""
        survey, site = self._survey, self._survey.layout.site
        self._index(self._roster.members[name] for name in survey.anchors)
        anchors: dict[int, Floats] = {}
        stds, heights, taken = {}, {}, set()
        for index, name in enumerate(self.state.indexed):
            if name is None:
                continue
            point = survey.stated.get(name, ())
            if len(point) >= survey.dim and survey.frame.in_plane(point):
                anchors[index] = survey.frame.to_metres(point[: survey.dim])
                spot = tuple(anchors[index])
                if std := survey.node(name).std or (SHARED_SPOT_STD if spot in taken else None):
                    stds[index] = std
                else:
                    taken.add(spot)
            elif (height := self._height(self._roster.members[name])) is not None:
                heights[index] = height
        self.state.anchored = bool(anchors)  # or once a GPS position is fused
        side = site.side if survey.dim == 3 else None  # anchors with heights may yet be heard
        self.tracker.configure(
            anchors=anchors, anchor_std=stds, heights=heights, side=side, speed=site.speed
        )

    def take_report(self, member: Member, reading: Position, time: float) -> None:
        survey, frame = self._survey, self._survey.frame
        try:
            point = _reported_point(reading, survey)
        except ValueError as error:
            self._journal.ignore(f"position in another frame: {error}")
            return
        pace = member.report.pace if member.report else self._roster.pace(member.name, "", time)
        if time < pace.time:
            self._journal.ignore("late")
            return
        pace.mark(time)
        std = reading.std or survey.node(member.name).std or (GPS_STD if reading.lonlat else None)
        member.report = Report(point, std, pace)
        # With no stated accuracy, it is a kit's own fit to the ranges that the tracker also gets.
        free = member.name not in survey.stated
        if std and free and member.index is not None and frame.in_plane(point):
            self.tracker.observe(member.index, time, frame.to_metres(point)[: survey.dim], std)
            self.state.anchored = True

    def take_depth(self, member: Member, depth: float) -> None:
        member.depth = depth
        self._set_height(member)

    def update(self, now: float, links: Links, recorder: Recorder) -> None:
        used, excluded = links.close_epoch()
        pairs = self._pairs(used)
        solved: list[Place] = []
        if self.state.indexed:
            rssi = np.array([route.rssi for route in used.routes], bool)
            track = self.tracker.update(now, pairs, used.measured, times=used.times, rssi=rssi)
            links.judge(used, track.residuals, track.outliers, recorder)
            if excluded.routes:
                unflagged = np.zeros(len(excluded.routes), bool)
                links.judge(excluded, _residuals(excluded, track), unflagged, recorder)
            self._learn(track)
            solved = solved_places(track, self._survey)
        self._place(now, solved)

    def reframe(self) -> None:
        """Forget the positions that were given in a frame that no longer holds."""
        self.state.places = {}
        for member in self._roster.members.values():
            member.report = None

    def show_stated(self) -> None:
        """Bring the places up to date with the layout, without solving."""
        old = self.state.places
        self.state.places = {
            name: self._stated.get(name)
            or (old[name] if name in old and old[name].moves else NOT_HEARD)
            for name in self._roster.members
        }

    def seed(self, positions: bytes) -> None:
        if self.state.solving:
            self.tracker.seed(np.frombuffer(positions).reshape(-1, self._survey.dim).copy())
            self.state.solving = False

    def restart(self) -> None:
        self.tracker.restart()
        self.state.solving = False

    def forget(self, members: Iterable[Member]) -> None:
        state = self.state
        indices = [member.index for member in members if member.index is not None]
        for index in indices:
            state.indexed[index] = None
        state.vacant += indices
        if indices:
            self.tracker.forget(indices)

    def _pairs(self, batch: Batch) -> Indices:
        ends = [member.index for route in batch.routes for member in (route.a, route.b)]
        if None not in ends:
            return np.array(ends, np.intp).reshape(-1, 2)
        new = self._index(member for route in batch.routes for member in (route.a, route.b))
        if any(member.name in self._survey.stated for member in new):
            self.configure()
        for member in new:
            self._set_height(member)
        return self._pairs(batch)

    def _index(self, members: Iterable[Member]) -> list[Member]:
        """Give each a place in the tracker, and return those that had none."""
        state, new = self.state, []
        for member in members:
            if member.index is None:
                if not state.vacant:
                    state.vacant.append(len(state.indexed))
                    state.indexed.append(None)
                member.index = state.vacant.pop()
                state.indexed[member.index] = member.name
                new.append(member)
        return new

    def _height(self, member: Member) -> float | None:
        if self._survey.dim == 2:
            return None
        if member.depth is not None:
            return -member.depth
        height = self._survey.node(member.name).height
        return self._survey.layout.site.tag_height if height is None else height

    def _set_height(self, member: Member) -> None:
        height = self._height(member)
        free = len(self._survey.stated.get(member.name, ())) < 3
        if free and member.index is not None and height is not None:
            self.tracker.set_height(member.index, height)

    def _learn(self, track: Track) -> None:
        state = self.state
        state.noise = float(track.noise) if isfinite(track.noise) else state.noise
        state.scale, state.offset = float(track.scale), float(track.offset)
        suspects = {state.indexed[index] or "": why for index, why in track.suspect_anchors.items()}
        for name, why in suspects.items():
            if name not in state.suspects:
                text = f"anchor {name} may not be where the site file says: {why}"
                self._journal.note("alarm", "anchor", text, name)
        state.suspects = suspects
        if job := self.tracker.take_deferred():
            self.job, state.solving = job, True

    def _place(self, now: float, solved: list[Place]) -> None:
        state, frame, places = self.state, self._survey.frame, {}
        for name, member in self._roster.members.items():
            place = self._stated.get(name)
            if place is None:
                index = member.index
                own = solved[index] if index is not None and index < len(solved) else None
                if own and member.report and not frame.in_plane(member.report.position):
                    own = None
                place = moving_place(member, own, now, state.anchored)
                self._tell(name, state.places.get(name), place)
            elif name in state.suspects:
                place = replace(place, reason=state.suspects[name])
            places[name] = place
        state.places = places

    def _tell(self, name: str, before: Place | None, place: Place) -> None:
        if before and before.position and not place.position:
            self.state.lost[name] = before.position
            self._journal.note("warning", "node", f"{name} is lost: {place.reason}", name)
        elif before and place.position and not before.position and name in self.state.lost:
            del self.state.lost[name]
            self._journal.note("info", "node", f"{name} has a position again", name)


def _reported_point(reading: Position, survey: Survey) -> Point:
    """Raises ValueError, saying what the position is in, if the site's frame cannot hold it."""
    frame = survey.frame
    if reading.lonlat and (frame.geographic or frame.reaches(reading.lonlat)):
        return tuple(survey.on_map(frame.from_lonlat(reading.lonlat)).tolist())
    if reading.position and not frame.geographic:
        return tuple(map(float, reading.position))
    if not reading.lonlat:
        raise ValueError("metres")
    fault = "too far from the site's origin" if frame.origin else "no site origin"
    raise ValueError(f"longitude and latitude, but {fault}")


def _residuals(batch: Batch, track: Track) -> Floats:
    """Of ranges that the tracker was not given."""
    residuals = np.full(len(batch.routes), np.nan)
    for row, (route, measured) in enumerate(zip(batch.routes, batch.measured, strict=True)):
        a, b = route.a.index, route.b.index
        if not route.rssi and a is not None and b is not None and max(a, b) < len(track.positions):
            distance = np.linalg.norm(track.positions[a] - track.positions[b])
            residuals[row] = measured - track.scale * distance - track.offset
    return residuals
