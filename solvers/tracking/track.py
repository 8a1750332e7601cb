"""What a tracker reports: who is fixed, who is coasting, and why the rest have no position."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.fix import Fix
from fieldfix.solvers.localization.graph import Graph, norms
from fieldfix.solvers.localization.reasons import HEIGHT_AMBIGUOUS, NO_FIT, TWO_FITS
from fieldfix.solvers.localization.triangles import CLASH
from fieldfix.solvers.tracking import cooperative, motion, strengths
from fieldfix.solvers.tracking.links import Readings
from fieldfix.solvers.tracking.review import needed
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, SURE, Nodes, TrackerState
from fieldfix.solvers.tracking.tags import GATE

# Each limit is the longer of a time and a number of the node's periods.
_SILENT_S, _SILENT_SWEEPS = 5.0, 15.0
_LOOSE_S, _LOOSE_SWEEPS = 10.0, 30.0
_COURSE_S, _COURSE_SWEEPS = 4.0, 4.0


@dataclass(frozen=True, kw_only=True)
class Track(Fix):
    """A fix of nodes in motion."""

    velocities: Floats  # (n, dim), per second
    coasting: Flags  # (n,), the position is carried on from too few fresh measurements
    ages: Floats  # (n,), seconds since the last good measurement; 0 for anchors, inf if none


def _patience(nodes: Nodes) -> Floats:
    return np.maximum(_SILENT_S, _SILENT_SWEEPS * nodes.period)


def drop_lost(state: TrackerState) -> None:
    """End the tracks that have coasted for too long."""
    nodes = state.nodes
    loose = state.time - nodes.pinned > np.maximum(_LOOSE_S, _LOOSE_SWEEPS * nodes.period)
    nodes.tracked &= ~(loose | (state.time - nodes.heard > _patience(nodes)))


def judge(state: TrackerState, readings: Readings, members: Flags) -> tuple[Flags, Floats]:
    """Which readings are outliers, and their residuals against the tracks."""
    nodes, dim, a, b = state.nodes, state.dim, readings.a, readings.b
    # A track has some height even where that may be the mirror image's.
    mean = np.where(nodes.placed()[:, None], nodes.mean, np.nan)
    mean[:, :dim] += (state.time - nodes.stamp)[:, None] * mean[:, dim:]
    apart = Graph(len(mean), a, b).vectors(mean)
    distances = norms(apart[:dim] + (readings.time - state.time) * apart[dim:])
    misses = readings.value - state.offset - state.scale * distances
    # A tag's track has taken its readings in, but a network's tracks are still predictions.
    slack = nodes.doubt(slice(None)) * (nodes.anchored | (nodes.observed > -np.inf))
    if members.any():
        slack += members * motion.covariances_at(state, state.time)[:, :2, :2].trace(0, 1, 2) / 2
    noise = nodes.noise**2
    outliers = misses**2 > GATE**2 * (np.maximum(noise[a], noise[b]) + slack[a] + slack[b])
    if (rssi := readings.rssi).any():
        loud, decibels = strengths.residuals(state, readings, distances)
        outliers[rssi], misses[rssi] = loud[rssi], decibels[rssi]
    return outliers, misses


def report(state: TrackerState, outliers: Flags, residuals: Floats, iterations: int) -> Track:
    nodes, dim, time = state.nodes, state.dim, state.time
    positions = motion.positions_at(state, slice(None), time)
    covariance = motion.covariances_at(state, time)
    velocities = nodes.mean[:, dim:].copy()
    placed = nodes.placed()
    sure = nodes.whole()
    reasons = {}
    if not sure.all():
        positions[~placed] = velocities[~placed] = covariance[~placed] = np.nan
        positions[~sure, 2:] = velocities[~sure, 2:] = np.nan
        silent = time - nodes.contact > _patience(nodes)
        reasons = {
            node: _reason(state, node, silent[node]) for node in (~sure).nonzero()[0].tolist()
        }
    fresh = FRESH_SWEEPS * nodes.period
    coasting = (time - nodes.heard > fresh + 0.5) | (time - nodes.pinned > fresh + 1.0)
    coasting &= placed & ~nodes.anchored
    if coasting.any():
        # No course holds for ever: the node slows to a halt, and its ellipse covers the rest.
        step = (time - nodes.stamp) * coasting
        held = step / np.hypot(1, step / np.maximum(_COURSE_S, _COURSE_SWEEPS * nodes.period))
        rest = (step - held)[:, None] * nodes.mean[:, dim:]
        positions -= rest
        covariance += rest[:, None] * rest[..., None]
    noise = nodes.noise[nodes.tracked & (nodes.noise > 0)]
    suspects = {
        node: f"ranges to it miss by about {nodes.suspicion[node]:.2g} m, while the others agree"
        for node in nodes.suspicion.nonzero()[0].tolist()
    }
    return Track(
        positions=positions,
        outliers=outliers,
        residuals=residuals,
        noise=float(noise.sum() / len(noise)) if len(noise) else np.nan,
        iterations=iterations,
        reasons=reasons,
        suspect_anchors=state.suspects | suspects,
        scale=state.scale,
        offset=state.offset,
        compute_covariance=lambda: covariance,
        compute_localizable=cooperative.whole_graph_test(state),
        velocities=velocities,
        coasting=coasting,
        ages=np.where(nodes.anchored, 0.0, time - nodes.heard),
    )


def _reason(state: TrackerState, node: int, silent: bool) -> str:
    nodes = state.nodes
    if silent:
        return "not heard lately" if np.isfinite(nodes.contact[node]) else "not heard yet"
    if node in state.reasons:
        return state.reasons[node]
    if nodes.tracked[node] and nodes.odds[node, 0] >= SURE:
        return HEIGHT_AMBIGUOUS
    heard, need = nodes.support[node], needed(state, node)
    if heard < need:
        return f"heard by {heard} anchor{'s' * int(heard != 1)}, needs {need}"
    if nodes.clash[node] > CLASH:
        return NO_FIT
    if nodes.thin[node]:
        shape = "plane" if state.dim == 3 and np.isnan(nodes.height[node]) else "line"
        return f"its anchors lie in a {shape}, so a mirror image fits as well"
    return TWO_FITS
