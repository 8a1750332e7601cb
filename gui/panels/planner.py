"""Replanning: the constraints, the progress, and the proposed moves to accept or discard."""

from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QComboBox, QGridLayout, QProgressBar

from fieldfix.gui import words
from fieldfix.gui.dialogs import Checklist, Form, choose_output
from fieldfix.gui.map.site import pending_moves
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.plots import Plot
from fieldfix.gui.session import Session
from fieldfix.gui.subjects import Subject
from fieldfix.gui.theme import colors
from fieldfix.gui.widgets import (
    Label,
    Panel,
    boxed,
    button,
    column,
    number_box,
    row,
    set_choices,
    tipped,
)
from fieldfix.runtime.commands import AcceptPlan, CancelReplan, DiscardPlan, Replan, UndoPlan
from fieldfix.runtime.layout import MAX_NODES
from fieldfix.runtime.moves import action, write_moves
from fieldfix.runtime.updates import Move, Proposal

METHODS = ("Automatic", "RSSPIN")


class ErrorCurve(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.curve = self.plot(antialias=True)
        self.proposed = self.plot(pen=None, symbol="star", symbolSize=14, symbolPen=None)
        self.setMouseEnabled(False, False)
        self.setFixedHeight(140)

    def show_proposal(self, proposal: Proposal, quantity: str, unit: str) -> None:
        points = np.reshape(proposal.curves.get(quantity, []), (-1, 2))
        sensors = sum(move.target is not None for move in proposal.moves)
        self.curve.setData(*points.T, pen=colors().accent)
        self.proposed.setData([sensors], [proposal.after[quantity]], symbolBrush=colors().plan)
        self.label_axes(
            "number of sensors", f"error ({words.unit_name(unit)})" if unit else "error"
        )


class Planner(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, interval_ms=150)
        self._stay: list[str] = []
        self._plotted: object = None
        self.constraints = boxed(self._build_constraints())
        self.replan = button("Replan", "Look for better sites for the sensors", self.start)
        self.cancel = button("Cancel", "Stop looking", lambda: session.send(CancelReplan()))
        self.progress = QProgressBar()
        self.undo = button(
            "Undo plan", "Go back to the previous targets", lambda: session.send(UndoPlan())
        )
        self.summary = Label(wrap=True)
        self.quantity = tipped(QComboBox(), "The quantity whose expected error is plotted")
        self.quantity.activated.connect(self.refresh)
        self.curve = ErrorCurve()
        columns = [
            Column("Node", 5, lambda move: move.node or "(new)"),
            Column("Action", 6, action),
            Column("Distance", 7, lambda m: words.length(m.distance or None), lambda m: m.distance),
            Column("Bearing", 6, _bearing, lambda move: move.bearing, "Clockwise from north"),
            Column("Target", 10, lambda move: words.place(move.target, session.setup.geographic)),
        ]
        self.table = Table(columns, "No moves are proposed or pending.", sort_by=1)
        self.table.picked.connect(self._select)
        self.accept = button("Accept", "Make these the targets", lambda: session.send(AcceptPlan()))
        self.discard = button("Discard", "Drop the proposal", lambda: session.send(DiscardPlan()))
        self.export = button("Export…", "Save the moves as CSV", self.export_moves)
        controls = row(self.replan, self.progress, self.cancel)
        verdict = row(self.accept, self.discard, self.undo, None, self.export)
        parts = self.constraints, controls, self.summary, self.quantity, self.curve, self.table
        self.setLayout(column(*parts, verdict))

    def _build_constraints(self) -> QGridLayout:
        self.sensors = number_box(0, MAX_NODES, lowest="as now")
        self.add = number_box(0, MAX_NODES, lowest="none")
        self.max_moves = number_box(-1, MAX_NODES, lowest="any")
        self.max_moves.setValue(-1)
        self.spacing = number_box(0, 2e7, 1, " m", "any")
        self.radio_range = number_box(0, 2e7, 1, " m", "any")
        self.method = QComboBox()
        self.method.addItems(METHODS)
        self.stay = button("Choose…", "", self._choose_staying)
        self.sensors.valueChanged.connect(lambda total: self.add.setEnabled(not total))
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (name, field, tip) in enumerate(
            [
                ("Sensors", self.sensors, "How many sensors in all"),
                ("Or add", self.add, "How many sensors to add to those alive"),
                ("Moves", self.max_moves, "The most nodes that may be moved"),
                ("Must stay", self.stay, "Nodes that cannot be moved"),
                ("Spacing", self.spacing, "The least distance between two sensors"),
                ("Radio range", self.radio_range, "Keep every node locatable within this range"),
                ("Method", self.method, "How the sites are chosen"),
            ]
        ):
            field.setToolTip(tip)
            field.setAccessibleName(name)
            grid.addWidget(Label(name), place // 2, place % 2 * 2)
            grid.addWidget(field, place // 2, place % 2 * 2 + 1)
            grid.setColumnStretch(place % 2 * 2 + 1, 1)
        return grid

    @property
    def moves(self) -> list[Move]:
        """Those proposed, or else those of the accepted plan that are still to be made."""
        session, proposal = self.session, self.session.planning.proposal
        return proposal.moves if proposal else pending_moves(session.layout, session.snapshot)

    def start(self) -> None:
        total, moves = int(self.sensors.value()), int(self.max_moves.value())
        command = Replan(
            sensors=total or None,
            add=0 if total else int(self.add.value()),
            max_moves=None if moves < 0 else moves,
            stay=[name for name in self._stay if name in self.session.snapshot.nodes],
            spacing=self.spacing.value(),
            radio_range=self.radio_range.value() or None,
            method="rsspin" if self.method.currentText() == "RSSPIN" else "auto",
        )
        self.session.send(command)

    def refresh(self) -> None:
        session, planning = self.session, self.session.planning
        allowed, proposal, moves = not session.read_only, planning.proposal, self.moves
        self.constraints.setEnabled(allowed and not planning.running)
        for widget, visible in [
            (self.replan, not planning.running),
            (self.progress, planning.running),
            (self.cancel, planning.running),
            (self.accept, proposal and not planning.running),
            (self.discard, proposal and not planning.running),
            (self.undo, not proposal and session.layout.targets),
        ]:
            widget.setVisible(bool(visible))
            widget.setEnabled(allowed)
        self.export.setEnabled(bool(moves))
        self.progress.setValue(round(100 * planning.progress))
        self.summary.say(self._summary(moves), "alarm" if planning.error else "ink")
        self.table.show_rows({move.node or place: move for place, move in enumerate(moves)})
        set_choices(self.quantity, list(proposal.after) if proposal else [])
        self.quantity.setVisible(self.quantity.count() > 1)
        self.curve.setVisible(self.quantity.count() > 0)
        quantity = self.quantity.currentText()
        if proposal and quantity and self._plotted != (proposal, quantity, colors()):
            self._plotted = proposal, quantity, colors()
            self.curve.show_proposal(proposal, quantity, self._unit(quantity))

    def export_moves(self) -> None:
        plan = Proposal(self.moves, {}, {}, {}, self.session.setup.geographic)

        def save(path: Path) -> None:
            self.session.tasks.run(lambda: write_moves(path, plan), self.session.saved(path))

        choose_output(self, "Export the moves", "moves.csv", "CSV (*.csv)", save)

    def _summary(self, moves: list[Move]) -> str:
        planning = self.session.planning
        if planning.error:
            return f"No plan: {planning.error}."
        if not (proposal := planning.proposal):
            pending = f"{words.count(len(moves), 'move')} still to make." if moves else ""
            notes = [self.session.read_only, pending, words.sentence(planning.suggestion)]
            return "\n".join(filter(None, notes))
        return "\n".join(
            f"Expected error of {name}: {words.number(proposal.before.get(name)) or 'unknown'}"
            f" now, {words.amount(after, self._unit(name), 3)} after."
            for name, after in proposal.after.items()
        )

    def _unit(self, quantity: str) -> str:
        field = self.session.snapshot.fields.get(quantity)
        return field.unit if field else ""

    def _select(self, key: str | int | None) -> None:
        self.session.select(Subject("node", key) if isinstance(key, str) else None)

    def _choose_staying(self) -> None:
        nodes = self.session.snapshot.nodes
        names = Checklist((name for name in nodes if nodes[name].values), self._stay)

        def keep() -> None:
            self._stay = names.checked()
            self.stay.setText(words.count(len(self._stay), "node") if self._stay else "Choose…")

        Form(self, "Nodes that must stay", {"_": names}, keep)


def _bearing(move: Move) -> str:
    return words.bearing(move.bearing if move.distance else None)
