"""Which nodes are linked, in the forms that vectorized solvers need."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices

MOST_TIED = 40


class Arcs(NamedTuple):
    """Every link once in each direction, grouped by the node that it leaves."""

    source: Indices
    target: Indices
    link: Indices
    first: Indices  # (n,), where each node's group begins


@dataclass(frozen=True, eq=False)
class Graph:
    """`nodes` nodes, and links that join `a[i]` to `b[i]`."""

    nodes: int
    a: Indices
    b: Indices

    @cached_property
    def degree(self) -> Indices:
        return np.bincount(self.a, minlength=self.nodes) + np.bincount(self.b, minlength=self.nodes)

    @cached_property
    def arcs(self) -> Arcs:
        source, target = np.concatenate([self.b, self.a]), np.concatenate([self.a, self.b])
        # NumPy sorts 16-bit keys by radix, several times faster.
        order = np.argsort(source.astype(np.min_scalar_type(self.nodes)), kind="stable")
        link = np.tile(np.arange(len(self.a)), 2)
        return Arcs(source[order], target[order], link[order], np.cumsum(self.degree) - self.degree)

    def neighbours(self, node: int) -> Indices:
        first = self.arcs.first[node]
        return self.arcs.target[first : first + self.degree[node]]

    def around(self, node: int) -> Flags:
        """The node and its neighbours."""
        flags = np.zeros(self.nodes, bool)
        flags[self.neighbours(node)] = flags[node] = True
        return flags

    def leaving(self, nodes: Indices) -> Indices:
        """The arcs that leave these nodes, node after node."""
        counts = self.degree[nodes]
        shifts = self.arcs.first[nodes] - (np.cumsum(counts) - counts)
        arcs: Indices = np.repeat(shifts, counts) + np.arange(counts.sum())
        return arcs

    def heard_from(self, nodes: Indices) -> Indices:
        """How many links each node has to these nodes."""
        return np.bincount(self.arcs.target[self.leaving(nodes)], minlength=self.nodes)

    def shared_neighbours(self, a: Indices, b: Indices) -> Indices:
        """How many nodes are linked to both `a[i]` and `b[i]`."""
        pair = np.arange(len(a)).repeat(self.degree[a])
        wanted = b[pair] * self.nodes + self.arcs.target[self.leaving(a)]
        linked = np.isin(wanted, self.arcs.source * self.nodes + self.arcs.target)
        return np.bincount(pair[linked], minlength=len(a))

    def closure(self, seed: Flags, links: int) -> Flags:
        """The seed, and again and again every node with this many links into it."""
        inside, fresh, heard = seed.copy(), np.flatnonzero(seed), np.zeros(self.nodes, np.intp)
        while len(fresh) and not inside.all():
            heard += self.heard_from(fresh)
            fresh = np.flatnonzero((heard >= links) & ~inside)
            inside[fresh] = True
        return inside

    def total(self, at_a: Floats | Flags, at_b: Floats | Flags | None = None) -> Floats:
        """Each node's sum of a value per link, which may differ between the two ends."""
        at_b = at_a if at_b is None else at_b
        sums = np.bincount(self.a, at_a, self.nodes) + np.bincount(self.b, at_b, self.nodes)
        return np.asarray(sums, float)

    def vectors(self, positions: Floats) -> Floats:
        """(dim, k), from `b` to `a`."""
        axes = np.ascontiguousarray(positions.T)
        return axes.take(self.a, axis=1) - axes.take(self.b, axis=1)

    def lengths(self, positions: Floats) -> Floats:
        return norms(self.vectors(positions))

    def only(self, links: Flags) -> "Graph":
        return Graph(self.nodes, self.a[links], self.b[links])

    def tied(self, nodes: Flags) -> "Graph":
        """With links among all these nodes, or the first MOST_TIED in use. Those come last."""
        chosen = np.flatnonzero(nodes & (self.degree > 0))[:MOST_TIED]
        a, b = chosen[np.array(np.triu_indices(len(chosen), 1))]
        rest = self.only(~(nodes[self.a] & nodes[self.b]))
        return Graph(self.nodes, np.append(rest.a, a), np.append(rest.b, b))

    def among(self, members: Flags) -> tuple["Graph", Flags]:
        """The graph of these nodes, renumbered, and which links it keeps."""
        links = members[self.a] & members[self.b]
        if members.all():
            return self, links
        number = np.cumsum(members) - 1
        return Graph(int(members.sum()), number[self.a[links]], number[self.b[links]]), links

    def parts(self) -> Indices:
        """For each node, the lowest node connected to it. NumPy alone, to spare SciPy's import."""
        root, a, b = np.arange(self.nodes), self.a, self.b
        while len(a):
            np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
            while ((higher := root[root]) != root).any():
                root = higher
            a, b = root[a], root[b]
            apart = a != b
            a, b = a[apart], b[apart]
        return root

    @cached_property
    def part_sizes(self) -> Indices:
        """For each node, how many are connected to it, itself included."""
        part = self.parts()
        return np.bincount(part)[part]


def norms(vectors: Floats) -> Floats:
    """Lengths along the first axis."""
    lengths: Floats = np.sqrt(np.einsum("i...,i...->...", vectors, vectors))
    return lengths
