"""Joining what several files hold into one history."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fieldfix.drivers.files.series.base import Array, History, Samples, in_unit, index

MAX_CELLS = 2**29  # time steps times sites: 2 GiB
STILL = 0.05  # a node that strays less than this share of the nodes' spacing has not moved


def tabulate(parts: list[Samples], step: float | None = None) -> History:
    """A row for each time, or for each `step` if the nodes do not report together.

    Values that share a cell are averaged, and a binned row takes the time of its last value.
    """
    unit = next((part.unit for part in parts if part.unit), None)
    names, numbers = index(list(_names(parts)))
    starts = np.cumsum([0, *(len(part.names) for part in parts)])
    nodes = np.concatenate([numbers[at + p.nodes] for at, p in zip(starts, parts, strict=False)])
    values = np.concatenate([in_unit(p.values, p.unit, unit, p.names[0]) for p in parts])
    times = np.concatenate([part.times for part in parts])
    places = np.concatenate([part.places for part in parts])
    order = np.lexsort((times, nodes))
    times, nodes, values = times[order], nodes[order], values[order]
    places = _last_known(places[order], nodes)
    known = np.isfinite(values)
    times, nodes, values, places = times[known], nodes[known], values[known], places[known]
    row_times, rows = _rows(times, nodes, step)
    shape = _checked_shape(len(row_times), len(names))
    geographic = any(part.geographic for part in parts)
    coords, tracks = _whereabouts(places, rows, nodes, shape, geographic)
    history = History(
        values=_means(values, rows * len(names) + nodes, shape),
        times=row_times,
        coords=coords,
        geographic=geographic,
        names=None if all(part.named_by == "place" for part in parts) else np.array(names),
        tracks=tracks,
        quantity=parts[0].quantity,
        unit=unit,
    )
    return history.take(np.ones(shape[0], bool), np.isin(np.arange(shape[1]), nodes))


def _names(parts: list[Samples]) -> Iterator[str]:
    """Every part's nodes. A station with no id is known by its place, and named by a file."""
    stations: dict[tuple[float, ...], str] = {}
    for part in parts:
        if part.named_by == "file" and (part.places == part.places[0]).all():
            name = part.names[0]
            spare = f"{name}_{len(stations) + 1}" if name in stations.values() else name
            yield stations.setdefault(tuple(part.places[0]), spare)
        else:
            yield from part.names


def _checked_shape(steps: int, sites: int) -> tuple[int, int]:
    if steps * sites > MAX_CELLS:
        raise ValueError(
            f"{steps:,} times at {sites:,} sites is past the limit of {MAX_CELLS:,} values;"
            " take less with --box, --start, --end or --every"
        )
    return steps, sites


def _last_known(places: Array, nodes: Array) -> Array:
    """Carry each node's place forward, in samples sorted by node and time."""
    stated = np.isfinite(places).all(axis=1) | (np.diff(nodes, prepend=-1) != 0)
    return places[np.maximum.accumulate(np.where(stated, np.arange(len(nodes)), 0))]


def _rows(times: Array, nodes: Array, step: float | None) -> tuple[Array, Array]:
    distinct, rows = np.unique(times, return_inverse=True)
    intervals = np.diff(times)[(np.diff(nodes) == 0) & (np.diff(times) > 0)]
    if len(distinct) < 2:
        return distinct, rows
    if step:
        bins = distinct // step
    else:
        # Bins start in the quietest part of the cycle, so that one round of reports shares a bin.
        usual = np.median(intervals) if len(intervals) else 2 * np.ptp(distinct)
        phases = np.sort(distinct % usual)
        gaps = np.diff(phases, append=phases[0] + usual)
        bins = (distinct - phases[gaps.argmax()] - gaps.max() / 2) // usual
    last = np.diff(bins, append=np.inf) > 0
    if not step and last.sum() * 1.2 > len(distinct):
        return distinct, rows
    return distinct[last], (np.cumsum(last) - last)[rows]


def _means(values: Array, cells: Array, shape: tuple[int, ...]) -> Array:
    filled, groups = np.unique(cells, return_inverse=True)
    means = np.full(shape, np.nan, values.dtype)
    means.flat[filled] = np.bincount(groups, values) / np.bincount(groups)
    return means


def _whereabouts(
    places: Array, rows: Array, nodes: Array, shape: tuple[int, int], geographic: bool
) -> tuple[Array | None, Array | None]:
    """Each node's usual place, and if any moved, its place in each row."""
    known = np.isfinite(places).all(axis=1)
    if not known.any():
        return None, None
    places, rows, nodes = places[known], rows[known], nodes[known]
    first = places[np.searchsorted(nodes, nodes)]
    shifts = places - first
    if geographic:
        shifts[:, 0] = (shifts[:, 0] + 180) % 360 - 180
    coords = np.column_stack([_means(shift, nodes, shape[1:]) for shift in shifts.T])
    strays = np.abs(shifts - coords[nodes]).max(axis=1)
    present, starts = np.unique(nodes, return_index=True)
    coords[present] += places[starts]
    spacing = np.ptp(coords[present], axis=0).max() / np.sqrt(len(present))
    if (strays <= STILL * spacing).all():
        return coords, None
    tracks = np.full((*shape, 2), np.nan)
    tracks[rows, nodes] = places
    return coords, tracks


def merge(parts: Iterable[tuple[object, History]]) -> History | None:
    """Join histories, each after its source, by time and by their sites' ids or places."""
    sites = _Sites()
    blocks: list[tuple[object, Array, Array]] = []
    clocks: list[Array] = []
    first = None
    for source, part in parts:
        if not part.values.size:
            continue
        first = first or part
        if _kind(part) != _kind(first) or (blocks and part.tracks is not None):
            raise ValueError(f"{source}: its times or sites are not given as in the files before")
        if part.unit and not first.unit:
            first = replace(first, unit=part.unit)
        start = sum(map(len, clocks)) if part.times is None else 0
        clocks.append(start + np.arange(len(part.values)) if part.times is None else part.times)
        values = in_unit(part.values, part.unit, first.unit, source)
        blocks.append((source, sites.columns(part), values))
    if first is None:
        return None
    times = np.unique(np.concatenate(clocks))
    if len(blocks) == 1 and np.array_equal(times, clocks[0]) and sites.count == len(blocks[0][1]):
        return first
    first = replace(first, values=np.empty((0, 0)))
    joined = np.empty(_checked_shape(len(times), sites.count), np.float32)
    started = np.zeros(len(times), bool)
    while blocks:  # each block is freed as it is copied, so the values are held only once
        source, columns, values = blocks.pop()
        for row, given in zip(np.searchsorted(times, clocks.pop()), values, strict=True):
            if started[row]:
                given = _agreed(joined[row, columns], given, source)
            else:
                joined[row], started[row] = np.nan, True
            joined[row, columns] = given
    return replace(
        first,
        values=joined,
        times=None if first.times is None else times,
        coords=np.concatenate(sites.coords) if sites.coords else None,
        names=np.concatenate(sites.names) if sites.names else None,
    )


def _kind(part: History) -> tuple[bool, ...]:
    return part.times is None, part.coords is None, part.names is None, part.geographic


def _agreed(held: Array, given: Array, source: object) -> Array:
    if (np.abs(held - given) > 1e-4 * np.abs(given)).any():
        raise ValueError(
            f"{source}: a site has two different values at one time. If each file is a station"
            " and its columns are quantities, choose one with --variable"
        )
    return np.where(np.isnan(given), held, given)


class _Sites:
    """Numbers the sites in the order in which they first appear."""

    def __init__(self) -> None:
        self.count = 0
        self.coords: list[Array] = []
        self.names: list[Array] = []
        self._keys: Array | None = None
        self._latest: tuple[Array, Array] | None = None

    def columns(self, part: History) -> Array:
        keys = _keys(part)
        if self._latest and np.array_equal(keys, self._latest[0]):
            return self._latest[1]
        every = keys if self._keys is None else np.concatenate([self._keys, keys])
        _, firsts, groups = np.unique(every, return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(firsts))
        columns, firsts = numbers[groups[self.count :]], np.sort(firsts)
        new = firsts[self.count :] - self.count
        if part.coords is not None:
            self.coords.append(part.coords[new])
        if part.names is not None:
            self.names.append(part.names[new])
        self._keys, self.count, self._latest = every[firsts], len(firsts), (keys, columns)
        return columns


def _keys(part: History) -> Array:
    if part.names is not None:
        return part.names
    if part.coords is None:
        return np.arange(part.values.shape[1])
    x, y = part.coords.T
    keys: Array = (x % 360 if part.geographic else x).round(5) + 1j * y.round(5)
    return keys
