"""Areas named on the command line, as masks over a field's sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fieldfix.drivers.files.geojson import read_polygons
from fieldfix.runtime.frames import Frame, unbroken
from fieldfix.runtime.layout import Layout
from fieldfix.solvers.arrays import Flags, Floats

CELLS = 3_600  # in a grid that is made to cover an area


@dataclass(frozen=True)
class Region:
    shape: Any  # shapely's
    frame: Frame

    @classmethod
    def polygon(cls, corners: Any, frame: Frame) -> "Region":
        import shapely

        points = np.array(corners, float)
        if frame.geographic:
            points = unbroken(points)
        return cls(shapely.Polygon(points), frame)

    @classmethod
    def box(cls, bounds: Sequence[float], frame: Frame) -> "Region":
        import shapely

        west, south, east, north = bounds
        east += 360 * (frame.geographic and east < west)
        return cls(shapely.box(west, south, east, north), frame)

    @classmethod
    def named(cls, text: str, layout: Layout, frame: Frame) -> "Region":
        """A zone of the site, FILE.geojson or FILE.geojson#NAME.

        GeoJSON is in longitude and latitude, unless `frame` is not tied to the Earth.
        """
        if text in layout.zones:
            return cls.polygon(layout.zones[text].polygon, Frame.of(layout))
        path, name = region_file(text)
        if not path.is_file():
            zones = ", ".join(layout.zones) or "none"
            raise ValueError(f"{text} is neither a GeoJSON file nor a zone of the site ({zones})")
        shape = read_polygons(path, name)
        if frame.on_earth and np.abs(shape.bounds[1::2]).max() > 90:
            raise ValueError(f"{path}: its coordinates are not longitude and latitude")
        return cls(shape, Frame(True) if frame.on_earth else frame)

    def holds(self, points: Floats, frame: Frame) -> Flags:
        import shapely

        x, y = frame.convert(points, self.frame).T
        shapely.prepare(self.shape)
        turns = (-360, 0, 360) if self.frame.geographic else (0,)
        inside: Flags = np.any([shapely.intersects_xy(self.shape, x + t, y) for t in turns], axis=0)
        return inside

    def grid(self, frame: Frame) -> Floats:
        """About CELLS sites in rows and columns that fill the region, in `frame`."""
        import shapely

        shape = self.shape
        if frame.geographic != self.frame.geographic or not frame.geographic:
            shape = shapely.transform(shape, lambda points: self.frame.convert(points, frame))
        if not shape.area:
            raise ValueError("the area to cover is empty")
        lower, upper = np.reshape(shape.bounds, (2, 2))
        counts = np.clip((upper - lower) / np.sqrt(shape.area / CELLS), 2, 1000).astype(int)
        axes = map(np.linspace, lower, upper, counts)
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        return np.asarray(points[shapely.intersects_xy(shape, points)])


def region_file(text: str) -> tuple[Path, str | None]:
    path, mark, name = text.rpartition("#")
    return (Path(path), name) if mark and not Path(text).exists() else (Path(text), None)
