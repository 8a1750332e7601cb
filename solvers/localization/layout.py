"""First positions for every node, in the frame of the anchors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.frame import align_robustly
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.multilateration import multilaterate
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.refine import Descent, refine

SHORTEST = 1e-6  # of the reach; nodes that all coincide would have no shape

# Gives coordinates, in any frame, for a connected network and the flags of its members.
Shaper = Callable[[Network, Flags], Floats]


def lay_out(network: Network, shaper: Shaper, rigid: bool = False) -> Floats:
    """Shape each group of linked nodes and fit it to its anchors. Multilaterate lone tags."""
    graph, survey = network.graph, network.survey
    anchors, positions = survey.anchors, survey.known.copy()
    inner = graph.only(network.cooperative) if anchors.any() else graph
    part = inner.parts()
    shaped = np.zeros(graph.nodes, bool)
    shaped[part[inner.a]] = True
    for root in np.flatnonzero(shaped):
        members = part == root
        if anchors.any():
            members |= graph.heard_from(np.flatnonzero(members)) > 0
        group = network.among(members)
        group = replace(group, ranges=np.maximum(group.ranges, SHORTEST * network.reach))
        shape = _lay_out_part(group.with_anchor_ties(), members, shaper)
        positions[members] = shape if rigid else moored(group, shape)
    positions[anchors] = survey.known[anchors]
    tags = np.flatnonzero(~anchors & ~shaped[part] & (graph.degree > 0))
    if len(tags):
        mixture = Mixture(network.reach, USUAL_NOISE * network.reach)
        positions[tags] = multilaterate(network, positions, tags, anchors, mixture).best
    return positions


def _lay_out_part(network: Network, members: Flags, shaper: Shaper) -> Floats:
    survey = network.survey
    anchors, levelled = survey.anchors, survey.levelled
    if not levelled.all() and (anchors.any() or not levelled.any()):
        shape = _onto_anchors(shaper(network, members), survey, network.reach)
        return _right_way_up(shape, survey)
    # With the heights known the problem is a flat one. With no anchors, too, it starts as one.
    heights = np.where(levelled, survey.known[:, 2], survey.known[levelled, 2].mean())
    rises = heights[network.graph.a] - heights[network.graph.b]
    runs = np.sqrt(np.abs(network.ranges**2 - rises**2))
    plan = Survey(survey.known[:, :2], survey.std[:, :2])
    flat = Network(network.graph, np.maximum(runs, SHORTEST * network.reach), plan)
    shape = _onto_anchors(shaper(flat, members), plan, network.reach)
    return np.column_stack([shape, heights + 0.01 * network.reach * ~levelled])


def _onto_anchors(shape: Floats, survey: Survey, reach: float) -> Floats:
    anchors = survey.anchors
    if not anchors.any():
        return shape
    slack = survey.std[anchors, 0] + 0.03 * reach
    return align_robustly(shape, shape[anchors], survey.known[anchors], slack)


def _right_way_up(shape: Floats, survey: Survey) -> Floats:
    """Anchors in one plane fit a shape and its mirror image alike; heights or the side decide."""
    if survey.dim == 2 or survey.anchors.sum() < 3:
        return shape

    def misfit(points: Floats) -> float:
        misses = (points - survey.known)[np.isfinite(survey.std)]
        return float(np.abs(misses).sum() + survey.trespass(points).sum())

    return min(shape, survey.mirrored(shape), key=misfit)


def moored(network: Network, shape: Floats) -> Floats:
    """Bend a shape onto its anchors. Putting them in place at once would only tear their links.

    An anchor pulls less the farther off it is, so a wrong one bends only what is limp anyway.
    """
    survey, mixture = network.survey, None
    for _ in range(6):
        misses = np.linalg.norm(shape - survey.known, axis=1) * survey.anchors
        if misses.max() < 0.03 * network.reach:
            break
        std = survey.std.copy()
        std[survey.anchors] += 0.2 * misses[survey.anchors, None] + 0.003 * network.reach
        loose = replace(network, survey=replace(survey, std=std))
        solution = refine(loose, shape, mixture, steps=3)
        shape, mixture = solution.positions, solution.mixture
        if solution.converged and solution.iterations == 1:
            break
    return shape


def spread(network: Network, positions: Floats, core: Flags, mixture: Mixture) -> Floats:
    """Multilaterate outward from a core, the surest nodes first, refining the front on the way.

    This cannot fold a map as a global start can. Nodes out of its reach keep their positions.
    """
    graph, positions, done = network.graph, positions.copy(), core.copy()
    least = network.survey.dim - network.survey.levelled
    heard = graph.total(done[graph.b], done[graph.a])
    waves: list[Indices] = []
    while len(nodes := np.flatnonzero(~done & (heard >= least))):
        nodes = nodes[heard[nodes] >= 0.8 * heard[nodes].max()]
        seats = multilaterate(network, positions, nodes, done, mixture)
        chosen = seats.margin >= min(8, seats.margin.max())
        waves.append(nodes[chosen])
        positions[waves[-1]], done[waves[-1]] = seats.best[chosen], True
        heard += graph.heard_from(waves[-1])
        _refine_front(network, positions, np.concatenate(waves[-6:]), done, mixture)
    return positions


def _refine_front(
    network: Network, positions: Floats, front: Indices, done: Flags, mixture: Mixture
) -> None:
    members = done & (network.graph.heard_from(front) > 0)
    members[front] = True
    std = np.zeros_like(positions)
    std[front] = np.where(network.survey.std[front] > 0, np.inf, 0)
    descent = Descent(
        replace(network, survey=Survey(positions, std)).among(members), positions[members]
    )
    for _ in range(2):
        descent.step(1 / (1 + (descent.residuals / (3 * mixture.noise)) ** 4), mixture.noise)
    positions[members] = descent.positions
