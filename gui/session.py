"""The latest that a gateway or replay has said, and the way to send it commands."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from fieldfix.gui.connection import Connection, News, Offline, Online, Replied
from fieldfix.gui.subjects import Subject
from fieldfix.gui.tasks import Tasks
from fieldfix.runtime.commands import Command, Edit
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.link.client import Reply
from fieldfix.runtime.updates import (
    Events,
    FieldMap,
    Grid,
    Marks,
    Planning,
    Playback,
    Setup,
    Snapshot,
    Trails,
)

SILENCE_SECONDS = 10.0  # a live gateway sends snapshots far more often

NO_SETUP = Setup(Layout(), {}, False, 2, True, False, [])
NO_SNAPSHOT = Snapshot(time=0.0, utc=None, nodes={}, links=[], fields={})


class Session(QObject):
    """Updates replace these attributes and are never altered, so `is` tells what has changed."""

    changed = Signal()
    selected = Signal()
    opened = Signal()  # another site, or none
    connected = Signal()
    failed = Signal(str)
    told = Signal(str)  # of something done

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.tasks = Tasks(self)
        self.tasks.failed.connect(self.failed)
        self._connection: Connection | None = None
        self._reset("")
        # The short wait gathers updates that were sent together, and lets the last ones be drawn.
        self._news_due = QTimer(self, singleShot=True, interval=3)
        self._news_due.timeout.connect(self._take_news)
        self._watchdog = QTimer(self)
        self._watchdog.timeout.connect(self._check_silence)
        self._watchdog.start(1000)

    def _reset(self, url: str) -> None:
        self.url = url
        self.link: Online | Offline | None = None
        self.heard = monotonic()
        self.selection: Subject | None = None
        self.setup, self.snapshot = NO_SETUP, NO_SNAPSHOT
        self.events, self.trails, self.planning = Events([]), Trails([], b""), Planning()
        self.grids: dict[str, Grid] = {}
        self.maps: dict[str, FieldMap] = {}
        self.playback: Playback | None = None
        self.marks: Marks | None = None

    @property
    def layout(self) -> Layout:
        return self.setup.layout

    @property
    def online(self) -> bool:
        return isinstance(self.link, Online)

    @property
    def stale(self) -> bool:
        """What is shown is no longer what is so."""
        silent = not self.playback and monotonic() - self.heard > SILENCE_SECONDS
        return self.snapshot is not NO_SNAPSHOT and (silent or not self.online)

    @property
    def read_only(self) -> str:
        """Why the site cannot be changed from here, if it cannot."""
        if not isinstance(self.link, Online):
            return "There is no connection."
        if self.playback:
            return "A replay cannot be changed."
        return "" if self.link.role == "operator" else "Changes need the operator's token."

    def open(self, url: str) -> None:
        """Leave the present site for the one at `url`, or for none."""
        if self._connection:
            self._connection.close()
        self._connection = Connection(url) if url else None
        self._reset(url)
        if self._connection:
            self._connection.arrived.connect(self._news_due.start)
            self._connection.start()
        for signal in (self.opened, self.selected, self.changed):
            signal.emit()

    def select(self, subject: Subject | None) -> None:
        if subject != self.selection:
            self.selection = subject
            self.selected.emit()

    def send(
        self,
        command: Command,
        then: Callable[[Any], object] | None = None,
        refused: Callable[[str], object] | None = None,
    ) -> None:
        """`then` gets the answer. A refusal is shown to the user, unless `refused` takes it."""

        def handle(reply: Reply) -> None:
            if reply.error is not None:
                (refused or self.failed.emit)(reply.error)
            elif then:
                then(reply.answer)

        if self._connection:
            self._connection.send(command, handle)

    def edit(self, patch: dict[str, Any]) -> None:
        self.send(Edit(patch))

    def saved(self, path: Path) -> Callable[[str | None], None]:
        """What to call, with any remark, once an export has been written."""
        return lambda remark: self.told.emit(f"Saved {path}. {remark or ''}".strip())

    def _take_news(self) -> None:
        for news in self._connection.take() if self._connection else []:
            self._apply(news)
        self.changed.emit()

    def _apply(self, news: News) -> None:
        match news:
            case Online():
                self.link = news
                self.connected.emit()
            case Offline():
                self.link = news
            case Replied(reply, handler):
                handler(reply)
            case Snapshot():
                self.snapshot, self.heard = news, monotonic()
            case Grid():
                self.grids[news.quantity] = news
            case FieldMap():
                self.maps[news.quantity] = news
            case _:
                setattr(self, news.key.lower(), news)

    def _check_silence(self) -> None:
        if self.stale:
            self.changed.emit()


class Latest:
    """Sends one command at a time. Of those that come meanwhile, only the last is kept."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._next: tuple[Command, Callable[[Any], object]] | None = None
        self.busy = False
        session.opened.connect(self._forget)

    def send(self, command: Command, then: Callable[[Any], object]) -> None:
        """`then` gets the answer, or the reason for a refusal as text."""
        if self.busy:
            self._next = command, then
            return

        def finish(answer: object) -> None:
            waiting = self._next
            self._forget()
            if waiting:
                self.send(*waiting)
            then(answer)

        self.busy = True
        self._session.send(command, finish, finish)

    def _forget(self) -> None:
        self.busy, self._next = False, None
