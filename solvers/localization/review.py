"""Second thoughts about the inputs: a flat site, a range scale or offset, a wrong anchor.

Each is a rival account of the ranges, adopted only where the evidence for it is decisive.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fieldfix.solvers.localization.attempts import one_sided
from fieldfix.solvers.localization.calibration import calibrated, looks_biased
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import Solution
from fieldfix.solvers.localization.search import search
from fieldfix.solvers.localization.suspects import hinted, released, strained_anchors
from fieldfix.solvers.localization.verdict import CLEAR_MARGIN, Verdict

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
        """The evidence charges for a height as if it were known to the noise; refund a third."""
        refund = np.log(network.reach / solid.solution.mixture.noise) / 3
        gain = solid.solution.evidence - flat[0].solution.evidence
        return float(gain + refund * np.count_nonzero(network.graph.degree[~survey.levelled]))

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
        base = top - best.solution.evidence  # less than 0 by the cost of what is assumed so far
        scored += [(base + other.solution.evidence - cost, other) for cost, other in accounts]
        scored.sort(key=lambda entry: -entry[0])
        top, leader = scored[0]
        if leader is best:
            break
        base = top - leader.solution.evidence
        further = search(leader.solution.network, leader)
        if further[0].shaky:  # the fault lies with the search, more likely than with the inputs
            del scored[0]
            break
        scored = [(base + other.solution.evidence, other) for other in further] + scored[1:]
        accounts = _accounts(further[0])
    top, best = scored[0]
    close = [other for score, other in scored[1:] if score > top - CLEAR_MARGIN]
    return hinted(best), [hinted(other).solution for other in close]


def _accounts(best: Verdict) -> list[tuple[float, Verdict]]:
    """Solutions under other assumptions, each with the log odds against it."""
    solution = best.solution
    strained = strained_anchors(best)
    accounts = [(WRONG_ANCHOR, released(solution, anchor)) for anchor in strained.tolist()]
    if len(strained) or looks_biased(solution):
        accounts.append((MISCALIBRATED, calibrated(solution)))
    return [(cost, other) for cost, other in accounts if other]
