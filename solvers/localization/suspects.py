"""Anchors whose stated position the ranges contradict."""

from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Indices
from fieldfix.solvers.localization.multilateration import multilaterate
from fieldfix.solvers.localization.placeability import placeable
from fieldfix.solvers.localization.refine import Solution
from fieldfix.solvers.localization.verdict import Verdict, settle


def strained_anchors(verdict: Verdict) -> Indices:
    """The few anchors whose ranges pull hardest at them, or mostly disagree."""
    solution, network = verdict.solution, verdict.solution.network
    graph, survey = network.graph, network.survey
    testable = survey.anchors & (graph.degree > survey.dim)
    if not testable.any() or survey.anchors.sum() < 3 + len(survey.suspects):
        return np.empty(0, np.intp)
    units = graph.vectors(solution.positions) / (network.ranges - solution.residuals + 1e-300)
    pulls = sum(
        graph.total(pull, -pull) ** 2 for pull in units * solution.weights * solution.residuals
    )
    strain = survey.dim * pulls / (solution.mixture.noise**2 * (verdict.support + 1e-9))
    share = solution.weights.mean()
    lacking = np.maximum(share * graph.degree - verdict.support, 0)
    strain += lacking**2 / (graph.degree * (share * (1 - share) + 0.01) + 1e-9)
    limit = 2 + survey.dim + np.log(testable.sum())
    strained = np.flatnonzero(testable & (strain > limit))
    return strained[np.argsort(-strain[strained])[:4]]


def released(solution: Solution, anchor: int) -> Verdict | None:
    """The solution with one anchor treated as any other node, if that moves it far."""
    network, mixture = solution.network, solution.mixture
    loose = replace(network, survey=network.survey.suspect(anchor))
    positions, everyone = solution.positions.copy(), np.ones(network.graph.nodes, bool)
    seats = multilaterate(loose, positions, np.array([anchor]), everyone, mixture)
    positions[anchor] = seats.best[0]
    verdict = settle(loose, positions, mixture)
    shift = np.linalg.norm(verdict.solution.positions[anchor] - network.survey.known[anchor])
    slack = np.hypot(verdict.solution.mixture.noise, network.survey.std[anchor, 0])
    return verdict if shift > 3 * slack and _testifies(verdict, anchor) else None


def _testifies(verdict: Verdict, anchor: int) -> bool:
    """Whether the ranges fix this anchor's distances to two others, and so can speak against it."""
    if verdict.placement.placed[anchor]:
        return True
    solution, survey = verdict.solution, verdict.solution.network.survey
    links = verdict.good_links.tied(survey.anchors)
    rigid = placeable(links, solution.positions, survey.forgotten(), solution.mixture.noise).placed
    return bool(rigid[anchor] and rigid[survey.anchors].sum() >= 2)


def hinted(best: Verdict) -> Verdict:
    """If too few anchors are left, a wrong one may still tell the map from its mirror image."""
    solution, survey = best.solution, best.solution.network.survey
    if not survey.suspects or survey.anchors.sum() > survey.dim:
        return best
    std, suspects = survey.std.copy(), list(survey.suspects)
    images = [solution.positions]
    if survey.anchors.sum() == survey.dim and not survey.levelled[~survey.anchors].any():
        images.append(survey.mirrored(solution.positions))
    positions = min(images, key=lambda it: np.abs(it - survey.known)[suspects].sum())
    std[suspects] = np.linalg.norm((positions - survey.known)[suspects], axis=1)[:, None] / 2
    network = replace(solution.network, survey=replace(survey, std=std))
    return Verdict(replace(solution, network=network, positions=positions))
