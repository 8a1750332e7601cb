"""Finds the grid in a field's list of sites, so that its values can be drawn as a picture."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices

MAX_SIDE = 2048  # pixels
MIN_CELLS = 9
MAX_STATIONS = 2000  # more scattered sites than this are drawn as cells too


@dataclass(frozen=True)
class Raster:
    sites: Indices  # (row, column): the site that each pixel shows, or -1
    corner: Floats  # where pixel (0, 0) begins
    steps: Floats  # (2, 2): the way to the next column, and to the next row

    def site_at(self, point: Floats) -> int | None:
        column, row = np.floor(np.linalg.solve(self.steps.T, point - self.corner))
        rows, columns = self.sites.shape
        if not (0 <= row < rows and 0 <= column < columns):
            return None
        site = int(self.sites[int(row), int(column)])
        return site if site >= 0 else None


def rasterize(points: Floats) -> Raster | None:
    """The grid that `points` (site, 2) lie on, or None if they are scattered stations."""
    if len(points) < MIN_CELLS:
        return None
    return _rectilinear(points, np.eye(2)) or _oblique(points)


def _rectilinear(points: Floats, axes: Floats) -> Raster | None:
    """Rows and columns along `axes`, evenly spaced or not."""
    (xs, column), (ys, row) = map(_lines, axes @ points.T)
    if min(len(xs), len(ys)) < 2 or max(len(xs), len(ys)) > len(points) / 2:
        return None
    if len(xs) * len(ys) > 25 * len(points):
        return None
    cells = np.full((len(ys) + 1, len(xs) + 1), -1)  # index -1 is the empty cell
    cells[row, column] = np.arange(len(points))
    (left, width, columns), (bottom, height, rows) = _pixels(xs), _pixels(ys)
    steps = np.diag([width, height]) @ axes
    return Raster(cells[np.ix_(rows, columns)], np.array([left, bottom]) @ axes, steps)


def _lines(coordinates: Floats) -> tuple[Floats, Indices]:
    """The distinct coordinates, rounding errors aside, and which of them each point has."""
    distinct, which = np.unique(coordinates, return_inverse=True)
    starts = np.r_[True, np.diff(distinct) > np.ptp(distinct) * 5e-5]
    return distinct[starts], (np.cumsum(starts) - 1)[which]


def _pixels(lines: Floats) -> tuple[float, float, Indices]:
    """Along one axis: where the pixels begin, their size, and the line that each shows or -1."""
    gaps = np.diff(lines)
    # A gap much wider than its neighbours is lines that are all land, not a wide cell.
    beside = np.minimum(np.r_[np.inf, gaps[:-1]], np.r_[gaps[1:], np.inf])
    reach = np.where(gaps > 1.75 * beside, beside, gaps) / 2
    lower, upper = lines - np.r_[reach[0], reach], lines + np.r_[reach, reach[-1]]
    span, multiples = upper[-1] - lower[0], gaps / gaps.min()
    even = np.allclose(multiples, multiples.round(), rtol=0.01)
    pixels = min(round(span / gaps.min()) * (1 if even else 4), MAX_SIDE)
    centres = lower[0] + (np.arange(pixels) + 0.5) * span / pixels
    line = np.searchsorted(upper, centres)
    return lower[0], span / pixels, np.where(centres >= lower[line], line, -1)


def _oblique(points: Floats) -> Raster | None:
    """A rotated or curved grid, known by neighbours on opposite sides, not all in a line."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    sample = points[:: len(points) // 2000 + 1]
    distances, nearest = tree.query(sample, k=MIN_CELLS)
    step = points[nearest[:, 1]] - sample
    opposed = tree.query(sample - step)[0] < 0.1 * distances[:, 1]
    long, wide = np.linalg.svd(points[nearest] - sample[:, None], compute_uv=False).T
    if np.mean(opposed & (wide > 0.1 * long)) < 0.5 and len(points) <= MAX_STATIONS:
        return None
    angle = np.angle(np.sum(np.exp(4j * np.arctan2(step[:, 1], step[:, 0])))) / 4
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    if rotated := _rectilinear(points, axes):
        return rotated
    apart, around = tree.query(points, k=5)
    spacing = apart[around, -1].min(axis=1)  # a point on the coast takes an inner neighbour's
    reach = 0.72 * np.minimum(spacing, 2 * np.median(spacing))  # half a cell's diagonal
    lower, upper = points.min(axis=0) - reach.max(), points.max(axis=0) + reach.max()
    size = max(np.median(distances[:, 1]) / 4, (upper - lower).max() / 1024)
    centres = np.meshgrid(*map(np.arange, lower + size / 2, upper, [size, size]))
    distance, site = tree.query(np.stack(centres, axis=-1), distance_upper_bound=reach.max())
    covered = distance <= np.r_[reach, 0][site]
    return Raster(np.where(covered, site, -1), lower, size * np.eye(2))
