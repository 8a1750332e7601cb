"""Networks of nodes that range to each other.

Readings gather until about half the links have a new one. The network is then solved as if it
stood still, from where its tracks expect it, and each node's fix goes to its motion filter. The
fixes owe nothing to the tracks but their start, so no reading is counted twice on its way round
the network, and time and memory grow with the links.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization import Fix, locate
from fieldfix.solvers.localization.godec import Decomposition
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.refine import refine
from fieldfix.solvers.tracking import links
from fieldfix.solvers.tracking.snapshot import Snapshot
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, TrackerState

_MOST_TRUST = 50  # solves between two that test anew which nodes can be placed
_PATIENCE_S = 300.0  # after which a deferred solve that never came back is offered again
SOLVING = "solving the network"


def enlist(state: TrackerState, readings: links.Readings, rank: Indices) -> Flags:
    """The members of the network: nodes that lately ranged to another of unknown position."""
    nodes, a, b = state.nodes, readings.a, readings.b
    peers = (rank[a] + rank[b] == 0) & ~readings.rssi
    nodes.peered[a[peers]] = nodes.peered[b[peers]] = state.time
    members: Flags = (state.time - nodes.peered <= 2 * FRESH_SWEEPS * nodes.period) & (rank == 0)
    state.ranging.waiting += int(np.count_nonzero((members[a] | members[b]) & ~readings.rssi))
    return members


def solve(state: TrackerState, rank: Indices, members: Flags) -> int:
    """Solve the network if that is due, and give the number of iterations."""
    sweep, nodes = state.ranging, state.nodes
    if not sweep.is_due(state.time, nodes.period[members]) or state.time < state.deferred_until:
        return 0
    snapshot = Snapshot.of(state, members, rank > 0, rssi=False)
    if snapshot is None:
        return 0
    lost = snapshot.free & np.isnan(snapshot.start).any(axis=1)
    newcomers = lost & (snapshot.graph.degree > np.maximum(nodes.support[snapshot.rows], 2))
    if state.seeds is None and newcomers.sum() > (state.defer_above or np.inf):
        state.deferred, state.deferred_until = True, state.time + _PATIENCE_S
        state.reasons.update(dict.fromkeys(snapshot.rows[lost].tolist(), SOLVING))
        return 0
    iterations = 0
    if sweep.trust and state.seeds is None and not newcomers.any():
        iterations = _solve_quickly(state, snapshot.among(~lost))
    iterations = iterations or _solve_fully(state, snapshot)
    sweep.close(state.time, len(snapshot.values))
    state.seeds = None
    return iterations


def _solve_fully(state: TrackerState, snapshot: Snapshot) -> int:
    options = snapshot.survey(state)
    if state.method == "ier-godec":
        options |= {"method": "er-godec", "warm": _carry_over(state, snapshot.rows)}
    if np.isfinite(snapshot.start[snapshot.free]).any():
        options |= {"start": snapshot.start, "noise": state.ranging.noise or None}
    fix = locate(snapshot.pairs, snapshot.values, **options)
    state.ranging.trust = 0
    state.decomposition, state.decomposed = fix.decomposition, snapshot.rows
    state.scale, state.offset, state.ranging.noise = fix.scale, fix.offset, fix.noise
    state.suspects = {int(snapshot.rows[node]): why for node, why in fix.suspect_anchors.items()}
    if state.method == "auto" and not state.suspects:
        # The more links there are, the less a few that come and go can change.
        state.ranging.trust = min(4 + len(snapshot.values) // 80, _MOST_TRUST)
    nodes, rows = state.nodes, snapshot.rows
    nodes.support[rows], nodes.trusted[rows] = (
        snapshot.graph.degree,
        snapshot.graph.total(~fix.outliers),
    )
    placed = snapshot.adopt(state, fix)
    nodes.noise[placed], nodes.by_strength[placed] = fix.noise, False
    return fix.iterations


def _solve_quickly(state: TrackerState, snapshot: Snapshot) -> int:
    """Refine alone, trusting the last full solve's verdicts. Gives 0 if they no longer hold."""
    nodes, rows, graph = state.nodes, snapshot.rows, snapshot.graph
    if len(snapshot.values) < 4 * snapshot.free.sum() or not snapshot.free.any():
        return 0
    survey = Survey.of(**snapshot.survey(state))
    network = Network(graph, (snapshot.values - state.offset) / state.scale, survey)
    mixture = Mixture(network.reach, state.ranging.noise, excess=network.reach / 4)
    solution = refine(network, snapshot.start, mixture, steps=4)
    share = graph.total(solution.weights) / np.maximum(nodes.trusted[rows], 1)
    weakened = snapshot.free & ((share < 0.7) | (share * nodes.trusted[rows] < state.dim + 1.5))
    if weakened.sum() > 0.02 * len(rows) or solution.mixture.noise > 1.3 * mixture.noise:
        return 0
    state.ranging.trust -= 1
    covariances = nodes.fix_covariance[rows] / np.clip(share, 0.5, 1.5)[:, None, None]
    snapshot.follow(state, snapshot.free & ~weakened, solution.positions, covariances)
    return solution.iterations


def _carry_over(state: TrackerState, rows: Indices) -> Decomposition | None:
    """The last epoch's matrices for these nodes, with zeros for those that have joined."""
    last = state.decomposition
    if last is None:
        return None
    where = state.decomposed.searchsorted(rows).clip(max=len(state.decomposed) - 1)
    stayed = state.decomposed[where] == rows
    parts = (part[np.ix_(where, where)] for part in (last.low_rank, last.outliers, last.fill))
    low_rank, outliers, fill = (part * np.outer(stayed, stayed) for part in parts)
    return Decomposition(low_rank, outliers, fill, last.threshold)


def cold_solve(state: TrackerState, rank: Indices) -> Callable[[], Floats] | None:
    """A solve of the network as it is now, which another process can run."""
    members = np.isfinite(state.nodes.peered) & (rank == 0)
    snapshot = Snapshot.of(state, members, rank > 0, rssi=False)
    if snapshot is None:
        return None
    job = partial(locate, snapshot.pairs, snapshot.values, **snapshot.survey(state))
    return partial(_scatter, job, snapshot.rows)


def _scatter(job: Callable[[], Fix], rows: Indices) -> Floats:
    found = job().positions
    positions = np.full((rows[-1] + 1, found.shape[1]), np.nan)
    positions[rows] = found
    return positions
