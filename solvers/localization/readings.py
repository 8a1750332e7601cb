"""Readings as the caller gives them, checked and merged into one value for each pair."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph

MOST_NODES = 1_000_000


class Readings(NamedTuple):
    graph: Graph  # one link for each reading
    values: Floats
    link: Indices  # each reading's link in the merged graph; -1 if it was not usable
    repeatability: float


def check_readings(
    pairs: ArrayLike, values: ArrayLike, nodes: int | None, *named: Mapping[int, object] | None
) -> tuple[Graph, Floats]:
    """One link for each reading. The nodes include those that the mappings name."""
    ends, readings = np.asarray(pairs), np.asarray(values, float)
    if not ends.size:
        ends = np.empty((0, 2), np.intp)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"pairs must have shape (k, 2), not {ends.shape}")
    if readings.shape != (len(ends),):
        raise ValueError(f"{len(ends)} pairs need as many readings, not shape {readings.shape}")
    whole = ends.dtype.kind in "iu" or (ends.dtype.kind == "f" and (ends == ends.round()).all())
    if not whole or ends.min(initial=0) < 0:
        raise ValueError("pairs must hold node indices: whole numbers from 0")
    indices = [key for keys in named for key in keys or () if isinstance(key, int | np.integer)]
    needed = max([ends.max() if ends.size else -1, *indices]) + 1
    if nodes is not None and nodes < needed:
        raise ValueError(f"nodes is {nodes}, but node {needed - 1} is named")
    if max(needed, nodes or 0) > MOST_NODES:
        raise ValueError(f"at most {MOST_NODES:,} nodes; number them from 0 without gaps")
    a, b = np.ascontiguousarray(ends.T, np.intp)
    return Graph(int(nodes or needed), a, b), readings


def check_start(start: ArrayLike | None, shape: tuple[int, ...]) -> Floats | None:
    positions = None if start is None else np.asarray(start, float)
    if positions is not None and positions.shape != shape:
        raise ValueError(f"start must have shape {shape}, not {positions.shape}")
    return positions


def merge_repeats(readings: Graph, values: Floats, usable: Flags) -> tuple[Graph, Floats, Indices]:
    """One link for each pair, its value, and each reading's link (-1 if not usable).

    The value is the mean of the readings near the pair's median. Of two middle readings the
    lower counts as the median, since their mean would be wrong if either were.
    """
    keys = np.minimum(readings.a, readings.b) * readings.nodes + np.maximum(readings.a, readings.b)
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(keys[rows])]
    fresh = np.diff(keys[rows], prepend=-1) > 0
    link = np.full(len(values), -1)
    link[rows] = number = np.cumsum(fresh) - 1
    graph = Graph(readings.nodes, *np.divmod(keys[rows[fresh]], max(readings.nodes, 1)))
    if fresh.all():
        return graph, values[rows], link
    ordered = values[rows][np.lexsort((values[rows], number))]
    middle = np.flatnonzero(fresh) + (np.bincount(number) - 1) // 2
    strays = np.abs(ordered - ordered[middle][number])
    near = strays <= 5 * np.median(np.delete(strays, middle))
    return graph, np.bincount(number, ordered * near) / np.bincount(number, near), link


def repeatability(values: Floats, merged: Floats, link: Indices) -> float:
    """The standard deviation of repeated readings about their pair's value; 0 if none repeat."""
    rows = np.flatnonzero(link >= 0)
    if len(rows) == len(merged):
        return 0.0
    rows = rows[np.bincount(link[rows])[link[rows]] > 1]
    return float(np.quantile(np.abs(values[rows] - merged[link[rows]]), 0.68))


def plausible(readings: Graph, ranges: Floats) -> Flags:
    """False for self-links, and for ranges that are NaN, negative or absurdly long."""
    usable: Flags = (ranges >= 0) & np.isfinite(ranges) & (readings.a != readings.b)
    positive = ranges[usable & (ranges > 0)]
    if len(positive):
        middle = (len(positive) - 1) // 2
        usable &= ranges < 1e4 * np.partition(positive, middle)[middle]
    return usable
