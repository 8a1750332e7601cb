"""Where a model's sites lie, and which of them surround any other position."""

from typing import NamedTuple

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices


class Stencil(NamedTuple):
    """Interpolation weights, (m, k). A row sums to 1, or to 0 for a position off the grid."""

    sites: Indices
    weights: Floats

    @property
    def covered(self) -> Flags:
        return np.asarray(self.weights.any(axis=1))

    @property
    def nearest(self) -> Indices:
        return np.take_along_axis(self.sites, self.weights.argmax(axis=1)[:, None], 1)[:, 0]

    def blend(self, values: ArrayLike) -> Floats:
        """Interpolate (site, ...) values. Sites with no weight may hold NaN."""
        corners = np.nan_to_num(np.asarray(values)[self.sites], copy=False)
        return np.asarray(np.einsum("mk,mk...->m...", self.weights, corners))


def as_positions(positions: ArrayLike, name: str) -> Floats:
    array = np.asarray(positions, dtype=float)
    if not array.size:
        return np.empty((0, 2))
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have the shape (count, 2), not {array.shape}")
    return array


def as_coords(coords: ArrayLike, geographic: bool) -> Floats:
    """The checked coordinates of a field's sites."""
    array = as_positions(coords, "coords")
    if not len(array) or not np.isfinite(array).all():
        raise ValueError("coords must give a finite position for every site")
    if geographic and np.abs(array[:, 1]).max() > 90:
        raise ValueError("coords has a latitude beyond 90 degrees; the order is (lon, lat)")
    return array


def in_metres(positions: Floats, geographic: bool) -> Floats:
    """Points whose straight-line distances are metres: on the globe, Earth-centred ones."""
    if not geographic:
        return positions
    lon, lat = positions.T
    return np.column_stack(pymap3d.geodetic2ecef(lat, lon, np.zeros_like(lat)))


def distances(these: Floats, those: Floats) -> Floats:
    squares = sum(np.subtract.outer(a, b) ** 2 for a, b in zip(these.T, those.T, strict=True))
    return np.asarray(np.sqrt(squares))


def displaced(positions: Floats, east_north: Floats, geographic: bool) -> Floats:
    if not geographic:
        return positions + east_north
    lon, lat = positions.T
    level = np.zeros_like(lat)
    lat, lon, _ = pymap3d.enu2geodetic(*east_north.T, level, lat, lon, level)
    return np.column_stack([lon, lat])


class _Axis:
    """The grid lines along one coordinate, with an empty line beyond each edge and in each gap."""

    def __init__(self, values: Floats, circular: bool) -> None:
        self.circular = circular
        lines, self.line_of_site = np.unique(self._wrapped(values), return_inverse=True)
        self.count = len(lines)
        numbers = np.arange(self.count)
        if circular:
            lines, numbers = np.r_[lines - 360, lines, lines + 360], np.tile(numbers, 3)
        gaps = np.diff(lines, prepend=-np.inf, append=np.inf)
        below, above = gaps[:-1], gaps[1:]
        step = np.minimum(below, above)
        usual = np.median(step)
        step = np.where(step > 1.9 * usual, np.maximum(usual, _least_adjacent(step)), step)
        opens, closes = below > 1.9 * step, above > 1.9 * step
        widths = (np.where(opens, step, below) + np.where(closes, step, above)) / 2
        self.widths = widths[self.count : 2 * self.count] if circular else widths
        lines = np.r_[lines, (lines - 0.9 * step)[opens], (lines + 0.9 * step)[closes]]
        numbers = np.r_[numbers, np.full(opens.sum() + closes.sum(), -1)]
        order = np.argsort(lines)
        self.lines, self.numbers = lines[order], numbers[order]

    def _wrapped(self, values: Floats) -> Floats:
        return np.round(values % 360, 9) if self.circular else values

    def bracket(self, values: Floats) -> tuple[Indices, Floats]:
        """The line on each side of each value (-1 if empty), and their weights."""
        place = np.interp(self._wrapped(values), self.lines, np.arange(len(self.lines)))
        lower = np.minimum(place.astype(np.intp), len(self.lines) - 2)
        share = place - lower
        return self.numbers[lower[:, None] + [0, 1]], np.column_stack([1 - share, share])


def _least_adjacent(steps: Floats) -> Floats:
    padded = np.pad(steps, 1, mode="edge")
    return np.minimum(padded[:-2], padded[2:])


class Lattice:
    """Sites in rows and columns, perhaps with holes for land. Interpolation is bilinear."""

    roughness = 0.05  # of the variance among a cell's corners, the share that interpolation misses

    def __init__(self, coords: Floats, present: Flags, geographic: bool) -> None:
        self._x, self._y = _Axis(coords[:, 0], geographic), _Axis(coords[:, 1], False)
        columns, rows = self._x.line_of_site, self._y.line_of_site
        # The spare last row and column answer for the empty lines, numbered -1.
        self._site_at = np.full((self._x.count + 1, self._y.count + 1), -1, np.int32)
        self._site_at[columns[present], rows[present]] = np.flatnonzero(present)
        self.areas = self._x.widths[columns] * self._y.widths[rows]
        if geographic:
            self.areas *= np.cos(np.radians(coords[:, 1]))

    def stencil(self, at: Floats) -> Stencil:
        known = np.isfinite(at).all(axis=1, keepdims=True)
        x, y = np.where(known, at, 0).T
        (columns, across), (rows, up) = self._x.bracket(x), self._y.bracket(y)
        sites = self._site_at[columns[:, :, None], rows[:, None, :]].reshape(-1, 4)
        weights = (across[:, :, None] * up[:, None, :]).reshape(-1, 4) * (sites >= 0) * known
        total = weights.sum(axis=1, keepdims=True)
        # A quarter is the least that the nearest corner can weigh.
        return Stencil(sites.astype(np.intp), weights * (total >= 0.25) / np.maximum(total, 0.25))


class Scatter:
    """Stations or a curved grid. Interpolation is by inverse distance to the nearest few."""

    roughness = 1.0

    def __init__(self, coords: Floats, present: Flags, geographic: bool) -> None:
        from scipy.spatial import KDTree

        self._geographic = geographic
        self._sites = np.flatnonzero(present)
        points = in_metres(coords[present], geographic)
        self._tree = KDTree(points)
        self._count = min(5, len(points))
        # A site speaks for the ground as far out as its second neighbour.
        self._reach = self._tree.query(points, [min(3, len(points))])[0][:, 0] + 1e-3
        self.areas = np.ones(len(coords))

    def stencil(self, at: Floats) -> Stencil:
        known = np.isfinite(at).all(axis=1, keepdims=True)
        points = in_metres(np.where(known, at, 0), self._geographic)
        apart, near = self._tree.query(points, np.arange(1, self._count + 1))
        apart = np.maximum(apart, 1e-9)
        # Weights fade to nothing at the farthest neighbour, so that they change smoothly.
        weights = (1 / apart - 0.999 / apart[:, -1:]) ** 2
        covered = known & (apart <= self._reach[near]).any(axis=1, keepdims=True)
        return Stencil(self._sites[near], covered * weights / weights.sum(axis=1, keepdims=True))


def grid_of(coords: Floats, present: Flags, geographic: bool) -> Lattice | Scatter:
    """The grid of the sites that are present, as a lattice if they line up."""
    columns, rows = (len(np.unique(values)) for values in coords.T)
    lined_up = min(columns, rows) > 1 and len(coords) >= 2 * max(columns, rows)
    kind = Lattice if lined_up and columns * rows <= 50 * len(coords) else Scatter
    return kind(coords, present, geographic)


def area_shares(grid: Lattice | Scatter | None, present: Flags) -> Floats:
    """Each site's share of the field, summing to 1."""
    areas = present * (1.0 if grid is None else grid.areas)
    return np.asarray(areas / areas.sum())
