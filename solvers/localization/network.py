"""A localization problem: one range per link, and what is known of each node beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph

MOST_NODES = 1_000_000
SIDES = {None: 0, "above": 1, "below": -1}


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known without ranges: anchors, heights, and the side of the anchors' plane."""

    known: Floats  # (n, dim); 0 where unknown
    std: Floats  # (n, dim); 0 where exact, inf where unknown
    side: int = 0  # 1 above the anchors, -1 below

    @classmethod
    def of(
        cls,
        nodes: int,
        dim: int,
        anchors: Mapping[int, ArrayLike] | None = None,
        anchor_std: Mapping[int, float] | None = None,
        heights: Mapping[int, float] | None = None,
        side: str | None = None,
    ) -> Self:
        """Check the arguments of `locate`, and raise ValueError for a bad one."""
        anchors, anchor_std, heights = anchors or {}, anchor_std or {}, heights or {}
        if dim not in (2, 3):
            raise ValueError(f"dim must be 2 or 3, not {dim!r}")
        if side not in SIDES:
            raise ValueError(f'side must be "above" or "below", not {side!r}')
        if dim == 2 and (heights or side):
            raise ValueError("heights and side need dim=3")
        for node in (*anchors, *heights):
            if not isinstance(node, int | np.integer) or not 0 <= node < nodes:
                raise ValueError(f"{node!r} is not a node index from 0 to {nodes - 1}")
        known, std = np.zeros((nodes, dim)), np.full((nodes, dim), np.inf)
        for node, height in heights.items():
            if not np.isfinite(height):
                raise ValueError(f"the height of node {node} is {height}")
            known[node, 2], std[node, 2] = height, 0
        taken: dict[tuple[float, ...], int] = {}
        for node, coordinates in anchors.items():
            spot = np.asarray(coordinates, float)
            if spot.shape != (dim,) or not np.isfinite(spot).all():
                raise ValueError(f"anchor {node} needs {dim} finite coordinates, not {coordinates}")
            if not anchor_std.get(node) and taken.setdefault(tuple(spot), node) != node:
                raise ValueError(f"anchors {taken[tuple(spot)]} and {node} have the same position")
            known[node], std[node] = spot, 0
        for node, spread in anchor_std.items():
            if node not in anchors:
                raise ValueError(f"anchor_std names node {node}, which is not an anchor")
            if not 0 <= spread < np.inf:
                raise ValueError(f"anchor_std of node {node} must be 0 or more, not {spread}")
            std[node] = spread
            if node in heights:
                known[node, 2], std[node, 2] = heights[node], 0
        return cls(known, std, SIDES[side])

    @property
    def dim(self) -> int:
        return int(self.known.shape[1])

    @cached_property
    def anchors(self) -> Flags:
        return np.isfinite(self.std[:, 0])

    @cached_property
    def levelled(self) -> Flags:
        """Nodes of known height."""
        return np.isfinite(self.std[:, -1]) & (self.dim == 3)

    @cached_property
    def plane(self) -> tuple[Floats, Floats]:
        """A point of the plane (in 2D, line) nearest to the anchors, and its upward normal."""
        spots = self.known[self.anchors]
        centre = spots.mean(axis=0)
        normal = np.linalg.eigh((spots - centre).T @ (spots - centre))[1][:, 0]
        return centre, normal * np.copysign(1, normal[-1])

    def trespass(self, points: Floats) -> Floats:
        """How far points (..., dim) lie on the wrong side of the anchors."""
        if not self.side or self.anchors.sum() < self.dim:
            return np.zeros(points.shape[:-1])
        centre, normal = self.plane
        return np.maximum((centre - points) @ normal * self.side, 0)

    def pin(self, positions: Floats) -> Floats:
        """The positions, with every exactly known coordinate put in."""
        return np.where(self.std == 0, self.known, positions)

    def loosen(self, node: int, std: float) -> Self:
        loose = self.std.copy()
        loose[node] = std
        return replace(self, std=loose)

    def among(self, members: Flags) -> Self:
        return replace(self, known=self.known[members], std=self.std[members])


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph  # no pair twice
    ranges: Floats
    survey: Survey

    @cached_property
    def reach(self) -> float:
        """The length of a typical link. Every tolerance derives from it, so units do not matter."""
        ranges = self.ranges[self.ranges > 0]
        return float(np.partition(ranges, len(ranges) // 2)[len(ranges) // 2]) if len(ranges) else 1

    def residuals(self, positions: Floats) -> Floats:
        return self.ranges - self.graph.lengths(positions)

    def among(self, members: Flags) -> "Network":
        if members.all():
            return self
        graph, links = self.graph.among(members)
        return Network(graph, self.ranges[links], self.survey.among(members))


def check_readings(
    pairs: ArrayLike, values: ArrayLike, nodes: int | None, *named: Mapping[int, object] | None
) -> tuple[Graph, Floats]:
    """One link for each reading. The nodes include those that the mappings name."""
    ends, readings = np.asarray(pairs), np.asarray(values, float)
    if not ends.size:
        ends = np.empty((0, 2), np.intp)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"pairs must have shape (k, 2), not {ends.shape}")
    if readings.shape != (len(ends),):
        raise ValueError(f"{len(ends)} pairs need as many readings, not shape {readings.shape}")
    whole = ends.dtype.kind in "iu" or (ends.dtype.kind == "f" and (ends == ends.round()).all())
    if not whole or ends.min(initial=0) < 0:
        raise ValueError("pairs must hold node indices: whole numbers from 0")
    indices = [key for keys in named for key in keys or () if isinstance(key, int | np.integer)]
    needed = max([ends.max() if ends.size else -1, *indices]) + 1
    if nodes is not None and nodes < needed:
        raise ValueError(f"nodes is {nodes}, but node {needed - 1} is named")
    if max(needed, nodes or 0) > MOST_NODES:
        raise ValueError(f"at most {MOST_NODES:,} nodes; number them from 0 without gaps")
    a, b = np.ascontiguousarray(ends.T, np.intp)
    return Graph(int(nodes or needed), a, b), readings


def merge_repeats(readings: Graph, values: Floats, usable: Flags) -> tuple[Graph, Floats, Indices]:
    """One link for each pair, its median value, and each reading's link (-1 if not usable).

    Of two middle values the lower is taken: their mean would be wrong if either were.
    """
    a, b = readings.a[usable], readings.b[usable]
    keys = np.minimum(a, b) * readings.nodes + np.maximum(a, b)
    order = np.argsort(keys)
    fresh = np.diff(keys[order], prepend=-1) > 0
    if not fresh.all():
        order = np.lexsort((values[usable], keys))
    starts = np.flatnonzero(fresh)
    rows = np.flatnonzero(usable)[order]
    middle = rows[starts + (np.diff(starts, append=len(keys)) - 1) // 2]
    link = np.full(len(values), -1)
    link[rows] = np.cumsum(fresh) - 1
    a, b = readings.a[middle], readings.b[middle]
    return Graph(readings.nodes, np.minimum(a, b), np.maximum(a, b)), values[middle], link


def plausible(readings: Graph, ranges: Floats) -> Flags:
    """False for self-links, and for ranges that are NaN, negative or absurdly long."""
    usable: Flags = (ranges >= 0) & np.isfinite(ranges) & (readings.a != readings.b)
    positive = ranges[usable & (ranges > 0)]
    if len(positive):
        middle = (len(positive) - 1) // 2
        usable &= ranges < 1e4 * np.partition(positive, middle)[middle]
    return usable
