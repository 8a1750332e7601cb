"""Second thoughts about the inputs: a flat site, a range scale or offset, a wrong anchor.

Each is a rival account of the ranges, adopted only where the evidence for it is decisive.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.localization.attempts import one_sided
from fieldfix.solvers.localization.multilateration import multilaterate
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import Biases, Solution, refine
from fieldfix.solvers.localization.search import search
from fieldfix.solvers.localization.verdict import CLEAR_MARGIN, Verdict, settle

WRONG_ANCHOR, MISCALIBRATED = 6.0, 14.0  # log odds against either, beforehand
MOST_SUSPECTS = 10


def likeliest(network: Network, solve: Callable[[Network], list[Verdict]]) -> list[Verdict]:
    """Solve the network as it is and, where that is worth considering, as a flat one.

    Ranges between nodes at about one height say next to nothing of those heights, and free
    heights would soak up every range that reads long.
    """
    survey = network.survey
    heights = survey.known[survey.levelled, -1]
    if survey.levelled.all() or not (len(heights) and network.cooperative.any()):
        return solve(network)
    if heights.std() > 0.1 * network.reach:
        return solve(network)
    flat = solve(replace(network, survey=survey.level(float(np.median(heights)))))

    def advantage(solid: Verdict) -> float:
        """The evidence charges for a height as if it were known to the noise; refund half."""
        refund = 0.5 * np.log(network.reach / solid.solution.mixture.noise)
        gain = solid.solution.evidence - flat[0].solution.evidence
        return float(gain + refund * (~survey.levelled).sum())

    if survey.anchors.any() and flat[0].solution.mixture.noise < 0.02 * network.reach:
        lifted = one_sided(survey.side or -1, Verdict(replace(flat[0].solution, network=network)))
        if advantage(lifted) < -10:
            return flat
    found = solve(network)
    return found if advantage(found[0]) > 0 else flat


def review(found: list[Verdict]) -> tuple[Verdict, list[Solution]]:
    """The best account of the ranges, and the rivals that it does not clearly beat."""
    accounts = _accounts(found[0])
    if len(found) == 1 and not accounts:
        return found[0], []
    scored = [(verdict.solution.evidence, verdict) for verdict in found]
    for _ in range(MOST_SUSPECTS):
        top, best = scored[0]
        base = top - best.solution.evidence
        scored += [(base + other.solution.evidence - cost, other) for cost, other in accounts]
        scored.sort(key=lambda entry: -entry[0])
        top, leader = scored[0]
        if leader is best:
            break
        base = top - leader.solution.evidence
        further = search(leader.solution.network, leader)
        scored = [(base + other.solution.evidence, other) for other in further] + scored[1:]
        accounts = _accounts(further[0])
    top, best = scored[0]
    close = [other for score, other in scored[1:] if score > top - CLEAR_MARGIN]
    return _hinted(best), [_hinted(other).solution for other in close]


def _hinted(best: Verdict) -> Verdict:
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


def _accounts(best: Verdict) -> list[tuple[float, Verdict]]:
    solution = best.solution
    strained = _strained_anchors(best)
    accounts = [(WRONG_ANCHOR, _released(solution, anchor)) for anchor in strained.tolist()]
    if len(strained) or _looks_biased(solution):
        accounts.append((MISCALIBRATED, _calibrated(solution)))
    return [(cost, other) for cost, other in accounts if other]


def _strained_anchors(verdict: Verdict) -> Indices:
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


def _released(solution: Solution, anchor: int) -> Verdict | None:
    """The solution with one anchor treated as any other node, if that moves it far."""
    network, mixture = solution.network, solution.mixture
    loose = replace(network, survey=network.survey.suspect(anchor))
    positions, everyone = solution.positions.copy(), np.ones(network.graph.nodes, bool)
    positions[anchor] = multilaterate(loose, positions, np.array([anchor]), everyone, mixture).best[
        0
    ]
    verdict = settle(loose, positions, mixture)
    shift = np.linalg.norm(verdict.solution.positions[anchor] - network.survey.known[anchor])
    slack = np.hypot(verdict.solution.mixture.noise, network.survey.std[anchor, 0])
    return verdict if shift > 3 * slack else None


def _looks_biased(solution: Solution) -> bool:
    """A quick test that spares most networks the full one."""
    good, residuals = solution.weights, solution.residuals
    return bool(abs(good @ residuals) > 1.5 * solution.mixture.noise * np.sqrt(good.sum()))


def _calibrated(solution: Solution) -> Verdict | None:
    """The solution with a common scale, offset or both taken out, if the ranges tell them."""
    network = solution.network
    if solution.mixture.redundancy < 8 or (network.scale, network.offset) != (1, 0):
        return None
    terms = [0, 1] if network.survey.anchors.sum() > 1 else [1]
    # A large error shows as outliers around the anchors, so begin by doubting none of them.
    wide = replace(solution.mixture, noise=max(solution.mixture.noise, 0.05 * network.reach))
    start = replace(solution, mixture=wide)
    fitted, std = _fit_bias(start, terms)
    sizes = np.abs([fitted.network.scale - 1, fitted.network.offset])[terms] / std
    if len(terms) == 2 and sizes.min() < 4:
        terms = [int(sizes.argmax())]
        fitted, std = _fit_bias(start, terms)
        sizes = np.abs([fitted.network.scale - 1, fitted.network.offset])[terms] / std
    if sizes.min() < 4 or not 0.7 < fitted.network.scale < 1.4:
        return None
    return settle(fitted.network, fitted.positions, fitted.mixture)


def _fit_bias(solution: Solution, terms: list[int]) -> tuple[Solution, Floats]:
    """Gauss-Newton on the scale (term 0) and offset (term 1). Also gives their standard errors."""
    for _ in range(8):
        network, noise = solution.network, solution.mixture.noise
        lengths = network.ranges - solution.residuals
        biases = Biases(solution, np.array([lengths, np.ones_like(lengths)])[terms])
        ridge = np.diag(noise / np.array([0.2, 0.2 * network.reach])[terms]) ** 2
        inverse = np.linalg.inv(biases.information + ridge)
        fitted, std = inverse @ biases.pull, noise * np.sqrt(np.abs(inverse.diagonal()))
        change = np.zeros(2)
        change[terms] = fitted
        network = network.corrected(max(1 + change[0], 0.5), change[1])
        solution = refine(network, biases.positions(fitted), solution.mixture, steps=2)
        if solution.converged and (np.abs(fitted) < 0.3 * std).all():
            break
    return solution, std
