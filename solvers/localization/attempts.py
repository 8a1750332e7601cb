"""Ways to a first solution, and from the best so far to one that may be better."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.layout import lay_out, moored, spread
from fieldfix.solvers.localization.mixture import USUAL_NOISE, Mixture
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.refine import Descent, anneal
from fieldfix.solvers.localization.start import (
    is_multi_hop,
    mean_filled_shape,
    path_filled_shape,
    relax,
    scatter,
)
from fieldfix.solvers.localization.verdict import SMALL, Verdict, settle

RELAX_STEPS = 25


def attempts(network: Network) -> Iterator[Callable[[Verdict], Verdict]]:
    """The attempts that suit this network, the most promising first."""
    if not network.cooperative.any():
        yield from (partial(_with_noise, share) for share in (USUAL_NOISE, 0.1))
        return
    survey = network.survey
    if has_flat_anchors(network):
        yield from (partial(one_sided, side) for side in (1, -1) if survey.dim == 3)
        yield mirrored
    multi_hop = is_multi_hop(network.graph, network.ranges)
    for trial in range(1, 9):
        if not multi_hop:
            yield partial(_restarted, trial - 1)
        yield partial(_regrown, trial)
        if len(network.ranges) < SMALL:
            yield partial(_shaken, trial)
            if multi_hop and trial % 2:
                yield partial(_restarted, trial // 2)


def has_flat_anchors(network: Network) -> bool:
    """Whether they lie so nearly in a line or plane that they hardly resist a mirror image."""
    survey = network.survey
    if survey.anchors.sum() < survey.dim or survey.levelled.all():
        return False
    anchors = survey.known[survey.anchors]
    return bool(np.abs(survey.mirrored(anchors) - anchors).mean() < 0.3 * network.reach)


def one_sided(side: int, best: Verdict) -> Verdict:
    """Put all nodes on one side of the anchors' plane."""
    network, positions = best.solution.network, best.solution.positions
    centre, normal = network.survey.plane
    heights = (positions - centre) @ normal
    wanted = side * np.maximum(np.abs(heights), 0.1 * network.reach)
    moved = positions + np.outer(wanted - heights, normal) * ~network.survey.anchors[:, None]
    return settle(network, anneal(network, moved, np.ones(len(network.ranges))))


def mirrored(best: Verdict) -> Verdict:
    """Turn the whole map over, which anchors nearly in a line or plane hardly resist."""
    network = best.solution.network
    image = network.survey.mirrored(best.solution.positions)
    return settle(network, moored(network, image), best.solution.mixture)


def unfolded(best: Verdict) -> Verdict:
    """Lend the map a spare axis, through which flipped parts can swing back, and withdraw it."""
    network = best.solution.network
    survey, reach = network.survey, network.reach
    known = np.pad(survey.known, [(0, 0), (0, 1)])
    nudge = 0.1 * reach * scatter(network.graph, network.ranges, 1)
    positions = np.hstack([best.solution.positions, nudge])
    for room in np.geomspace(0.5, 0.05, 15) * reach:
        std = np.column_stack([survey.std, room * ~survey.anchors])
        descent = Descent(replace(network, survey=Survey(known, std)), positions)
        descent.step((1 + (descent.residuals / (0.2 * reach)) ** 2) ** -2, USUAL_NOISE * reach)
        positions = descent.positions
    return settle(network, anneal(network, positions[:, :-1], np.ones(len(network.ranges))))


def _with_noise(share: float, best: Verdict) -> Verdict:
    """A tag with few ranges may have an outlier or just much noise; start from each belief."""
    network = best.solution.network
    mixture = Mixture(network.reach, share * network.reach)
    positions = lay_out(network, first_shape) if share == USUAL_NOISE else best.solution.positions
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
    troubled = best.doubtful | best.strained | best.stranded

    def regrow(part: Network, members: Flags) -> Floats:
        graph, free = part.graph, replace(part, survey=part.survey.forgotten())
        positions = solution.positions[members, : part.survey.dim]
        if members.mean() < 0.1 and troubled.any() and not troubled[members].any():
            return positions  # one of many detached parts, and the fault is in another
        core = calm[members] & ~part.survey.anchors
        region = graph.only(core[graph.a] & core[graph.b]).parts()
        core = region == np.bincount(region).argmax()
        if trial % 2 or not 10 <= core.sum() < (~part.survey.anchors).sum() - 2:
            merit = best.support[members] ** 2 / (graph.degree + 2)
            luck = np.exp(0.3 * (trial > 1) * scatter(graph, part.ranges, 1, trial)[:, 0])
            centre = int((graph.total(merit[graph.b], merit[graph.a]) * luck).argmax())
            core = graph.around(centre)
            patch = free.among(core)
            positions[core] = settle(patch, first_shape(patch)).solution.positions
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
        shape += 0.1 * min(trial, 4) * part.reach * scatter(graph, ranges, dim, trial)
        return relax(graph, ranges, shape, 6 * RELAX_STEPS, lifted=True)

    return settle(best.solution.network, lay_out(best.solution.network, lifted))


def first_shape(part: Network, _: Flags | None = None) -> Floats:
    """Scaling with the gaps filled as the graph suggests, then ER-GoDEC on the factor."""
    graph, ranges = part.graph, part.ranges
    filled = path_filled_shape if is_multi_hop(graph, ranges) else mean_filled_shape
    # News travels fast in a well-linked graph, and slowly across a wide one.
    linked = graph.degree.mean() / min(graph.nodes / 3, 30)
    steps = int(RELAX_STEPS / np.clip(linked, 1, 5) ** 0.5) + graph.nodes // 400
    return relax(graph, ranges, filled(graph, ranges, part.survey.dim), steps)
