"""Joining what several files hold into one history."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fieldfix.drivers.files.series.base import (
    Array,
    History,
    checked_shape,
    in_unit,
)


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
    joined = np.empty(checked_shape(len(times), sites.count), np.float32)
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
