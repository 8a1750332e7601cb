"""Twists: all that lies beyond a narrow place, mirrored across the corridor.

A twist breaks few links, so a fit stays in it and hardly looks strained. Each narrow place is
therefore tried both ways round, on the nodes near it alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.frame import align
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.refine import Solution, refine
from fieldfix.solvers.localization.start import shortest_paths
from fieldfix.solvers.localization.verdict import settle

FEWEST_NODES = 10
STIFF = 30.0  # misfit of a rigid mirror image, past which a hinge is not worth a trial
WEAK = 10.0  # log likelihood within which a hinge leaves the choice to the rest of the network
GAIN = 1.0  # log likelihood for which a hinge is turned


@dataclass(frozen=True, eq=False)
class Hinge:
    """The links that cross one cut of one corridor."""

    network: Network
    links: Indices
    level: Indices  # (n,), how many cuts lie before each node
    cut: int

    @cached_property
    def ends(self) -> Indices:
        graph = self.network.graph
        return np.append(graph.a[self.links], graph.b[self.links])

    @property
    def beyond(self) -> Flags:
        """The nodes on its far side, and not those of another branch."""
        graph, far = self.network.graph, self.level > self.cut
        part = graph.only(far[graph.a] & far[graph.b]).parts()
        return far & np.isin(part, part[self.ends])

    def mirrored(self, points: Floats, nodes: Flags | Indices) -> Floats:
        """With these nodes reflected across the line or plane nearest to the links' ends."""
        image = points.copy()
        free = image[:, : self.network.survey.axes]
        centre = free[self.ends].mean(axis=0)
        offsets = free[self.ends] - centre
        normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
        free[nodes] -= 2 * np.outer((free[nodes] - centre) @ normal, normal)
        return image

    def stiffness(self, points: Floats, noise: float) -> float:
        """How much worse its links fit if the far side is mirrored and nothing gives."""
        crossing = Graph(len(points), *self.ends.reshape(2, -1))
        image = self.mirrored(points, self.ends[self.level[self.ends] > self.cut])
        misses = [self.network.ranges[self.links] - crossing.lengths(it) for it in (points, image)]
        before, after = np.log1p(np.square(np.array(misses) / (3 * noise))).sum(axis=1)
        return float(after - before)

    def grafted(self, points: Floats, window: Flags, turned: Floats) -> Floats:
        """With the window at its new positions, and each side following its part of it."""
        grafted, axes, beyond = points.copy(), self.network.survey.axes, self.beyond
        for side in beyond, ~beyond:
            shared = points[window & side, :axes], turned[side[window], :axes]
            grafted[side, :axes] = align(points[side, :axes], *shared)
        grafted[window] = turned
        return grafted


def untwist(solution: Solution, among: Flags | None = None) -> tuple[Floats | None, list[Hinge]]:
    """The shape with each hinge its likelier way round, and the weak hinges, weakest first.

    The shape is None if none had to turn. Anchors count only by their distances apart, so it
    has left their frame. `among` keeps the trials to the hinges at these nodes.
    """
    network, mixture, points = solution.network, solution.mixture, solution.positions
    weak: list[tuple[float, Hinge]] = []
    for hinge in _hinges(network, points):
        if among is not None and not among[hinge.ends].any():
            continue
        if hinge.stiffness(points, mixture.noise) > STIFF:
            continue
        near = network.graph.heard_from(np.unique(hinge.ends)) > 0
        image = hinge.mirrored(points, near & (hinge.level > hinge.cut))[near]
        turned, gain = _trial(network.among(near), points[near], image, mixture)
        if abs(gain) < WEAK and _unlike(turned, image) < _unlike(turned, points[near]):
            weak.append((abs(gain), hinge))
        if gain > GAIN:
            points = hinge.grafted(points, near, turned)
    weak.sort(key=lambda entry: entry[0])
    return None if points is solution.positions else points, _distinct([it for _, it in weak])


def _hinges(network: Network, points: Floats) -> Iterator[Hinge]:
    """Cut the network every half a typical link from one of its ends. Branches are cut apart."""
    graph = network.graph
    bands = _depths(graph, points) // (network.reach / 2)
    level = np.unique(bands, return_inverse=True)[1]  # one cut is enough for a wide gap
    spans = np.abs(level[graph.a] - level[graph.b])
    links = np.repeat(np.arange(len(spans)), spans)
    firsts = np.minimum(level[graph.a], level[graph.b]) - (np.cumsum(spans) - spans)
    cuts = firsts[links] + np.arange(len(links))
    keys = np.append(cuts * graph.nodes + graph.a[links], cuts * graph.nodes + graph.b[links])
    copies, ends = np.unique(keys, return_inverse=True)  # of each node, one for each cut
    group = Graph(len(copies), *ends.reshape(2, -1)).parts()[ends[: len(links)]]
    order = group.argsort(kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else ():
        yield Hinge(network, links[some], level, int(cuts[some[0]]))


def _depths(graph: Graph, points: Floats) -> Floats:
    """The path to each node from a far end of its part; 0 in a part too small to twist."""
    part, depths = graph.parts(), np.zeros(graph.nodes)
    for root in np.unique(part[graph.part_sizes >= FEWEST_NODES]):
        members = part == root
        linked = graph.among(members)[0]
        lengths = linked.lengths(points[members])
        paths = points[members].var(axis=1)  # any start will do that ignores the numbering
        for _ in range(2):
            paths = shortest_paths(linked, lengths, paths.argmax(keepdims=True))[0]
        depths[members] = paths
    return depths


def _trial(
    window: Network, points: Floats, image: Floats, mixture: Mixture
) -> tuple[Floats, float]:
    """The fit that starts at the mirror image, and its log likelihood over that of the points."""
    tied = window.with_anchor_ties()
    adrift = replace(tied, survey=tied.survey.adrift())
    before = refine(adrift, points, mixture, steps=3)
    after = settle(adrift, image, replace(mixture, noise=2 * mixture.noise)).solution
    gains = mixture.log_density(after.residuals) - mixture.log_density(before.residuals)
    return after.positions, float(gains.sum())


def _unlike(points: Floats, others: Floats) -> float:
    return float(np.square(align(points, points, others) - others).sum())


def _distinct(hinges: list[Hinge]) -> list[Hinge]:
    """Without those whose links mostly belong to an earlier one."""
    kept: list[Hinge] = []
    taken: set[int] = set()
    for hinge in hinges:
        if 2 * len(taken.intersection(hinge.links.tolist())) < len(hinge.links):
            kept.append(hinge)
            taken.update(hinge.links.tolist())
    return kept
