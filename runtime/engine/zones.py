"""Enter and leave events that do not flap.

A node changes sides once it has been past the edge, by more than its own error, for a second.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.frames import metres_per_degree
from fieldfix.runtime.survey import Survey

DWELL_S = 1.0
CHECK_S = 0.25
LEAST_MARGIN = 0.1  # metres


class ZonesState(Struct):
    inside: dict[str, list[str]] = {}  # the nodes in each zone
    crossing: dict[tuple[str, str], float] = {}  # since when a node is on a zone's other side
    checked: float = -np.inf


class Zones:
    def __init__(self, state: ZonesState, survey: Survey, journal: Journal) -> None:
        self.state, self._journal = state, journal
        self._shapes = {}
        for name, zone in survey.layout.zones.items():
            import shapely  # only a site with zones pays for it

            corners = survey.on_map(np.array(zone.polygon))
            geographic = survey.frame.geographic
            metres = np.array(metres_per_degree(corners[:, 1].mean()) if geographic else (1, 1))
            shape = shapely.Polygon(corners * metres)
            shapely.prepare(shape)
            self._shapes[name] = shape, metres
        state.inside = {name: state.inside.get(name, []) for name in self._shapes}

    def update(self, now: float, places: Mapping[str, Place]) -> None:
        state = self.state
        if not self._shapes or now - state.checked < CHECK_S:
            return
        import shapely

        state.checked = now
        placed = {name: p for name, p in places.items() if p.position and p.basis != "anchor"}
        names = list(placed)
        points = np.array([p.position[:2] for p in placed.values() if p.position]).reshape(-1, 2)
        errors = np.array([max(p.accuracy or 0, LEAST_MARGIN) for p in placed.values()])
        crossing = {}
        for zone, (shape, metres) in self._shapes.items():
            inside = state.inside[zone] = [name for name in state.inside[zone] if name in places]
            within = shapely.contains_xy(shape, points * metres)
            was_within = np.fromiter(map(set(inside).__contains__, names), bool, len(names))
            for row in np.flatnonzero(within != was_within):
                depth = shape.exterior.distance(shapely.Point(points[row] * metres))
                margin = errors[row]
                if within[row]:  # a zone narrower than the error must still be possible to enter
                    margin = min(margin, shape.area / shape.length / 2)
                if depth > margin:
                    key = zone, names[row]
                    crossing[key] = state.crossing.get(key, now)
                    if now - crossing[key] >= DWELL_S:
                        del crossing[key]
                        self._cross(zone, names[row], bool(within[row]))
        state.crossing = crossing

    def _cross(self, zone: str, name: str, entered: bool) -> None:
        if entered:
            self.state.inside[zone].append(name)
            self._journal.note("info", "enter", f"{name} entered {zone}", name, subject=zone)
        else:
            self.state.inside[zone].remove(name)
            self._journal.note("info", "leave", f"{name} left {zone}", name, subject=zone)
