"""What a tracker reports: who is fixed, who is coasting, and why the rest have no position."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.fix import Fix
from fieldfix.solvers.tracking import motion
from fieldfix.solvers.tracking.links import Readings
from fieldfix.solvers.tracking.review import SURE, needed
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, Nodes, TrackerState
from fieldfix.solvers.tracking.tags import GATE

# Each limit is the longer of a time and a number of the node's periods.
_SILENT_S, _SILENT_SWEEPS = 5.0, 8.0
_LOOSE_S, _LOOSE_SWEEPS = 10.0, 30.0


@dataclass(frozen=True, kw_only=True)
class Track(Fix):
    """A fix of nodes in motion."""

    velocities: Floats  # (n, dim), per second
    coasting: Flags  # (n,), the position is carried on from too few fresh measurements
    ages: Floats  # (n,), seconds since the last good measurement; 0 for anchors, inf if none


def _silent(nodes: Nodes, time: float) -> Flags:
    return time - nodes.heard > np.maximum(_SILENT_S, _SILENT_SWEEPS * nodes.period)


def drop_lost(state: TrackerState) -> None:
    """End the tracks that have coasted for too long."""
    nodes = state.nodes
    loose = state.time - nodes.pinned > np.maximum(_LOOSE_S, _LOOSE_SWEEPS * nodes.period)
    nodes.tracked &= ~(loose | _silent(nodes, state.time))


def report(state: TrackerState, readings: Readings, iterations: int) -> Track:
    nodes, dim, time = state.nodes, state.dim, state.time
    positions = motion.positions_at(state, slice(None), time)
    covariance = motion.covariances_at(state, time)
    velocities = nodes.mean[:, dim:].copy()
    sure = nodes.anchored | (nodes.tracked & (nodes.odds >= SURE))
    placed = sure | (nodes.tracked & nodes.level)
    outliers, residuals = _judge(state, readings, placed)
    reasons = {}
    if not sure.all():
        positions[~placed] = velocities[~placed] = covariance[~placed] = np.nan
        positions[~sure, 2:] = velocities[~sure, 2:] = np.nan
        silent = _silent(nodes, time)
        reasons = {
            node: _reason(state, node, silent[node]) for node in (~sure).nonzero()[0].tolist()
        }
    fresh = FRESH_SWEEPS * nodes.period
    coasting = (time - nodes.heard > fresh) | (time - nodes.pinned > fresh + 1.0)
    noise = nodes.noise[nodes.tracked]
    return Track(
        positions=positions,
        outliers=outliers,
        residuals=residuals,
        noise=float(noise.sum() / len(noise)) if len(noise) else np.nan,
        iterations=iterations,
        reasons=reasons,
        suspect_anchors=state.suspects
        | {
            anchor: f"ranges to it miss by about {nodes.suspicion[anchor]:.2g}, while the other anchors agree"
            for anchor in nodes.suspicion.nonzero()[0].tolist()
        },
        scale=state.scale,
        offset=state.offset,
        compute_covariance=lambda: covariance,
        velocities=velocities,
        coasting=coasting & placed & ~nodes.anchored,
        ages=np.where(nodes.anchored, 0.0, time - nodes.heard),
    )


def _judge(state: TrackerState, readings: Readings, placed: Flags) -> tuple[Flags, Floats]:
    """Flags and residuals, in the order given. What was not usable is an outlier."""
    outliers, residuals = np.ones(readings.count, bool), np.full(readings.count, np.nan)
    if len(readings.key):
        nodes, a, b = state.nodes, readings.a, readings.b
        apart = motion.positions_at(state, a, readings.time) - motion.positions_at(
            state, b, readings.time
        )
        miss = readings.value - state.offset - state.scale * np.sqrt(np.vecdot(apart, apart))
        miss[~(placed[a] & placed[b]) | readings.rssi] = np.nan
        noise, spread = nodes.noise**2, nodes.covariance[:, 0, 0] * nodes.anchored
        residuals[readings.index] = miss
        outliers[readings.index] = miss**2 > GATE**2 * (
            np.maximum(noise[a], noise[b]) + spread[a] + spread[b]
        )
    return outliers, residuals


def _reason(state: TrackerState, node: int, silent: bool) -> str:
    nodes = state.nodes
    if node in state.reasons:
        return state.reasons[node]
    if nodes.tracked[node] and nodes.level[node]:
        return "height is ambiguous: give the node's height, or its side of the anchors"
    heard, need = nodes.support[node], needed(state, node)
    if not nodes.tracked[node] and (heard == 0 or (silent and heard >= need)):
        return "not heard lately" if np.isfinite(nodes.heard[node]) else "not heard by any anchor"
    if heard < need:
        return f"heard by {heard} anchor{'s' * int(heard != 1)}, needs {need}"
    if nodes.flat[node]:
        shape = "plane" if state.dim == 3 and np.isnan(nodes.height[node]) else "line"
        return f"its anchors lie in a {shape}, so a mirror image fits as well"
    return "more than one position fits its ranges"
