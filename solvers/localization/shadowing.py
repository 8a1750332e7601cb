"""Error ellipses for positions from signal strengths.

Shadowing leaves a node in a broad arc or in one of two places, so the curvature at the likeliest
point says little. Each node's posterior is summed over rings around that point instead.
"""

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.localization.propagation import DB, Propagation

# Links that leave one node cross the same walls, so their shadowing is correlated.
CORRELATION = 0.2
RINGS, SPOKES = 16, 20
BATCH = 3_000  # links


def covariance(fit: Propagation) -> Floats:
    """(n, dim, dim), the expected squared error of the fitted positions. The sums are O(links)."""
    graph = fit.graph
    widening = 1 + CORRELATION * np.maximum(graph.degree - 1, 0)
    own = fit.own_covariance()[:, :2, :2] * widening[:, None, None]
    linear = fit.covariance() * widening[:, None, None]
    free = np.flatnonzero(~fit.survey.anchors & (graph.degree > 0))
    batches = np.cumsum(graph.degree[free]) // BATCH
    for batch in np.unique(batches):
        nodes = free[batches == batch]
        core = np.sqrt(np.linalg.eigvalsh(own[nodes])[:, 0])
        shifts, areas = _rings(core / 3, np.maximum(3 * fit.extent, 10 * core))
        scores = _log_density(fit, nodes, shifts, widening[nodes])
        weights = areas * np.exp(scores - scores.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        # The linear covariance has the doubt in the neighbours and the law; add what it misses.
        missed, axes = np.linalg.eigh(
            shifts.swapaxes(1, 2) * weights[:, None] @ shifts - own[nodes]
        )
        linear[nodes, :2, :2] += axes * np.maximum(missed, 0)[:, None] @ axes.swapaxes(1, 2)
    return linear


def _rings(inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
    """Points (m, s, 2) on rings that widen in proportion, and the areas that they stand for."""
    radii = np.geomspace(inner, outer, RINGS, axis=1).repeat(SPOKES, axis=1)
    ring, spoke = np.divmod(np.arange(RINGS * SPOKES), SPOKES)
    angles = (spoke + ring % 2 / 2) * (2 * np.pi / SPOKES)
    return radii[..., None] * np.column_stack([np.cos(angles), np.sin(angles)]), radii**2


def _log_density(fit: Propagation, nodes: Indices, shifts: Floats, widening: Floats) -> Floats:
    """(m, s), with the neighbours where they are and the node's gain summed out."""
    graph, degree = fit.graph, fit.graph.degree[nodes]
    arcs, first = graph.leaving(nodes), np.cumsum(degree) - degree
    links, rows = graph.arcs.link[arcs], np.arange(len(nodes)).repeat(degree)
    offsets = (fit.positions[nodes[rows]] - fit.positions[graph.arcs.target[arcs]])[:, :2]
    growth = np.square(shifts).sum(axis=2)[rows] + 2 * (shifts[rows] @ offsets[..., None])[..., 0]
    misses = DB / 2 * fit.exponent * np.log1p(growth / fit.squares[links, None])
    misses += (fit.residuals[links] + fit.gains[nodes[rows]])[:, None]
    precision = fit.precisions[links] / widening[rows]
    pulls = np.add.reduceat(precision[:, None] * misses, first)
    squares = np.add.reduceat(precision[:, None] * misses**2, first)
    squares -= pulls**2 / (np.add.reduceat(precision, first) + fit.gain_std**-2)[:, None]
    centre, firmness = (it[:2, nodes].T[:, None] for it in fit.prior)
    squares += (firmness * (fit.positions[nodes, None, :2] + shifts - centre) ** 2).sum(axis=2)
    return np.asarray(-squares / 2, float)
