"""A snapshot's placed nodes and their links, as arrays."""

from functools import cached_property

import numpy as np

from fieldfix.gui.subjects import Subject
from fieldfix.runtime.frames import metres_per_degree
from fieldfix.runtime.updates import NodeState, Snapshot
from fieldfix.solvers.arrays import Floats

FLAGS = {"good": 0, "outlier": 1, "excluded": 2}
CIRCLE, TRIANGLE, SQUARE = range(3)
SHAPES = {"anchor": TRIANGLE, "stated": SQUARE}
OPACITY = {"fixed": 1.0, "coasting": 0.6, "lost": 0.4}
SILENT_SECONDS = 60.0
PICK_PIXELS = 10


class Scene:
    def __init__(self, snapshot: Snapshot | None = None, geographic: bool = False) -> None:
        nodes = snapshot.nodes if snapshot else {}
        self.geographic = geographic
        self.nodes = {name: node for name, node in nodes.items() if node.position}
        self.names = list(self.nodes)
        self.index = index = {name: row for row, name in enumerate(self.names)}
        placed = self.nodes.values()
        self.points = _table([(*(node.position or ()), np.nan)[:3] for node in placed], 3)
        self.covariance = _table([node.covariance or (0, 0, 0) for node in placed], 3)
        self.height_std = np.array([node.height_std or 0.0 for node in placed])
        self.shapes = np.array([SHAPES.get(node.basis, CIRCLE) for node in placed], int)
        self.opacity = np.array([_opacity(node) for node in placed])
        links = snapshot.links if snapshot else []
        self.links = [link for link in links if link.a in index and link.b in index]
        self.ends = np.array(
            [[index[link.a] for link in self.links], [index[link.b] for link in self.links]], int
        ).T
        self.flags = np.array([FLAGS[link.flag] for link in self.links], int)

    @cached_property
    def flagged(self) -> list[tuple[int, str]]:
        """The node's row and the flag, for each suspect anchor and suspect or excluded sensor."""
        nodes = list(enumerate(self.nodes.values()))
        return [(row, "suspect") for row, node in nodes if is_suspect(node)] + [
            (row, sensor.flag)
            for row, node in nodes
            for sensor in node.values.values()
            if sensor.flag not in ("good", "unused")
        ]

    def pick(self, pixels: Floats, at: Floats, links: bool) -> Subject | None:
        """The node under the pointer, else the link; a flagged link wins over its neighbours."""
        if len(pixels):
            distance = np.nan_to_num(np.hypot(*(pixels - at).T), nan=np.inf)
            if distance.min() <= PICK_PIXELS:
                return Subject("node", self.names[distance.argmin()])
        start, end = pixels[self.ends[:, 0]], pixels[self.ends[:, 1]]
        along = end - start
        share = np.sum((at - start) * along, axis=1) / (np.sum(along**2, axis=1) + 1e-9)
        distance = np.hypot(*(start + share.clip(0, 1)[:, None] * along - at).T)
        near = np.flatnonzero((distance <= PICK_PIXELS / 2) & (links | (self.flags > 0)))
        if not near.size:
            return None
        link = self.links[near[np.lexsort([distance[near], self.flags[near] == 0])[0]]]
        return Subject.link(link.a, link.b)


def unit_lengths(y: float, geographic: bool) -> Floats:
    """The metres in one unit of x and of y, at this y."""
    return np.array(metres_per_degree(min(abs(y), 85.0))) if geographic else np.ones(2)


def _table(rows: list[tuple[float, ...]], columns: int) -> Floats:
    return np.array(rows, float).reshape(-1, columns)


def is_silent(node: NodeState) -> bool:
    """A node that keeps its stated place, but has stopped reporting. Overdue values are dropped."""
    return node.basis in SHAPES and (node.age or 0) > SILENT_SECONDS and not node.values


def is_suspect(node: NodeState) -> bool:
    """An anchor whose ranges put it elsewhere."""
    return node.basis == "anchor" and node.status == "fixed" and bool(node.reason)


def _opacity(node: NodeState) -> float:
    return OPACITY["coasting" if is_silent(node) else node.status]
