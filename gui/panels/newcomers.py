"""Nodes that are heard, but that the site file does not name."""

from PySide6.QtWidgets import QLineEdit

from fieldfix.gui.dialogs import CommandForm, new_name
from fieldfix.gui.panels.table import Column, Table
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Panel, button, column, row
from fieldfix.runtime.commands import Edit


class Newcomers(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        columns = [Column("Heard, but not in the site file", 20, str)]
        self.table = Table(columns, "The site file names every node that is heard.")
        self.adopt = button("Adopt…", "Add it to the site file, under any name", self._adopt)
        self.table.picked.connect(self.refresh)
        self.table.opened.connect(self.adopt.click)
        self.setLayout(column(self.table, row(self.adopt, None)))

    def refresh(self) -> None:
        heard = self.session.snapshot.unconfigured
        self.table.show_rows({name: name for name in heard})
        self.adopt.setEnabled(self.table.chosen in heard and not self.session.read_only)

    def _adopt(self) -> None:
        session, heard = self.session, self.table.chosen
        field = QLineEdit(heard)
        field.selectAll()

        def edit() -> Edit:
            """Under a name that the site has already, it becomes one more id of that node."""
            name = new_name(field.text(), (), "node")
            known = session.layout.nodes.get(name)
            aliases = [*(known.aliases if known else []), heard]
            return Edit({"nodes": {name: {} if name == heard else {"aliases": aliases}}})

        note = f"Under another name, {heard} becomes an alias of that node."
        CommandForm(self, session, "Adopt a node", {"Name": field}, edit, note)
