"""The heights of a 3D site, seen from the side."""

from collections.abc import Container

import numpy as np
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from fieldfix.gui.map.canvas import Canvas, Layer
from fieldfix.gui.map.furniture import draw_notice
from fieldfix.gui.map.network import Network
from fieldfix.gui.map.paint import View
from fieldfix.gui.map.scene import TRIANGLE, Scene
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import column
from fieldfix.gui.words import axis_titles, count
from fieldfix.solvers.arrays import Floats


class SideView(QWidget):
    """Looks across the site's longer axis, and stretches heights to fill its room."""

    def __init__(self, session: Session, shown: Container[str]) -> None:
        super().__init__()
        self._session, self._shown = session, shown
        self.network = Network(shown, axes=(0, 2))
        layers: list[Layer] = [self.network.draw, self.network.labels.draw, self._draw_notice]
        self.canvas = Canvas(layers, equal_axes=False)
        self.canvas.clicked.connect(self._click)
        session.selected.connect(self._show_selection)
        self.setLayout(column(self.canvas, margin=0))
        self.setMinimumWidth(160)
        self.hide()

    def show_scene(self, scene: Scene) -> None:
        wanted = self._session.setup.dim == 3 and "Side view" in self._shown
        self.setVisible(wanted)
        if not wanted:
            return
        anchors = scene.points[scene.shapes == TRIANGLE, :2]
        along = int(np.ptp(anchors, axis=0).argmax()) if len(anchors) else 0
        self.network.scene, self.network.axes = scene, (along, 2)
        self.canvas.label_axes(axis_titles(scene.geographic)[along], "z (m)")
        self.canvas.follow(self.network.points, least=np.array([1e-5, 1.0]))
        self.canvas.redraw()

    def _click(self, pixel: Floats) -> None:
        self._session.select(self.network.pick(self.canvas.view(), pixel))

    def _show_selection(self) -> None:
        self.network.selection = self._session.selection
        self.canvas.redraw()

    def _draw_notice(self, painter: QPainter, view: View) -> None:
        if self._session.stale:
            draw_notice(painter, view, "NOT LIVE", True)
        elif unknown := int(np.isnan(self.network.points[:, 1]).sum()):
            draw_notice(painter, view, f"Height unknown: {count(unknown, 'node')}", False)
