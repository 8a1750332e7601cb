"""The short way for a dense network that ranges all its links at once, epoch after epoch.

No link needs remembering then, and the ranges fit in one matrix. Every node has so many links
that a few Newton steps, each node on its own, take the predicted positions to the optimum.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.frame import align
from fieldfix.solvers.tracking import links, motion
from fieldfix.solvers.tracking.snapshot import hold_frame
from fieldfix.solvers.tracking.state import SURE, Links, TrackerState
from fieldfix.solvers.tracking.tags import GATE

_DENSITY, _LEAST_LINKS = 0.4, 200
_MOST_STEPS = 8


def solve(state: TrackerState, readings: links.Readings) -> tuple[Flags, Floats, int] | None:
    """Outliers, residuals and iterations; or None, with nothing changed, if this way is not fit."""
    nodes, dim, sweep, count = state.nodes, state.dim, state.ranging, len(readings.value)
    if count < max(_LEAST_LINKS, 0.7 * sweep.links) or not sweep.trust or readings.rssi.any():
        return None
    rows = (nodes.tracked | nodes.anchored).nonzero()[0]
    size, anchors = len(rows), nodes.anchored[rows]
    speed = np.abs(nodes.mean[rows, dim:]).max(initial=0.0)
    if (
        2 * count < _DENSITY * size * (size - 1)
        or np.ptp(readings.time) * speed > sweep.noise / 2
        or not (anchors | (nodes.odds[rows, 1] >= SURE)).all()
        or np.isfinite(np.fmax(nodes.observed, nodes.height)).any()
    ):
        return None
    number = np.full(len(nodes.stamp), -1)
    number[rows] = np.arange(size)
    a, b = number.take(readings.a), number.take(readings.b)
    if min(a.min(), b.min()) < 0:
        return None

    time = float(readings.time.mean())
    start = motion.positions_at(state, rows, time)
    start -= start.mean(axis=0)
    # Single precision is twice as fast, and enough unless the ranges are very fine.
    kind = np.float32 if np.abs(start).max() < 2000 * sweep.noise else np.float64
    cells, ranges = a * size + b, np.zeros((size, size), kind)
    ranges.ravel()[cells] = np.minimum(
        (readings.value - state.offset) / (state.scale * sweep.noise), 1e9
    )
    ranges = ranges + ranges.T
    if np.count_nonzero(ranges) != 2 * count:  # some pair came twice
        return None
    places, misses, support, steps = _fit(ranges, (start / sweep.noise).astype(kind))
    share = support / np.maximum(nodes.trusted[rows], 1)
    if share.min() < 0.6 or support.min() < 3 * dim:
        return None

    positions = places.astype(float) * sweep.noise
    if anchors.any():
        stated = nodes.mean[rows[anchors], :dim]
        weights = 1 / (nodes.slack(rows[anchors]) + sweep.noise**2 / support[anchors])
        positions = align(positions, positions[anchors], stated, weights)
        miss = positions[anchors] - stated
        if (np.vecdot(miss, miss) * weights).max() > 100:
            return None
        rows, positions, share = rows[~anchors], positions[~anchors], share[~anchors]
    else:
        positions = hold_frame(state, rows, positions)
    times = np.full(len(rows), time)
    if time > sweep.time:
        links.learn_periods(state, rows, times - sweep.time)
    motion.follow(state, rows, times, positions, nodes.fix_covariance[rows] / share[:, None, None])
    nodes.peered[rows] = nodes.contact[rows] = state.time
    state.links, sweep.trust = Links.empty(), sweep.trust - 1
    sweep.close(state.time, count)
    residuals = misses.take(cells)
    return np.abs(residuals) > GATE, residuals * np.float64(sweep.noise * state.scale), steps


def _fit(ranges: Floats, places: Floats) -> tuple[Floats, Floats, Floats, int]:
    """Places, residuals, each node's count of good links, and steps. Lengths are in noise.

    `ranges` (n, n) is symmetric, with zeros for the pairs that were not measured.
    """
    size, dim = places.shape
    measured, ones = np.sign(ranges), np.ones((size, 1), ranges.dtype)
    width, settled = 6.0, False
    for step in range(_MOST_STEPS + 1):
        squares = np.vecdot(places, places)[:, None] + 0.005
        terms = np.concatenate([ones, places, squares], axis=1)
        distances = np.sqrt(np.abs(terms @ np.concatenate([squares, -2 * places, ones], axis=1).T))
        distances += 1e-6
        misses = ranges - distances
        spread = np.minimum(np.square(misses * (1 / width)), 1e6)
        weights = measured / (spread * spread * spread + 1)
        if settled or step == _MOST_STEPS:
            break
        weights /= distances
        if not step:
            # Each node's sum of outer products of its lines of sight, from the moments of the rest.
            outer = (places[:, :, None] * places[:, None]).reshape(size, -1)
            sums = (weights / distances) @ np.concatenate([ones, places, outer], axis=1)
            cross = places[:, :, None] * sums[:, None, 1 : dim + 1]
            blocks = (sums[:, dim + 1 :] + sums[:, :1] * outer).reshape(size, dim, dim)
            inverse = motion.invert(blocks - cross - cross.mT + np.eye(dim, dtype=ranges.dtype))[0]
        sums = (weights * misses) @ terms[:, :-1]
        move = np.vecdot(inverse, (sums[:, :1] * places - sums[:, 1:])[:, None])
        # A shift of everyone counts twice when all move at once, so each goes a little short.
        places = places + 0.9 * move
        settled, width = step > 0 and np.abs(move).max() < 0.25, 3.3
    return places, misses, weights.sum(axis=1), step
