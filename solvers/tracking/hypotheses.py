"""The places that one sweep of ranges allows a tag to be, for many tags at once."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.multilateration import intersect
from fieldfix.solvers.tracking.motion import invert
from fieldfix.solvers.tracking.state import CERTAIN
from fieldfix.solvers.tracking.tags import GATE, TAIL, WILD, density

_CROSSED = 7  # intersections are taken among this many of a tag's anchors
_TRESPASS = 2 * CERTAIN  # the cost of a place on the wrong side of the anchors


class Plane(NamedTuple):
    """The plane, or in 2D the line, that best fits each tag's anchors."""

    centre: Floats  # (t, dim)
    normal: Floats  # (t, dim)
    thickness: Floats  # (t, dim), sums of squares in noise along each axis, the normal's first
    sided: Flags  # the tag is known to be on the side that the normal points to

    def rise(self, places: Floats) -> Floats:
        """(t, h) for places (t, h, dim)."""
        rise: Floats = np.vecdot(places - self.centre[:, None], self.normal[:, None])
        return rise

    def mirror(self, places: Floats) -> Floats:
        return places - 2 * self.rise(places)[..., None] * self.normal[:, None]


class Fit(NamedTuple):
    """One place for each tag, and how its ranges bear on it."""

    place: Floats  # (t, dim)
    covariance: Floats
    miss: Floats  # (t, a)
    sight: Floats  # (t, a, dim)
    gain: Floats  # (t, dim, a), the place's derivatives by the ranges

    def error(self, variance: Floats) -> Floats:
        """The covariance that errors of this `variance` (t, a) in the ranges would cause."""
        error: Floats = (self.gain * variance[:, None]) @ self.gain.mT
        return error


@dataclass
class Sweeps:
    """Ranges of `t` tags to at most `a` anchors each, the real ones first and shortest first."""

    rows: Indices  # (t,), the tags
    time: Floats  # (t,)
    age: Floats  # (t, a), of each range at that time
    entries: Indices  # (t, a), in the table of links
    references: Indices  # (t, a), the anchors
    real: Flags  # (t, a), False for padding
    anchors: Floats  # (t, a, dim)
    drop: Floats  # (t, a), squared height between the two where it is known, and left out of dim
    ranges: Floats  # (t, a)
    variance: Floats  # (t, a)
    side: int  # 1 above the anchors, -1 below, 0 unknown

    def misses(self, places: Floats) -> tuple[Floats, Floats]:
        """Residuals (t, h, a) and unit lines of sight (t, h, a, dim) from `places` (t, h, dim)."""
        sight = places[:, :, None] - self.anchors[:, None]
        distance = np.sqrt(np.vecdot(sight, sight) + (self.drop + 1e-6 * self.variance)[:, None])
        return self.ranges[:, None] - distance, sight / distance[..., None]

    def cost(self, places: Floats) -> tuple[Floats, Indices]:
        """Negative log likelihood (t, h), and how many ranges agree."""
        squared = self.misses(places)[0] ** 2 / self.variance[:, None]
        cost: Floats = -np.vecdot(np.log(density(squared) + WILD), self.real[:, None])
        if self.side:
            cost += _TRESPASS * (self.plane.sided[:, None] & (self.plane.rise(places) < 0))
        return cost, (self.real[:, None] & (squared < GATE**2)).sum(axis=2)

    def weigh(self, miss: Floats, sight: Floats) -> Floats:
        """Lines of sight as (t, h, dim, a), each times the precision that its miss leaves it."""
        squared = miss**2 / self.variance[:, None]
        good = density(squared)
        weight = good / (good + WILD) * (TAIL + 1) / (TAIL + squared)
        weighted: Floats = sight.mT * (weight * (self.real / self.variance)[:, None])[:, :, None]
        return weighted

    def polish(self, places: Floats, steps: int) -> tuple[Floats, Floats]:
        """The nearest minima of the cost by reweighted Gauss-Newton, and their covariance."""
        # Even where the ranges have no slope, their curvature bounds the error.
        bend = np.sqrt(self.variance[:, 0]) * (self.ranges[:, 0] + np.sqrt(self.variance[:, 0]))
        bound = np.eye(places.shape[2]) / (4 * bend)[:, None, None, None]
        for _ in range(steps):
            miss, sight = self.misses(places)
            weighted = self.weigh(miss, sight)
            covariance = invert(weighted @ sight + bound)[0]
            places = places + (covariance @ (weighted @ miss[..., None]))[..., 0]
        return places, covariance

    def fit(self, place: Floats, covariance: Floats) -> Fit:
        miss, sight = self.misses(place[:, None])
        gain = covariance @ self.weigh(miss, sight)[:, 0]
        return Fit(place, covariance, miss[:, 0], sight[:, 0], gain)

    def intersections(self) -> Floats:
        """Both points (t, h, dim) where each `dim` of the ranges meet, or nearly do."""
        count, slots, dim = self.anchors.shape
        subsets = _subsets(min(slots, _CROSSED), dim)
        centres = np.moveaxis(self.anchors[:, subsets], -1, 0)
        radii = np.sqrt(np.maximum(self.ranges**2 - self.drop, 0))[:, subsets]
        return np.moveaxis(intersect(centres, radii, np.full(count, np.nan)), 0, -1)

    @cached_property
    def plane(self) -> Plane:
        weight = self.real / self.variance
        centre = (weight[:, None] @ self.anchors)[:, 0] / weight.sum(axis=1, keepdims=True)
        apart = self.anchors - centre[:, None]
        thickness, axes = np.linalg.eigh((apart.mT * weight[:, None]) @ apart)
        normal = axes[..., 0] * np.copysign(1, axes[:, -1:, 0] * (self.side or 1))
        return Plane(centre, normal, thickness, normal[:, -1] * self.side > 0.7)


def contenders(sweeps: Sweeps, track: Floats, far: Floats) -> tuple[Floats, Floats]:
    """Places (t, 5, dim) where the ranges fit locally best, and their covariances.

    They are found from the track, its mirror image, the best intersection, its mirror image, and
    the best intersection that is `far` from that one.
    """
    each, crossings = np.arange(len(track)), sweeps.intersections()
    costs = sweeps.cost(crossings)[0]
    best = crossings[each, costs.argmin(axis=1), None]
    costs[np.vecdot(crossings - best, crossings - best) < far[:, None] ** 2] = np.inf
    other = crossings[each, costs.argmin(axis=1), None]
    mirror = sweeps.plane.mirror
    starts = np.hstack([track[:, None], mirror(track[:, None]), best, mirror(best), other])
    return sweeps.polish(starts, 3)


@cache
def _subsets(slots: int, size: int) -> Indices:
    return np.array(list(combinations(np.arange(max(slots, size)) % slots, size)), np.intp)
