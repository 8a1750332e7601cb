"""Attempts that mend one kind of fault: an open loop, a fold, or a weak hinge turned wrongly."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.attempts import RELAX_STEPS, has_flat_anchors, mirrored
from fieldfix.solvers.localization.layout import lay_out
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import anneal
from fieldfix.solvers.localization.start import path_filled_shape, relax
from fieldfix.solvers.localization.twists import Hinge
from fieldfix.solvers.localization.verdict import Verdict, settle

MOST_PLACES = 12  # hinges or seams to try; each costs a fit of the whole network


def closings(best: Verdict) -> Iterator[Callable[[Verdict], Verdict]]:
    """Rejected links may be a loop left open rather than outliers, so pull on them.

    Pull gently on all. Pull hard on seams: bundles across a gap, which no good triangle refutes.
    """
    graph, trusted = best.solution.network.graph, best.solution.trusted
    yield partial(_pulled, ~trusted, 0.3)
    across, rejected = ~trusted, graph.only(~trusted)
    across[~trusted] = best.good_links.shared_neighbours(rejected.a, rejected.b) <= 2
    yield partial(_pulled, across, 1.5)
    seam = graph.only(across).parts()[graph.a]
    sizes = np.bincount(seam[across], minlength=graph.nodes)
    for root in np.argsort(-sizes, kind="stable")[:MOST_PLACES]:
        if sizes[root] > 1:
            yield partial(_pulled, across & (seam == root), 1.5)


def _pulled(links: Flags, widest: float, best: Verdict) -> Verdict:
    solution, network = best.solution, best.solution.network
    say = (solution.trusted | links).astype(float)
    return settle(
        network, anneal(network, solution.positions, say, widest=widest), solution.mixture
    )


def remapped(best: Verdict) -> Verdict:
    """Start again from shortest paths, now that the bad links are known. That opens folds."""
    solution, network = best.solution, best.solution.network

    def remap(part: Network, members: Flags) -> Floats:
        graph, dim = part.graph, part.survey.dim
        bad = solution.mixture.outliers(part.residuals(solution.positions[members, :dim]))
        lengths = np.where(bad, 1.5 * part.reach, part.ranges)
        return relax(graph, part.ranges, path_filled_shape(graph, lengths, dim, 0.01), RELAX_STEPS)

    positions = anneal(network, lay_out(network, remap), np.ones(len(network.ranges)), widest=0.3)
    return settle(network, positions, solution.mixture)


def reshaped(points: Floats, best: Verdict) -> Verdict:
    """Go on from another shape, in any frame."""
    network, mixture = best.solution.network, best.solution.mixture
    positions = lay_out(network, lambda part, members: points[members, : part.survey.dim])
    return settle(network, positions, replace(mixture, noise=2 * mixture.noise))


def turns(network: Network, hinges: list[Hinge]) -> Iterator[Callable[[Verdict], Verdict]]:
    """Each hinge turned. Anchors hold both ends of a stretch, so it turns on two hinges at once."""
    hinges = sorted(hinges[:MOST_PLACES], key=lambda hinge: hinge.cut)
    yield from (partial(_turned, [hinge]) for hinge in hinges)
    if network.survey.anchors.sum() > 1:
        yield from (partial(_turned, pair) for pair in pairwise(hinges))
    if hinges and has_flat_anchors(network):
        yield mirrored
        yield from (partial(_turned_over, hinge) for hinge in hinges)


def _turned(hinges: Sequence[Hinge], best: Verdict) -> Verdict:
    points = best.solution.positions
    for hinge in hinges:
        points = hinge.mirrored(points, hinge.beyond)
    return reshaped(points, best)


def _turned_over(hinge: Hinge, best: Verdict) -> Verdict:
    """Turn the hinge's other side than the one that the anchors chose."""
    return mirrored(_turned([hinge], best))
