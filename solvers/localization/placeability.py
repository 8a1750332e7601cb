"""Which nodes the trusted links place uniquely, and why the others cannot be placed.

A set of placed nodes grows by each node whose links into it leave one position, and by groups
that do so together. The set starts at the anchors or, where no node hears enough of them, at
a clique, whose cluster counts once it has taken in enough placed nodes. Every step allows for
the noise, so neighbours that are almost in line do not pass. The test is sound, not complete:
a few sparse graphs are uniquely realizable although no such order exists.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph, norms
from fieldfix.solvers.localization.mirrors import DECISIVE, HARMLESS, Mirrors, reflect
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.sweep import sweep

MOST_FAILURES = 5  # or nodes in a line, which no sweep decides, would be swept from every clique


class Placement(NamedTuple):
    """Nodes whose horizontal position is unique, and those of them whose height is as well."""

    placed: Flags
    whole: Flags


def placeable(graph: Graph, positions: Floats, survey: Survey, noise: float) -> Placement:
    """Test the `graph` of trusted links at the fitted `positions`. About O(links)."""
    anchors = survey.anchors
    variance = noise**2 + np.where(anchors, survey.std[:, 0], 0) ** 2
    if not anchors.any():
        return _largest_cluster(_Growth(graph, positions, survey, 1 / variance))
    growth = _Growth(graph, positions, survey, 1 / variance)
    whole, near = growth.grow(anchors)
    hopeful = ~(whole | near) & (graph.total(~(anchors[graph.a] | anchors[graph.b])) > 0)
    level = whole.copy()
    if hopeful.any() and anchors.sum() >= survey.dim:
        growth = _Growth(graph.tied(anchors), positions, survey, 1 / variance)
        for cluster, _ in growth.clusters(hopeful):
            pinned, upright = growth.pin(cluster, whole)
            level |= upright
            if (pinned & ~whole).any():
                whole, near = growth.grow(whole | pinned)
                hopeful &= ~whole
    placed = whole | near
    if survey.dim == 3 and not whole.all():
        placed |= np.logical_or(*growth.grow(whole | level, any_height=True))
        # Peers that could be mirrored along with it narrow a node's ellipse to one of two heights.
        near &= graph.total(~whole[graph.b], ~whole[graph.a]) == 0
    return Placement(placed, whole | near | (placed & survey.levelled))


def _largest_cluster(growth: "_Growth") -> Placement:
    hopeful = growth.graph.degree > 0
    largest = np.zeros_like(hopeful)
    for cluster, near in growth.clusters(hopeful):
        largest = max(largest, cluster | near, key=np.count_nonzero)
        if largest.sum() > hopeful.sum():
            break
        hopeful &= growth.graph.part_sizes > largest.sum()
    # Any one link is rigid. It counts as a map only if there is nothing else.
    if largest.sum() <= growth.survey.dim and largest.sum() < np.count_nonzero(growth.graph.degree):
        largest = np.zeros_like(largest)
    return Placement(largest, largest)


@dataclass(frozen=True, eq=False)
class _Growth:
    graph: Graph
    positions: Floats
    survey: Survey
    precision: Floats  # (n,), of a range to each node

    @cached_property
    def _failures(self) -> Indices:
        """How many fruitless sweeps each node has been in."""
        return np.zeros(self.graph.nodes, np.intp)

    def grow(self, seed: Flags, any_height: bool = False) -> tuple[Flags, Flags]:
        """The nodes that follow from the seed, and those too near a mirror to build on."""
        graph, firm, near = self.graph, seed.copy(), np.zeros_like(seed)
        least = self.survey.dim - self.survey.levelled
        heard, fresh = np.zeros(graph.nodes, np.intp), np.flatnonzero(seed)
        untried = np.zeros_like(seed)
        while len(fresh) and not firm.all():
            news = graph.heard_from(fresh)
            heard += news
            nodes = fresh = np.flatnonzero((news > 0) & ~firm & (heard >= least))
            if len(nodes):
                mirrors = self._mirrors(nodes, firm, heard)
                near[nodes] = mirrors.near
                fresh = nodes[mirrors.refuted | (mirrors.upright & any_height)]
            untried[nodes] = graph.degree[nodes] > least[nodes]
            untried &= self._failures < MOST_FAILURES
            while not (len(fresh) or any_height) and (untried & ~firm).any():
                fresh, tried = sweep(
                    graph,
                    self.positions,
                    self.survey,
                    1 / self.precision,
                    firm,
                    heard,
                    untried & ~firm,
                )
                self._failures[tried] += not len(fresh)
                untried[tried] = False
            firm[fresh] = True
        return firm, near & ~firm

    def clusters(self, hopeful: Flags) -> Iterator[tuple[Flags, Flags]]:
        """Grow from a clique at each hopeful node. Clears the flags of the nodes reached."""
        for node in np.lexsort(
            (self.graph.total(self.graph.lengths(self.positions)), -self.graph.degree)
        ).tolist():
            if hopeful[node]:
                cluster, near = self.grow(self._clique(node))
                hopeful &= ~cluster
                yield cluster, near

    def pin(self, cluster: Flags, placed: Flags) -> tuple[Flags, Flags]:
        """The part of a rigid cluster that its placed nodes hold, wholly and horizontally."""
        shared, nothing = cluster & placed, np.zeros_like(cluster)
        if shared.sum() < self.survey.dim:
            return nothing, nothing
        precision = self.precision[shared]
        offsets = self.positions - np.average(self.positions[shared], axis=0, weights=precision)
        spreads, axes = np.linalg.eigh(offsets[shared].T * precision @ offsets[shared])
        if spreads[0] >= DECISIVE:
            return cluster, cluster
        if self.survey.dim == 2 or spreads[1] < DECISIVE:
            return nothing, nothing
        shifts = -2 * np.outer(offsets @ axes[:, 0], axes[:, 0])
        refuted = np.where(
            self.survey.levelled, shifts[:, 2], self.survey.trespass(self.positions + shifts)
        )
        if refuted[cluster] ** 2 @ self.precision[cluster] >= DECISIVE:
            return cluster, cluster
        upright = cluster & (norms(shifts.T[:2]) ** 2 * self.precision < HARMLESS)
        return upright & self.survey.levelled, upright

    def _mirrors(self, nodes: Indices, firm: Flags, heard: Indices) -> Mirrors:
        arcs, counts = self.graph.arcs, heard[nodes]
        ends = arcs.target[self.graph.leaving(nodes)]
        ends = ends[firm[ends]]
        vectors = self.positions.take(ends, axis=0) - self.positions[nodes].repeat(counts, axis=0)
        first = np.cumsum(counts) - counts
        mirrors = reflect(vectors.T, self.precision[ends], first, self.survey.levelled[nodes])
        if not self.survey.side:
            return mirrors
        trespass = self.survey.trespass(self.positions[nodes] + mirrors.shift)
        barred = (trespass > 0.25 * norms(mirrors.shift.T)) & ~self.survey.levelled[nodes]
        return mirrors._replace(refuted=mirrors.refuted | (mirrors.single & barred))

    def _clique(self, node: int) -> Flags:
        """Up to dim + 1 mutually linked nodes, as far from flat as a greedy choice makes them."""
        graph, members = self.graph, np.zeros(self.graph.nodes, bool)
        members[node] = True
        common = graph.neighbours(node)
        offsets = self.positions[common] - self.positions[node]
        for remaining in reversed(range(self.survey.axes)):
            if not len(common):
                break
            score = heights = norms(offsets.T)
            if remaining:  # it must leave common neighbours to go on with
                inside = np.zeros_like(members)
                inside[common] = True
                shared = inside[graph.arcs.target[graph.leaving(common)]]
                first = np.cumsum(graph.degree[common]) - graph.degree[common]
                score = heights * (np.add.reduceat(shared, first, dtype=np.intp) + 1e-3)
            pick = int(score.argmax())
            members[common[pick]] = True
            axis = offsets[pick] / (heights[pick] or 1)
            linked = np.zeros_like(members)
            linked[graph.neighbours(common[pick])] = True
            common, offsets = common[linked[common]], offsets[linked[common]]
            offsets = offsets - np.outer(offsets @ axis, axis)
        return members
