"""A replay's controls, and its timeline with outliers and events marked."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QSizePolicy, QWidget

from fieldfix.gui import words
from fieldfix.gui.map.paint import MARKER, Marker, draw_lines, marker_image, pen
from fieldfix.gui.session import Latest, Session
from fieldfix.gui.theme import colors, tint
from fieldfix.gui.widgets import Label, Panel, button, column, row, tipped
from fieldfix.runtime.commands import Pause, Play, Seek, Step
from fieldfix.runtime.updates import Event, Playback

SPEEDS = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0)
EDGE = 4  # pixels at each end of the track
# Each level's shape, and its colour's name in the theme.
MARKS = {"info": ("dot", "muted"), "warning": ("square", "warning"), "alarm": ("triangle", "alarm")}


class Track(QWidget):
    """Bars count the flagged readings; markers above them are events."""

    sought = Signal(float)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.held: float | None = None  # where the user has put the playhead, until it gets there
        self.setFixedHeight(38)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMouseTracking(True)
        self.setAccessibleName("Timeline")

    @property
    def _span(self) -> tuple[float, float]:
        playback = self._session.playback
        return (playback.start, max(playback.end, playback.start + 1e-6)) if playback else (0, 1)

    def x_of(self, time: float) -> float:
        start, end = self._span
        return EDGE + (time - start) / (end - start) * (self.width() - 2 * EDGE)

    def time_at(self, x: float) -> float:
        return float(np.interp(x, (EDGE, self.width() - EDGE), self._span))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x, snapshot = event.position().x(), self._session.snapshot
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.held = self.time_at(x)
            self.sought.emit(self.held)
            self.update()
        near = [each.text for at, each in self._events().items() if abs(at - x) < 5]
        self.setToolTip(words.as_markup("\n".join([words.clock(self.time_at(x), snapshot), *near])))

    def paintEvent(self, _: QPaintEvent) -> None:
        playback, marks, theme = self._session.playback, self._session.marks, colors()
        if not playback:
            return
        box = QRectF(EDGE, 1, self.width() - 2 * EDGE, self.height() - 2)
        head = self.x_of(playback.time if self.held is None else self.held)
        with QPainter(self) as painter:
            painter.fillRect(box, QColor(theme.paper))
            painter.fillRect(
                QRectF(box.topLeft(), QPointF(head, box.bottom())), tint(theme.accent, 0.15)
            )
            if marks:
                unread = QRectF(QPointF(self.x_of(marks.scanned), box.top()), box.bottomRight())
                painter.fillRect(unread, tint(theme.line, 0.5))
                self._draw_outliers(painter, box, marks.outliers)
            painter.setPen(pen(theme.line))
            painter.drawRect(box)
            for x, event in self._events().items():
                shape, color = MARKS[event.level]
                marker = Marker(shape, getattr(theme, color))
                image = marker_image(marker, theme.paper, self.devicePixelRatioF())
                painter.drawImage(x - MARKER // 2, 10 - MARKER // 2, image)
            painter.fillRect(QRectF(head - 1.5, 0, 3, self.height()), QColor(theme.accent))

    def _draw_outliers(self, painter: QPainter, box: QRectF, counts: list[int]) -> None:
        if not any(counts):
            return
        found = np.flatnonzero(counts)
        x = box.left() + (found + 0.5) * box.width() / len(counts)
        top = box.bottom() - 3 - 15 * np.take(counts, found) / max(counts)
        bars = np.stack([np.c_[x, top], np.c_[x, np.full(len(x), box.bottom())]], axis=1)
        bar_pen = pen(colors().alarm, 0.8, max(1.0, box.width() / len(counts)))
        bar_pen.setCapStyle(Qt.PenCapStyle.FlatCap)
        draw_lines(painter, bars, bar_pen)

    def _events(self) -> dict[int, Event]:
        """By pixel. Of those too close to tell apart, the gravest stands for all."""
        events = self._session.marks.events if self._session.marks else []
        ranked = sorted(events, key=lambda event: list(MARKS).index(event.level))
        apart = {self.x_of(event.time) // 10: event for event in ranked}
        return {round(self.x_of(event.time)): event for event in apart.values()}


class Timeline(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, interval_ms=100)
        self._seeks = Latest(session)
        self.track = Track(session)
        self.track.sought.connect(self.seek)
        self.back = button("Back", "One step back (,)", lambda: self.step(back=True))
        self.play = button("Play", "Play or pause (Space)", self.toggle)
        self.forward = button("Step", "One step on (.)", self.step)
        self.speed = tipped(QComboBox(), "Speed ([ and ])")
        self.speed.addItems([f"{speed:g}×" for speed in SPEEDS])
        self.speed.setCurrentIndex(SPEEDS.index(1.0))
        self.speed.currentIndexChanged.connect(self._change_speed)
        self.time = Label()
        self.time.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.time.setMinimumWidth(self.fontMetrics().horizontalAdvance("2000-00-00 00:00:00"))
        for each in (self.back, self.play, self.forward):
            each.setFixedWidth(self.fontMetrics().horizontalAdvance("Pause") + 16)
        key = column(Label("events", "warning"), Label("outliers", "alarm"), margin=0)
        key.setSpacing(0)
        line = row(self.back, self.play, self.forward, self.speed, key, self.track, self.time)
        line.setContentsMargins(6, 0, 6, 0)
        self.setLayout(line)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def refresh(self) -> None:
        if playback := self.session.playback:
            self.play.setText("Pause" if playback.playing else "Play")
            self.time.say(self._position(playback))
            self.track.update()

    def toggle(self) -> None:
        if not (playback := self.session.playback):
            return
        self.session.send(Pause() if playback.playing else Play(SPEEDS[self.speed.currentIndex()]))

    def step(self, back: bool = False) -> None:
        self._seeks.send(Step(back), self._arrive)

    def seek(self, time: float) -> None:
        self._seeks.send(Seek(time), self._arrive)

    def skip(self, share: float) -> None:
        """Seek on or back by a share of the whole."""
        if playback := self.session.playback:
            time = playback.time + share * (playback.end - playback.start)
            self.seek(min(max(time, playback.start), playback.end))

    def shift_speed(self, steps: int) -> None:
        self.speed.setCurrentIndex(min(max(self.speed.currentIndex() + steps, 0), len(SPEEDS) - 1))

    def _arrive(self, answer: object) -> None:
        if isinstance(answer, str):
            self.session.failed.emit(answer)
        if not self._seeks.busy:
            self.track.held = None

    def _change_speed(self, index: int) -> None:
        if self.session.playback and self.session.playback.playing:
            self.session.send(Play(SPEEDS[index]))

    def _position(self, playback: Playback) -> str:
        done, whole = playback.time - playback.start, playback.end - playback.start
        elapsed = f"{words.stopwatch(done)} of {words.stopwatch(whole)}"
        return f"{words.clock(playback.time, self.session.snapshot)}\n{elapsed}"
