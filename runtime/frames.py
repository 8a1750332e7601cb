"""Conversions between a site's frame, metres on a plane, and WGS 84 longitude and latitude.

Points are (n, 2) or (n, 3) arrays; a third column is height and passes through unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, radians, sin

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.runtime.layout import Layout
from fieldfix.solvers.arrays import Floats

EARTH_RADIUS = 6_371_000.0
REACH = 200_000.0  # metres from the origin; there the plane shortens lengths by 0.05%


@dataclass(frozen=True)
class Frame:
    """Local: points are metres, with y at `bearing`. Geographic: points are degrees.

    Either way the plane touches the ellipsoid at `origin`, and is good to 1 mm within 5 km.
    """

    geographic: bool = False
    origin: tuple[float, float] | None = None
    bearing: float = 0.0

    @classmethod
    def of(cls, layout: Layout) -> "Frame":
        if not layout.geographic:
            return cls(False, layout.site.origin, layout.site.bearing)
        stated = (node.lonlat or node.position for node in layout.nodes.values())
        first = next(filter(None, (*layout.anchors.values(), *stated)), None)
        return cls(True, (first[0], first[1]) if first else None)

    @property
    def on_earth(self) -> bool:
        return self.geographic or self.origin is not None

    def reaches(self, lonlat: Sequence[float]) -> bool:
        """Whether the plane can stand for the ground there. The far side would fold onto it."""
        if self.origin is None:
            return False
        (lon0, lat0), (lon, lat) = map(radians, self.origin), map(radians, lonlat[:2])
        nearness = sin(lat0) * sin(lat) + cos(lat0) * cos(lat) * cos(lon - lon0)
        return nearness >= cos(REACH / EARTH_RADIUS)

    def in_plane(self, point: Sequence[float]) -> bool:
        """Whether ranges can be solved at this point of the frame."""
        return not self.geographic or self.reaches(point)

    def to_metres(self, points: ArrayLike) -> Floats:
        return self._project(points) if self.geographic else np.array(points, float)

    def from_metres(self, metres: ArrayLike) -> Floats:
        return self._unproject(metres) if self.geographic else np.array(metres, float)

    def to_lonlat(self, points: ArrayLike) -> Floats:
        return np.array(points, float) if self.geographic else self._unproject(points)

    def from_lonlat(self, lonlat: ArrayLike) -> Floats:
        return np.array(lonlat, float) if self.geographic else self._project(lonlat)

    def joins(self, other: "Frame") -> bool:
        """Two local frames are taken to be the same unless both have an origin."""
        return (self.on_earth and other.on_earth) or not (self.geographic or other.geographic)

    def agrees(self, other: "Frame") -> bool:
        """Whether the same numbers mean the same place in both."""
        if self.geographic or other.geographic:
            return self.geographic == other.geographic
        return self == other or not (self.origin and other.origin)

    def convert(self, points: ArrayLike, to: "Frame") -> Floats:
        if not self.joins(to):
            raise ValueError("longitude and latitude cannot join a local frame with no origin")
        if self.agrees(to):
            return np.array(points, float)
        return to.from_lonlat(self.to_lonlat(points))

    def convert_covariance(self, covariance: Floats, to: "Frame") -> Floats:
        """Turn horizontal covariances, (n, 2, 2) in square metres, to the other frame's axes."""
        turn = _turn(self.bearing - to.bearing if self.on_earth and to.on_earth else 0.0)
        turned: Floats = turn @ covariance @ turn.T
        return turned

    def course(self, start: ArrayLike, target: ArrayLike) -> tuple[float, float]:
        """The horizontal distance in metres, geodesic if geographic, and the bearing from north."""
        (x0, y0), (x1, y1) = np.asarray(start)[:2], np.asarray(target)[:2]
        if self.geographic:
            from geographiclib.geodesic import Geodesic

            line = Geodesic.WGS84.Inverse(y0, x0, y1, x1)
            return float(line["s12"]), float(line["azi1"] % 360)
        heading = np.degrees(np.arctan2(x1 - x0, y1 - y0)) + self.bearing
        return float(np.hypot(x1 - x0, y1 - y0)), float(heading % 360)

    def _project(self, lonlat: ArrayLike) -> Floats:
        import pymap3d

        points = np.array(lonlat, float)
        lon, lat = self._origin()
        east, north, _ = pymap3d.geodetic2enu(points[..., 1], points[..., 0], 0, lat, lon, 0)
        points[..., :2] = np.stack([east, north], axis=-1) @ _turn(self.bearing)
        return points

    def _unproject(self, metres: ArrayLike) -> Floats:
        import pymap3d

        points = np.array(metres, float)
        lon0, lat0 = self._origin()
        known = np.isfinite(points[..., :2]).all(axis=-1)
        if known.any():
            east, north = (points[known][:, :2] @ _turn(self.bearing).T).T
            up = -(east**2 + north**2) / (2 * EARTH_RADIUS)  # the ground falls away from the plane
            lat, lon, _ = pymap3d.enu2geodetic(east, north, up, lat0, lon0, 0)
            points[known, :2] = np.stack([lon, lat], axis=-1)
        return points

    def _origin(self) -> tuple[float, float]:
        if self.origin is None:
            raise ValueError("longitude and latitude need the site's origin")
        return self.origin


def metres_per_degree(latitude: float) -> tuple[float, float]:
    """Eastward and northward, for drawing lengths on a geographic map."""
    from pymap3d import rcurve

    east, north = rcurve.parallel(latitude), rcurve.meridian(latitude)
    return float(np.radians(east)), float(np.radians(north))


def wrap(points: ArrayLike, centre: float) -> Floats:
    """The same places, with longitudes within 180 degrees of `centre`."""
    wrapped = np.array(points, float)
    wrapped[..., 0] -= 360 * np.floor((wrapped[..., 0] - centre + 180) / 360)
    return wrapped


def unbroken(points: ArrayLike) -> Floats:
    """The same places (n, 2 or 3), with no date line between their longitudes."""
    return wrap(points, central_longitude(np.asarray(points)[:, 0]))


def central_longitude(longitudes: ArrayLike) -> float:
    """The middle of the narrowest window that holds them all, as written if that is as narrow."""
    written = np.asarray(longitudes, float)
    around = np.unique(written % 360)
    gaps = np.diff(around, append=around[0] + 360)
    if np.ptp(written) <= 360 - gaps.max() + 1e-3:
        return float(written.min() + written.max()) / 2
    return float(around[gaps.argmax()] + gaps.max() / 2 + 360) % 360 - 180


def _turn(bearing: float) -> Floats:
    """Takes (x, y) in a frame with this bearing to (east, north)."""
    angle = radians(bearing)
    return np.array([[cos(angle), sin(angle)], [-sin(angle), cos(angle)]])
