"""Rigid motions: from a shape to the anchors' frame, or to a frame of its own."""

from itertools import combinations

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats


def align(points: Floats, source: Floats, target: Floats, weights: Floats | None = None) -> Floats:
    """Move `points` by the rotation, reflection and shift that best take `source` to `target`."""
    shares = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    origin, goal = shares @ source, shares @ target
    weighted = (source - origin).T * shares
    left, _, right = np.linalg.svd(weighted @ (target - goal))
    moved: Floats = (points - origin) @ (left @ right) + goal
    return moved


def align_robustly(points: Floats, source: Floats, target: Floats, slack: Floats) -> Floats:
    """`align`, but a target that misses by much more than its `slack` loses its say."""
    weights = slack**-2
    for _ in range(12):
        misses = np.linalg.norm(align(source, source, target, weights) - target, axis=1)
        if (misses < slack).all():
            break
        weights = 1 / (slack**2 + misses**2)
    return align(points, source, target, weights)


def principal_frame(points: Floats, among: Flags) -> Floats:
    """Centre on some of the points, with the axes along their spread and skewed positive."""
    centred = points - points[among].mean(axis=0)
    turned = centred @ np.linalg.eigh(centred[among].T @ centred[among])[1][:, ::-1]
    return np.asarray(turned * np.copysign(1, (turned[among] ** 3).sum(axis=0)), float)


def rigid_motions(points: Floats, upright: bool = False) -> Floats:
    """(dim, n, g), the small shifts and turns of a rigid body; only level ones if `upright`."""
    nodes, dim = points.shape
    axes = range(2 if upright else dim)
    motions = [np.outer(np.eye(dim)[axis], np.ones(nodes)) for axis in axes]
    centred = (points - points.mean(axis=0)) / (points.std() or 1)
    for i, j in combinations(axes, 2):
        turn = np.zeros((dim, nodes))
        turn[i], turn[j] = centred[:, j], -centred[:, i]
        motions.append(turn)
    return np.stack(motions, axis=2)
