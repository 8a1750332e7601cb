"""The search for the likeliest positions: starts, refinement, and the reseating of nodes."""

from collections.abc import Callable

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.frame import align_robustly
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.multilateration import multilaterate
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import Solution, refine
from fieldfix.solvers.localization.start import (
    is_multi_hop,
    mean_filled_shape,
    path_filled_shape,
    relax,
)

Shaper = Callable[[Graph, Floats, int], Floats]


def first_shape(graph: Graph, ranges: Floats, dim: int) -> Floats:
    filled = path_filled_shape if is_multi_hop(graph) else mean_filled_shape
    return relax(graph, ranges, filled(graph, ranges, dim), 30)


def lay_out(network: Network, shaper: Shaper) -> Floats:
    """Shape each connected part and fit it to its anchors. Lone tags are multilaterated."""
    graph, survey = network.graph, network.survey
    anchors, positions = survey.anchors, survey.known.copy()
    part = graph.parts()
    cooperative = np.unique(part[graph.a[~(anchors[graph.a] | anchors[graph.b])]])
    for root in cooperative:
        members = part == root
        positions[members] = _lay_out_part(network.among(members), shaper)
    tags = np.flatnonzero(~anchors & ~np.isin(part, cooperative) & (graph.degree > 0))
    if len(tags):
        mixture = Mixture(network.reach, USUAL_NOISE * network.reach)
        positions[tags] = multilaterate(network, positions, tags, anchors, mixture).best
    return positions


def _lay_out_part(network: Network, shaper: Shaper) -> Floats:
    survey = network.survey
    shape = shaper(network.graph, network.ranges, survey.dim)
    anchors = survey.anchors
    if not anchors.any():
        return shape
    slack = survey.std[anchors, 0] + 0.03 * network.reach
    return align_robustly(shape, shape[anchors], survey.known[anchors], slack)


def doubtful(solution: Solution) -> Flags:
    """Nodes with so few good ranges, for this network, that they may sit in the wrong place."""
    graph, survey = solution.network.graph, solution.network.survey
    support, share = graph.total(solution.weights), solution.weights.mean()
    few = support < np.maximum(0.6 * share * graph.degree, survey.dim + 3)
    return few & (support < graph.degree - 0.5) & ~survey.anchors & (graph.degree >= survey.dim)


def reseat(solution: Solution) -> Floats | None:
    """Move the doubtful nodes that fit clearly better elsewhere; None if there are none."""
    network, positions = solution.network, solution.positions
    nodes = np.flatnonzero(doubtful(solution))
    if not len(nodes):
        return None
    seats = multilaterate(
        network, positions, nodes, np.ones(len(positions), bool), solution.mixture
    )
    better = seats.gain > 1
    if not better.any():
        return None
    moved = positions.copy()
    moved[nodes[better]] = seats.best[better]
    return moved


def settle(network: Network, positions: Floats) -> Solution:
    """Refine and reseat in turn."""
    solution = refine(network, positions, steps=3)
    for _ in range(8):
        moved = reseat(solution)
        if moved is None:
            break
        solution = refine(network, moved, solution.mixture, steps=3)
    return refine(network, solution.positions, solution.mixture)
