"""Small widgets. None of them reads its text as markup."""

from collections.abc import Callable
from typing import Literal, TypeVar

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from fieldfix.gui.session import Session
from fieldfix.gui.theme import colors, tint

Tone = Literal["ink", "muted", "accent", "good", "warning", "alarm"]
W = TypeVar("W", bound=QWidget)
Part = QWidget | QLayout | None  # None: space that stretches


class Label(QLabel):
    def __init__(self, text: str = "", tone: Tone = "ink", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self._tone = tone
        self.say(text)

    def say(self, text: str, tone: Tone | None = None) -> None:
        self.setText(text)
        self._tone = tone or self._tone
        self._recolor()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._recolor()
        super().changeEvent(event)

    def _recolor(self) -> None:
        palette, color = self.palette(), QColor(getattr(colors(), self._tone))
        if palette.color(QPalette.ColorRole.WindowText) != color:
            palette.setColor(QPalette.ColorRole.WindowText, color)
            self.setPalette(palette)


class Banner(QWidget):
    """A coloured strip with a message. It hides when there is none."""

    def __init__(self, *buttons: QPushButton) -> None:
        super().__init__()
        self.label = Label(wrap=True)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._tone: Tone = "accent"
        line = row(self.label, *buttons)
        line.setStretch(0, 1)
        line.setContentsMargins(14, 5, 6, 5)
        self.setLayout(line)
        self.hide()

    def say(self, text: str, tone: Tone = "accent") -> None:
        if (text, tone) != (self.label.text(), self._tone):
            self._tone = tone
            self.label.say(text)
            self.setVisible(bool(text))
            self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        color = getattr(colors(), self._tone)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), tint(color, 0.22))
            painter.fillRect(0, 0, 5, self.height(), QColor(color))


class Panel(QWidget):
    """Refreshes from the session while it is visible, no more often than anyone can read."""

    def __init__(self, session: Session, interval_ms: int = 300) -> None:
        super().__init__()
        self.session = session
        self._due = QTimer(self, singleShot=True, interval=interval_ms)
        self._due.timeout.connect(self.refresh)
        session.changed.connect(self._schedule)
        session.opened.connect(self.refresh)
        self._behind = False

    def refresh(self) -> None:
        raise NotImplementedError

    def showEvent(self, _: QShowEvent) -> None:
        self.refresh()

    def paintEvent(self, _: QPaintEvent) -> None:
        """A dock behind another's tab gets no show event when it comes to the front."""
        if self._behind:
            self._behind = False
            QTimer.singleShot(0, self, self.refresh)

    def _schedule(self) -> None:
        self._behind = self.visibleRegion().isEmpty()
        if not (self._behind or self._due.isActive()):
            self._due.start()


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    made = tipped(QPushButton(text), tip)
    made.clicked.connect(lambda: action())
    return made


def tipped(widget: W, tip: str) -> W:
    widget.setToolTip(tip)
    return widget


def number_box(
    low: float, high: float, decimals: int = 0, suffix: str = "", lowest: str = ""
) -> QDoubleSpinBox:
    """`lowest` is shown in place of the lowest value, where that means "not set"."""
    box = QDoubleSpinBox()
    box.setDecimals(decimals)
    box.setRange(low, high)
    box.setSuffix(suffix)
    box.setSpecialValueText(lowest)
    box.setMinimumWidth(80)
    return box


def set_choices(box: QComboBox, choices: list[str]) -> None:
    """Offer these, keeping the present choice if it is among them."""
    if choices != [box.itemText(index) for index in range(box.count())]:
        chosen = box.currentText()
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        box.setMaximumWidth(200)
        box.clear()
        box.addItems(choices)
        box.setCurrentText(chosen)


def row(*parts: Part) -> QBoxLayout:
    return _fill(QHBoxLayout(), parts, 0)


def column(*parts: Part, margin: int = 6) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts, margin)


def boxed(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def _fill(layout: QBoxLayout, parts: tuple[Part, ...], margin: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(6)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(part)
    return layout
