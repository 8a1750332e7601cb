"""The start screen."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QShortcut
from PySide6.QtWidgets import QGridLayout, QLabel, QListWidget, QWidget

from fieldfix.gui.files import Files
from fieldfix.gui.opener import Target
from fieldfix.gui.recent import caption
from fieldfix.gui.widgets import Label, boxed, button, column, row

ICON = Path(__file__).with_name("fieldfix.svg")


class StartScreen(QWidget):
    chosen = Signal(object)  # a recent Target

    def __init__(self, files: Files) -> None:
        super().__init__()
        self._targets: list[Target] = []
        logo = QLabel()
        logo.setPixmap(QIcon(str(ICON)).pixmap(72))
        name = Label("fieldfix")
        font = name.font()
        font.setPointSizeF(font.pointSizeF() * 2.4)
        name.setFont(font)
        motto = Label(
            "Where each node is, what lies between them, and where they should be.", "muted"
        )
        self.demo = button("Run the demo", "", files.open_demo)
        self.connect_to = button("Connect…", "Ctrl+K", files.ask_address)
        self.open_file = button("Open a file…", "Ctrl+O", files.ask_file)
        self.open_folder = button("Open a log folder…", "Ctrl+Shift+O", files.ask_folder)
        choices = QGridLayout()
        choices.setSpacing(10)
        for line, (choice, text) in enumerate(
            [
                (self.demo, "Buoys drifting in a simulated harbour. No hardware is needed."),
                (self.connect_to, "Watch a gateway on this machine or another."),
                (self.open_file, "A site file, a log segment or a CSV. Or drop one here."),
                (self.open_folder, "Replay everything that a gateway has logged."),
            ]
        ):
            choice.setMinimumSize(170, 36)
            choices.addWidget(choice, line, 0)
            choices.addWidget(Label(text), line, 1)
        choices.setColumnStretch(1, 1)
        self.recent = QListWidget()
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent.setSpacing(2)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.setFixedHeight(9 * (self.fontMetrics().height() + 6))
        self.recent.clicked.connect(self._choose)
        QShortcut("Return", self.recent, self._choose, context=Qt.ShortcutContext.WidgetShortcut)
        self._history = boxed(column(Label("Recent", "muted"), self.recent, margin=0))
        heading = row(logo, column(None, name, motto, None), None)
        page = column(None, boxed(heading), choices, self._history, None)
        page.setSpacing(24)
        self.setLayout(row(None, page, None))

    def show_recent(self, targets: list[Target]) -> None:
        self._targets = targets
        self.recent.clear()
        self.recent.addItems(list(map(caption, targets)))
        self._history.setVisible(bool(targets))

    def _choose(self) -> None:
        if self.recent.currentRow() >= 0:
            self.chosen.emit(self._targets[self.recent.currentRow()])
