"""Ready-made positions, such as GPS fixes, which make a node a moving anchor."""

import numpy as np

from fieldfix.solvers.arrays import Indices
from fieldfix.solvers.tracking import motion
from fieldfix.solvers.tracking.links import learn_periods
from fieldfix.solvers.tracking.state import CERTAIN, Observation, TrackerState

_LASTING = 0.5  # the share of a position's variance that is taken not to average out


def rank(state: TrackerState) -> Indices:
    """2 for anchors, 1 for moving anchors, else 0. A range corrects its end of lower rank."""
    nodes = state.nodes
    return np.where(nodes.anchored, 2, nodes.observed_lately(state.time) & nodes.whole())


def absorb(state: TrackerState) -> None:
    """Pass the waiting positions to their tracks, in order of time and one per node at once."""
    waiting = sorted(state.observations, key=lambda seen: (seen.time, seen.position))
    state.observations = []
    rounds: list[list[Observation]] = []
    turn: dict[int, int] = {}
    for seen in waiting:
        if not state.nodes.anchored[seen.node]:
            turn[seen.node] = turn.get(seen.node, -1) + 1
            if turn[seen.node] == len(rounds):
                rounds.append([])
            rounds[turn[seen.node]].append(seen)
    for batch in rounds:
        _follow(state, batch)


def _follow(state: TrackerState, batch: list[Observation]) -> None:
    nodes, dim = state.nodes, state.dim
    rows = np.array([seen.node for seen in batch])
    times = np.minimum([seen.time for seen in batch], state.time)
    positions = np.array([[*seen.position, nodes.height[seen.node]][:dim] for seen in batch])
    std = np.array([seen.std for seen in batch]) + 1e-9
    intervals = times - nodes.observed[rows]
    again = (intervals > 0) & (intervals < np.inf)
    nodes.cadence[rows[again]] = np.maximum(intervals[again], 0.7 * nodes.cadence[rows[again]])
    learn_periods(state, rows[again], intervals[again])
    nodes.contact[rows], nodes.by_strength[rows] = state.time, False
    nodes.observed[rows] = np.maximum(nodes.observed[rows], times)

    # A missing height is one that tells the track nothing.
    unknown = np.isnan(positions)
    positions[unknown] = nodes.mean[rows, :dim][unknown]
    variances = np.where(unknown, 1e4, 1.0) * std[:, None] ** 2
    nodes.reach[rows] = np.maximum(nodes.reach[rows], 20 * std)
    motion.follow(state, rows, times, positions, variances[:, :, None] * np.eye(dim))
    nodes.floor[rows] = _LASTING * (variances * ~unknown)[:, :, None] * np.eye(dim)
    nodes.odds[rows, 0] = CERTAIN
    nodes.odds[rows[~unknown[:, -1]]] = CERTAIN
