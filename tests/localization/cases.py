"""Small pieces of networks that the tests share."""

from itertools import combinations, product

import numpy as np

HALL = np.array([[0.0, 0.0], [20.0, 0.0], [20.0, 15.0], [0.0, 15.0]])


def all_pairs(nodes):
    return np.array(list(combinations(nodes, 2)))


def star(anchors, tags):
    """Every tag to every anchor; the anchors come first."""
    return np.array(list(product(range(anchors), range(anchors, anchors + tags))))


def first(points, count):
    """The first points, as anchors."""
    return dict(enumerate(points[:count]))


def misses(fix, points):
    """Horizontal errors; NaN for a node with no position."""
    return np.linalg.norm((fix.positions - points)[:, :2], axis=1)


def squared_errors(fix, points):
    """Squared Mahalanobis distances of the placed nodes that are not held fixed."""
    free = np.isfinite(fix.positions[:, 0]) & (fix.covariance[:, 0, 0] > 0)
    errors = (fix.positions - points)[free, :2]
    return np.einsum("ni,nij,nj->n", errors, np.linalg.inv(fix.covariance[free, :2, :2]), errors)
