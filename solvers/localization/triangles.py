"""A test that needs no fit: two ranges and the line between their anchors make a triangle."""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.network import Network

CLASH = 0.5  # share of broken triangles past which outliers are no longer the likely cause
SAMPLE = 8  # of a tag's ranges


def broken_share(anchors: Floats, ranges: Floats, real: Flags) -> Floats:
    """(t,), for tags with `ranges` (t, a) to `anchors` (t, a, dim); `real` is False for padding."""
    sides = anchors[:, :, None] - anchors[:, None]
    bases, one, other = np.sqrt(np.vecdot(sides, sides)), ranges[:, :, None], ranges[:, None]
    slack = 0.1 * bases + 0.02 * (one + other)
    broken = (np.abs(one - other) > bases + slack) | (one + other < bases - slack)
    count = real.sum(axis=1)
    pairs = (broken & real[:, :, None] & real[:, None]).sum(axis=(1, 2))
    shares: Floats = pairs * (count > 2) / np.maximum(count * (count - 1), 1)
    return shares


def mean_broken_share(network: Network) -> float:
    """Over the nodes that range to three anchors or more."""
    graph, ranges = network.graph.only(~network.cooperative), network.ranges[~network.cooperative]
    tags = np.flatnonzero(~network.survey.anchors & (graph.degree > 2))
    slots, counts = np.arange(SAMPLE), graph.degree[tags, None]
    chosen = graph.arcs.first[tags, None] + slots % counts
    spheres = network.survey.known[graph.arcs.target[chosen]], ranges[graph.arcs.link[chosen]]
    return float(broken_share(*spheres, slots < counts).sum() / max(len(tags), 1))
