"""Editing with the mouse: clicking out points, and dragging anchors."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QPainter

from fieldfix.gui.map.canvas import Canvas
from fieldfix.gui.map.labels import Label, Labels, Rank
from fieldfix.gui.map.paint import Marker, View, draw_lines, draw_markers, pen
from fieldfix.gui.map.scene import PICK_PIXELS
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Banner, button
from fieldfix.gui.words import place
from fieldfix.runtime.commands import Edit
from fieldfix.runtime.layout import Point
from fieldfix.solvers.arrays import Floats


class Sketch(Banner):
    """Asks for points to be clicked on the map."""

    def __init__(self, canvas: Canvas) -> None:
        done = button("Done", "Finish the outline (Enter)", lambda: self.finish())
        super().__init__(done, button("Cancel", "Leave it as it was (Esc)", lambda: self.cancel()))
        self._canvas, self._done = canvas, done
        self._then: Callable[[Floats], object] | None = None
        self._points: list[Floats] = []
        self._wanted: int | None = None
        self._pointer: Floats | None = None
        canvas.hovered.connect(self._follow)
        canvas.double_clicked.connect(self.finish)

    @property
    def active(self) -> bool:
        return self._then is not None

    def ask(self, prompt: str, points: int | None, then: Callable[[Floats], object]) -> None:
        """With `points` None, an outline of three or more."""
        self._then, self._wanted, self._points = then, points, []
        self._done.setVisible(points is None)
        self.say(prompt)
        self._canvas.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self._canvas.setFocus()

    def add(self, pixel: Floats) -> None:
        self._points.append(self._canvas.view().points(pixel))
        self._canvas.redraw()
        if self._wanted:
            self.finish()

    def take_back(self) -> None:
        del self._points[-1:]
        self._canvas.redraw()

    def finish(self) -> None:
        then, points = self._then, np.array(self._points)
        if then and len(points) >= (self._wanted or 3):
            self.cancel()
            then(points)

    def cancel(self) -> None:
        self._then, self._points = None, []
        self.say("")
        self._canvas.viewport().unsetCursor()
        self._canvas.redraw()

    def draw(self, painter: QPainter, view: View) -> None:
        if self._points:
            pixels = view.pixels(np.array(self._points))
            path = pixels if self._pointer is None else np.vstack([pixels, self._pointer])
            draw_lines(painter, path[None], pen(view.colors.accent, 1, 2))
            draw_markers(painter, view, pixels, Marker("circle", view.colors.accent))

    def _follow(self, pixel: Floats | None) -> None:
        self._pointer = pixel
        if self._points:
            self._canvas.redraw()


class AnchorDrag(QObject):
    """Moves an anchor with the mouse. It is off by default, so that a pan cannot move one."""

    moved = Signal()

    def __init__(
        self, canvas: Canvas, session: Session, labels: Labels, to_map: Callable[[Floats], Floats]
    ) -> None:
        super().__init__(canvas)
        self.enabled = False
        self._canvas, self._session, self._to_map = canvas, session, to_map
        self._labels = labels
        self._name: str | None = None
        self._point: Point | None = None  # None until it has moved
        self._start = np.zeros(2)
        canvas.grabs = self._grab
        canvas.dragged.connect(self._drag)
        canvas.dropped.connect(self._drop)

    @property
    def anchors(self) -> dict[str, Point]:
        """The site's anchors, as they would be if the drag ended here."""
        dragged = {self._name: self._point} if self._name and self._point else {}
        return self._session.layout.anchors | dragged

    def draw(self, painter: QPainter, view: View) -> None:
        if self._point:
            pixels = view.pixels(self._to_map(np.array([self._point[:2]])))
            draw_markers(painter, view, pixels, Marker("triangle", view.colors.accent))
            text = place(self._point, self._session.setup.geographic)
            self._labels.add(
                Label(Rank.CHOSEN, pixels[0, 0], pixels[0, 1], text, view.colors.accent)
            )

    def cancel(self) -> None:
        self._name = self._point = None
        self.moved.emit()

    def _grab(self, pixel: Floats) -> bool:
        anchors = self._session.layout.anchors
        if not (self.enabled and anchors) or self._session.read_only:
            return False
        points = self._to_map(np.array([point[:2] for point in anchors.values()]))
        distance = np.hypot(*(self._canvas.view().pixels(points) - pixel).T)
        near = distance.min() <= PICK_PIXELS
        self._name, self._start = list(anchors)[distance.argmin()] if near else None, pixel
        return bool(near)

    def _drag(self, pixel: Floats) -> None:
        if self._name and (old := self._session.layout.anchors.get(self._name)):
            moved = np.add(old[:2], (pixel - self._start) / self._canvas.view().scale)
            self._point = (*rounded(moved, self._session.setup.geographic), *old[2:])
            self.moved.emit()

    def _drop(self) -> None:
        if self._name and self._point:
            self._session.send(Edit({"anchors": {self._name: self._point}}))
        self.cancel()


def rounded(points: Floats, geographic: bool) -> list[float]:
    """To about a millimetre, for the site file."""
    return list(np.round(points, 8 if geographic else 3).tolist())
