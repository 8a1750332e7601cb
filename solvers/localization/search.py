"""The search for the likeliest positions: one good start, and more only while doubt remains."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.layout import lay_out, spread
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import anneal, refine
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
    links, fruitless = len(network.ranges), 0
    for attempt in _attempts(network):
        lost = found[0].stranded.mean() > 0.2
        patience = 1 if links > LARGE else 6 if links < SMALL or lost else 2
        if found[0].convincing or fruitless >= patience + lost:
            break
        best = found[0].solution.evidence
        found.append(attempt(found[0]))
        found.sort(key=lambda verdict: -verdict.solution.evidence)
        fruitless = 0 if found[0].solution.evidence > best + 1 else fruitless + 1
    return found


def resume(network: Network, start: Floats, noise: float | None) -> list[Verdict]:
    """Go on from earlier positions, NaN for new nodes. Search only if they no longer fit."""
    survey = network.survey
    positions = np.where(np.isnan(start) | (survey.std == 0), survey.known, start)
    known = (np.isfinite(start) | np.isfinite(survey.std)).all(axis=1)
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
    iterations = 0
    for turn in range(10):
        solution = refine(network, positions, mixture, steps=3 + turn)
        iterations += solution.iterations
        verdict = Verdict(replace(solution, iterations=iterations))
        positions, mixture = solution.positions, solution.mixture
        if verdict.doubtful.any() and (verdict.seats.gain > 1).any():
            positions = _reseated(verdict)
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
    for trial in range(1, 7):
        if len(network.ranges) < SMALL:
            yield partial(_shaken, trial)
        yield partial(_regrown, trial)
        yield partial(_restarted, trial)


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
    """Keep the placed nodes, or else one well-supported patch, and multilaterate the rest."""
    solution, network = best.solution, best.solution.network
    noise = min(solution.mixture.noise, 0.03 * network.reach)
    mixture = replace(solution.mixture, noise=1.5 * noise)
    core = best.placement.placed & ~best.doubtful
    if trial == 1 and 0.5 < core.mean() < 1:
        return settle(network, spread(network, solution.positions, core, mixture))

    def from_patch(part: Network, members: Flags) -> Floats:
        graph, calm = part.graph, best.support[members] ** 2 / (part.graph.degree + 2)
        luck = np.exp(0.2 * (trial - 1) * scatter(graph, part.ranges, 1, trial)[:, 0])
        centre = int((graph.total(calm[graph.b], calm[graph.a]) * luck).argmax())
        patch = np.zeros(graph.nodes, bool)
        patch[graph.neighbours(centre)] = patch[centre] = True
        free = replace(part, survey=part.survey.forgotten())
        positions = solution.positions[members, : part.survey.dim]
        positions[patch] = settle(free.among(patch), _shape(free.among(patch))).solution.positions
        return spread(free, positions, patch, mixture)

    return settle(network, lay_out(network, from_patch))


def _restarted(trial: int, best: Verdict) -> Verdict:
    """Start again with one dimension to spare, by turns from other fills of the gaps."""

    def lifted(part: Network, _: Flags) -> Floats:
        graph, ranges, dim = part.graph, part.ranges, part.survey.dim + 1
        if is_multi_hop(graph, ranges):
            shape = path_filled_shape(graph, ranges, dim, floor=(0.01, 1.0, 0.5)[(trial - 1) % 3])
        else:
            shape = mean_filled_shape(graph, ranges, dim)
        shape += min(0.1 * (trial - 1), 0.3) * part.reach * scatter(graph, ranges, dim, trial)
        return relax(graph, ranges, shape, 6 * RELAX_STEPS, lifted=True)

    return settle(best.solution.network, lay_out(best.solution.network, lifted))


def _shape(part: Network, _: Flags | None = None) -> Floats:
    graph, ranges = part.graph, part.ranges
    filled = path_filled_shape if is_multi_hop(graph, ranges) else mean_filled_shape
    return relax(graph, ranges, filled(graph, ranges, part.survey.dim), RELAX_STEPS)
