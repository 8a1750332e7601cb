"""Events and alarms, the sources, and the input that gave no reading."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLineEdit

from fieldfix.gui import words
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.session import Session
from fieldfix.gui.subjects import Subject
from fieldfix.gui.widgets import Panel, Tone, button, column, row
from fieldfix.runtime.commands import Acknowledge, Seek
from fieldfix.runtime.updates import Event, Events, SourceState

LEVELS = {
    "All events": ("info", "warning", "alarm"),
    "Warnings and alarms": ("warning", "alarm"),
    "Alarms": ("alarm",),
}
COUNTS = ("received", "logged", "duplicate", "rejected", "dropped", "queued")


def open_alarms(events: Events) -> list[Event]:
    return [event for event in events.events if event.level == "alarm" and not event.acknowledged]


def event_tone(event: Event) -> Tone:
    return "muted" if event.acknowledged else "ink" if event.level == "info" else event.level


def event_subject(event: Event) -> Subject | None:
    if event.kind == "sensor" and event.nodes and event.subject:
        return Subject("sensor", event.nodes[0], event.subject)
    if event.kind == "outlier" and len(event.nodes) == 2:
        return Subject.link(*event.nodes)
    return Subject("node", event.nodes[0]) if event.nodes else None


class EventList(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        columns = [
            Column("Time", 19, self._time, lambda event: event.id, left=True),
            Column(
                "Level", 13, lambda event: "acknowledged" if event.acknowledged else event.level
            ),
            Column("Kind", 8, lambda event: event.kind),
            Column("What happened", 30, lambda event: event.text),
        ]
        self.table = Table(columns, "No events.", event_tone)
        self.table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.DescendingOrder)
        self.table.setToolTip("Double-click an event to select its node, or to seek to it")
        self.levels = QComboBox()
        self.levels.addItems(list(LEVELS))
        self.filter = QLineEdit(placeholderText="Filter events", clearButtonEnabled=True)
        self.one = button("Acknowledge", "Mark the selected alarm as seen", self._acknowledge)
        self.all = button("Acknowledge all", "Mark every alarm as seen", self.acknowledge_all)
        self.setLayout(column(row(self.levels, self.filter, self.one, self.all), self.table))
        for signal in (self.levels.activated, self.filter.textChanged, self.table.picked):
            signal.connect(self.refresh)
        self.table.opened.connect(self._go_to)

    def refresh(self) -> None:
        levels, wanted = LEVELS[self.levels.currentText()], self.filter.text().casefold()
        self.table.show_rows(
            {
                event.id: event
                for event in self.session.events.events
                if event.level in levels and wanted in f"{event.kind} {event.text}".casefold()
            }
        )
        waiting = [] if self.session.read_only else open_alarms(self.session.events)
        self.all.setEnabled(bool(waiting))
        self.one.setEnabled(any(event.id == self.table.chosen for event in waiting))

    def acknowledge_all(self) -> None:
        """One after another, which keeps within the link's limit on unanswered commands."""
        waiting = open_alarms(self.session.events)

        def send_next(_: object = None) -> None:
            if waiting:
                self.session.send(Acknowledge(waiting.pop().id), send_next)

        send_next()

    def _acknowledge(self) -> None:
        self.session.send(Acknowledge(self.table.chosen))

    def _time(self, event: Event) -> str:
        return words.clock(event.time, self.session.snapshot)

    def _go_to(self, key: int) -> None:
        event = self.table.rows.rows[key]
        if self.session.playback:
            self.session.send(Seek(event.time))
        self.session.select(event_subject(event))


def _count_column(name: str) -> Column:
    return Column(
        name.capitalize(),
        8,
        lambda source: f"{getattr(source, name):,}",
        lambda source: getattr(source, name),
    )


def _source_state(source: SourceState) -> str:
    state = "connected" if source.connected else "down"
    return f"{state}: {source.detail}" if source.detail else state


class SourceList(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        columns = [
            Column("Source", 16, lambda source: source.name),
            Column("Age", 6, lambda source: words.duration(source.age), lambda source: source.age),
            Column("Rate", 7, lambda source: words.rate(source.rate), lambda source: source.rate),
            *map(_count_column, COUNTS),
            Column("State", 12, _source_state),
        ]
        self.table = Table(columns, "No sources. A replay has none.", self._tone)
        self.table.horizontalHeader().moveSection(len(columns) - 1, 1)
        self.table.setColumnWidth(len(columns) - 1, 22 * self.fontMetrics().averageCharWidth())
        self.setLayout(column(self.table))

    def refresh(self) -> None:
        self.table.show_rows(dict(enumerate(self.session.snapshot.sources)))

    def _tone(self, source: SourceState) -> Tone:
        if self.session.stale:
            return "muted"
        return "alarm" if not source.connected else "warning" if source.detail else "ink"


class RejectList(Panel):
    """Input that could not be read, newest first, and readings that moved nothing."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        columns = [
            Column("Source", 18, lambda row: row[0]),
            Column("Cause", 42, lambda row: row[1]),
            Column("Input", 30, lambda row: row[2]),
        ]
        self.table = Table(columns, "No input has been rejected.")
        self.setLayout(column(self.table))

    def refresh(self) -> None:
        snapshot = self.session.snapshot
        rows = [
            (source.name, rejected.cause, rejected.excerpt)
            for source in snapshot.sources
            for rejected in reversed(source.recent_rejects)
        ]
        rows += [
            ("(any)", cause, f"{words.count(count, 'reading')} logged but not used")
            for cause, count in snapshot.ignored.items()
        ]
        self.table.show_rows(dict(enumerate(rows)))
