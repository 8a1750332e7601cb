"""The table of links: the latest reading of each, and how often a node's links repeat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, Links, Nodes, TrackerState

_KEPT_S = 600.0  # a silent link is kept this long, so that even a slow period can be measured
_SHORTEST_PERIOD_S = 0.02
_LARGEST = 1e12  # a reading beyond this is absurd in any unit


@dataclass
class Readings:
    """The usable readings of one update, sorted by link and then by time."""

    count: int  # how many were given
    index: Indices  # where each of these was among them
    key: Indices
    a: Indices
    b: Indices
    rssi: Flags
    value: Floats
    time: Floats

    @classmethod
    def of(
        cls,
        now: float,
        graph: Graph,
        values: Floats,
        times: ArrayLike | None,
        rssi: ArrayLike | None,
    ) -> Self:
        times = np.full(len(values), now) if times is None else np.asarray(times, float)
        rssi = np.zeros(len(values), bool) if rssi is None else np.asarray(rssi, bool)
        if not times.shape == rssi.shape == values.shape:
            raise ValueError(f"times and rssi need one entry for each of {len(values)} readings")
        if not (times <= now).all():
            raise ValueError(f"times must be no later than the update's, {now}")
        keys = np.minimum(graph.a, graph.b) << 32 | np.maximum(graph.a, graph.b) << 1 | rssi
        usable = (np.abs(values) < _LARGEST) & (rssi | (values >= 0)) & (graph.a != graph.b)
        usable &= times > -np.inf
        index = keys.argsort()
        ordered = keys[index]
        if (ordered[1:] == ordered[:-1]).any():
            index = np.lexsort((values, times, keys))
        index = index[usable[index]]
        keys = keys[index]
        return cls(len(values), index, keys, *ends(keys), rssi[index], values[index], times[index])


def ends(keys: Indices) -> tuple[Indices, Indices]:
    """A link's key holds its lower node, its higher node, and whether it is a signal strength."""
    return keys >> 32, (keys & 0xFFFFFFFF) >> 1


def is_rssi(keys: Indices) -> Flags:
    return (keys & 1).astype(bool)


def record(state: TrackerState, readings: Readings) -> None:
    """Keep the newest reading of each link."""
    _tidy(state)
    last = np.ones(len(readings.key), bool)
    np.not_equal(readings.key[1:], readings.key[:-1], out=last[:-1])
    keys, values, times = readings.key[last], readings.value[last], readings.time[last]
    links = state.links
    rows = links.key.searchsorted(keys)
    new = links.key.take(rows, mode="clip") != keys if len(links.key) else np.ones(len(keys), bool)
    if new.any():
        links = links.joined(Links.blank(keys[new]))
        links = state.links = links.take(links.key.argsort(kind="stable"))
        rows = links.key.searchsorted(keys)
    intervals = times - links.time[rows]
    newer = intervals >= 0
    links.value[rows[newer]], links.time[rows[newer]] = values[newer], times[newer]
    repeated = (intervals > 0) & (intervals < np.inf)
    graph = Graph(len(state.nodes.period), *ends(keys[repeated]))
    heard = graph.degree.nonzero()[0]
    learn_periods(state.nodes, heard, graph.total(intervals[repeated])[heard] / graph.degree[heard])


def learn_periods(nodes: Nodes, rows: Indices, intervals: Floats) -> None:
    """Long intervals count for more than short ones, so that a burst does not set the pace."""
    period, sweeps = nodes.period[rows], nodes.sweeps[rows] + 1
    gain = np.maximum(intervals / (intervals + 8 * period), 1 / np.minimum(sweeps, 20))
    # One gap is an outage, not a new pace.
    step = np.where(sweeps == 1, intervals, np.minimum(intervals, 4 * period)) - period
    nodes.period[rows] = np.maximum(period + gain * step, _SHORTEST_PERIOD_S)
    nodes.sweeps[rows] = sweeps


def fresh(state: TrackerState) -> Flags:
    """Which links are recent, by the pace of their slower end that is no anchor."""
    a, b = ends(state.links.key)
    period = np.where(state.nodes.anchored, 0.0, state.nodes.period)
    return state.time - state.links.time <= FRESH_SWEEPS * np.maximum(period[a], period[b])


def _tidy(state: TrackerState) -> None:
    """Now and then, drop the links that have long been silent."""
    if state.time - state.tidied > _KEPT_S / 10:
        state.tidied = state.time
        state.links = state.links.take((state.time - state.links.time < _KEPT_S) | fresh(state))


def orient(a: Indices, b: Indices, rank: Indices) -> tuple[Indices, Indices, Flags]:
    """Each link's end of lower rank, its other end, and whether their ranks differ at all."""
    above = rank[a] - rank[b]
    lower = np.where(above > 0, b, a)
    return lower, a + b - lower, above != 0


def by_owner(owners: Indices) -> tuple[Indices, Indices, Flags]:
    """Lay entries out one row an owner: the owners, indices of their entries, and which are real."""
    order = owners.argsort(kind="stable")
    counts = np.bincount(owners)
    rows = counts.nonzero()[0]
    counts = counts[rows, None]
    slots = np.arange(counts.max())
    real = slots < counts
    return rows, order[counts.cumsum(axis=0) - counts + slots * real], real
