"""The tables of nodes, links and sensors. Their selection is the map's."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from PySide6.QtWidgets import QCheckBox, QLineEdit

from fieldfix.gui import words
from fieldfix.gui.map.scene import is_silent, is_suspect
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.session import Session
from fieldfix.gui.subjects import Subject, exclusions
from fieldfix.gui.widgets import Label, Panel, Tone, column, row, tipped
from fieldfix.runtime.updates import LinkState, NodeState, SensorState

# Worst first, which is also how they sort.
TONES: dict[str, Tone] = {
    "outlier": "alarm",
    "wild": "alarm",
    "stuck": "alarm",
    "lost": "alarm",
    "suspect": "warning",
    "coasting": "warning",
    "silent": "warning",
    "excluded": "muted",
    "unused": "muted",
}
RANKS = {state: rank for rank, state in enumerate(TONES)}


class Row(Struct, gc=False):
    subject: Subject
    state: str
    data: Any  # None for an excluded link or sensor that is no longer heard


def node_state(node: NodeState) -> str:
    if is_silent(node):
        return "silent"
    if is_suspect(node):
        return "suspect"
    if node.status != "fixed":
        return node.status
    faults = (sensor.flag for sensor in node.values.values() if sensor.flag in ("wild", "stuck"))
    return next(faults, "anchor" if node.basis == "anchor" else "fixed")


def node_remarks(node: NodeState) -> str:
    """Why it has no position comes first, and otherwise its values."""
    values = [words.amount(each.value, each.unit or name) for name, each in node.values.items()]
    return ", ".join(
        filter(None, [*values, node.reason] if node.position else [node.reason, *values])
    )


def link_reading(link: LinkState) -> str:
    return f"{link.measured:.0f} dBm" if link.rssi else words.length(link.measured)


def link_residual(link: LinkState) -> str:
    return "" if link.residual is None else f"{link.residual:+z.2f} {'dB' if link.rssi else 'm'}"


def _measure(
    title: str, width: int, field: str, text: Callable[[Any], str], tip: str = ""
) -> Column:
    """A column that sorts by one field of the row's data."""
    return Column(
        title,
        width,
        lambda row: text(row.data) if row.data else "",
        lambda row: getattr(row.data, field, None),
        tip,
    )


def _expected(sensor: SensorState) -> str:
    return words.number(sensor.expected, 4)


STATE = Column("State", 7, lambda row: row.state, lambda row: RANKS.get(row.state), left=True)
AGE = _measure("Age", 5, "age", lambda data: words.duration(data.age), "Since it was last heard")
NODE = Column("Node", 6, lambda row: row.subject.node)
NODE_COLUMNS = [
    NODE,
    STATE,
    AGE,
    _measure("Rate", 5, "rate", lambda node: words.rate(node.rate), "Readings a second"),
    _measure("Error", 6, "accuracy", lambda node: words.length(node.accuracy), "Horizontal RMS"),
    Column("Values", 10, lambda row: node_remarks(row.data), tip="Or why it has no position"),
]
LINK_COLUMNS = [
    Column("Link", 11, lambda row: row.subject.title),
    STATE,
    _measure("Measured", 9, "measured", link_reading, "The latest reading"),
    _measure("Residual", 8, "residual", link_residual, "Measured less fitted"),
    AGE,
]
SENSOR_COLUMNS = [
    Column("Sensor", 14, lambda row: row.subject.title),
    STATE,
    _measure("Value", 7, "value", lambda sensor: words.amount(sensor.value, sensor.unit)),
    _measure("Expected", 8, "expected", _expected, "From the other sensors"),
    AGE,
]


def node_rows(session: Session) -> list[Row]:
    nodes = session.snapshot.nodes.items()
    return [Row(Subject("node", name), node_state(node), node) for name, node in nodes]


def link_rows(session: Session) -> list[Row]:
    return [Row(Subject.link(link.a, link.b), link.flag, link) for link in session.snapshot.links]


def sensor_rows(session: Session) -> list[Row]:
    return [
        Row(Subject("sensor", name, quantity), sensor.flag, sensor)
        for name, node in session.snapshot.nodes.items()
        for quantity, sensor in node.values.items()
    ]


KINDS = {
    "node": (NODE_COLUMNS, node_rows),
    "link": (LINK_COLUMNS, link_rows),
    "sensor": (SENSOR_COLUMNS, sensor_rows),
}


class SubjectList(Panel):
    def __init__(self, session: Session, kind: str) -> None:
        super().__init__(session, interval_ms=500)
        self._kind = kind
        columns, self._rows = KINDS[kind]
        self.table = Table(columns, "", self._tone, sort_by=0 if kind == "node" else 1)
        self.filter = QLineEdit(placeholderText="Filter by name or state", clearButtonEnabled=True)
        self.flagged = tipped(QCheckBox("Flagged only"), "Hide the rows with nothing wrong")
        self._summary = Label(tone="muted")
        self.setLayout(column(row(self.filter, self.flagged), self.table, self._summary))
        self.setFocusProxy(self.filter)
        self.filter.textChanged.connect(self.refresh)
        self.flagged.toggled.connect(self.refresh)
        self.table.picked.connect(session.select)
        session.selected.connect(self._follow_selection)

    def refresh(self) -> None:
        excluded = (each for each in exclusions(self.session.layout) if each.kind == self._kind)
        known = {each: Row(each, "excluded", None) for each in excluded}
        known.update((row.subject, row) for row in self._rows(self.session))
        rows = list(known.values())
        flagged = [row for row in rows if row.state in TONES]
        summary = f"{words.count(len(rows), self._kind)}, {len(flagged):,} flagged"
        self.table.empty = "Nothing matches." if rows else f"No {self._kind} has been heard."
        if self.flagged.isChecked():
            rows = flagged
        if wanted := self.filter.text().casefold().strip():
            rows = [row for row in rows if wanted in f"{row.subject.title} {row.state}".casefold()]
        rows.sort(key=lambda row: words.natural(row.subject.node) + " " + row.subject.other)
        self.table.show_rows({row.subject: row for row in rows})
        stale = self.session.stale
        self._summary.say(
            f"Not live. {summary}" if stale else summary, "alarm" if stale else "muted"
        )

    def _tone(self, row: Row) -> Tone:
        return "muted" if self.session.stale else TONES.get(row.state, "ink")

    def _follow_selection(self) -> None:
        chosen = self.session.selection
        if chosen and chosen.kind == "sensor" and self._kind == "node":
            chosen = Subject("node", chosen.node)
        self.table.choose(chosen)
