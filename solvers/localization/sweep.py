"""Placing nodes that only decide each other together, by keeping every possibility alive.

After the Sweeps of Goldenberg and others (MobiCom 2006), with an allowance for noise.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph, norms
from fieldfix.solvers.localization.mirrors import DECISIVE
from fieldfix.solvers.localization.multilateration import intersect
from fieldfix.solvers.localization.network import Survey

MOST_LAYOUTS, MOST_NODES = 128, 80
# Squared standard errors within which two places are one. Any looser, and a node close to a
# hinge would pass as fixed, and then seem to hold the whole part that swings on that hinge.
SAME = 0.05


def sweep(
    graph: Graph,
    positions: Floats,
    survey: Survey,
    variance: Floats,
    firm: Flags,
    heard: Indices,
    starts: Flags,
) -> tuple[Indices, Indices]:
    """Add nodes one at a time, each in both its places, and drop the layouts that break a link.

    Begins at one of `starts`. Gives the nodes on which all remaining layouts agree, and all
    those tried. `variance` (n,) is that of a range to each node, and `heard` counts its links
    to the `firm` nodes.
    """
    least = survey.dim - survey.levelled
    surplus = np.where(~firm & (graph.degree > least), heard - least + 1e-6 * graph.degree, -np.inf)
    node = int(np.where(starts, surplus, -1).argmax())
    column = np.full(graph.nodes, -1)
    added: list[int] = []
    # For each layout: where the added nodes are, their variances, and the χ² so far.
    spots, doubts, misfits = np.empty((1, 0, survey.dim)), np.empty((1, 0)), np.zeros(1)
    while surplus[node] >= 0 and len(misfits) <= MOST_LAYOUTS and len(added) < MOST_NODES:
        around = graph.neighbours(node)
        old, new = around[firm[around]], around[column[around] >= 0]
        ends, layouts = np.concatenate([old, new]), len(misfits)
        centres = np.hstack([np.tile(positions[old], (layouts, 1, 1)), spots[:, column[new]]])
        slack = variance[ends] + np.hstack([np.zeros((layouts, len(old))), doubts[:, column[new]]])
        height = positions[node, -1] if survey.levelled[node] else np.nan
        offsets = positions[ends] - positions[node]
        spot, doubt, misfit = _both_places(centres, offsets, 1 / slack, height)
        if not survey.levelled[node]:
            wrong = survey.trespass(spot) - survey.trespass(positions[node])
            misfit += np.maximum(wrong, 0) ** 2 / (doubt * survey.dim + variance[node])
        misfit += misfits[:, None]
        alive = misfit < DECISIVE
        twins = norms((spot[:, 0] - spot[:, 1]).T) ** 2 < SAME * variance[node]
        alive[:, 1] &= ~(alive[:, 0] & twins)
        if not alive.any():
            return np.empty(0, np.intp), np.array([*added, node])
        parent = np.nonzero(alive)[0]
        spots = np.hstack([spots[parent], spot[alive][:, None]])
        doubts, misfits = np.column_stack([doubts[parent], doubt[alive]]), misfit[alive]
        column[node] = len(added)
        added.append(node)
        surplus[around] += 1.001  # ties go to the nodes nearby
        surplus[node] = -np.inf
        if len(misfits) == 1 and doubts.max() < 30 * variance[node]:
            break
        node = int(surplus.argmax())
    nodes = np.array(added, np.intp)
    agreed = (((spots - positions[nodes]) ** 2).sum(axis=2) < SAME * variance[nodes]).all(axis=0)
    return nodes[agreed & (doubts.min(axis=0) < 100 * variance[nodes])], nodes


def _both_places(
    centres: Floats, offsets: Floats, precision: Floats, height: float
) -> tuple[Floats, Floats, Floats]:
    """A node's two best places (h, 2, dim) in each of h layouts, their variance and their χ².

    `centres` is (h, r, dim), and `offsets` (r, dim) lead to the same nodes in the fitted layout.
    """
    dim, radii = centres.shape[2], norms(offsets.T)
    basis = _widest(offsets[:, : dim - np.isfinite(height)], dim)
    heights = np.full(len(centres), height)
    chosen = centres[:, None, basis].transpose(3, 0, 1, 2)
    spots = intersect(chosen, np.tile(radii[basis], (len(centres), 1, 1)), heights)
    spots, weights = spots.transpose(1, 2, 0), precision[:, None]
    # In line with its neighbours, a node is still held by the curvature of the ranges.
    ridge = np.sqrt(precision.mean()) / (radii.mean() + 1e-300) * np.eye(dim)
    for _ in range(1 if len(radii) == len(set(basis)) else 4):
        vectors = spots[:, :, None] - centres[:, None]
        lengths = np.linalg.norm(vectors, axis=3) + 1e-300
        units = vectors / lengths[..., None]
        if np.isfinite(height):
            units[..., 2] = 0
        weighted = units.swapaxes(2, 3) * weights[:, :, None]
        covariance = np.linalg.inv(weighted @ units + ridge)
        spots = spots + (covariance @ (weighted @ (radii - lengths)[..., None]))[..., 0]
    misses = radii - np.linalg.norm(spots[:, :, None] - centres[:, None], axis=3)
    free = dim - np.isfinite(height)
    doubt = np.einsum("hcii->hc", covariance[..., :free, :free]) / free
    return spots, doubt, (weights * misses**2).sum(axis=2)


def _widest(offsets: Floats, count: int) -> list[int]:
    """Indices of `count` points that span as much as a greedy choice can."""
    picks = [int(norms((offsets - offsets.mean(axis=0)).T).argmax())]
    rest = offsets - offsets[picks[0]]
    for _ in range(offsets.shape[1] - 1):
        picks.append(int(norms(rest.T).argmax()))
        axis = rest[picks[-1]] / (np.linalg.norm(rest[picks[-1]]) or 1)
        rest = rest - np.outer(rest @ axis, axis)
    return (picks + picks)[:count]
