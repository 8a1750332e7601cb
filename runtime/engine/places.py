"""Where a node is: at its stated position, else its solved one, else the one it reports."""

from math import isfinite, sqrt
from typing import Literal

import numpy as np
from msgspec import Struct

from fieldfix.runtime.engine.roster import Member
from fieldfix.runtime.survey import Survey
from fieldfix.runtime.updates import Point
from fieldfix.solvers.tracking import Track


class Place(Struct, array_like=True, gc=False):
    status: Literal["fixed", "coasting", "lost"]
    basis: Literal["anchor", "stated", "reported", "solved"]
    position: Point | None = None
    covariance: tuple[float, float, float] | None = None  # xx, xy, yy
    height_std: float | None = None
    reason: str = ""

    @property
    def moves(self) -> bool:
        return self.basis in ("solved", "reported")

    @property
    def accuracy(self) -> float | None:
        return sqrt(self.covariance[0] + self.covariance[2]) if self.covariance else None


NOT_HEARD = Place("lost", "solved", reason="not heard yet")
UNPLACED = Place("lost", "solved", reason="it has no ranges, and no stated or reported position")


def stated_places(survey: Survey) -> dict[str, Place]:
    return {
        name: Place(
            "fixed",
            "anchor" if name in survey.anchors else "stated",
            tuple(survey.on_map(np.array(point)).tolist()),
            _circle(survey.node(name).std),
        )
        for name, point in survey.stated.items()
    }


def solved_places(track: Track, survey: Survey) -> list[Place]:
    """One for each of the tracker's indices."""
    points = track.positions
    if survey.frame.geographic and survey.frame.origin:
        points = survey.on_map(survey.frame.from_metres(points))
    columns = points.tolist(), track.covariance.tolist(), track.coasting.tolist()
    places = []
    for index, (point, square, coasting) in enumerate(zip(*columns, strict=True)):
        reason = track.reasons.get(index, "")
        if not isfinite(point[0]):
            places.append(Place("lost", "solved", reason=reason))
            continue
        has_height = len(point) == 3 and isfinite(point[2])
        flat = square[0][0], square[0][1], square[1][1]
        places.append(
            Place(
                "coasting" if coasting else "fixed",
                "solved",
                tuple(point if has_height else point[:2]),
                flat if isfinite(sum(flat)) else None,
                sqrt(square[2][2]) if has_height and isfinite(square[2][2]) else None,
                reason,
            )
        )
    return places


def moving_place(member: Member, solved: Place | None, now: float, anchored: bool) -> Place:
    """A solution that is only relative gives way to a reported position."""
    report = member.report
    if report is None:
        return solved or (NOT_HEARD if member.heard is None else UNPLACED)
    if solved and solved.position and anchored:
        return solved
    if report.ended(now):
        return solved or Place("lost", "reported", reason="it has stopped reporting its position")
    late = report.pace.overdue(now, intervals=3, least=5)
    return Place("coasting" if late else "fixed", "reported", report.position, _circle(report.std))


def _circle(std: float | None) -> tuple[float, float, float] | None:
    return (std**2, 0.0, std**2) if std else None
