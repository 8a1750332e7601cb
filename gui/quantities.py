"""Giving a quantity a field: interpolated between its sensors, or from a model."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox, QWidget

from fieldfix.gui.dialogs import CommandForm, Form, choose_file, new_name, read_upload
from fieldfix.gui.session import Session
from fieldfix.runtime.commands import Edit, UploadModel
from fieldfix.runtime.updates import Snapshot


def unmapped(snapshot: Snapshot) -> list[str]:
    """What sensors report, but no field shows."""
    heard = {quantity for node in snapshot.nodes.values() for quantity in node.values}
    return sorted(heard - snapshot.fields.keys())


def ask_quantity(parent: QWidget, session: Session) -> None:
    quantity = _choice(unmapped(session.snapshot))

    def edit() -> Edit:
        name = new_name(quantity.currentText(), session.layout.fields, "quantity")
        return Edit({"fields": {name: {}}})

    note = "It is interpolated between the sensors, until you send a model of it."
    CommandForm(parent, session, "Map a quantity", {"Quantity": quantity}, edit, note)


def ask_model(parent: QWidget, session: Session) -> None:
    def ask_its_quantity(path: Path) -> None:
        quantity = _choice([*session.snapshot.fields, *unmapped(session.snapshot)])

        def upload() -> None:
            name = new_name(quantity.currentText(), (), "quantity")
            session.tasks.run(lambda: UploadModel(name, read_upload(path)), session.send)

        Form(parent, "What does this model describe?", {"Quantity": quantity}, upload)

    choose_file(parent, "Send a model to the gateway", "Models (*.npz)", ask_its_quantity)


def _choice(quantities: list[str]) -> QComboBox:
    box = QComboBox(editable=True)
    box.addItems(quantities)
    return box
