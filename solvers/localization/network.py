"""A localization problem: one range per link, and what is known of each node beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.graph import Graph

NEGLIGIBLE = 1e-30  # as a length in any unit
SIDES = {None: 0, "above": 1, "below": -1}


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known without ranges: anchors, heights, and the side of the anchors' plane."""

    known: Floats  # (n, dim); 0 where unknown
    std: Floats  # (n, dim); 0 where exact, inf where unknown
    side: int = 0  # 1 above the anchors, -1 below
    suspects: tuple[int, ...] = ()  # anchors whose stated position has been set aside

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
                raise ValueError(
                    f"anchor {node} needs {dim} finite coordinates, not {spot.tolist()}"
                )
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
    def axes(self) -> int:
        """How many axes the ranges must fix: two if every height is known."""
        return self.dim - bool(self.levelled.all())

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
        depths: Floats = (centre - points) @ normal * self.side
        return np.maximum(depths, 0)

    def pin(self, positions: Floats) -> Floats:
        """The positions, with every exactly known coordinate put in."""
        return np.where(self.std == 0, self.known, positions)

    def mirrored(self, points: Floats) -> Floats:
        """Points (n, dim) reflected across the anchors' plane."""
        centre, normal = self.plane
        return points - 2 * np.outer((points - centre) @ normal, normal)

    def suspect(self, anchor: int) -> Self:
        """With this anchor treated as any other node."""
        std = self.std.copy()
        std[anchor] = np.inf
        return replace(self, std=std, suspects=(*self.suspects, anchor))

    def forgotten(self) -> Self:
        return type(self)(self.known, np.full_like(self.std, np.inf))

    def adrift(self) -> Self:
        """With nothing known along the free axes."""
        return type(self)(self.known, np.where(np.arange(self.dim) < self.axes, np.inf, self.std))

    def level(self, height: float) -> Self:
        """With this height for every node whose height is unknown."""
        known, std = self.known.copy(), self.std.copy()
        known[~self.levelled, 2], std[~self.levelled, 2] = height, 0
        return replace(self, known=known, std=std, side=0)

    def among(self, members: Flags) -> Self:
        return type(self)(self.known[members], self.std[members], self.side)


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph  # no pair twice
    ranges: Floats
    survey: Survey
    scale: float = 1.0  # already taken out of the ranges: measured = scale * range + offset
    offset: float = 0.0

    @cached_property
    def reach(self) -> float:
        """The length of a typical link. Every tolerance derives from it, so units do not matter."""
        measured = self.ranges * self.scale + self.offset
        ranges = measured[measured > NEGLIGIBLE]
        return float(np.partition(ranges, len(ranges) // 2)[len(ranges) // 2]) if len(ranges) else 1

    @cached_property
    def cooperative(self) -> Flags:
        """Links with no anchor at either end."""
        return ~(self.survey.anchors[self.graph.a] | self.survey.anchors[self.graph.b])

    def residuals(self, positions: Floats) -> Floats:
        return self.ranges - self.graph.lengths(positions)

    def with_anchor_ties(self) -> "Network":
        """With the anchors linked to each other at their known distances."""
        anchors = self.survey.anchors
        if anchors.sum() < 2:
            return self
        graph, measured = self.graph.tied(anchors), ~(anchors[self.graph.a] & anchors[self.graph.b])
        ranges = graph.lengths(self.survey.known)
        ranges[: measured.sum()] = self.ranges[measured]
        return replace(self, graph=graph, ranges=ranges)

    def corrected(self, scale: float, offset: float) -> "Network":
        """With a further scale and offset taken out of the ranges."""
        total = self.scale * scale, self.offset + self.scale * offset
        return Network(self.graph, (self.ranges - offset) / scale, self.survey, *total)

    def among(self, members: Flags) -> "Network":
        if members.all():
            return self
        graph, links = self.graph.among(members)
        return replace(
            self, graph=graph, ranges=self.ranges[links], survey=self.survey.among(members)
        )
