"""The tracker: takes measurements as they come, and routes each to the solver that suits it."""

import math
from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.readings import MOST_NODES, check_readings
from fieldfix.solvers.tracking import (
    cooperative,
    epochs,
    links,
    motion,
    observations,
    strengths,
    tags,
)
from fieldfix.solvers.tracking.review import review
from fieldfix.solvers.tracking.state import Links, Nodes, Observation, TrackerState, Visits
from fieldfix.solvers.tracking.track import Track, drop_lost, judge, report

METHODS = ("auto", "ier-godec")


class Tracker:
    """Follows nodes through time from ranges, signal strengths and ready-made positions.

    `anchors`, `anchor_std`, `heights` and `side` are as for `locate`. `method="ier-godec"` solves
    networks by the paper's algorithm. `speed` is a typical speed, which is otherwise learned.
    A full solve of more than `defer_above` nodes is left to the caller: see `take_deferred`.
    Times are in seconds, and lengths in any one unit. Bad arguments raise ValueError.

    `state` holds everything. A tracker that is given a copy of it continues bit for bit.
    """

    def __init__(
        self,
        dim: int = 2,
        anchors: Mapping[int, ArrayLike] | None = None,
        method: str = "auto",
        *,
        speed: float | None = None,
        anchor_std: Mapping[int, float] | None = None,
        heights: Mapping[int, float] | None = None,
        side: str | None = None,
        defer_above: int | None = None,
    ) -> None:
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        Survey.of(0, dim)
        self.state = TrackerState(dim, method, defer_above, Nodes.blank(0, dim), Links.empty())
        self.configure(
            anchors=anchors, anchor_std=anchor_std, heights=heights, side=side, speed=speed
        )

    def update(
        self,
        time: float,
        pairs: ArrayLike,
        ranges: ArrayLike,
        *,
        times: ArrayLike | None = None,
        rssi: ArrayLike | None = None,
    ) -> Track:
        """Take in `k` readings, which may be none, and give the positions at `time`.

        `times` (k,) say when each was measured, in any order, and default to `time`. Where `rssi`
        (k,) is true, the entry of `ranges` is a signal strength in dBm.
        """
        state, time = self.state, float(time)
        if not math.isfinite(time) or time < state.time:
            raise ValueError(
                f"time must be finite and never go back, but {time} follows {state.time}"
            )
        graph, values = check_readings(pairs, ranges, None)
        readings = links.Readings.of(time, graph, values, times, rssi)
        self._grow(graph.nodes)
        state.time = time
        drop_lost(state)
        observations.absorb(state)
        outliers, residuals = np.ones(len(values), bool), np.full(len(values), np.nan)
        iterations = 0
        if len(readings.value) or state.ranging.waiting or state.listening.waiting:
            verdict = epochs.solve(state, readings) or self._absorb(readings)
            outliers[readings.usable], residuals[readings.usable], iterations = verdict
        return report(state, outliers, residuals, iterations)

    def _absorb(self, readings: links.Readings) -> tuple[Flags, Floats, int]:
        state, rank = self.state, observations.rank(self.state)
        members = cooperative.enlist(state, readings, rank)
        heard, used = tags.correct(state, readings, rank, members)
        outliers, residuals = judge(state, readings, members)
        links.record(state, readings, outliers, residuals, used)
        iterations = review(state, heard, rank) + cooperative.solve(state, rank, members)
        iterations += strengths.solve(state, readings, rank)
        if iterations:
            outliers, residuals = judge(state, readings, members)
        return outliers, residuals, iterations

    def observe(self, node: int, time: float, position: ArrayLike, std: float) -> None:
        """Note a ready-made position, of 2 or `dim` coordinates, for the next update."""
        spot = np.asarray(position, float)
        if spot.shape not in ((2,), (self.state.dim,)) or not np.isfinite(spot).all():
            raise ValueError(f"{spot} is not a position in {self.state.dim} dimensions")
        if not (math.isfinite(time) and 0 <= std < math.inf):
            raise ValueError(f"a position needs a finite time and std, not {time} and {std}")
        self._admit(node)
        self.state.observations.append(
            Observation(int(node), float(time), spot.tolist(), float(std))
        )

    def set_height(self, node: int, z: float) -> None:
        """Hold a node at this height from now on. In two dimensions it has no effect."""
        if not math.isfinite(z):
            raise ValueError(f"the height of node {node} is {z}")
        self._admit(node)
        if self.state.dim == 3:
            motion.set_height(self.state.nodes, node, z)

    def configure(
        self,
        *,
        anchors: Mapping[int, ArrayLike] | EllipsisType | None = ...,
        anchor_std: Mapping[int, float] | EllipsisType | None = ...,
        heights: Mapping[int, float] | EllipsisType | None = ...,
        side: str | EllipsisType | None = ...,
        speed: float | EllipsisType | None = ...,
    ) -> None:
        """Replace the settings that are given. Tracks that rest on a changed one start again."""
        state = self.state
        anchors = state.anchors if anchors is ... else anchors or {}
        if anchor_std is ...:
            anchor_std = {node: std for node, std in state.anchor_std.items() if node in anchors}
        heights = state.heights if heights is ... else heights or {}
        side = state.side if side is ... else side
        speed = state.speed if speed is ... else speed
        if speed is not None and not 0 <= speed < math.inf:
            raise ValueError(f"speed must be 0 or more, not {speed}")
        for node in (*anchors, *heights):
            self._admit(node)
        survey = Survey.of(len(state.nodes.stamp), state.dim, anchors, anchor_std, heights, side)
        spots = {int(node): survey.known[node].tolist() for node in anchors}
        std = {int(node): float(value) for node, value in (anchor_std or {}).items()}

        moved = any(
            math.dist(spots[node], spot) > 3 * std.get(node, 0.0)
            for node, spot in state.anchors.items()
            if node in spots
        )
        if moved or side != state.side or (spots and not state.anchors):
            self.restart()
            state = self.state
        for node in state.heights.keys() - heights.keys():
            state.nodes.height[node] = np.nan
        for node, z in heights.items():
            if z != state.heights.get(node):
                self.set_height(node, z)
        changed = np.array([*(state.anchors.keys() - spots.keys()), *spots], np.intp)
        state.nodes.put(changed, Nodes.blank(len(changed), state.dim))
        motion.fasten(state, spots, std)
        state.anchors, state.anchor_std, state.side = spots, std, side
        state.heights = {int(node): float(z) for node, z in heights.items()}
        state.speed = None if speed is None else float(speed)
        if speed is not None:
            agility = motion.agility_at(speed, state.nodes.period)
            state.nodes.agility = np.where(state.nodes.anchored, 0.0, agility)

    def forget(self, nodes: Iterable[int]) -> None:
        """Drop all that is known of these nodes, settings too, so that others can reuse them."""
        state = self.state
        gone = {int(node) for node in nodes if 0 <= node < len(state.nodes.stamp)}
        rows = np.array(list(gone), np.intp)
        state.nodes.put(rows, Nodes.blank(len(rows), state.dim))
        a, b = links.ends(state.links.key)
        state.links = state.links.take(~(np.isin(a, rows) | np.isin(b, rows)))
        if gone & state.anchors.keys():
            state.visits = Visits.empty()
        state.observations = [seen for seen in state.observations if seen.node not in gone]
        settings = state.anchors, state.anchor_std, state.heights
        for by_node in (*settings, state.reasons, state.suspects):
            for node in gone & by_node.keys():
                del by_node[node]

    def restart(self) -> None:
        """Drop every track and all that was learned, and solve afresh from the next readings."""
        old, kept = self.state, self.state.nodes
        nodes = Nodes.blank(len(kept.stamp), old.dim)
        nodes.height, nodes.period, nodes.sweeps = kept.height, kept.period, kept.sweeps
        self.state = state = TrackerState(old.dim, old.method, old.defer_above, nodes, old.links)
        state.anchors, state.anchor_std, state.heights = old.anchors, old.anchor_std, old.heights
        state.speed, state.side, state.time = old.speed, old.side, old.time
        motion.fasten(state, old.anchors, old.anchor_std)

    def take_deferred(self) -> Callable[[], Floats] | None:
        """Hand over, once, a full solve that is waiting. Pass its result to `seed`."""
        state = self.state
        if not state.deferred:
            return None
        state.deferred = False
        return cooperative.deferred_search(state, observations.rank(state))

    def seed(self, result: ArrayLike) -> None:
        """Take the result of a deferred solve, from which the next update goes on."""
        state, solves = self.state, self.state.ranging
        state.seeds, state.deferred = np.asarray(result, float), False
        state.idle_until = state.awaited_until = -np.inf
        solves.trust, solves.waiting = 0, solves.links + 1

    def _admit(self, node: int) -> None:
        if not isinstance(node, int | np.integer) or not 0 <= node < MOST_NODES:
            raise ValueError(f"{node!r} is not a node index from 0 to {MOST_NODES - 1:,}")
        self._grow(node + 1)

    def _grow(self, count: int) -> None:
        state = self.state
        if (more := count - len(state.nodes.stamp)) > 0:
            state.nodes = state.nodes.joined(Nodes.blank(more, state.dim))
