"""Axes that pan and zoom, with layers painted on them in pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter

from fieldfix.gui.map.paint import View
from fieldfix.gui.plots import Plot
from fieldfix.gui.theme import colors
from fieldfix.gui.words import axis_titles
from fieldfix.solvers.arrays import Floats

Layer = Callable[[QPainter, View], None]
CLICK_PIXELS = 4
MARGIN_PIXELS = 28


class Northing(pg.AxisItem):  # type: ignore[misc]
    """As latitude, it has no ticks beyond the poles."""

    geographic = False

    def tickValues(self, *span: float) -> list[tuple[float, list[float]]]:
        return [
            (spacing, [tick for tick in ticks if abs(tick) <= 90 or not self.geographic])
            for spacing, ticks in super().tickValues(*span)
        ]


class Canvas(Plot):
    """Signals give the pointer's place in pixels. A drag pans, unless `grabs` takes it."""

    clicked = Signal(object)
    double_clicked = Signal()
    hovered = Signal(object)  # None on leaving
    dragged = Signal(object)
    dropped = Signal()

    def __init__(self, layers: list[Layer], equal_axes: bool = True) -> None:
        super().__init__(left=Northing("left"))
        self.layers = layers
        self.grabs: Callable[[Floats], bool] = lambda _: False
        self._box = self.getViewBox()
        self._box.setAspectLocked(equal_axes)
        self._box.disableAutoRange()
        self._box.setRange(xRange=(-10, 10), yRange=(-10, 10))
        self._box.sigRangeChangedManually.connect(self._stop_following)
        self._box.sigResized.connect(self._refit)
        self._bounds: Floats | None = None
        self._following = True
        self._pressed: QPointF | None = None
        self._grabbed = False
        self.setViewportUpdateMode(pg.GraphicsView.ViewportUpdateMode.FullViewportUpdate)

    def view(self) -> View:
        rect = self.mapFromScene(self._box.sceneBoundingRect()).boundingRect().toRectF()
        (left, right), (bottom, top) = self._box.viewRange()
        scale = rect.width() / (right - left), rect.height() / (bottom - top)
        shift = rect.left() - left * scale[0], rect.top() - top * scale[1]
        return View(rect, scale, shift, self.devicePixelRatioF(), colors())

    def label_site(self, geographic: bool) -> None:
        self.getAxis("left").geographic = geographic
        self.label_axes(*axis_titles(geographic))

    def redraw(self) -> None:
        self.viewport().update()

    def set_aspect(self, ratio: float) -> None:
        """The length of a unit of x over that of a unit of y."""
        if abs(ratio / self._box.state["aspectLocked"] - 1) > 1e-3:
            self._box.setAspectLocked(True, ratio)
            self._refit()

    def follow(self, points: Floats, least: float | Floats) -> None:
        """Keep these points in view, until the user pans or zooms. `least` is the smallest span."""
        points = points[np.isfinite(points).all(axis=1)]
        if not len(points):
            return
        lower, upper = points.min(axis=0), points.max(axis=0)
        spare = (least - (upper - lower)).clip(0) / 2
        self._bounds = np.array([lower - spare, upper + spare])
        view = self.view()
        corners = view.pixels(self._bounds)
        filled = np.abs(corners[1] - corners[0]) / view.rect.size().toTuple()
        if not view.shows(corners).all() or filled.max() < 0.6:
            self._refit()

    def fit(self) -> None:
        self._following = True
        self._refit()

    def zoom(self, factor: float) -> None:
        self._stop_following()
        self._box.scaleBy((1 / factor, 1 / factor))

    def reveal(self, point: Floats) -> None:
        view = self.view()
        if np.isfinite(point).all() and not view.shows(view.pixels(point)):
            self._box.translateBy(tuple(point - np.mean(self._box.viewRange(), axis=1)))

    def _stop_following(self) -> None:
        self._following = False

    def _refit(self) -> None:
        if self._following and self._bounds is not None and not self._grabbed:
            size = np.array([self._box.width(), self._box.height()]).clip(4 * MARGIN_PIXELS)
            margin = np.ptp(self._bounds, axis=0) * MARGIN_PIXELS / (size - 2 * MARGIN_PIXELS)
            x, y = np.c_[self._bounds[0] - margin, self._bounds[1] + margin].tolist()
            self._box.setRange(xRange=x, yRange=y, padding=0)

    def drawForeground(self, painter: QPainter, _: QRectF) -> None:
        view = self.view()
        if view.rect.isEmpty():
            return
        for layer in self.layers:
            painter.save()
            painter.resetTransform()
            painter.setClipRect(view.rect.toRect())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            layer(painter, view)
            painter.restore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()
        if event.button() == Qt.MouseButton.LeftButton:
            self._pressed = event.position()
            self._grabbed = self.grabs(_pixel(event))
        if not self._grabbed:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grabbed:
            self.dragged.emit(_pixel(event))
        else:
            super().mouseMoveEvent(event)
        self.hovered.emit(_pixel(event))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if self._grabbed:
            self._grabbed = False
            self.dropped.emit()
            return
        super().mouseReleaseEvent(event)
        if pressed is not None and (event.position() - pressed).manhattanLength() <= CLICK_PIXELS:
            self.clicked.emit(_pixel(event))

    def mouseDoubleClickEvent(self, _: QMouseEvent) -> None:
        self.double_clicked.emit()

    def leaveEvent(self, event: QEvent) -> Any:
        self.hovered.emit(None)
        return super().leaveEvent(event)


def _pixel(event: QMouseEvent) -> Floats:
    return np.array([event.position().x(), event.position().y()])
