"""Text on the map. Layers ask for labels; as many as fit are drawn, the most important first."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter
from PySide6.QtWidgets import QApplication

from fieldfix.gui.map.paint import View, blank_image
from fieldfix.gui.theme import tint
from fieldfix.solvers.arrays import Flags, Floats

MAX_WIDTH = 200  # pixels; longer text is shortened
MAX_LABELS = 250
CELL = 3  # pixels; room is booked in squares of this side
MARGIN = 8  # cells around the view, so that booking never runs off the table


class Rank(IntEnum):
    CHOSEN = 0  # drawn even where there is no room
    ANCHOR = 1
    NODE = 2
    NOTE = 3


class Label(NamedTuple):
    rank: Rank
    x: float
    y: float
    text: str
    color: str
    beside: bool = True  # False: on the point, or above or below it


class Labels:
    def __init__(self) -> None:
        self._wanted: list[Label] = []
        self._markers: list[Floats] = []

    def add(self, label: Label) -> None:
        self._wanted.append(label)

    def avoid(self, pixels: Floats) -> None:
        self._markers.append(pixels)

    def draw(self, painter: QPainter, view: View) -> None:
        """Draw what has been asked for since the last call."""
        wanted, self._wanted = self._wanted, []
        taken, box = self._book_markers(view), view.rect.toRect()
        inside = [label for label in wanted if view.rect.contains(label.x, label.y)]
        left, top, right, bottom = box.left(), box.top(), box.right(), box.bottom()
        for label in sorted(inside, key=lambda label: label.rank)[:MAX_LABELS]:
            image, width, height = label_image(
                label.text, label.color, view.colors.paper, view.ratio
            )
            corners = [
                (x, y)
                for x, y in _corners(label, width, height)
                if left <= x <= right - width and top <= y <= bottom - height
            ]
            for x, y in corners:
                rows = slice(y // CELL + MARGIN, (y + height) // CELL + MARGIN)
                cells = taken[rows, x // CELL + MARGIN : (x + width) // CELL + MARGIN + 1]
                if label.rank == Rank.CHOSEN or not np.count_nonzero(cells):
                    cells[:] = True
                    painter.drawImage(x, y, image)
                    break

    def _book_markers(self, view: View) -> Flags:
        size = np.array([view.rect.bottom(), view.rect.right()], int) // CELL + 2 * MARGIN
        taken = np.zeros(size, bool)
        while self._markers:
            pixels = self._markers.pop()
            column, row = pixels[view.shows(pixels)].T.astype(int) // CELL + MARGIN
            around = np.arange(-1, 2)
            taken[row[:, None, None] + around[:, None], column[:, None, None] + around] = True
        return taken


def _corners(label: Label, width: int, height: int) -> list[tuple[int, int]]:
    """Where its top left corner may go, best first."""
    x, y = round(label.x), round(label.y)
    if label.beside:
        return [(left, top) for top in (y - height - 1, y + 1) for left in (x + 8, x - 9 - width)]
    return [(x - width // 2, top) for top in (y - height // 2, y + 8, y - height - 8)]


@lru_cache(maxsize=1024)
def label_image(text: str, ink: str, paper: str, ratio: float) -> tuple[QImage, int, int]:
    """The image, and its width and height in pixels."""
    font = QApplication.font()
    font.setPointSizeF(font.pointSizeF() * 0.88)
    metrics = QFontMetricsF(font)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, MAX_WIDTH)
    width, height = round(metrics.horizontalAdvance(text)) + 6, round(metrics.height())
    image, box = blank_image(width, height, ratio), QRectF(0, 0, width, height)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(tint(paper, 0.72))
        painter.drawRoundedRect(box, 3, 3)
        painter.setFont(font)
        painter.setPen(QColor(ink))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
    return image, width, height
