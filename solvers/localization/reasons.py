"""Plain words for why a node has no position."""

import numpy as np

from fieldfix.solvers.arrays import Flags
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.placeability import Placement

HEIGHT_AMBIGUOUS = "height is ambiguous: the anchors lie in one plane; give a height or a side"
NO_RANGES = "no usable ranges"
TOO_FLAT = "height is unknown: the network is too flat for ranges to tell it; give a height"
NO_FIT = "the ranges fit no layout; check their unit, the anchors, the node ids and the dimension"
TWO_FITS = "two positions fit its ranges about equally well"


def explain(graph: Graph, trusted: Flags, survey: Survey, placement: Placement) -> dict[int, str]:
    """A reason for every node that is not wholly placed. `graph` holds all links."""
    if placement.whole.all():
        return {}
    good, anchors, placed = graph.only(trusted), survey.anchors, placement.placed
    to_anchors = graph.total(anchors[graph.b], anchors[graph.a])
    to_placed = good.total(placed[good.b], placed[good.a])
    part = graph.parts()
    part_anchors = np.bincount(part[anchors], minlength=graph.nodes)[part]
    part_placed = np.bincount(part[placed], minlength=graph.nodes)[part]

    def reason(node: int) -> str:
        heard, agreeing = graph.degree[node], good.degree[node]
        needed = survey.dim + 1 - bool(survey.levelled[node] or survey.side)
        kind = "anchor" if to_anchors[node] == heard else "node"
        if placed[node]:
            return HEIGHT_AMBIGUOUS
        if not heard:
            return NO_RANGES
        if not placed.any():
            return "there are no anchors, and too few links to fix the shape without them"
        if heard < needed:
            return f"heard by {_count(heard, kind)}, needs {needed}"
        if not part_placed[node]:
            return f"not connected to {'any anchor' if anchors.any() else 'the main network'}"
        if anchors.any() and part_anchors[node] < needed:
            return f"its network reaches {_count(part_anchors[node], 'anchor')}, needs {needed}"
        if agreeing < needed:
            return f"only {agreeing} of its {heard} ranges agree, needs {needed}"
        if to_placed[node] >= needed:
            flat = "a line" if survey.dim == 2 or survey.levelled[node] else "a plane"
            return f"the {kind}s that hear it are nearly in {flat}, so its mirror image fits too"
        return "its part of the network is too loosely tied to the rest, and could flip or turn"

    return {node: reason(node) for node in np.flatnonzero(~placement.whole).tolist()}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
