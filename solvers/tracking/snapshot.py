"""The fresh links of a moving network as a still problem, and the way back to its tracks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization import Fix
from fieldfix.solvers.localization.frame import align
from fieldfix.solvers.localization.graph import Graph, norms
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.tracking import links, motion
from fieldfix.solvers.tracking.state import CERTAIN, TrackerState


@dataclass(frozen=True)
class Snapshot:
    """Some of the tracker's nodes, renumbered. Each stands at the mean time of its links."""

    rows: Indices  # their indices in the tracker
    free: Flags  # to be solved for; the others serve as anchors
    time: Floats
    renewed: Floats  # the share of each node's links that no earlier solve has seen
    start: Floats  # (n, dim), where they are expected; NaN if nowhere
    graph: Graph
    values: Floats

    @classmethod
    def of(cls, state: TrackerState, free: Flags, known: Flags, *, rssi: bool) -> Self | None:
        """Gather the links among these nodes. None if there is nothing to solve."""
        nodes, table, dim = state.nodes, state.links, state.dim
        included = free | known
        whole = Graph(len(free), *links.ends(table.key))
        used = links.fresh(state) & (links.is_rssi(table.key) == rssi)
        graph, kept = whole.only(used).among(included)
        rows = included.nonzero()[0]
        if not known.any() and np.isfinite(nodes.observed).any():
            # The frame is that of ready-made positions, and none is fresh.
            state.reasons.update(dict.fromkeys(rows.tolist(), "not connected to any anchor"))
            return None
        if not len(graph.a):
            return None
        values, ages = table.value[used][kept], state.time - table.time[used][kept]
        degree = np.maximum(graph.degree, 1)
        since = state.time - (state.listening if rssi else state.ranging).time
        age, renewed = np.zeros(len(rows)), np.ones(len(rows))
        if ages.any():
            age, renewed = graph.total(ages) / degree, graph.total(ages < since) / degree
        start = motion.positions_at(state, rows, state.time - age)
        placed = nodes.placed()[rows]
        if ages.any() and not rssi:
            velocity = nodes.mean[rows, dim:].T
            then = graph.vectors(start)
            then += velocity[:, graph.a] * (age[graph.a] - ages)
            then -= velocity[:, graph.b] * (age[graph.b] - ages)
            change = (graph.lengths(start) - norms(then)) * (placed[graph.a] & placed[graph.b])
            values = np.abs(values + change)
        start[free[rows] & ~placed] = np.nan
        return cls(rows, free[rows], state.time - age, renewed, start, graph, values)

    @property
    def pairs(self) -> Indices:
        return np.column_stack([self.graph.a, self.graph.b])

    def among(self, kept: Flags) -> Self:
        graph, inside = self.graph.among(kept)
        by_node = self.rows[kept], self.free[kept], self.time[kept], self.renewed[kept]
        return type(self)(*by_node, self.start[kept], graph, self.values[inside])

    def survey(self, state: TrackerState) -> dict[str, Any]:
        """What is known beforehand, as arguments of `locate`."""
        known = (~self.free).nonzero()[0]
        std = np.sqrt(state.nodes.doubt(self.rows[known]))
        height = state.nodes.height[self.rows]
        levelled = (self.free & np.isfinite(height)).nonzero()[0]
        return {
            "nodes": len(self.rows),
            "dim": state.dim,
            "anchors": dict(zip(known.tolist(), self.start[known], strict=True)),
            "anchor_std": dict(zip(known.tolist(), std.tolist(), strict=True)),
            "heights": dict(zip(levelled.tolist(), height[levelled].tolist(), strict=True)),
            "side": state.side,
        }

    def warm_start(self, state: TrackerState) -> dict[str, Any]:
        """More arguments of `locate`, once some node has a track."""
        known = np.isfinite(self.start[self.free]).any()
        return {"start": self.start, "noise": state.ranging.noise or None} if known else {}

    def network(self, state: TrackerState, scale: float, offset: float) -> Network:
        return Network(self.graph, (self.values - offset) / scale, Survey.of(**self.survey(state)))

    def adopt(self, state: TrackerState, fix: Fix) -> Indices:
        """Take a full solve's verdicts and positions, and give the nodes that it placed."""
        nodes, rows = state.nodes, self.rows
        for node in state.reasons.keys() & set(rows.tolist()):
            del state.reasons[node]
        state.reasons.update({int(rows[node]): why for node, why in fix.reasons.items()})
        placed = self.free & np.isfinite(fix.positions[:, 0])
        if placed.any():
            level = placed & np.isnan(fix.positions[:, -1])
            positions, covariances = np.nan_to_num(fitted(fix)), fix.covariance.copy()
            reach = nodes.reach[rows[placed]] = self.graph.lengths(positions).mean()
            # A height that was assumed, not fitted, would make the node seem still.
            covariances[level & (covariances[:, -1, -1] == 0), -1, -1] = reach**2
            nodes.fix_covariance[rows[placed]] = covariances[placed]
            if 2 * level.sum() > placed.sum():  # the network's mirror image takes the rest along
                level = placed & np.isnan(nodes.height[rows])
            nodes.odds[rows[placed]] = CERTAIN
            nodes.odds[rows[level], 1] = 0
            self.follow(state, placed, positions, covariances)
        return rows[placed]

    def follow(
        self, state: TrackerState, placed: Flags, positions: Floats, covariances: Floats
    ) -> None:
        """Pass the fixes of the placed nodes to their tracks."""
        tracked = state.nodes.tracked[self.rows]
        placed = placed & ((self.renewed > 0) | ~tracked)
        rows, positions = self.rows[placed], positions[placed]
        if self.free.all():
            positions = hold_frame(state, rows, positions)
        # A reading that several fixes share is worth one in all.
        share = np.where(tracked, self.renewed, 1.0)[placed, None, None]
        motion.follow(state, rows, self.time[placed], positions, covariances[placed] / share)
        state.nodes.heard[rows] = state.nodes.pinned[rows] = state.nodes.contact[rows]


def fitted(fix: Fix) -> Floats:
    """Its positions, with the best height where that is ambiguous."""
    if fix.heights is None:
        return fix.positions
    return np.column_stack([fix.positions[:, :2], fix.heights])


def hold_frame(state: TrackerState, rows: Indices, positions: Floats) -> Floats:
    """With no anchors, turn and shift the positions so that most nodes have moved least."""
    nodes, dim, held = state.nodes, state.dim, positions.copy()
    before = (nodes.heard[rows] > -np.inf).nonzero()[0]
    if len(before) >= dim:
        axes = 2 if dim == 2 or np.isfinite(nodes.height[rows]).any() else 3
        spots, last = positions[:, :axes], nodes.mean.take(rows[before], axis=0)
        pace = np.vecdot(last[:, dim:], last[:, dim:])
        usual = sorted(pace.tolist())[len(pace) // 2] + 1e-100
        weights = (usual / (usual + pace / 4)) ** 2
        held[:, :axes] = align(spots, spots.take(before, axis=0), last[:, :axes], weights)
    return held
