"""Simulated range networks with known positions, and the error of a solver told their outliers."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from fieldfix.solvers.localization.frame import align

NOISE = 0.6  # the paper's, in a box of side 100


class Sample(NamedTuple):
    points: np.ndarray
    pairs: np.ndarray
    ranges: np.ndarray
    bad: np.ndarray


def box(rng, nodes=100, side=100.0, dim=2):
    return side * (rng.random((nodes, dim)) - 0.5)


def c_shape(rng, nodes, side):
    """A square with a bay cut into its east side."""
    points = box(rng, 4 * nodes, side)
    in_bay = (points[:, 0] > -0.2 * side) & (np.abs(points[:, 1]) < 0.2 * side)
    return points[~in_bay][:nodes]


def corridor(rng, nodes, length, width):
    return box(rng, nodes, 1.0) * [length, width]


def junction(rng, nodes, length, width):
    """A corridor, and another that leaves its middle."""
    points = corridor(rng, nodes, length, width)
    branch = rng.random(nodes) < 0.4
    points[branch] = points[branch, ::-1] * [1, 2 / 3] + [0, length / 3]
    return points


def rooms(rng, nodes, side, width):
    """Two square rooms, joined by a passage as long as they are."""
    points = box(rng, nodes, side)
    passage = rng.random(nodes) < 0.12
    points[passage, 1] *= width / side
    points[~passage, 0] += side * rng.choice([-1, 1], np.count_nonzero(~passage))
    return points


def streets(rng, nodes, block, width):
    """Three streets each way, with no nodes in the blocks between."""
    points = box(rng, 5 * nodes, 3 * block)
    return points[(np.abs((points + block / 2) % block - block / 2) < width / 2).any(axis=1)][
        :nodes
    ]


def tunnel(rng, nodes, size):
    return box(rng, nodes, 1.0, dim=3) * size


def clusters(rng, nodes, count, spacing):
    """Groups of nodes around the points of a square grid."""
    group = np.arange(nodes) % count
    centres = np.column_stack(np.divmod(group, int(np.sqrt(count))))
    return spacing * rng.normal(centres, 0.2)


def measure(rng, points, *, missing=0.0, outliers=0.0, radio_range=np.inf, noise=NOISE, pairs=None):
    """Range these pairs, or all within radio range. An outlier is uniform from 0 to 100."""
    if pairs is None:
        pairs = KDTree(points).query_pairs(radio_range, output_type="ndarray")
    pairs = np.asarray(pairs)[rng.random(len(pairs)) >= missing]
    ranges = np.abs(rng.normal(lengths(points, pairs), noise))
    bad = rng.random(len(pairs)) < outliers
    ranges[bad] = 100 * rng.random(bad.sum())
    return Sample(points, pairs, ranges, bad)


def lengths(points, pairs):
    return np.linalg.norm(np.subtract(*points[pairs.T]), axis=1)


def length_derivatives(points, pairs):
    """The sparse Jacobian of `lengths` by the flattened points."""
    count, dim = len(pairs), points.shape[1]
    directions = np.subtract(*points[pairs.T]) / (lengths(points, pairs)[:, None] + 1e-12)
    rows = np.broadcast_to(np.arange(count)[:, None], (2, count, dim))
    columns = dim * pairs.T[..., None] + np.arange(dim)
    entries = np.ravel([directions, -directions]), (rows.ravel(), columns.ravel())
    return coo_array(entries, shape=(count, points.size)).tocsr()


def informed_fit(sample):
    """Least squares on the good ranges alone, from the true positions: the statistical limit."""
    points, pairs, ranges = sample.points, sample.pairs[~sample.bad], sample.ranges[~sample.bad]
    for _ in range(3):
        slopes = length_derivatives(points, pairs)
        system = (slopes.T @ slopes + 1e-6 * eye_array(points.size)).tocsc()
        pull = slopes.T @ (ranges - lengths(points, pairs))
        points = points + spsolve(system, pull).reshape(points.shape)
    return points


def aligned(estimate, points):
    """The estimate after the rigid motion that best fits it to the points."""
    known = np.isfinite(estimate).all(axis=1)
    return align(estimate, estimate[known], points[known]) if known.any() else estimate


def rmse(estimate, points):
    """After a rigid fit, over the nodes that have a position; inf if over a tenth have none."""
    squares = np.square(aligned(estimate, points) - points).sum(axis=1)
    return np.inf if np.isnan(squares).mean() > 0.1 else float(np.sqrt(np.nanmean(squares)))


def misplaced(fix, points, anchors):
    """For each placed node past the first `anchors`: is it confidently wrong?

    That is, off by over 6 standard deviations along some axis, and by 5 times the range noise.
    """
    placed = np.isfinite(fix.positions[:, 0]) & (np.arange(len(points)) >= anchors)
    whole = np.isfinite(fix.positions).all(axis=1)
    if not anchors and whole.any():
        points = align(points, points[whole], fix.positions[whole])
    limits = np.maximum(6 * np.sqrt(np.einsum("nii->ni", fix.covariance)), 5 * fix.noise)
    return (np.abs(fix.positions - points) > limits).any(axis=1)[placed]
