"""The table of links: the latest reading of each, and how often a node's links repeat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.rssi import ABSURD_DB
from fieldfix.solvers.tracking.state import FRESH_SWEEPS, Links, TrackerState

_KEPT_S = 600.0  # a silent link is kept this long, so that even a slow period can be measured
_SHORTEST_PERIOD_S = 0.02
_LONGEST = 1e12  # a range beyond this is absurd in any unit
_LATEST_S = 2.0  # a reading that comes up to this late stays fresh for as much longer
_WIDEST = 64  # ranges of one tag that are used at once
_COMPARED = 2000  # residuals that the steadiness remembers
_FADING_S = 0.5  # signal strengths are averaged over this long


@dataclass
class Readings:
    """The usable readings of one update. For a signal strength, `a` is the transmitter."""

    usable: Flags  # which of those given they are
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
        if not ((times <= now) & (times > -np.inf)).all():
            raise ValueError(f"times must be finite, and no later than the update's {now}")
        usable = np.where(rssi, np.abs(values) < ABSURD_DB, (values >= 0) & (values < _LONGEST))
        usable &= graph.a != graph.b
        columns = graph.a, graph.b, rssi, values, times
        return cls(usable, *(columns if usable.all() else (column[usable] for column in columns)))


def ends(keys: Indices) -> tuple[Indices, Indices]:
    """A link's key holds its two nodes, and whether it is a signal strength."""
    return keys >> 32, (keys & 0xFFFFFFFF) >> 1


def is_rssi(keys: Indices) -> Flags:
    return (keys & 1).astype(bool)


def record(
    state: TrackerState, readings: Readings, outliers: Flags, residuals: Floats, of_tags: Flags
) -> None:
    """Keep each link's newest reading. An outlier counts only if the one before was like it."""
    _tidy(state)
    a, b, rssi = readings.a, readings.b, readings.rssi
    first = np.where(rssi, a, np.minimum(a, b))
    keys = first << 32 | (a + b - first) << 1 | rssi
    order = _newest(keys, readings)
    keys = keys[order]
    values, times = readings.value[order], readings.time[order]
    wild, misses = outliers[order], residuals[order]
    links = state.links
    rows = links.key.searchsorted(keys)
    new = links.key.take(rows, mode="clip") != keys if len(links.key) else np.ones(len(keys), bool)
    if new.any():
        links = links.joined(Links.blank(keys[new]))
        links = state.links = links.take(links.key.argsort(kind="stable"))
        rows = links.key.searchsorted(keys)
    intervals = times - links.arrived[rows]
    newer = intervals >= 0
    before = links.miss[rows]
    kept = newer & (~wild | (links.wild[rows] & (np.abs(misses - before) <= np.abs(misses) / 2)))
    _learn_steadiness(state, (misses * before)[of_tags[order] & ~wild])
    if rssi.any():
        memory = np.exp(-np.abs(intervals) / _FADING_S) * rssi[order]
        values += memory * (links.value[rows] - values)
    links.value[rows[kept]], links.time[rows[kept]] = values[kept], times[kept]
    links.delay[rows[kept]] = np.minimum(state.time - times[kept], _LATEST_S)
    rows = rows[newer]
    links.miss[rows], links.wild[rows] = misses[newer], wild[newer]
    links.arrived[rows] = times[newer]
    repeated = (intervals > 0) & (intervals < np.inf)
    graph = Graph(len(state.nodes.period), *ends(keys[repeated]))
    heard = graph.degree.nonzero()[0]
    learn_periods(state, heard, graph.total(intervals[repeated])[heard] / graph.degree[heard])
    state.nodes.contact[a] = state.nodes.contact[b] = state.time


def _newest(keys: Indices, readings: Readings) -> Indices:
    """The last reading of each link, in the order of their keys."""
    order = keys.argsort()
    ordered, last = keys[order], np.ones(len(keys), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=last[:-1])
    return order if last.all() else np.lexsort((readings.value, readings.time, keys))[last]


def _learn_steadiness(state: TrackerState, products: Floats) -> None:
    """From the products of successive residuals. Pure noise changes sign half of the time."""
    alike, unlike = int(np.count_nonzero(products > 0)), int(np.count_nonzero(products < 0))
    state.compared = min(state.compared, _COMPARED) + alike + unlike
    surprise = alike - unlike - state.steadiness * (alike + unlike)
    state.steadiness += surprise / (state.compared + 20)


def learn_periods(state: TrackerState, rows: Indices, intervals: Floats) -> None:
    """Average over time rather than over readings, so that a burst does not set the pace."""
    nodes = state.nodes
    period, sweeps = nodes.period[rows], nodes.sweeps[rows] + 1
    elapsed = state.time - nodes.contact[rows]
    gain = np.maximum(1 - 8 * period / (elapsed + 8 * period), 1 / np.minimum(sweeps, 30))
    # One gap is an outage, not a new pace.
    step = np.where(sweeps == 1, intervals, np.minimum(intervals, 3 * period)) - period
    nodes.period[rows] = np.maximum(period + gain * step, _SHORTEST_PERIOD_S)
    nodes.sweeps[rows] = sweeps


def fresh(state: TrackerState) -> Flags:
    """Which links are recent, by the pace of their slower end that is no anchor."""
    a, b = ends(state.links.key)
    period = np.where(state.nodes.anchored, 0.0, state.nodes.period)
    age = state.time - state.links.time - state.links.delay
    return age <= FRESH_SWEEPS * np.maximum(period[a], period[b])


def _tidy(state: TrackerState) -> None:
    """Now and then, drop the links that have long been silent."""
    if state.time - state.tidied > _KEPT_S / 10:
        state.tidied = state.time
        state.links = state.links.take((state.time - state.links.arrived < _KEPT_S) | fresh(state))


def orient(a: Indices, b: Indices, rank: Indices) -> tuple[Indices, Indices, Flags]:
    """Each link's end of lower rank, its other end, and whether their ranks differ at all."""
    above = rank[a] - rank[b]
    lower = np.where(above > 0, b, a)
    return lower, a + b - lower, above != 0


def by_owner(owners: Indices, priority: Floats) -> tuple[Indices, Indices, Flags]:
    """One row an owner: the owners, the indices of their entries, and which are not padding.

    Entries of low `priority` come first, and those past a limit are left out.
    """
    order = np.lexsort((priority, owners))
    counts = np.bincount(owners)
    rows = counts.nonzero()[0]
    counts = counts[rows, None]
    slots = np.arange(min(int(counts.max()), _WIDEST))
    real = slots < counts
    return rows, order[counts.cumsum(axis=0) - counts + slots * real], real
