"""Drawing many small things quickly: lines as one path, markers as cached images."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPolygonF, QTransform

from fieldfix.gui.theme import Colors, tint
from fieldfix.solvers.arrays import Flags, Floats

MARKER = 26  # the side of a marker's image, in pixels

# Outlines, in pixels from the centre with y down. Other shapes are circles.
SHAPES = {
    "triangle": [(0, -7.5), (7, 5), (-7, 5)],
    "square": [(-4.5, -4.5), (4.5, -4.5), (4.5, 4.5), (-4.5, 4.5)],
    "diamond": [(0, -11), (11, 0), (0, 11), (-11, 0)],
    "target": [(0, -7), (2, -2), (7, 0), (2, 2), (0, 7), (-2, 2), (-7, 0), (-2, -2)],
    "cross": [
        *[(0, -2), (3.5, -5.5), (5.5, -3.5), (2, 0), (5.5, 3.5), (3.5, 5.5)],
        *[(0, 2), (-3.5, 5.5), (-5.5, 3.5), (-2, 0), (-5.5, -3.5), (-3.5, -5.5)],
    ],
    "bar": [(-5.5, -2), (5.5, -2), (5.5, 2), (-5.5, 2)],
}
RADII = {"dot": 3.0, "circle": 5.0, "disc": 10.0, "ring": 11.5}


class Marker(NamedTuple):
    shape: str
    color: str
    hollow: bool = False
    opacity: float = 1.0


@dataclass(frozen=True)
class View:
    """How site coordinates fall on the screen at this moment."""

    rect: QRectF
    scale: tuple[float, float]
    shift: tuple[float, float]
    ratio: float  # device pixels to a pixel
    colors: Colors

    @property
    def transform(self) -> QTransform:
        return QTransform(self.scale[0], 0, 0, self.scale[1], *self.shift)

    def pixels(self, points: Floats) -> Floats:
        return points * self.scale + self.shift

    def points(self, pixels: Floats) -> Floats:
        return (pixels - self.shift) / self.scale

    def shows(self, pixels: Floats) -> Flags:
        x, y, box = pixels[..., 0], pixels[..., 1], self.rect
        return (x >= box.left()) & (x <= box.right()) & (y >= box.top()) & (y <= box.bottom())


def pen(color: str, opacity: float = 1.0, width: float = 0.0, dashed: bool = False) -> QPen:
    """Width 0 is a hairline, which Qt draws many times faster than any wider line."""
    made = QPen(tint(color, opacity), width)
    if dashed:
        made.setDashPattern([4, 3])
    return made


def draw_lines(painter: QPainter, lines: Floats, line_pen: QPen) -> None:
    """Draw polylines, given as pixels (line, point, 2). NaN leaves a gap."""
    if not lines.size:
        return
    finite = np.isfinite(lines[..., 0] + lines[..., 1])
    joined = np.zeros(finite.shape, np.int32)
    joined[:, :-1] = finite[:, :-1] & finite[:, 1:]
    x, y = np.nan_to_num(lines).clip(-1e6, 1e6).reshape(-1, 2).T
    painter.strokePath(pg.arrayToQPath(x, y, joined.ravel(), finiteCheck=False), line_pen)


def polygon(pixels: Floats) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in pixels.tolist()])


def draw_markers(painter: QPainter, view: View, pixels: Floats, marker: Marker) -> None:
    image = marker_image(marker, view.colors.paper, view.ratio)
    for x, y in (pixels[view.shows(pixels)] - MARKER / 2).round().astype(int).tolist():
        painter.drawImage(x, y, image)


@lru_cache(maxsize=512)
def marker_image(marker: Marker, paper: str, ratio: float) -> QImage:
    image = blank_image(MARKER, MARKER, ratio)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(MARKER / 2, MARKER / 2)
        painter.setOpacity(marker.opacity)
        if marker.hollow:
            strokes = [pen(paper, 0.8, 3.0), pen(marker.color, 1.0, 1.8)]
        else:
            strokes = [pen(paper, 1.0, 1.2)]
            painter.setBrush(QColor(marker.color))
        for stroke in strokes:
            painter.setPen(stroke)
            if marker.shape in SHAPES:
                painter.drawPolygon(polygon(np.array(SHAPES[marker.shape], float)))
            else:
                painter.drawEllipse(QPointF(), RADII[marker.shape], RADII[marker.shape])
    return image


def blank_image(width: float, height: float, ratio: float) -> QImage:
    size = round(width * ratio), round(height * ratio)
    image = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(ratio)
    image.fill(0)
    return image
