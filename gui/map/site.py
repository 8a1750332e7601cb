"""Draws what the site file and the plan say: the picture, zones, targets and moves."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QImage, QPainter, QTransform

from fieldfix.gui import words
from fieldfix.gui.map.labels import Label, Labels, Rank
from fieldfix.gui.map.paint import (
    Marker,
    View,
    draw_lines,
    draw_markers,
    pen,
    polygon,
)
from fieldfix.gui.map.scene import unit_lengths
from fieldfix.gui.theme import tint
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.layout import Background, Layout
from fieldfix.runtime.updates import Move, Snapshot
from fieldfix.solvers.arrays import Floats

BOLD_ARROWS = 50  # more are drawn as hairlines
LABELLED_ARROW = 30  # pixels; a shorter one has no room for its distance and bearing


class Picture:
    """A floor plan or chart."""

    def __init__(self, data: bytes) -> None:
        image = QImage.fromData(data)
        if image.isNull():
            raise ValueError("the site's picture cannot be read as PNG or JPEG")
        # Qt samples only four pixels, so thin walls would vanish without smaller copies.
        self._copies = [image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)]
        while (width := self._copies[-1].width()) > 512:
            smooth = Qt.TransformationMode.SmoothTransformation
            self._copies.append(self._copies[-1].scaledToWidth(width // 2, smooth))
        self.shape = QRectF(0, 0, 1, image.height() / image.width())

    def placing(self, background: Background, geographic: bool) -> QTransform:
        """From the picture, one unit wide with y down, to the site."""
        east, north = unit_lengths(background.corner[1], geographic)
        placed = QTransform.fromTranslate(*background.corner).scale(1, east / north)
        placed.rotate(background.rotation).scale(background.width, -background.width)
        placed.translate(background.flip, -self.shape.height())
        return placed.scale(-1 if background.flip else 1, 1)

    def corners(self, background: Background, geographic: bool) -> Floats:
        box = self.placing(background, geographic).mapRect(self.shape)
        return np.array([[box.left(), box.top()], [box.right(), box.bottom()]])

    def draw(self, painter: QPainter, view: View, background: Background, geographic: bool) -> None:
        wanted = background.width * view.scale[0] * view.ratio
        enough = [copy for copy in self._copies if copy.width() >= wanted]
        painter.setTransform(self.placing(background, geographic) * view.transform)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setOpacity(0.55)
        painter.drawImage(self.shape, enough[-1] if enough else self._copies[0])


def draw_zone(
    painter: QPainter, view: View, labels: Labels, name: str, pixels: Floats, keep_out: bool
) -> None:
    color = view.colors.warning if keep_out else view.colors.ink
    hatched = QBrush(tint(color, 0.6), Qt.BrushStyle.BDiagPattern)
    painter.setBrush(hatched if keep_out else tint(color, 0.06))
    painter.setPen(pen(color, 0.8, 1.2, dashed=not keep_out))
    painter.drawPolygon(polygon(pixels))
    x, y = pixels.mean(axis=0)
    labels.add(Label(Rank.NOTE, x, y, name, color, beside=False))


def pending_moves(layout: Layout, snapshot: Snapshot) -> list[Move]:
    """The accepted plan's moves whose nodes have not arrived."""
    moves = []
    for name, target in layout.targets.items():
        node = snapshot.nodes.get(name)
        if not node or not node.position:
            moves.append(Move(name, None, target, None, None))
        elif node.to_target is not None:
            start = node.position[0], node.position[1]
            moves.append(Move(name, start, target, *Frame.of(layout).course(start, target)))
    return moves


def draw_moves(
    painter: QPainter, view: View, labels: Labels, moves: list[Move], pixels: Floats, dashed: bool
) -> None:
    """An arrow for each move, between `pixels` (move, 2, 2). Nodes to add or retire say so."""
    color, (start, target) = view.colors.plan, pixels.transpose(1, 0, 2)
    length = np.hypot(*(target - start).T)
    along = (target - start) / np.where(length > 12, length, np.nan)[:, None]
    across, tip = along[:, ::-1] * (1, -1), target - 6 * along
    left, right = tip - 9 * along + 4 * across, tip - 9 * along - 4 * across
    for lines, dashes in [([start, tip], dashed), ([left, tip, right], False)]:
        strokes = np.stack(lines, axis=1)[length > 12]
        if len(strokes) > BOLD_ARROWS:
            draw_lines(painter, strokes, pen(color, dashed=dashes))
            continue
        for line in strokes[:, None]:  # a wide path that crosses itself is slow to fill
            draw_lines(painter, line, pen(view.colors.paper, 0.6, 3.5))
            draw_lines(painter, line, pen(color, 1, 1.8, dashes))
    draw_markers(painter, view, target, Marker("target", color))
    labels.avoid(target)
    for move, ends, long in zip(moves, pixels, length > LABELLED_ARROW, strict=True):
        if move.node is None or move.target is None:
            x, y = ends[0 if move.node else 1]
            labels.add(Label(Rank.ANCHOR, x, y, "retire" if move.node else "add", color))
        elif long:
            x, y = ends.mean(axis=0)
            text = f"{words.length(move.distance, rough=True)} {words.bearing(move.bearing)}"
            labels.add(Label(Rank.NOTE, x, y, text, color))
