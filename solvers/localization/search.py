"""The search for the likeliest positions: one good start, and more only while doubt remains."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.layout import lay_out, spread
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import Descent, anneal
from fieldfix.solvers.localization.start import (
    is_multi_hop,
    mean_filled_shape,
    path_filled_shape,
    relax,
    scatter,
)
from fieldfix.solvers.localization.verdict import Verdict

RELAX_STEPS = 25
SMALL = 400  # links; below this, single ranges can decide between optima
LARGE = 20_000


def search(network: Network, first: Verdict | None = None) -> list[Verdict]:
    """The solutions found, the likeliest first."""
    found = [first or settle(network, lay_out(network, _shape))]
    if found[0].convincing:
        return found
    fruitless = 0
    for attempt in _attempts(network):
        if found[0].convincing or fruitless >= _patience(found):
            break
        best = found[0].solution.evidence
        found.append(attempt(found[0]))
        found.sort(key=lambda verdict: -verdict.solution.evidence)
        fruitless = 0 if found[0].solution.evidence > best + 2 else fruitless + 1
    return found


def _patience(found: list[Verdict]) -> int:
    """How many attempts in a row may fail: none once enough have ended alike."""
    best, links = found[0], len(found[0].solution.residuals)
    floor = best.solution.evidence - 2 - 0.003 * links
    alike = sum(other.solution.evidence > floor for other in found)
    if alike >= (4 if links < SMALL else 2) + 2 * best.strained.any():
        return 0
    return 2 if links > LARGE else 8


def resume(network: Network, start: Floats, noise: float | None) -> list[Verdict]:
    """Go on from earlier positions, NaN for new nodes. Search only if they no longer fit."""
    survey = network.survey
    positions = np.where(np.isnan(start) | (survey.std == 0), survey.known, start)
    known = np.asarray((np.isfinite(start) | np.isfinite(survey.std)).all(axis=1))
    if not (known & ~survey.anchors).any():
        return search(network)
    if not known.all():
        mixture = Mixture(network.reach, noise or USUAL_NOISE * network.reach)
        positions[~known] += (
            0.1 * network.reach * scatter(network.graph, network.ranges, survey.dim)[~known]
        )
        positions = spread(network, positions, known, mixture)
    verdict = settle(network, positions)
    steady = verdict.solution.mixture.noise < (3 * noise if noise else 0.05 * network.reach)
    if steady and (verdict.doubtful | verdict.stranded)[known].mean() <= 0.1:
        return [verdict]
    return sorted([verdict, *search(network)], key=lambda it: -it.solution.evidence)


def settle(network: Network, positions: Floats, mixture: Mixture | None = None) -> Verdict:
    """Refine, and move each doubtful node that fits clearly better elsewhere, in turn."""
    descent, iterations = Descent(network, positions), 0
    for turn in range(10):
        solution = descent.converge(mixture, steps=3 + turn)
        iterations, mixture = iterations + solution.iterations, solution.mixture
        verdict = Verdict(replace(solution, iterations=iterations))
        if turn > 1 and len(network.ranges) > SMALL and verdict.strained.mean() > 0.1:
            break  # folded, and single nodes will not mend that
        if verdict.doubtful.any() and (verdict.seats.gain > 1).any():
            descent.move_to(_reseated(verdict))
        elif solution.converged:
            break
    return verdict


def _reseated(verdict: Verdict) -> Floats:
    """Of two linked nodes that would each move, the one that gains less may be right to wait."""
    graph, gain = verdict.solution.network.graph, np.zeros(len(verdict.doubtful))
    gain[verdict.doubtful] = verdict.seats.gain
    moving, slight = gain > 1, gain < 8
    both = moving[graph.a] & moving[graph.b]
    a, b = graph.a[both], graph.b[both]
    lesser = np.where(gain[a] < gain[b], a, b)
    moving[lesser[slight[lesser]]] = False
    positions = verdict.solution.positions.copy()
    positions[moving] = verdict.seats.best[moving[verdict.doubtful]]
    return positions


def _attempts(network: Network) -> Iterator[Callable[[Verdict], Verdict]]:
    if not network.cooperative.any():
        yield from (partial(_with_noise, share) for share in (USUAL_NOISE, 0.1))
        return
    survey = network.survey
    if survey.dim == 3 and survey.anchors.sum() >= 3 and not survey.levelled.all():
        yield from (partial(_turned_over, side) for side in (1, -1, 0))
    multi_hop = is_multi_hop(network.graph, network.ranges)
    for trial in range(1, 9):
        yield partial(_regrown, trial)
        if len(network.ranges) < SMALL:
            yield partial(_shaken, trial)
        if trial % 2 and (len(network.ranges) < SMALL or not multi_hop):
            yield partial(_restarted, trial // 2)


def _turned_over(side: int, best: Verdict) -> Verdict:
    """Put all nodes on one side of the anchors' plane or, for side 0, each on its other side."""
    network, positions = best.solution.network, best.solution.positions
    centre, normal = network.survey.plane
    heights = (positions - centre) @ normal
    wanted = side * np.maximum(np.abs(heights), 0.1 * network.reach) if side else -heights
    moved = positions + np.outer(wanted - heights, normal) * ~network.survey.anchors[:, None]
    return settle(network, anneal(network, moved, np.ones(len(network.ranges)), lean=1))


def _with_noise(share: float, best: Verdict) -> Verdict:
    """A tag with few ranges may have an outlier or just much noise; start from each belief."""
    network = best.solution.network
    mixture = Mixture(network.reach, share * network.reach)
    positions = lay_out(network, _shape) if share == USUAL_NOISE else best.solution.positions
    return settle(network, positions, mixture)


def _shaken(trial: int, best: Verdict) -> Verdict:
    """Decide afresh which links are bad, by turns leaning to blocked paths."""
    network = best.solution.network
    say = np.ones(len(network.ranges))
    if trial > 1:
        say[network.ranges.argsort()] = np.random.default_rng(trial).exponential(size=len(say))
    positions = anneal(network, best.solution.positions, say, lean=5 if trial % 2 else 1)
    return settle(network, positions)


def _regrown(trial: int, best: Verdict) -> Verdict:
    """Keep the largest calm region or, by turns, one small patch, and multilaterate the rest."""
    solution, network = best.solution, best.solution.network
    noise = min(solution.mixture.noise, 0.03 * network.reach)
    mixture = replace(solution.mixture, noise=1.5 * noise)
    calm = best.placement.placed & ~best.doubtful & ~best.strained

    def regrow(part: Network, members: Flags) -> Floats:
        graph, free = part.graph, replace(part, survey=part.survey.forgotten())
        positions = solution.positions[members, : part.survey.dim]
        core = calm[members] & ~part.survey.anchors
        region = graph.only(core[graph.a] & core[graph.b]).parts()
        core = region == np.bincount(region).argmax()
        if trial % 2 or not 10 <= core.sum() < (~part.survey.anchors).sum() - 2:
            merit = best.support[members] ** 2 / (graph.degree + 2)
            luck = np.exp(0.3 * (trial > 1) * scatter(graph, part.ranges, 1, trial)[:, 0])
            centre = int((graph.total(merit[graph.b], merit[graph.a]) * luck).argmax())
            core = graph.around(centre)
            patch = free.among(core)
            positions[core] = settle(patch, _shape(patch)).solution.positions
        return spread(free, positions, core, mixture)

    return settle(network, lay_out(network, regrow))


def _restarted(trial: int, best: Verdict) -> Verdict:
    """Start again with one dimension to spare, by turns from other fills of the gaps."""

    def lifted(part: Network, _: Flags) -> Floats:
        graph, ranges, dim = part.graph, part.ranges, part.survey.dim + 1
        if is_multi_hop(graph, ranges):
            shape = path_filled_shape(graph, ranges, dim, floor=(0.01, 1.0, 0.5)[trial % 3])
        else:
            shape = mean_filled_shape(graph, ranges, dim)
        shape += 0.1 * trial * part.reach * scatter(graph, ranges, dim, trial)
        return relax(graph, ranges, shape, 6 * RELAX_STEPS, lifted=True)

    return settle(best.solution.network, lay_out(best.solution.network, lifted))


def _shape(part: Network, _: Flags | None = None) -> Floats:
    graph, ranges = part.graph, part.ranges
    filled = path_filled_shape if is_multi_hop(graph, ranges) else mean_filled_shape
    return relax(
        graph, ranges, filled(graph, ranges, part.survey.dim), RELAX_STEPS + graph.nodes // 200
    )
