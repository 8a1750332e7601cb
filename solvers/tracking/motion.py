"""How nodes move: interacting multiple models (Blom and Bar-Shalom, 1988), many nodes at once.

Each node is believed to be still, or to keep its velocity with gentle, usual or abrupt
accelerations. The measurements weigh these modes, and what counts as usual follows the winner.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.tracking.state import MODES, Nodes, TrackerState

LEVELS = np.array([1e-3, 0.1, 1.0, 30.0])  # of acceleration, against the node's agility
_PULL = np.array([0.0, -1.0, 0.0, 4.0])  # of each mode on the logarithm of the agility
_SWITCH = np.array(
    [[0.0, 0.4, 0.4, 0.2], [0.3, 0.0, 0.6, 0.1], [0.2, 0.5, 0.0, 0.3], [0.1, 0.2, 0.7, 0.0]]
) - np.eye(MODES)
_DWELL_S, _DWELL_SWEEPS = 5.0, 20.0  # a mode lasts about the longer of these
_VERTICAL = 0.1  # things climb less readily than they turn
_TURN_S = 4.0  # a node of a stated speed changes its velocity by as much in this time
_ADAPT = 2.0  # how hard the modes pull over one life
_HASTE = 4.0  # and how much harder at first, while the agility is only a guess
_JUMP = 30.0  # squared standard deviations from every mode at which a fix starts a new track


@dataclass
class Belief:
    """The modes of some nodes while they are being updated."""

    rows: Indices
    time: Floats  # (t,)
    means: Floats  # (t, MODES, 2 dim)
    covariances: Floats  # (t, MODES, 2 dim, 2 dim)
    weights: Floats  # (t, MODES)
    turnover: Floats  # (t,), the share of a mode's life that this step spans


@cache
def identity(size: int) -> Floats:
    return np.eye(size)


@cache
def _blocks(dim: int) -> tuple[Floats, Floats, Floats]:
    """Transition per second, process noise per power of time, and what each mode keeps."""
    axes = np.diag([1.0, 1.0, _VERTICAL][:dim])
    terms = [[[0, 0], [0, 1]], [[0, 1 / 2], [1 / 2, 0]], [[1 / 3, 0], [0, 0]]]
    kept = np.ones((MODES, 2 * dim, 1))
    kept[0, dim:] = 0
    noise = np.array([np.kron(term, axes).ravel() for term in np.array(terms)], float)
    return np.eye(2 * dim, k=dim), noise, kept * np.eye(2 * dim)


def _merge(weights: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Moments of the mixtures that `weights` (t, mixtures, MODES) describe."""
    count, _, size = means.shape
    merged = weights @ means
    apart = means[:, None] - merged[:, :, None]
    within = (weights @ covariances.reshape(count, MODES, -1)).reshape(count, -1, size, size)
    return merged, within + (apart.mT * weights[:, :, None]) @ apart


def predict(state: TrackerState, rows: Indices, time: Floats) -> Belief:
    """Mix the modes and carry them forward to `time`, or leave them where they are if later."""
    nodes, dim = state.nodes, state.dim
    time = np.maximum(time, nodes.stamp[rows])
    step = time - nodes.stamp[rows]
    turnover = step / (step + np.maximum(_DWELL_S, _DWELL_SWEEPS * nodes.period[rows]))
    weights = nodes.mode_weights[rows]
    flow = (identity(MODES) + turnover[:, None, None] * _SWITCH.T) * weights[:, None]
    weights = flow.sum(axis=2)
    means, covariances = _merge(
        flow / weights[..., None], nodes.mode_means[rows], nodes.mode_covariances[rows]
    )
    drift, noise, kept = _blocks(dim)
    transition = kept + step[:, None, None, None] * (drift @ kept)
    means = (transition @ means[..., None])[..., 0]
    process = (step[:, None] ** np.arange(1, 4) @ noise) * nodes.agility[rows, None]
    covariances = transition @ covariances @ transition.mT
    covariances += LEVELS[:, None, None] * process.reshape(-1, 1, 2 * dim, 2 * dim)
    belief = Belief(rows, time, means, covariances, weights, turnover)
    _hold_heights(state, belief)
    return belief


def _hold_heights(state: TrackerState, belief: Belief) -> None:
    if state.dim == 3 and (known := np.isfinite(state.nodes.height[belief.rows])).any():
        belief.means[known, :, 2] = state.nodes.height[belief.rows[known], None]
        belief.means[known, :, 5] = 0
        belief.covariances[known, :, 2::3] = belief.covariances[known, :, :, 2::3] = 0


def commit(state: TrackerState, belief: Belief, log_likelihood: Floats) -> None:
    """Weigh the corrected modes by their evidence, and store them."""
    nodes, rows = state.nodes, belief.rows
    weights = belief.weights * np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    weights += 1e-12 * weights.max(axis=1, keepdims=True)
    weights /= weights.sum(axis=1, keepdims=True)
    belief.weights = weights
    if state.speed is None:
        haste = 1 + _HASTE / (1 + 2 * nodes.lives[rows])
        nodes.lives[rows] += belief.turnover
        pull = np.minimum(_ADAPT * haste * belief.turnover, 0.5) * (weights @ _PULL)
        least = nodes.noise[rows] ** 2 / np.maximum(_DWELL_S, 10 * nodes.period[rows]) ** 3
        nodes.agility[rows] = np.maximum(nodes.agility[rows] * np.exp(pull), least)
    _store(nodes, belief)


def _store(nodes: Nodes, belief: Belief) -> None:
    rows, covariances = belief.rows, (belief.covariances + belief.covariances.mT) / 2
    nodes.stamp[rows], nodes.mode_weights[rows] = belief.time, belief.weights
    nodes.mode_means[rows], nodes.mode_covariances[rows] = belief.means, covariances
    mean, covariance = _merge(belief.weights[:, None], belief.means, covariances)
    nodes.mean[rows], nodes.covariance[rows] = mean[:, 0], covariance[:, 0]


def agility_at(speed: Floats | float, period: Floats) -> Floats:
    return np.asarray(np.maximum(speed, 1e-6) ** 2 / np.maximum(_TURN_S, 4 * period))


def guess_speed(nodes: Nodes, rows: Indices) -> Floats:
    """Before any motion has been seen, from the size of the site and the pace of the readings."""
    return nodes.reach[rows] / np.maximum(20.0, 50 * nodes.period[rows])


def start(
    state: TrackerState, rows: Indices, time: Floats, positions: Floats, covariances: Floats
) -> None:
    """Begin tracks afresh, with no idea of their velocity."""
    nodes, dim, count = state.nodes, state.dim, len(rows)
    period = nodes.period[rows]
    if state.speed is None:
        guess = agility_at(guess_speed(nodes, rows), period)
        nodes.agility[rows] = np.maximum(nodes.agility[rows] * (1 + nodes.tracked[rows]), guess)
    else:
        nodes.agility[rows] = agility_at(state.speed, period)
    speeds = nodes.agility[rows] * np.maximum(_TURN_S, 4 * period)
    _, noise, _ = _blocks(dim)
    spread = (speeds[:, None] * LEVELS)[..., None, None] * noise[0].reshape(2 * dim, 2 * dim)
    spread[:, :, :dim, :dim] = covariances[:, None]
    means = np.zeros((count, MODES, 2 * dim))
    means[..., :dim] = positions[:, None]
    belief = Belief(rows, time, means, spread, np.full((count, MODES), 1 / MODES), np.zeros(count))
    _hold_heights(state, belief)
    _store(nodes, belief)
    nodes.tracked[rows] = True
    nodes.heard[rows] = nodes.pinned[rows] = time


def fasten(state: TrackerState, spots: dict[int, list[float]], std: dict[int, float]) -> None:
    """Make blank nodes anchors: tracks that never move."""
    nodes, dim = state.nodes, state.dim
    for node, spot in spots.items():
        nodes.anchored[node], nodes.mean[node, :dim] = True, spot
        nodes.covariance[node, :dim, :dim] = std.get(node, 0.0) ** 2 * np.eye(dim)


def set_height(nodes: Nodes, node: int, z: float) -> None:
    nodes.height[node] = z
    if not nodes.anchored[node]:
        nodes.mean[node, 2], nodes.mean[node, 5] = z, 0
        nodes.covariance[node, 2::3] = nodes.covariance[node, :, 2::3] = 0
        nodes.floor[node, 2] = nodes.floor[node, :, 2] = 0


def follow(
    state: TrackerState, rows: Indices, time: Floats, positions: Floats, covariances: Floats
) -> None:
    """Take in measured positions. A track that cannot explain its own starts again from it."""
    nodes, dim = state.nodes, state.dim
    restart = ~nodes.tracked[rows]
    covariances = covariances + (1e-6 * nodes.reach[rows, None, None]) ** 2 * np.eye(dim)
    if not restart.all():
        going = ~restart
        belief = predict(state, rows[going], time[going])
        late = (belief.time - time[going])[:, None, None]
        miss = positions[going, None] - belief.means[..., :dim] + late * belief.means[..., dim:]
        cross = belief.covariances[..., :dim] - late[..., None] * belief.covariances[..., dim:]
        spread = cross[:, :, :dim] - late[..., None] * cross[:, :, dim:] + covariances[going, None]
        precision, determinant = invert(spread)
        gain = cross @ precision
        surprise = np.vecdot(miss, (precision @ miss[..., None])[..., 0])
        belief.means += (gain @ miss[..., None])[..., 0]
        belief.covariances -= gain @ cross.mT
        commit(state, belief, -(surprise + np.log(determinant)) / 2)
        restart[going] = surprise.min(axis=1) > _JUMP
        nodes.heard[rows] = nodes.pinned[rows] = np.maximum(nodes.heard[rows], time)
    if restart.any():
        start(state, rows[restart], time[restart], positions[restart], covariances[restart])


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and determinants of small symmetric matrices."""
    if matrices.shape[-1] != 2:
        return np.asarray(np.linalg.inv(matrices), matrices.dtype), np.linalg.det(matrices)
    determinant = matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] ** 2
    adjugate = matrices[..., ::-1, ::-1] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    return adjugate / determinant[..., None, None], determinant


def positions_at(state: TrackerState, rows: Indices | slice, time: Floats | float) -> Floats:
    mean, dim = state.nodes.mean[rows], state.dim
    return mean[..., :dim] + (time - state.nodes.stamp[rows])[..., None] * mean[..., dim:]


def covariances_at(state: TrackerState, time: float) -> Floats:
    """Of every node's position, with the error that no averaging removes."""
    nodes, dim = state.nodes, state.dim
    step = np.maximum(time - nodes.stamp, 0.0)[:, None, None]
    cross = nodes.covariance[..., :dim] + step * nodes.covariance[..., dim:]
    wander = (nodes.agility * (nodes.mode_weights @ LEVELS))[:, None, None] * step**3 / 3
    covariances: Floats = cross[:, :dim] + step * cross[:, dim:] + wander * identity(dim)
    return covariances + nodes.floor
