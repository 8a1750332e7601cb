"""Find the faults that tags reveal as they move: a range scale or offset, or a misplaced anchor.

One sweep cannot tell these from noise, or from each other. So the part of a sweep's misfit that
no position explains is kept, one sweep for each place visited, and the places are judged together.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking.motion import invert
from fieldfix.solvers.tracking.state import KEPT_ANCHORS, TrackerState, Visits

_KEPT_PLACES = 68
_CELL = 0.1  # of a typical range: the size of a place
_INTERVAL_S = 5.0
_LEAST_PLACES = 6  # to learn a scale or offset from
_DECISIVE, _STILL_DECISIVE = 2.5, 1.5  # factors by which a correction must cut the variance
_MODELS = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])  # with scale, with offset
_FEES = np.array([0.0, 0.0, 0.1, 0.3])  # in log variance, for choosing each of them
_FAVOUR = 3.0  # a misplaced anchor can mimic a scale, and must leave this much less variance


def remember(
    state: TrackerState,
    places: Floats,
    anchors: Indices,
    measured: Floats,
    distance: Floats,
    sight: Floats,
    real: Flags,
) -> None:
    """Keep sweeps, as (t, a) arrays and lines of sight (t, a, dim), and audit when due."""
    state.cell = state.cell or _CELL * float(distance[real].mean())
    cells = (places[:, :2] / state.cell).astype(np.intp) @ np.array([1 << 32, 1])
    real = real[:, :KEPT_ANCHORS]
    sight = sight[:, :KEPT_ANCHORS] * real[..., None]
    solver = invert(sight.mT @ sight + 1e-9 * np.eye(sight.shape[2]))[0] @ sight.mT
    terms = np.stack([measured - distance, distance, np.ones_like(distance)], axis=2)
    terms = terms[:, :KEPT_ANCHORS] * real[..., None]
    new, slots = Visits.blank(cells), real.shape[1]
    new.anchors[:, :slots] = np.where(real, anchors[:, :slots], -1)
    new.terms[:, :slots] = terms - sight @ (solver @ terms)
    new.freedom[:, :slots] = real - np.vecdot(sight, solver.mT)
    new.reach[:] = terms[..., 1].sum(axis=1) / real.sum(axis=1)
    visits = new.joined(state.visits)
    state.visits = visits.take(np.sort(np.unique(visits.cell, return_index=True)[1])[:_KEPT_PLACES])
    if state.time - state.audited >= _INTERVAL_S:
        state.audited = state.time
        _audit(state)


def _audit(state: TrackerState) -> None:
    """Apply a scale and offset if they explain the misfit clearly best, and name any suspect."""
    stretch, offset, left, variance = _calibration(state)
    suspects = _suspects(state, 0.0, 0.0)
    rival = min((share for share, _ in suspects.values()), default=1.0)
    if left < min(1, _FAVOUR * rival):
        suspects = _suspects(state, stretch, offset)
    else:
        stretch = offset = 0.0
    change = (1 + stretch - state.scale) * state.visits.reach.mean() + offset - state.offset
    if change**2 > variance:
        np.minimum(state.nodes.samples, 10, out=state.nodes.samples)  # learn the noise again
    state.calibrate("tags", 1 + stretch, offset)
    state.nodes.suspicion[:] = 0
    for anchor, (_, miss) in suspects.items():
        state.nodes.suspicion[anchor] = miss * state.nodes.anchored[anchor]


def _calibration(state: TrackerState) -> tuple[float, float, float, float]:
    """The best scale less 1 and offset, the share of the variance that they leave, and that rest.

    The share is given as 1 unless the evidence is decisive.
    """
    visits, places = state.visits, len(state.visits.cell)
    if places < _LEAST_PLACES:
        return 0.0, 0.0, 1.0, np.inf
    moments = visits.terms.mT @ visits.terms / visits.freedom.sum(axis=1)[:, None, None]
    weights = np.ones((len(_MODELS), places))
    for _ in range(5):
        total = np.tensordot(weights, moments, 1)
        normal = total[:, 1:, 1:] * (_MODELS[:, None] * _MODELS[..., None] + 1e-9 * np.eye(2))
        fits = np.linalg.solve(normal, (total[:, 1:, 0] * _MODELS)[..., None])[..., 0]
        mix = np.column_stack([np.ones(len(fits)), -fits])
        variances = np.vecdot(mix @ moments, mix).T + (1e-3 * state.cell) ** 2
        typical = np.sort(variances)[:, places // 2]
        weights = 1 / (variances + typical[:, None])
    # Scale and offset leave much the same trace, so it takes a lot to believe in both.
    costs = np.log(variances + typical.min()).mean(axis=1) + _FEES * (1 + 20 / places)
    scant = visits.freedom.sum() < 1.5 * places
    best = int(costs[: -1 if scant else None].argmin())
    stretch, offset = fits[best].tolist()
    left = float(typical[best] / typical[0])
    bar = _DECISIVE if (state.scale, state.offset) == (1, 0) else _STILL_DECISIVE
    if scant:
        bar *= 4  # with one range to spare, any steady bias looks like a scale
    # Where tags are far outside their anchors, a large correction would rest on a faint trace.
    visible = np.mean(moments[:, 1:, 1:] @ fits[best] @ fits[best])
    faint = visible < 0.05 * np.mean((stretch * visits.reach + offset) ** 2)
    decisive = left * (bar + 12 / places) < 1 and not faint and abs(stretch) < 0.15
    return stretch, offset, left if decisive else 1.0, float(typical[best])


def _suspects(state: TrackerState, stretch: float, offset: float) -> dict[int, tuple[float, float]]:
    """Anchors without which the others agree: the share of the variance left, and their miss."""
    visits = state.visits
    misses = visits.terms @ np.array([1, -stretch, -offset])
    squares = np.vecdot(misses, misses)[:, None] + (1e-3 * state.cell) ** 2
    freedom = visits.freedom.sum(axis=1, keepdims=True).round()
    alone = misses / np.maximum(visits.freedom, 0.02)  # against the fit of the other anchors
    left = (1 - misses * alone / squares) * freedom / np.maximum(freedom - 1, 1)
    spare = np.broadcast_to(freedom - 1, left.shape)
    told = (visits.freedom > 0.02) & (spare > 0)
    found = {}
    for anchor in set(visits.anchors[told & (left < 0.3)].tolist()):
        its = told & (visits.anchors == anchor)
        share, miss = np.sort([left[its], np.abs(alone[its])])[:, its.sum() // 2].tolist()
        # A few places need a starker contrast, and an anchor once named needs less to stay so.
        evidence, named = spare[its].sum(), state.nodes.suspicion[anchor] > 0
        bar, least = (0.3, 0.05) if named else (0.1 * min(evidence / 20, 1), 0.1)
        if evidence >= 5 and share < bar and miss > least * state.cell:
            found[anchor] = share, miss
    # Two suspects that are heard together may each be taking the other's blame.
    accused = np.isin(visits.anchors, list(found))
    excused = visits.anchors[accused & (accused.sum(axis=1, keepdims=True) > 1)]
    return {anchor: verdict for anchor, verdict in found.items() if anchor not in excused}
