"""Networks of nodes that range to each other.

Readings gather until about half the links have a new one. The network is then solved as if it
stood still, from where its tracks expect it, and each node's fix goes to its motion filter. The
fixes owe nothing to the tracks but their start, so no reading is counted twice on its way round
the network, and time and memory grow with the links.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization import Fix, locate
from fieldfix.solvers.localization.godec import Decomposition
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.multilateration import multilaterate
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.refine import refine
from fieldfix.solvers.localization.rigidity import localizable
from fieldfix.solvers.localization.verdict import CLEAR_MARGIN
from fieldfix.solvers.tracking import deferral, links
from fieldfix.solvers.tracking.snapshot import Snapshot
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, TrackerState

_MOST_TRUST = 50  # solves between two that test anew which nodes can be placed
_SAMPLE = 300  # links
_REST_S = 0.5  # after a solve that had to search, which is slow
_MANY = 300  # nodes, past which covariances and reseating are slow
_STEPS = 2  # of a quick solve


def enlist(state: TrackerState, readings: links.Readings, rank: Indices) -> Flags:
    """The members of the network: nodes that lately ranged to another of unknown position."""
    nodes, a, b = state.nodes, readings.a, readings.b
    peers = (rank[a] + rank[b] == 0) & ~readings.rssi
    nodes.peered[a[peers]] = nodes.peered[b[peers]] = state.time
    members = _members(state, rank)
    state.ranging.waiting += int(np.count_nonzero((members[a] | members[b]) & ~readings.rssi))
    return members


def _members(state: TrackerState, rank: Indices) -> Flags:
    lately = state.time - state.nodes.peered <= 2 * FRESH_SWEEPS * state.nodes.period
    members: Flags = lately & (rank == 0)
    return members


def solve(state: TrackerState, rank: Indices, members: Flags) -> int:
    """Solve the network if that is due, and give the number of iterations."""
    solves, nodes = state.ranging, state.nodes
    if not solves.is_due(state.time, nodes, members) or state.time < state.idle_until:
        return 0
    snapshot = Snapshot.of(state, members, rank > 0, rssi=False)
    if snapshot is None:
        solves.close(state.time, 0)
        return 0
    rows, free = snapshot.rows, snapshot.free
    unplaced = free & (np.isnan(snapshot.start[:, 0]) | (nodes.trusted[rows] == 0))
    if (unplaced & (snapshot.graph.degree > np.maximum(nodes.support[rows], 2))).any():
        solves.trust = 0
    if state.seeds is not None:
        iterations = _adopt(state, snapshot, deferral.catch_up(state, snapshot, state.seeds))
        state.seeds = None
    elif _is_large(state, snapshot):
        iterations = _solve_quickly(state, snapshot.among(~unplaced), anyhow=True)
        if not solves.trust:
            deferral.request(state, snapshot, unplaced)
    else:
        iterations = solves.trust and _solve_quickly(state, snapshot.among(~unplaced), anyhow=False)
        iterations = iterations or _adopt(state, snapshot, _solve_fully(state, snapshot))
    solves.close(state.time, len(snapshot.values))
    return iterations


def _is_large(state: TrackerState, snapshot: Snapshot) -> bool:
    return state.defer_above is not None and int(snapshot.free.sum()) > state.defer_above


def _solve_fully(state: TrackerState, snapshot: Snapshot) -> Fix:
    nodes, rows = state.nodes, snapshot.rows
    options = snapshot.survey(state) | snapshot.warm_start(state)
    if state.method == "ier-godec":
        options |= {"method": "er-godec", "warm": _carry_over(state, rows)}
    fix = locate(snapshot.pairs, snapshot.values, **options)
    state.decomposition, state.decomposed = fix.decomposition, rows

    # In a large network covariances cost more than the solve, so the last ones serve again.
    placed = snapshot.free & np.isfinite(fix.positions[:, 0])
    new = placed & (nodes.trusted[rows] == 0)
    if placed.sum() < _MANY or new.sum() > 0.1 * placed.sum():
        return fix
    change = nodes.trusted[rows] / np.maximum(snapshot.graph.total(~fix.outliers), 1)
    change *= (fix.noise / state.ranging.noise) ** 2
    last = nodes.fix_covariance[rows] * change[:, None, None]
    last[new] = 2 * last[placed & ~new].mean(axis=0)
    return replace(fix, compute_covariance=lambda: last)


def _adopt(state: TrackerState, snapshot: Snapshot, fix: Fix) -> int:
    """Take a full solve's verdicts, on which the next quick ones rely."""
    nodes, solves, rows = state.nodes, state.ranging, snapshot.rows
    state.graph, state.graph_anchors = snapshot.pairs[~fix.outliers], ~snapshot.free
    state.calibrate("network", fix.scale, fix.offset)
    state.suspects = {int(rows[node]): why for node, why in fix.suspect_anchors.items()}

    nodes.support[rows] = snapshot.graph.degree
    nodes.trusted[rows] = snapshot.graph.total(~fix.outliers) * np.isfinite(fix.positions[:, 0])
    # Those that a deferred solve missed count as newcomers, and call for another.
    nodes.support[rows[[node for node, why in fix.reasons.items() if why == deferral.SOLVING]]] = 0
    placed, solves.trust = snapshot.adopt(state, fix), 0
    if 2 * len(placed) < snapshot.free.sum() or fix.noise > 3 * solves.noise > 0:
        state.idle_until = state.time + _REST_S
    if len(placed):
        nodes.noise[placed], nodes.by_strength[placed], solves.noise = fix.noise, False, fix.noise
        loose = nodes.doubt(rows[~snapshot.free])
        shared = 1 / (1 / loose).sum() if len(loose) and loose.all() else 0.0  # anchors' own error
        lasting = _persistence(state, snapshot, fix) * nodes.fix_covariance[placed]
        nodes.floor[placed] = lasting + shared * np.diag([1.0, 1.0, 0.0][: state.dim])
        if _is_large(state, snapshot) or (state.method == "auto" and not state.suspects):
            # The more links there are, the less a few that come and go can change.
            solves.trust = min(4 + len(snapshot.values) // 80, _MOST_TRUST)
    return fix.iterations


def _persistence(state: TrackerState, snapshot: Snapshot, fix: Fix) -> float:
    """The share of the range variance that lasts, by a sample of links from solve to solve."""
    solves = state.ranging
    keys = snapshot.rows[snapshot.graph.a] << 32 | snapshot.rows[snapshot.graph.b]
    good = (~fix.outliers & np.isfinite(fix.residuals)).nonzero()[0]
    if state.time >= solves.sample_at:
        good = good[:: 1 + len(good) // _SAMPLE]
        _, now, then = np.intersect1d(keys, solves.sample_keys, return_indices=True)
        kept = np.abs(fix.residuals[now]) < 3 * fix.noise
        new, old = fix.residuals[now[kept]], solves.sample[then[kept]]
        if power := float(new @ new + old @ old):
            gain = len(new) / (len(new) + 50)
            solves.persistence += gain * (2 * float(new @ old) / power - solves.persistence)
        solves.sample_keys, solves.sample = keys[good], fix.residuals[good]
        solves.sample_at = state.time + 2 * float(state.nodes.period[snapshot.rows].mean())
    return max(solves.persistence, 0.0)


def _solve_quickly(state: TrackerState, snapshot: Snapshot, *, anyhow: bool) -> int:
    """Refine alone, on the last full solve's verdicts.

    If those no longer hold, it calls for a full solve and gives 0, or goes on `anyhow` with the
    nodes that still fit.
    """
    nodes, solves, rows, free = state.nodes, state.ranging, snapshot.rows, snapshot.free
    fragile = len(snapshot.values) < 4 * free.sum() or not nodes.whole()[rows].all()
    if not (free.any() and len(snapshot.values)) or (fragile and not anyhow):
        solves.trust = 0
        return 0
    network = snapshot.network(state, state.scale, state.offset)
    mixture = Mixture(network.reach, solves.noise, excess=network.reach / 4)
    solution = refine(network, snapshot.start, mixture, steps=_STEPS)
    support, trusted = snapshot.graph.total(solution.weights), np.maximum(nodes.trusted[rows], 1)
    weakened = free & (
        support < np.maximum(0.7 * trusted, np.minimum(trusted - 0.5, state.dim + 1.5))
    )
    solves.trust = max(solves.trust - 1, 0)
    if weakened.sum() > 0.02 * len(rows) or solution.mixture.noise > 1.3 * mixture.noise:
        solves.trust = 0
        if not anyhow or solution.mixture.noise > 2 * mixture.noise:
            return 0
    positions = solution.positions.copy()
    if anyhow and len(strays := _seatable(network, weakened)):
        # No full solve will come soon, so seat these on their own where that is clear.
        seats = multilaterate(network, positions, strays, ~weakened, solution.mixture)
        positions[strays] = seats.best
        support = snapshot.graph.total(solution.mixture.weights(network.residuals(positions)))
        weakened[strays] = (seats.margin < 2 * CLEAR_MARGIN) | (support[strays] < state.dim + 1.5)
    covariances = nodes.fix_covariance[rows] / np.clip(support / trusted, 0.2, 1.5)[:, None, None]
    snapshot.follow(state, free & ~weakened, positions, covariances)
    return solution.iterations


def _seatable(network: Network, weakened: Flags) -> Indices:
    """Some of these nodes that have a range to spare to the others."""
    graph = network.graph
    heard = graph.total(~weakened[graph.b], ~weakened[graph.a])
    return (weakened & (heard > network.survey.dim + 1)).nonzero()[0][:_MANY]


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


def whole_graph_test(state: TrackerState) -> Callable[[], bool | None]:
    """The paper's test of the trusted links at the last full solve, to be run on demand."""
    pairs, anchors = state.graph, state.graph_anchors
    if state.dim == 3 or not len(anchors):
        return lambda: None
    return lambda: _localizable(pairs.tobytes(), anchors.tobytes())


@lru_cache(maxsize=1)
def _localizable(pairs: bytes, anchors: bytes) -> bool | None:
    std = np.where(np.frombuffer(anchors, bool), 0.0, np.inf)[:, None].repeat(2, axis=1)
    graph = Graph(len(std), *np.frombuffer(pairs, np.intp).reshape(-1, 2).T)
    return localizable(graph, Survey(np.zeros_like(std), std))


def deferred_search(state: TrackerState, rank: Indices) -> Callable[[], Floats] | None:
    """A full solve of the network as it is now, which another process can run."""
    snapshot = Snapshot.of(state, _members(state, rank), rank > 0, rssi=False)
    return deferral.job(state, snapshot) if snapshot else None
