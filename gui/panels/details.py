"""The selected node, link or sensor: its figures, and its readings over time."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QFrame, QScrollArea, QStackedLayout

from fieldfix.gui import words
from fieldfix.gui.panels.lists import TONES, link_reading, link_residual, node_state
from fieldfix.gui.plots import Plot
from fieldfix.gui.session import Latest, Session
from fieldfix.gui.subjects import Subject, exclusions, toggle_exclusion
from fieldfix.gui.theme import colors
from fieldfix.gui.widgets import Label, Panel, boxed, button, column, row, set_choices, tipped
from fieldfix.runtime.commands import GetLinkSeries, GetSensorSeries, Series
from fieldfix.runtime.updates import NodeState, Snapshot
from fieldfix.solvers.arrays import Floats, Indices

MAX_POINTS = 1500
NO_SERIES = Series([], [], [], [], "")


class SeriesPlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.measured = self.plot(pen=None, symbol="o", symbolSize=4, symbolPen=None)
        self.fitted = self.plot(connect="finite", antialias=True)
        self.flagged = self.plot(pen=None, symbol="x", symbolSize=10, symbolPen=None)
        self.setMouseEnabled(False, False)

    def show_series(self, series: Series, now: float) -> None:
        times, measured = np.array(series.times), np.array(series.measured)
        span = now - times.min(initial=now)
        unit, seconds = ("h", 3600) if span > 7200 else ("min", 60) if span > 300 else ("s", 1)
        ago, flagged = (times - now) / seconds, np.array(series.flagged, bool)
        good, bad = (_thinned(times, np.flatnonzero(which)) for which in (~flagged, flagged))
        fitted = np.array(series.fitted, float)
        self.measured.setData(ago[good], measured[good], symbolBrush=colors().accent)
        self.flagged.setData(ago[bad], measured[bad], symbolBrush=colors().alarm)
        shown = np.union1d(good, bad)
        lone = "d" if 0 < np.isfinite(fitted[shown]).sum() < 5 else None  # too few for a line
        self.fitted.setData(
            ago[shown],
            fitted[shown],
            pen=colors().ink,
            symbol=lone,
            symbolBrush=colors().ink,
            symbolPen=None,
        )
        self.label_axes(f"time from now ({unit})", words.unit_name(series.unit))


def _thinned(times: Floats, rows: Indices) -> Indices:
    """Those that a plot can tell apart, chosen by time so that they hold still as it scrolls."""
    if len(rows) <= MAX_POINTS:
        return rows
    step = 2.0 ** np.ceil(np.log2(max(np.ptp(times), 1e-3) / MAX_POINTS))
    return rows[np.unique(times[rows] // step, return_index=True)[1]]


class Details(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, interval_ms=500)
        self._query = Latest(session)
        self._choices: list[Subject] = []
        self.title, self.facts = Label(wrap=True), Label(wrap=True)
        font = self.title.font()
        font.setBold(True)
        self.title.setFont(font)
        self.facts.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        figures = QScrollArea(widgetResizable=True)
        figures.setFrameShape(QFrame.Shape.NoFrame)
        figures.setWidget(boxed(column(self.title, self.facts, None, margin=2)))
        self.choice = tipped(QComboBox(), "Which of the node's sensors and links is plotted")
        self.choice.activated.connect(self.refresh)
        self.exclude = button("Exclude", "", self.toggle_exclusion)
        self.plot = SeriesPlot()
        self._note, self._fitted = Label(tone="muted"), Label()
        key = [Label("● measured", "accent"), self._fitted, Label("✕ flagged", "alarm")]
        self._controls = boxed(row(self.choice, self.exclude, None))
        left = boxed(column(figures, self._controls, margin=0))
        left.setFixedWidth(36 * self.fontMetrics().horizontalAdvance("0"))
        self._chart = boxed(column(row(self._note, None, *key), self.plot, margin=0))
        both = row(left, self._chart, None)
        both.setStretchFactor(self._chart, 1000)
        prompt = Label("Select a node, link or sensor, on the map or in a table.", "muted")
        prompt.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(prompt)
        self._pages.addWidget(boxed(column(both)))
        session.selected.connect(self._start_over)

    @property
    def plotted(self) -> Subject | None:
        return self._choices[self.choice.currentIndex()] if self._choices else None

    def refresh(self) -> None:
        session, chosen = self.session, self.session.selection
        self._pages.setCurrentIndex(bool(chosen))
        if not chosen:
            self._choices = []
            return
        state, facts = describe(chosen, session.snapshot, session.setup.geographic)
        state = "not live" if session.stale else state
        self.title.say(f"{chosen.title}: {state}", TONES.get(state, "ink"))
        self.facts.say("\n".join(f"{name}: {text}" for name, text in facts if text))
        if not self.choice.view().isVisible():  # the list must hold still while it is open
            self._choices = plottable(chosen, session.snapshot)
            set_choices(self.choice, [each.title for each in self._choices])
        self._chart.setVisible(bool(self._choices))
        self._controls.setVisible(bool(self._choices))
        self.choice.setVisible(chosen.kind == "node")
        if plotted := self.plotted:
            self._refresh_chart(plotted)

    def toggle_exclusion(self) -> None:
        if self.plotted:
            self.session.edit(toggle_exclusion(self.session.layout, self.plotted))

    def _refresh_chart(self, plotted: Subject) -> None:
        session = self.session
        excluded = plotted in exclusions(session.layout)
        self.exclude.setText(f"{'Restore' if excluded else 'Exclude'} {plotted.kind}")
        self.exclude.setEnabled(not session.read_only)
        tip = "Use its readings again" if excluded else "Keep logging its readings, but use none"
        self.exclude.setToolTip(session.read_only or f"{tip} (Ctrl+E)")
        self._fitted.say("— fitted" if plotted.kind == "link" else "— expected")

        def show(answer: Series | str) -> None:
            if plotted == self.plotted and session.online:
                series = NO_SERIES if isinstance(answer, str) else answer
                self._note.say("" if series.times else "no readings")
                self.plot.show_series(series, session.snapshot.time)

        query = GetLinkSeries if plotted.kind == "link" else GetSensorSeries
        self._query.send(query(plotted.node, plotted.other), show)

    def _start_over(self) -> None:
        self.choice.clear()
        self.plot.show_series(NO_SERIES, 0)
        self.refresh()


def plottable(chosen: Subject, snapshot: Snapshot) -> list[Subject]:
    if chosen.kind != "node":
        return [chosen]
    name, node = chosen.node, snapshot.nodes.get(chosen.node)
    sensors = [Subject("sensor", name, quantity) for quantity in (node.values if node else ())]
    links = {Subject.link(link.a, link.b) for link in snapshot.links if name in (link.a, link.b)}
    return sensors + sorted(links)


def describe(
    chosen: Subject, snapshot: Snapshot, geographic: bool
) -> tuple[str, list[tuple[str, str]]]:
    """The subject's state in a word, and its figures by name."""
    node = snapshot.nodes.get(chosen.node)
    if chosen.kind == "node" and node:
        return node_state(node), _node_facts(node, geographic)
    if chosen.kind == "sensor" and node and (sensor := node.values.get(chosen.other)):
        return sensor.flag, [
            ("Reason", sensor.reason),
            ("Value", words.amount(sensor.value, sensor.unit)),
            ("Expected", words.amount(sensor.expected, sensor.unit)),
            ("Age", words.duration(sensor.age)),
        ]
    ends = chosen.nodes
    for link in snapshot.links:
        if link.a in ends and link.b in ends:
            return link.flag, [
                ("Measured", link_reading(link)),
                ("Residual", link_residual(link)),
                ("Noise of a good link", "" if link.rssi else words.length(snapshot.noise)),
                ("Age", words.duration(link.age)),
            ]
    return "not heard", []


def _node_facts(node: NodeState, geographic: bool) -> list[tuple[str, str]]:
    heard = (
        "never" if node.age is None else f"{words.duration(node.age)} ago, {words.rate(node.rate)}"
    )
    height_error = f", height {words.length(node.height_std)}" if node.height_std else ""
    return [
        ("Reason", node.reason),
        (node.basis.capitalize(), words.place(node.position, geographic)),
        ("Last seen", words.place(node.last_position, geographic)),
        ("On Earth", "" if geographic else words.place(node.lonlat, True)),
        ("Error", words.length(node.accuracy) + height_error if node.accuracy else ""),
        ("Heard", heard),
        *[(name, words.amount(each.value, each.unit)) for name, each in node.values.items()],
        ("Zones", ", ".join(node.zones)),
        ("To its target", words.length(node.to_target)),
    ]
