"""The last minute of each moving node's path. Checkpoints hold it, so a seek shows it too."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.updates import Trails

SAMPLES = 60
SPACING_S = 1.0
MAX_POINTS = 30_000  # a site with thousands of nodes gets shorter trails
GAP = np.full(2, np.nan).tobytes()


class Paths(Struct):
    points: dict[str, bytes] = {}  # float64 (sample, 2), by node
    sampled: float = -np.inf

    def update(self, now: float, places: Mapping[str, Place]) -> None:
        if now - self.sampled < SPACING_S:
            return
        self.sampled = now
        moving = {
            name: np.array(place.position[:2]).tobytes() if place.position else GAP
            for name, place in places.items()
            if place.moves and (place.position or name in self.points)
        }
        size = len(GAP) * min(SAMPLES, MAX_POINTS // max(len(moving), 1))
        blank = GAP * SAMPLES
        paths = {
            name: (blank + self.points.get(name, b"") + at)[-size:] for name, at in moving.items()
        }
        self.points = {name: path for name, path in paths.items() if path != blank[-size:]}

    def trails(self) -> Trails:
        return Trails(list(self.points), b"".join(self.points.values()))
