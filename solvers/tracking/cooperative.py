"""Networks of nodes that range to each other.

Readings gather until about half the links have a new one. The network is then solved as if it
stood still, from where its tracks expect it, and each node's fix goes to its motion filter. The
fixes owe nothing to the tracks but their start, so no reading is counted twice on its way round
the network, and time and memory grow with the links.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization import Fix, locate
from fieldfix.solvers.localization.godec import Decomposition
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.refine import refine
from fieldfix.solvers.localization.rigidity import localizable
from fieldfix.solvers.tracking import links
from fieldfix.solvers.tracking.snapshot import Snapshot
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, TrackerState

_MOST_TRUST = 50  # solves between two that test anew which nodes can be placed
_SAMPLE = 300  # links
_REST_S = 0.5  # after a solve that had to search, which is slow
_PATIENCE_S = 300.0  # after which a deferred solve that never came back is offered again
SOLVING = "solving the network"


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
    lost = snapshot.free & np.isnan(snapshot.start).any(axis=1)
    newcomers = lost & (snapshot.graph.degree > np.maximum(nodes.support[snapshot.rows], 2))
    if state.seeds is None and newcomers.sum() > (state.defer_above or np.inf):
        state.deferred, state.idle_until = True, state.time + _PATIENCE_S
        state.reasons.update(dict.fromkeys(snapshot.rows[lost].tolist(), SOLVING))
        return 0
    iterations = 0
    if solves.trust and state.seeds is None and not newcomers.any():
        iterations = _solve_quickly(state, snapshot.among(~lost))
    iterations = iterations or _solve_fully(state, snapshot)
    solves.close(state.time, len(snapshot.values))
    state.seeds = None
    return iterations


def _solve_fully(state: TrackerState, snapshot: Snapshot) -> int:
    nodes, solves, rows, options = state.nodes, state.ranging, snapshot.rows, snapshot.survey(state)
    if state.method == "ier-godec":
        options |= {"method": "er-godec", "warm": _carry_over(state, rows)}
    if np.isfinite(snapshot.start[snapshot.free]).any():
        options |= {"start": snapshot.start, "noise": solves.noise or None}
    fix = locate(snapshot.pairs, snapshot.values, **options)
    state.decomposition, state.decomposed = fix.decomposition, rows
    state.graph, state.graph_anchors = snapshot.pairs[~fix.outliers], ~snapshot.free
    state.calibrate("network", fix.scale, fix.offset)
    state.suspects = {int(rows[node]): why for node, why in fix.suspect_anchors.items()}

    trusted, before = np.maximum(snapshot.graph.total(~fix.outliers), 1), nodes.trusted[rows]
    if solves.noise and fix.noise > 0:
        change = np.where(before > 0, before / trusted, 1) * (fix.noise / solves.noise) ** 2
        nodes.fix_covariance[rows] *= change[:, None, None]
    nodes.support[rows], nodes.trusted[rows] = snapshot.graph.degree, trusted
    placed, solves.trust = snapshot.adopt(state, fix), 0
    if 2 * nodes.whole()[placed].sum() < snapshot.free.sum() or fix.noise > 3 * solves.noise > 0:
        state.idle_until = state.time + _REST_S
    if len(placed):
        nodes.noise[placed], nodes.by_strength[placed], solves.noise = fix.noise, False, fix.noise
        loose = nodes.doubt(rows[~snapshot.free])
        shared = 1 / (1 / loose).sum() if len(loose) and loose.all() else 0.0  # anchors' own error
        lasting = _persistence(state, snapshot, fix) * nodes.fix_covariance[placed]
        nodes.floor[placed] = lasting + shared * np.diag([1.0, 1.0, 0.0][: state.dim])
        if state.method == "auto" and not state.suspects:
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


def cold_solve(state: TrackerState, rank: Indices) -> Callable[[], Floats] | None:
    """A solve of the network as it is now, which another process can run."""
    members = _members(state, rank)
    snapshot = Snapshot.of(state, members, rank > 0, rssi=False)
    if snapshot is None:
        return None
    job = partial(locate, snapshot.pairs, snapshot.values, **snapshot.survey(state))
    return partial(_scatter, job, snapshot.rows)


def _scatter(job: Callable[[], Fix], rows: Indices) -> Floats:
    """For each of the tracker's nodes in turn, a row of position and `dim` of covariance."""
    fix = job()
    dim = fix.positions.shape[1]
    result = np.full((rows[-1] + 1, 1 + dim, dim), np.nan)
    result[rows, 0], result[rows, 1:] = fix.positions, fix.covariance
    return result.reshape(-1, dim)


def seed(state: TrackerState, result: Floats) -> None:
    by_node = result.reshape(-1, 1 + state.dim, state.dim)[: len(state.nodes.stamp)]
    state.nodes.fix_covariance[: len(by_node)] = np.nan_to_num(by_node[:, 1:])
    state.seeds, state.deferred, state.idle_until = by_node[:, 0].copy(), False, -np.inf
    state.ranging.waiting = state.ranging.links + 1
