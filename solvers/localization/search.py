"""The search for the likeliest positions: one good start, and more only while doubt remains."""

from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.attempts import attempts, first_shape, unfolded
from fieldfix.solvers.localization.layout import lay_out, spread
from fieldfix.solvers.localization.mends import closings, remapped, reshaped, turns
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.start import is_multi_hop, scatter
from fieldfix.solvers.localization.twists import untwist
from fieldfix.solvers.localization.verdict import SMALL, Verdict, settle

LARGE = 20_000  # links
ROUNDS = 4  # of one kind of mending
PROGRESS = 2.0  # log likelihood by which a solution must differ to count as another


def search(network: Network, first: Verdict | None = None) -> list[Verdict]:
    """The solutions found, the likeliest first."""
    found = [first or settle(network, lay_out(network, first_shape), hasty=True)]
    if found[0].convincing:
        return _untwisted(_mended(found) if found[0].torn else found)
    fruitless = 0
    for attempt in attempts(network):
        if found[0].convincing or fruitless >= _patience(found):
            break
        best = found[0].solution.evidence
        found = _ranked([*found, attempt(found[0])])
        fruitless = 0 if found[0].solution.evidence > best + PROGRESS else fruitless + 1
    found = _untwisted(_reknit(_mended(found)))
    if found[0].strained.any() and _alike(found) == 1 and network.cooperative.any():
        found[0] = replace(found[0], shaky=True)
    return found


def _mended(found: list[Verdict]) -> list[Verdict]:
    """Try to undo a flip in the best solution. Ending there again confirms nothing."""
    best, network = found[0], found[0].solution.network
    if not network.cooperative.any() or len(network.ranges) > LARGE:
        return found
    if not (best.thin or best.torn):
        return found
    other = unfolded(best)
    return [other, *found] if other.solution.evidence > best.solution.evidence + PROGRESS else found


def _reknit(found: list[Verdict]) -> list[Verdict]:
    """Close the loops of a loosely knit network, and open its folds."""
    network = found[0].solution.network
    if found[0].well_knit or len(network.ranges) > LARGE or not network.cooperative.any():
        return found
    found = _closed(found)
    for _ in range(ROUNDS if is_multi_hop(network.graph, network.ranges) else 0):
        goal = found[0].solution.evidence + PROGRESS
        found = _with_other(_closed([remapped(found[0])])[0], found)
        if found[0].solution.evidence <= goal:
            break
    return found


def _closed(found: list[Verdict]) -> list[Verdict]:
    for _ in range(0 if found[0].solution.trusted.all() else ROUNDS):
        goal = found[0].solution.evidence + PROGRESS
        for attempt in closings(found[0]):
            found = _with_other(attempt(found[0]), found)
        if found[0].solution.evidence <= goal:
            break
    return found


def _with_other(other: Verdict, found: list[Verdict]) -> list[Verdict]:
    """One that judges every link as the best does, and is no better, is only that one again."""
    best = found[0].solution
    better = other.solution.evidence > best.evidence + PROGRESS
    if better or (other.solution.trusted != best.trusted).any():
        return _ranked([*found, other])
    return found


def _untwisted(found: list[Verdict], among: Flags | None = None) -> list[Verdict]:
    """Mend the twists of a narrow network. Then turn its weak hinges, as cures and as rivals."""
    best, network = found[0], found[0].solution.network
    if network.cooperative.sum() <= 20 or not (best.sprawling or best.thin or best.torn):
        return found
    for _ in range(ROUNDS):
        goal = found[0].solution.evidence + PROGRESS
        shape, weak = untwist(found[0].solution, among)
        if shape is not None:
            found = _ranked([*found, reshaped(shape, found[0])])
        if found[0].solution.evidence > goal:
            continue
        for attempt in turns(network, weak):
            found = _ranked([*found, attempt(found[0])])
        if found[0].solution.evidence <= goal:
            break
    return found


def _ranked(found: list[Verdict]) -> list[Verdict]:
    return sorted(found, key=lambda verdict: -verdict.solution.evidence)


def _patience(found: list[Verdict]) -> int:
    """How many attempts in a row may fail: none once enough have ended alike."""
    links = len(found[0].solution.residuals)
    suspicious = found[0].vague or found[0].strained.any()
    if _alike(found) >= (4 if links < SMALL else 2) + 3 * suspicious:
        return 0
    return 2 if links > LARGE else 8


def _alike(found: list[Verdict]) -> int:
    """How many solutions are as good as the best, but for a link or two."""
    floor = found[0].solution.evidence - PROGRESS - 0.003 * len(found[0].solution.residuals)
    return sum(other.solution.evidence > floor for other in found)


def resume(network: Network, start: Floats, noise: float | None) -> list[Verdict]:
    """Go on from earlier positions, NaN for new nodes. Search only if they no longer fit."""
    survey = network.survey
    positions = np.where(np.isnan(start) | (survey.std == 0), survey.known, start)
    known = np.asarray((np.isfinite(start) | np.isfinite(survey.std)).all(axis=1))
    if not (known & ~survey.anchors).any():
        return search(network)
    if not known.all():
        mixture = Mixture(network.reach, noise or USUAL_NOISE * network.reach)
        jitter = 0.1 * network.reach * scatter(network.graph, network.ranges, survey.dim)
        positions[~known] += jitter[~known]  # for those that the spread will not reach
        positions = spread(network, positions, known, mixture)
    verdict = settle(network, positions)
    steady = verdict.solution.mixture.noise < (3 * noise if noise else 0.05 * network.reach)
    if steady and (verdict.doubtful | verdict.stranded)[known].mean() <= 0.1:
        # A node may be new because a rival disputed it last time, so it must face the rivals again.
        new = verdict.placement.placed & ~known
        return _untwisted([verdict], new) if new.any() else [verdict]
    return _ranked([verdict, *search(network)])
