"""Samples, taken at any times, as the rows of a history."""

from collections.abc import Iterator

import numpy as np

from fieldfix.drivers.files.series.base import (
    Array,
    History,
    Samples,
    checked_shape,
    in_unit,
    index,
)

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
    shape = checked_shape(len(row_times), len(names))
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
