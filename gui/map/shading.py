"""Values as colours under the map: a field, its uncertainty or anomaly, or the coverage."""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QTransform

from fieldfix.gui.map.paint import Marker, View, blank_image, draw_markers
from fieldfix.gui.map.raster import Raster
from fieldfix.gui.map.scene import PICK_PIXELS
from fieldfix.gui.words import unit_name
from fieldfix.runtime.commands import Coverage
from fieldfix.runtime.updates import FieldMap
from fieldfix.solvers.arrays import Floats, Singles

ASPECTS = ("Value", "Uncertainty", "Anomaly")
OPACITY = 0.8  # lets nodes and links stand out, and a picture show through


class Sites(NamedTuple):
    grid: str
    points: Floats
    bounds: Floats  # the lower and upper corner
    raster: Raster | None  # None: stations


class Scale(NamedTuple):
    name: str
    unit: str
    colormap: str
    low: float
    high: float

    @property
    def title(self) -> str:
        return f"{self.name} ({unit_name(self.unit)})" if self.unit else self.name


class Shading:
    def __init__(self, sites: Sites, values: Singles, scale: Scale) -> None:
        self.sites, self.values, self.scale = sites, values, scale
        self._drawn: tuple[View, QImage] | None = None

    @classmethod
    def of_field(cls, sites: Sites, field: FieldMap, aspect: str, unit: str) -> "Shading":
        data = {"Value": field.values, "Uncertainty": field.std, "Anomaly": field.anomaly}[aspect]
        values = np.frombuffer(data, np.float32)
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
        name, colormap = field.quantity, "viridis"
        if aspect == "Uncertainty":
            name, colormap, low = f"{name}, standard error", "cividis", 0.0
        elif aspect == "Anomaly":
            name, colormap, high = f"{name} anomaly", "CET-D1", max(-low, high)
            low = -high
        return cls(sites, values, Scale(name, unit, colormap, *round_range(low, high)))

    @classmethod
    def of_coverage(cls, coverage: Coverage, corners: Floats) -> "Shading":
        errors = np.frombuffer(coverage.errors, np.float32)
        cell = (corners[1] - corners[0]) / coverage.shape[::-1]
        raster = Raster(np.arange(errors.size).reshape(coverage.shape), corners[0], np.diag(cell))
        known = errors[np.isfinite(errors)]
        high = float(np.quantile(known, 0.9)) if known.size else 1.0  # the worst are off any scale
        scale = Scale("expected position error", "m", "cividis", *round_range(0.0, high))
        return cls(Sites("", corners, corners, raster), errors, scale)

    def value_at(self, view: View, pixel: Floats) -> float | None:
        if self.sites.raster:
            site = self.sites.raster.site_at(view.points(pixel))
        else:
            distance = np.hypot(*(view.pixels(self.sites.points) - pixel).T)
            site = int(distance.argmin()) if distance.min() <= PICK_PIXELS else None
        return (
            None if site is None or not np.isfinite(self.values[site]) else float(self.values[site])
        )

    def draw(self, painter: QPainter, view: View) -> None:
        if not self._drawn or self._drawn[0] != view:
            sheet = blank_image(view.rect.right(), view.rect.bottom(), view.ratio)
            with QPainter(sheet) as inner:
                if self.sites.raster:
                    self._draw_cells(inner, view, self.sites.raster)
                else:
                    self._draw_stations(inner, view)
            self._drawn = view, sheet
        painter.setOpacity(OPACITY)
        painter.drawImage(QPointF(), self._drawn[1])

    @cached_property
    def _colors(self) -> NDArray[np.uint32]:
        """Each site's colour, and last the transparent one that index -1 finds."""
        share = (self.values - self.scale.low) / (self.scale.high - self.scale.low)
        levels = (np.nan_to_num(share).clip(0, 1) * 255).astype(np.uint8)
        colors = np.where(np.isfinite(self.values), palette(self.scale.colormap)[levels], 0)
        return np.append(colors, np.uint32(0))

    def _draw_cells(self, painter: QPainter, view: View, raster: Raster) -> None:
        rgba = self._colors[raster.sites]
        rows, columns = rgba.shape
        image = QImage(rgba.data, columns, rows, QImage.Format.Format_ARGB32_Premultiplied)
        painter.setTransform(QTransform(*raster.steps.ravel(), *raster.corner) * view.transform)
        painter.drawImage(QRectF(0, 0, columns, rows), image)
        # Smooth only where there is colour already, so that none runs over the coast.
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceAtop)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(QRectF(0, 0, columns, rows), image)

    def _draw_stations(self, painter: QPainter, view: View) -> None:
        pixels, colors = view.pixels(self.sites.points), self._colors[:-1]
        for color in np.unique(colors[colors > 0]).tolist():
            draw_markers(
                painter, view, pixels[colors == color], Marker("disc", QColor(color).name())
            )


@cache
def palette(colormap: str) -> NDArray[np.uint32]:
    """256 opaque colours, as 0xAARRGGBB."""
    rgb = pg.colormap.get(colormap).getLookupTable(nPts=256, alpha=False)
    return np.asarray(rgb @ [1 << 16, 1 << 8, 1] + (255 << 24), np.uint32)


def round_step(about: float) -> float:
    """The largest of 1, 2, 5, 10, 20... that is no more than `about`."""
    decade = 10.0 ** math.floor(math.log10(about))
    return max((k * decade for k in (2, 5) if k * decade <= about), default=decade)


def round_range(low: float, high: float) -> tuple[float, float]:
    """Round limits keep the colours steady from one map to the next."""
    step = round_step(max(high - low, abs(high) * 1e-4, 1e-12) / 5)
    first, last = math.floor(low / step), math.ceil(high / step)
    return first * step, max(last, first + 1) * step
