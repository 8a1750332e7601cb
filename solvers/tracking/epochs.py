"""The short way for a dense network that ranges all its links at once, epoch after epoch.

No link needs remembering then, and the ranges fit in one matrix. Every node has so many links
that a few Newton steps, each node on its own, take the predicted positions to the optimum.
"""

from typing import Any

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.frame import align
from fieldfix.solvers.tracking import links, motion
from fieldfix.solvers.tracking.snapshot import hold_frame
from fieldfix.solvers.tracking.state import Links, TrackerState
from fieldfix.solvers.tracking.tags import GATE

_DENSITY, _LEAST_LINKS = 0.4, 200
_MOST_STEPS = 8


def solve(state: TrackerState, readings: links.Readings) -> tuple[Flags, Floats, int] | None:
    """Outliers, residuals and iterations; or None, with nothing changed, if this way is not fit."""
    nodes, dim, solves = state.nodes, state.dim, state.ranging
    rows = _nodes_of_epoch(state, readings)
    if rows is None:
        return None
    size, a, b = len(rows), readings.a, readings.b
    if size < len(nodes.stamp):
        a, b = rows.searchsorted(a), rows.searchsorted(b)
    time = float(readings.time.max())
    start = motion.positions_at(state, rows, time)
    start = (start - start[0]) / solves.noise
    # Single precision is twice as fast, and enough unless the ranges are very fine.
    kind: type[Any] = np.float32 if np.vdot(start, start) < size * 1000**2 else np.float64
    cells, ranges = a * size + b, np.zeros(size * size, kind)
    ranges[cells] = (readings.value - state.offset) * (1 / (state.scale * solves.noise))
    ranges = ranges.reshape(size, size) + ranges.reshape(size, size).T
    if np.count_nonzero(ranges > 0) != 2 * len(a):  # some pair came twice
        return None
    places, misses, support, steps = _fit(ranges, np.ascontiguousarray(start.T, kind))
    share = support / nodes.trusted[rows]
    # The last full solve may have had the links of several epochs.
    usual = min(share.sum() / size, 1)
    if usual < 0.5 or np.count_nonzero((share > 0.6 * usual) & (support > 3 * dim)) < size:
        return None

    positions = places.T * np.float64(solves.noise)
    if np.count_nonzero(anchors := nodes.anchored[rows]):
        stated = nodes.mean[rows[anchors], :dim]
        weights = 1 / (nodes.slack(rows[anchors]) + solves.noise**2 / support[anchors])
        positions = align(positions, positions[anchors], stated, weights)
        miss = positions[anchors] - stated
        if (np.vecdot(miss, miss) * weights).max() > 100:
            return None
        rows, positions, share = rows[~anchors], positions[~anchors], share[~anchors]
    else:
        positions = hold_frame(state, rows, positions)
    links.learn_periods(state, rows, time - nodes.stamp[rows])
    _smooth(state, rows, time, positions, nodes.fix_covariance[rows] / share[:, None, None])
    nodes.heard[rows] = nodes.pinned[rows] = nodes.peered[rows] = nodes.contact[rows] = time
    if len(state.links.key):
        state.links = Links.empty()
    solves.trust -= 1
    solves.close(state.time, len(a))
    residuals = misses.take(cells)
    return np.abs(residuals) > GATE, residuals * np.float64(solves.noise * state.scale), steps


def _nodes_of_epoch(state: TrackerState, readings: links.Readings) -> Indices | None:
    """The anchors and tracked nodes, if these readings are a dense, new epoch among just them."""
    nodes, solves, count = state.nodes, state.ranging, len(readings.value)
    if count < max(_LEAST_LINKS, 0.5 * solves.links) or not solves.trust:
        return None
    known = nodes.whole()
    rows, first, last = known.nonzero()[0], readings.time.min(), readings.time.max()
    unfit = (
        2 * count < _DENSITY * len(rows) * (len(rows) - 1)
        or first <= solves.time
        or np.count_nonzero(nodes.trusted[rows]) < len(rows)
        or np.count_nonzero(readings.rssi)
        or np.count_nonzero(np.fmax(nodes.observed, nodes.height) > -np.inf)
        or (
            last > first
            and (last - first) * np.abs(nodes.mean[:, state.dim :]).max() > solves.noise / 2
        )
        or (len(rows) < len(known) and not (known[readings.a] & known[readings.b]).all())
    )
    return None if unfit else rows


def _fit(ranges: Floats, places: Floats) -> tuple[Floats, Floats, Floats, int]:
    """Places (dim, n), residuals, each node's count of good links, and the number of steps.

    `ranges` (n, n) is symmetric, with zeros for pairs that were not measured. Lengths are in noise.
    """
    dim, size = places.shape
    measured = (ranges > 0).astype(ranges.dtype)
    left, right = np.ones((2, dim + 2, size), ranges.dtype)
    excess, ridge = 1 + 4 * np.finfo(ranges.dtype).eps, np.eye(dim, dtype=ranges.dtype)
    width, settled = 6.0, False
    for step in range(_MOST_STEPS + 1):
        # Squared distances have rank dim + 2. A small excess keeps them positive.
        left[1:-1], right[1:-1] = places, -2 * places
        left[-1] = right[0] = (places * places).sum(axis=0) * excess + 1e-3
        distances = np.sqrt(left.T @ right)
        misses = ranges - distances
        with np.errstate(over="ignore"):
            weights = np.square(misses)
            weights *= weights * weights
        weights += width**6
        np.divide(measured, weights, out=weights)
        if settled or step == _MOST_STEPS:
            break
        weights /= distances
        if not step:
            # Each node's sum of outer products of its lines of sight, from the moments of the rest.
            outer = (left[:-1, None] * left[:-1]).reshape(-1, size)
            sums = (outer @ (weights / distances)).reshape(dim + 1, dim + 1, size) * width**6
            cross = places[:, None] * (sums[0, 1:] - sums[0, 0] * places / 2)
            blocks = (sums[1:, 1:] - cross - cross.swapaxes(0, 1)).T + ridge
            inverse = np.ascontiguousarray(motion.invert(blocks)[0].T)
        weights *= misses
        sums = left[:-1] @ weights
        move = (inverse * (sums[0] * places - sums[1:])).sum(axis=1) * width**6
        places = places + move
        settled, width = step > 0 and np.vdot(move, move) < 0.01 * size, 3.3
    return places, misses, weights @ left[0] * width**6, step


def _smooth(
    state: TrackerState, rows: Indices, time: float, positions: Floats, covariances: Floats
) -> None:
    """Filter the fixes by one motion model, whose agility follows their surprises.

    These fixes are independent and alike, so the gains are numbers and not matrices, and the
    covariance is that of the fix times [[here, both], [both, pace]].
    """
    nodes, dim = state.nodes, state.dim
    step, mean = time - nodes.stamp[rows], nodes.mean[rows].T
    here, both, _, pace = (
        nodes.covariance[rows, ::dim, ::dim].reshape(-1, 4).T / covariances[:, 0, 0]
    )
    variance = (covariances[:, 0, 0] + covariances[:, 1, 1]) / 2
    agility = nodes.agility[rows]
    kick = agility * step / variance
    here = here + step * (2 * both + step * (pace + kick / 3))
    both, pace = both + step * (pace + kick / 2), pace + kick
    miss = positions.T - mean[:dim] - step * mean[dim:]
    surprise = (miss * miss).sum(axis=0) / (dim * variance * (here + 1))
    if state.speed is None:
        agility *= np.exp(np.minimum(surprise - 1, 8) / 4)
        nodes.agility[rows] = np.maximum(agility, 1e-4 * variance / step**3)
    sudden = np.maximum(surprise / 4, 1) ** 2  # a turn or a jump: trust the prediction less
    rest = 1 / (here * sudden + 1)
    gain = both * sudden * rest
    mean = np.concatenate([positions.T - rest * miss, mean[dim:] + gain * miss]).T
    factors = np.array([[1 - rest, gain], [gain, (pace - gain * both) * sudden]])
    covariance = factors[:, None, :, None] * covariances.T[:, None]
    covariance = covariance.reshape(2 * dim, 2 * dim, -1).T
    nodes.stamp[rows], nodes.mean[rows], nodes.covariance[rows] = time, mean, covariance
    nodes.mode_means[rows], nodes.mode_covariances[rows] = mean[:, None], covariance[:, None]
