"""A pyqtgraph plot that follows the theme and takes its labels as plain text."""

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QSize
from PySide6.QtWidgets import QFrame

from fieldfix.gui.theme import colors
from fieldfix.gui.words import as_markup


class Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, **axes: pg.AxisItem) -> None:
        self._ready = False
        super().__init__(enableMenu=False, axisItems=axes)
        self._labels = ("", "")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.hideButtons()
        self.getPlotItem().layout.setContentsMargins(4, 6, 6, 2)
        for side in ("bottom", "left"):
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=1, maxTextLevel=1, tickLength=-4)
        self._ready = True
        self._restyle()

    def sizeHint(self) -> QSize:
        return QSize(480, 320)

    def label_axes(self, x: str, y: str) -> None:
        if (x, y) != self._labels:
            self._labels = x, y
            self.setLabel("bottom", x and as_markup(x))
            self.setLabel("left", y and as_markup(y))
            self.getAxis("bottom").setHeight(2 * self.fontMetrics().height() + 4)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._ready:
            self._restyle()
        super().changeEvent(event)

    def _restyle(self) -> None:
        self.setBackground(colors().paper)
        for side in ("bottom", "left"):
            self.getAxis(side).setPen(colors().line)
            self.getAxis(side).setTextPen(colors().muted)
