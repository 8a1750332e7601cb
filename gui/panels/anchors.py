"""Anchors: typed, placed or dragged, or taken from a self-survey."""

from PySide6.QtWidgets import QCheckBox, QComboBox

from fieldfix.gui import words
from fieldfix.gui.dialogs import CommandForm, new_name
from fieldfix.gui.map.view import MapView
from fieldfix.gui.panels.survey import ask_survey
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.session import Session
from fieldfix.gui.subjects import Subject
from fieldfix.gui.widgets import Label, Panel, boxed, button, column, number_box, row
from fieldfix.runtime.commands import Edit
from fieldfix.runtime.layout import Point


class Anchors(Panel):
    def __init__(self, session: Session, map_view: MapView) -> None:
        super().__init__(session)
        self._map = map_view
        columns = [
            Column("Anchor", 12, lambda row: row[0]),
            Column("Position", 20, lambda row: words.place(row[1], session.setup.geographic)),
        ]
        self.table = Table(columns, "The site file names no anchors.")
        self.table.picked.connect(self._pick)
        self.table.opened.connect(self._change)
        self.add = button("Add…", "Type a new anchor's position", lambda: self._ask("", ()))
        self.place = button("Place…", "Click where a new anchor stands", self._place)
        self.change = button("Edit…", "Type its position", lambda: self._change(self.table.chosen))
        self.remove = button("Remove", "It becomes an ordinary node", self._remove)
        self.drag = QCheckBox("Drag anchors on the map")
        self.drag.toggled.connect(lambda on: setattr(map_view.drag, "enabled", on))
        self.survey = button(
            "Self-survey…", "Accept solved positions as anchors", lambda: ask_survey(self, session)
        )
        self.coverage = QCheckBox("Show coverage, with a range of")
        self.coverage.setToolTip("The position error to expect from these anchors")
        self.coverage.toggled.connect(map_view.switches["Coverage"].setChecked)
        map_view.switches["Coverage"].toggled.connect(self.coverage.setChecked)
        self.radio_range = number_box(0, 1e6, 1, " m", "any")
        self.radio_range.valueChanged.connect(self._set_radio_range)
        self.warnings = Label(tone="warning", wrap=True)
        edits = row(self.add, self.place, self.change, self.remove)
        self._edits = boxed(column(edits, row(self.drag, None, self.survey), margin=0))
        coverage = row(self.coverage, self.radio_range)
        self.setLayout(column(self.table, self.warnings, self._edits, coverage))

    def refresh(self) -> None:
        anchors, warnings = self.session.layout.anchors, self.session.setup.warnings
        self.table.show_rows({name: (name, point) for name, point in anchors.items()})
        self._edits.setEnabled(not self.session.read_only)
        for each in (self.change, self.remove):
            each.setEnabled(self.table.chosen in anchors)
        self.warnings.say("\n".join(map(words.sentence, warnings)))
        self.warnings.setVisible(bool(warnings))

    def _pick(self, name: str | None) -> None:
        self.session.select(Subject("node", name) if name else None)
        self.refresh()

    def _set_radio_range(self, metres: float) -> None:
        self._map.radio_range = metres or None
        self._map.refresh()

    def _place(self) -> None:
        self._map.sketch.ask("Click where the anchor stands.", 1, lambda at: self._ask("", at[0]))

    def _change(self, name: str) -> None:
        if not self.session.read_only:
            self._ask(name, self.session.layout.anchors[name])

    def _remove(self) -> None:
        self.session.edit({"anchors": {self.table.chosen: None}})

    def _ask(self, known: str, point: Point) -> None:
        session, anchors = self.session, self.session.layout.anchors
        name = QComboBox(editable=True)
        name.setEnabled(not known)
        name.addItems(session.snapshot.unconfigured)
        name.setCurrentText(known)
        decimals = 8 if session.setup.geographic else 3
        x, y, z = (number_box(-1e9, 1e9, places) for places in (decimals, decimals, 3))
        for box, value in zip((x, y, z), point, strict=False):
            box.setValue(value)
        x_title, y_title = words.axis_titles(session.setup.geographic)
        fields = {"Name": name, x_title: x, y_title: y}
        heights = QCheckBox("Anchors have heights")
        heights.setChecked(any(len(each) > 2 for each in anchors.values()))
        heights.toggled.connect(z.setEnabled)
        z.setEnabled(heights.isChecked())
        if heights.isChecked() or not anchors:
            fields |= {"z (m)": z} if anchors else {"_": heights, "z (m)": z}

        def edit() -> Edit:
            typed = known or new_name(name.currentText(), anchors, "anchor")
            position = [x.value(), y.value(), z.value()][: 2 + heights.isChecked()]
            return Edit({"anchors": {typed: position}})

        CommandForm(self, session, "Anchor", fields, edit)
