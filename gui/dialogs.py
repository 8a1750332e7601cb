"""Dialogs. None blocks, so the map stays live behind them."""

from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from fieldfix.gui import words
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Label, column
from fieldfix.runtime.causes import cause
from fieldfix.runtime.commands import Command
from fieldfix.runtime.link.wire import MAX_UPLOAD

Buttons = QDialogButtonBox.StandardButton


class Form(QDialog):
    """Labelled fields. On OK, `submit` may raise ValueError, and the form stays open to say why."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        fields: Mapping[str, QWidget],
        submit: Callable[[], object],
        note: str = "",
    ) -> None:
        super().__init__(parent)
        self.fields, self._submit = fields, submit
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(400)
        form = QFormLayout()
        if note:
            form.addRow(Label(note, "muted", wrap=True))
        for name, field in fields.items():
            if name.startswith("_"):  # it needs no label
                form.addRow(field)
            else:
                form.addRow(name, field)
        self.error = Label(tone="alarm", wrap=True)
        self.buttons = QDialogButtonBox(Buttons.Ok | Buttons.Cancel)
        for each in self.buttons.buttons():
            each.setIcon(QIcon())
        self.buttons.accepted.connect(self._try)
        self.buttons.rejected.connect(self.reject)
        self.setLayout(column(form, self.error, self.buttons, margin=12))
        self.open()

    def _try(self) -> None:
        self.error.say("")
        try:
            self._finish(self._submit())
        except (ValueError, OSError) as error:
            self.error.say(words.sentence(cause(error)))

    def _finish(self, _: object) -> None:
        self.accept()


class CommandForm(Form):
    """`submit` gives a command. The form closes only once the gateway has obeyed it."""

    def __init__(
        self,
        parent: QWidget,
        session: Session,
        title: str,
        fields: Mapping[str, QWidget],
        submit: Callable[[], Command],
        note: str = "",
    ) -> None:
        super().__init__(parent, title, fields, submit, note)
        self._session = session

    def _finish(self, command: Command) -> None:  # type: ignore[override]
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # the reply needs it
        self.buttons.button(Buttons.Ok).setEnabled(False)
        self._session.send(command, self._obeyed, self._refused)

    def _obeyed(self, _: object) -> None:
        self.accept()
        self.deleteLater()

    def _refused(self, cause: str) -> None:
        self.error.say(words.sentence(cause))
        self.buttons.button(Buttons.Ok).setEnabled(True)


class Checklist(QListWidget):
    def __init__(self, names: Iterable[str], checked: Iterable[str] = ()) -> None:
        super().__init__()
        ticked = set(checked)
        for name in sorted(names, key=words.natural):
            state = Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked
            QListWidgetItem(name, self).setCheckState(state)

    def checked(self) -> list[str]:
        items = map(self.item, range(self.count()))
        return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]


def new_name(typed: str, taken: Container[str], noun: str) -> str:
    if not (name := typed.strip()):
        raise ValueError(f"the {noun} needs a name")
    if name in taken:
        raise ValueError(f"the name {name} is taken")
    return name


def choose_file(parent: QWidget, title: str, kinds: str, then: Callable[[Path], object]) -> None:
    """With no `kinds`, choose a folder."""
    dialog = _file_dialog(parent, title, kinds, then)
    modes = QFileDialog.FileMode
    dialog.setFileMode(modes.ExistingFile if kinds else modes.Directory)
    dialog.open()


def read_upload(path: Path) -> bytes:
    if path.stat().st_size > MAX_UPLOAD:
        raise ValueError(f"{path} is over the link's limit of {MAX_UPLOAD >> 20} MiB")
    return path.read_bytes()


def choose_output(
    parent: QWidget, title: str, name: str, kinds: str, then: Callable[[Path], object]
) -> None:
    dialog = _file_dialog(parent, title, kinds, then)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.selectFile(name)
    dialog.open()


def _file_dialog(
    parent: QWidget, title: str, kinds: str, then: Callable[[Path], object]
) -> QFileDialog:
    dialog = QFileDialog(parent, title, filter=kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    return dialog
