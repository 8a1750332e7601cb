"""Nodes that are known only by signal strength.

Their links are solved together about twice a second, which also fits the path-loss law and the
gains, and the fixes go to the motion filter.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization import locate_rssi
from fieldfix.solvers.tracking.links import Readings
from fieldfix.solvers.tracking.snapshot import Snapshot
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, TrackerState

_INTERVAL_S = 0.5
_LASTING = 0.7  # the share of a fix's variance that is shadowing, and does not average out


def solve(state: TrackerState, readings: Readings, rank: Indices) -> int:
    """Solve if that is due, and give the number of iterations."""
    nodes, solves = state.nodes, state.listening
    solves.waiting += int(np.count_nonzero(readings.rssi))
    if not solves.waiting or state.time - solves.time < _INTERVAL_S:
        return 0
    ranged = nodes.tracked & ~nodes.by_strength
    free = ~ranged & (rank == 0) & (state.time - nodes.contact <= FRESH_SWEEPS * nodes.period)
    if not solves.is_due(state.time, nodes, free):
        return 0
    known = (rank > 0) | (ranged & nodes.whole())
    snapshot = Snapshot.of(state, free, known, rssi=True)
    if snapshot is None:
        solves.close(state.time, 0)
        return 0
    snapshot = snapshot.among(snapshot.graph.degree > 0)
    fix = locate_rssi(
        snapshot.pairs, snapshot.values, start=snapshot.start, **snapshot.survey(state)
    )
    placed = snapshot.adopt(state, fix)
    nodes.by_strength[placed] = True
    nodes.floor[placed] = _LASTING * nodes.fix_covariance[placed]
    if law := fix.path_loss:
        state.exponent, solves.noise = law.exponent, fix.noise
        gains = np.column_stack([law.power + law.transmit_gains, law.receive_gains])
        nodes.gains[snapshot.rows] = gains
    solves.close(state.time, len(snapshot.values))
    return fix.iterations


def residuals(state: TrackerState, readings: Readings, distances: Floats) -> tuple[Flags, Floats]:
    """Which readings would be outliers if they were signal strengths, and by how many dB."""
    gains = state.nodes.gains[readings.a, 0] + state.nodes.gains[readings.b, 1]
    misses = readings.value - gains + 10 * state.exponent * np.log10(distances + 1e-12)
    return np.abs(misses) > 3.5 * state.listening.noise, misses
