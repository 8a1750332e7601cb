"""Find the faults that tags reveal as they move: a range scale or offset, or a misplaced anchor.

One sweep cannot tell these from noise, or from each other. So the part of a sweep's misfit that
no position explains is kept, one sweep for each place visited, and the places are judged together.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking.motion import invert
from fieldfix.solvers.tracking.state import KEPT_ANCHORS, TrackerState, Visits

_KEPT_PLACES = 128
_CELL = 0.1  # of a typical range: the size of a place
_INTERVAL_S = 5.0
_LEAST_PLACES = 12  # to learn a scale or offset from
_DECISIVE, _STILL_DECISIVE = 3.0, 2.0  # factors by which a correction must cut the variance
_MODELS = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])  # with scale, with offset


def remember(
    state: TrackerState,
    places: Floats,
    anchors: Indices,
    measured: Floats,
    distance: Floats,
    sight: Floats,
    real: Flags,
) -> None:
    """Keep sweeps, given as (t, a) arrays and lines of sight (t, a, dim), and audit if it is due."""
    state.cell = state.cell or _CELL * float(np.median(distance[real]))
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
        _calibrate(state)
        _name_suspects(state)


def _calibrate(state: TrackerState) -> None:
    """Apply a common scale, offset or both, if that explains most of the misfit."""
    visits = state.visits
    if len(visits.cell) < _LEAST_PLACES:
        return
    freedom = visits.freedom.sum(axis=1)
    moments = visits.terms.mT @ visits.terms / freedom[:, None, None]
    weights = np.ones((len(_MODELS), len(freedom)))
    for _ in range(6):
        total = np.tensordot(weights, moments, 1)
        normal = total[:, 1:, 1:] * (_MODELS[:, None] * _MODELS[..., None] + 1e-9 * np.eye(2))
        fits = np.linalg.solve(normal, (total[:, 1:, 0] * _MODELS)[..., None])[..., 0]
        mix = np.column_stack([np.ones(len(fits)), -fits])
        variances = np.einsum("mi,pij,mj->mp", mix, moments, mix) + (1e-3 * state.cell) ** 2
        typical = np.median(variances, axis=1)
        weights = 1 / (variances + typical[:, None])
    best = (
        3
        if (1.05 + 6 / len(freedom)) * typical[3] < typical[1:3].min()
        else 1 + int(typical[1:3].argmin())
    )
    stretch, offset = fits[best].tolist()
    # Where tags are far outside their anchors, a large correction would rest on a faint trace.
    visible = np.mean(moments[:, 1:, 1:] @ fits[best] @ fits[best])
    whole = np.mean((stretch * visits.reach + offset) ** 2)
    bar = _DECISIVE if (state.scale, state.offset) == (1, 0) else _STILL_DECISIVE
    if typical[0] < bar * typical[best] or visible < 0.03 * whole or abs(stretch) > 0.5:
        stretch, offset = 0.0, 0.0
    change = (1 + stretch - state.scale) * visits.reach.mean() + offset - state.offset
    if change**2 > typical[best]:
        np.minimum(state.nodes.samples, 10, out=state.nodes.samples)  # learn the noise again
    state.scale, state.offset = 1 + stretch, offset


def _name_suspects(state: TrackerState) -> None:
    """Name and distrust the one anchor without which the others agree."""
    visits, nodes = state.visits, state.nodes
    misses = visits.terms @ np.array([1, 1 - state.scale, -state.offset])
    squares = np.vecdot(misses, misses)[:, None] + (1e-3 * state.cell) ** 2
    freedom = visits.freedom.sum(axis=1, keepdims=True).round()
    alone = misses / np.maximum(visits.freedom, 0.02)  # against the fit of the other anchors
    left = (1 - misses * alone / squares) * freedom / np.maximum(freedom - 1, 1)
    spare = np.broadcast_to(freedom - 1, left.shape)
    told = (visits.freedom > 0.02) & (spare > 0)
    found = {}
    for anchor in np.unique(visits.anchors[told & (left < 0.1)]).tolist():
        its = told & (visits.anchors == anchor)
        share, miss = np.median(left[its]), np.median(np.abs(alone[its]))
        if spare[its].sum() >= 5 and share < 0.1 and miss > state.cell / 10:
            found[anchor] = float(miss)
    # Two suspects that are heard together may each be taking the other's blame.
    accused = np.isin(visits.anchors, list(found))
    excused = visits.anchors[accused & (accused.sum(axis=1, keepdims=True) > 1)]
    nodes.suspicion[:] = 0
    for anchor, miss in found.items():
        if nodes.anchored[anchor] and anchor not in excused:
            nodes.suspicion[anchor] = miss
