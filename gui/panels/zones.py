"""Zones and keep-out areas, drawn on the map."""

from PySide6.QtWidgets import QCheckBox, QLineEdit

from fieldfix.gui.dialogs import CommandForm, new_name
from fieldfix.gui.map.tools import Sketch, rounded
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Panel, button, column, row
from fieldfix.runtime.commands import Edit
from fieldfix.solvers.arrays import Floats

PROMPT = "Click each corner, then press Enter or double-click. Backspace takes one back."


class Zones(Panel):
    def __init__(self, session: Session, sketch: Sketch) -> None:
        super().__init__(session)
        columns = [
            Column("Zone", 14, lambda row: row[0]),
            Column("Kind", 9, lambda row: "keep-out" if row[1].keep_out else "zone"),
            Column("Nodes inside", 14, lambda row: self._inside(row[0])),
        ]
        self.table = Table(columns, "Nodes raise an event on entering or leaving a zone.")
        self.table.picked.connect(self.refresh)
        self.draw = button(
            "Draw…", "Outline a new zone", lambda: sketch.ask(PROMPT, None, self._ask)
        )
        self.redraw = button("Redraw…", "Give the zone a new outline", lambda: self._redraw(sketch))
        self.remove = button("Remove", "Delete the zone", self._remove)
        self.setLayout(column(self.table, row(self.draw, self.redraw, self.remove)))

    def refresh(self) -> None:
        zones, allowed = self.session.layout.zones, not self.session.read_only
        self.table.show_rows({name: (name, zone) for name, zone in zones.items()})
        self.draw.setEnabled(allowed)
        for each in (self.redraw, self.remove):
            each.setEnabled(allowed and self.table.chosen in zones)

    def _inside(self, zone: str) -> str:
        nodes = self.session.snapshot.nodes
        return ", ".join(name for name, node in nodes.items() if zone in node.zones)

    def _ask(self, corners: Floats) -> None:
        session = self.session
        name, keep_out = QLineEdit(), QCheckBox("Keep-out: plans put no sensor here")

        def edit() -> Edit:
            polygon = rounded(corners, session.setup.geographic)
            zone = {"polygon": polygon, "keep_out": keep_out.isChecked() or None}
            return Edit({"zones": {new_name(name.text(), session.layout.zones, "zone"): zone}})

        CommandForm(self, session, "Zone", {"Name": name, "_": keep_out}, edit)

    def _redraw(self, sketch: Sketch) -> None:
        name, geographic = self.table.chosen, self.session.setup.geographic

        def replace(corners: Floats) -> None:
            self.session.edit({"zones": {name: {"polygon": rounded(corners, geographic)}}})

        sketch.ask(PROMPT, None, replace)

    def _remove(self) -> None:
        self.session.edit({"zones": {self.table.chosen: None}})
