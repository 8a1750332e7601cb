"""The places that one sweep of ranges allows a tag to be, for many tags at once."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking.motion import invert
from fieldfix.solvers.tracking.tags import TAIL, WILD, density

_CROSSED = 7  # intersections are taken among this many of a tag's anchors


@dataclass
class Sweeps:
    """Ranges of `t` tags to at most `a` anchors each, the real ones first."""

    anchors: Floats  # (t, a, dim)
    drop: Floats  # (t, a), squared height between the two where it is known, and left out of dim
    ranges: Floats  # (t, a)
    variance: Floats  # (t, a)
    real: Flags  # (t, a)

    def misses(self, places: Floats) -> tuple[Floats, Floats]:
        """Residuals (t, h, a) and unit lines of sight (t, h, a, dim) from `places` (t, h, dim)."""
        sight = places[:, :, None] - self.anchors[:, None]
        distance = np.sqrt(np.vecdot(sight, sight) + (self.drop + 1e-6 * self.variance)[:, None])
        return self.ranges[:, None] - distance, sight / distance[..., None]

    def cost(self, places: Floats) -> Floats:
        """Negative log likelihood (t, h)."""
        squared = self.misses(places)[0] ** 2 / self.variance[:, None]
        cost: Floats = -np.vecdot(np.log(density(squared) + WILD), self.real[:, None])
        return cost

    def polish(self, places: Floats, steps: int) -> tuple[Floats, Floats]:
        """The nearest minima of the cost by reweighted Gauss-Newton, and their information."""
        # Even where the ranges have no slope, their curvature bounds the error.
        bend = np.sqrt(self.variance[:, 0]) * (self.ranges[:, 0] + np.sqrt(self.variance[:, 0]))
        bound = np.eye(places.shape[2]) / (4 * bend)[:, None, None, None]
        for _ in range(steps):
            miss, sight = self.misses(places)
            squared = miss**2 / self.variance[:, None]
            good = density(squared)
            weight = good / (good + WILD) * (TAIL + 1) / (TAIL + squared)
            weighted = sight.mT * (weight * (self.real / self.variance)[:, None])[:, :, None]
            information = weighted @ sight + bound
            places = places + (invert(information)[0] @ (weighted @ miss[..., None]))[..., 0]
        return places, information

    def intersections(self) -> Floats:
        """Both points (t, h, dim) where each `dim` of the ranges meet, or come closest."""
        count, slots, dim = self.anchors.shape
        subsets = _subsets(min(slots, _CROSSED), dim)
        corners = self.anchors[:, subsets]
        squares = (self.ranges**2 - self.drop)[:, subsets]
        edges = corners[:, :, 1:] - corners[:, :, :1]
        along = (np.vecdot(edges, edges) + squares[..., :1] - squares[..., 1:]) / 2
        gram = edges @ edges.mT + 1e-6 * self.variance[:, :1, None, None] * np.eye(dim - 1)
        if dim == 2:
            shares, normal = along / gram[..., 0], edges[:, :, 0, ::-1] * [1, -1]
        else:
            shares = np.linalg.solve(gram, along[..., None])[..., 0]
            normal = np.cross(edges[:, :, 0], edges[:, :, 1])
        foot = (shares[:, :, None] @ edges)[:, :, 0]
        rise = np.maximum(squares[..., 0] - np.vecdot(foot, foot), 0)
        normal = normal * np.sqrt(rise / (np.vecdot(normal, normal) + 1e-100))[..., None]
        foot += corners[:, :, 0]
        return np.stack([foot + normal, foot - normal], axis=2).reshape(count, -1, dim)

    def plane(self) -> tuple[Floats, Floats, Floats]:
        """Centre, unit normal and thickness of the line or plane that best fits the anchors.

        Thickness (t, dim) is the sum of squares along each axis, in noise, the normal's first.
        """
        weight = self.real / self.variance
        centre = (weight[:, None] @ self.anchors)[:, 0] / weight.sum(axis=1, keepdims=True)
        apart = self.anchors - centre[:, None]
        thickness, axes = np.linalg.eigh((apart.mT * weight[:, None]) @ apart)
        return centre, axes[..., 0], thickness


@cache
def _subsets(slots: int, size: int) -> Indices:
    return np.array(list(combinations(range(max(slots, size)), size))) % slots
