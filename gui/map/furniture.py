"""What explains the map: the scale bar, the colour bar and the legend."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QWidget

from fieldfix.gui.map.labels import label_image
from fieldfix.gui.map.paint import MARKER, Marker, View, draw_lines, marker_image, pen
from fieldfix.gui.map.scene import unit_lengths
from fieldfix.gui.map.shading import OPACITY, Scale, palette, round_step
from fieldfix.gui.theme import colors, tint

Align = Qt.AlignmentFlag

# The text, the marker's shape, its colour's name in the theme, and whether it is hollow.
LEGEND = [
    ("anchor", "triangle", "ink", False),
    ("node", "circle", "ink", False),
    ("stated place", "square", "ink", False),
    ("stale", "circle", "muted", True),
    ("outlier link", "cross", "alarm", False),
    ("suspect", "diamond", "alarm", True),
    ("excluded", "bar", "muted", False),
    ("target", "target", "plan", False),
]


def draw_scale_bar(painter: QPainter, view: View, geographic: bool) -> None:
    """On a geographic map it holds east to west at the middle latitude, which it then names."""
    box = view.rect
    bottom, top = view.points(np.array([[0, box.bottom()], [0, box.top()]]))[:, 1]
    middle = np.clip((bottom + top) / 2, -85, 85)
    per_pixel = unit_lengths(middle, geographic)[0] / view.scale[0]
    metres = round_step(130 * per_pixel)
    text = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
    if geographic and top - bottom > 10:
        text += f" at {abs(middle):.0f}°{'NS'[int(middle < 0)]}"
    width = metres / per_pixel
    start = np.array([box.left() + 80 - width / 2, box.bottom() - 8])
    bar = start + np.array([[[0, -5], [0, 0], [width, 0], [width, -5]]])
    draw_lines(painter, bar, pen(view.colors.paper, 0.8, 4))
    draw_lines(painter, bar, pen(view.colors.ink, 1, 1.5))
    image, wide, high = label_image(text, view.colors.ink, view.colors.paper, view.ratio)
    painter.drawImage(round(start[0] + (width - wide) / 2), round(start[1] - high - 6), image)


def draw_notice(painter: QPainter, view: View, text: str, whole: bool) -> None:
    """A notice about the whole map veils it. Others stand at its top."""
    if not text:
        return
    flags = Align.AlignHCenter | (Align.AlignVCenter if whole else Align.AlignTop)
    flags |= Qt.TextFlag.TextWordWrap
    font = QApplication.font()
    if whole:
        painter.fillRect(view.rect, tint(view.colors.window, 0.72))
        font.setPointSizeF(font.pointSizeF() * 1.4)
    painter.setFont(font)
    box = painter.boundingRect(view.rect.adjusted(30, 10, -30, -10), flags, text)
    painter.setPen(pen(view.colors.line))
    painter.setBrush(tint(view.colors.paper, 0.92))
    painter.drawRoundedRect(box.adjusted(-10, -5, 10, 5), 4, 4)
    painter.setPen(QColor(view.colors.ink))
    painter.drawText(box, flags, text)


class ColorBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scale: Scale | None = None
        self.hide()

    def show_scale(self, scale: Scale | None) -> None:
        if scale != self.scale:
            self.scale = scale
            self.setVisible(scale is not None)
            if scale:
                widest = max(map(self.fontMetrics().horizontalAdvance, _ticks(scale).values()))
                self.setFixedWidth(38 + max(widest, 24) + self.fontMetrics().height())
            self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        if not (scale := self.scale):
            return
        bar, line = QRectF(4, 12, 14, self.height() - 56), self.fontMetrics().height()
        ramp = palette(scale.colormap)[::-1].copy()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors().paper))
            painter.setOpacity(OPACITY)
            painter.drawImage(bar, QImage(ramp.data, 1, 256, QImage.Format.Format_ARGB32))
            painter.setOpacity(1)
            painter.setPen(QColor(colors().muted))
            for share, text in _ticks(scale).items():
                y = bar.bottom() - share * bar.height()
                painter.drawLine(QPointF(bar.right(), y), QPointF(bar.right() + 3, y))
                painter.drawText(QRectF(24, y - line / 2, 200, line), Align.AlignVCenter, text)
            painter.translate(self.width() - line - 4, self.height())
            painter.rotate(-90)
            painter.setPen(QColor(colors().ink))
            title = self.fontMetrics().elidedText(
                scale.title, Qt.TextElideMode.ElideMiddle, self.height()
            )
            painter.drawText(QRectF(0, 0, self.height(), line), Align.AlignCenter, title)


def _ticks(scale: Scale) -> dict[float, str]:
    """Round values, by their share of the way up the bar."""
    span = scale.high - scale.low
    step = round_step(span / 3.5)
    values = step * np.arange(np.ceil(scale.low / step - 1e-6), scale.high / step + 1e-6)
    return {(value - scale.low) / span: f"{value:z.7g}" for value in values.tolist()}


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(MARKER)

    def paintEvent(self, _: QPaintEvent) -> None:
        theme, x = colors(), 8
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.paper))
            painter.setPen(QColor(theme.muted))
            for text, shape, color, hollow in LEGEND:
                width = MARKER + self.fontMetrics().horizontalAdvance(text) + 8
                if x + width > self.width():
                    break
                marker = Marker(shape, getattr(theme, color), hollow)
                painter.drawImage(x, 0, marker_image(marker, theme.paper, self.devicePixelRatioF()))
                painter.drawText(QRectF(x + MARKER + 1, 0, width, MARKER), Align.AlignVCenter, text)
                x += width
