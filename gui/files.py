"""The File menu's work: asking what to open, and exporting."""

from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from time import time as now

from PySide6.QtCore import QDateTime
from PySide6.QtWidgets import QDateTimeEdit, QLineEdit, QWidget

from fieldfix.drivers.files.output import atomic
from fieldfix.gui.child import Child
from fieldfix.gui.dialogs import Form, choose_file, choose_output
from fieldfix.gui.opener import DEMO, Opener, Target
from fieldfix.gui.recent import lacks_token
from fieldfix.gui.session import Session
from fieldfix.runtime.link.address import DEFAULT_URL, Address

OPENABLE = "Sites, logs and readings (*.toml *.mcap *.csv *.tsv *.txt);;All files (*)"
LAYOUTS = "Anchor tables and site files (*.csv *.tsv *.txt *.toml);;All files (*)"


class Files:
    def __init__(self, window: QWidget, session: Session, opener: Opener) -> None:
        self._window, self._session, self._opener = window, session, opener

    def open_demo(self) -> None:
        self._opener.open(Target(DEMO))

    def open_path(self, path: Path) -> None:
        self._opener.open(Target(str(path)))

    def open_recent(self, target: Target) -> None:
        if lacks_token(target):
            self.ask_address(f"Tokens are not saved. Paste the string for {target.title} again.")
        else:
            self._opener.open(target)

    def ask_file(self) -> None:
        choose_file(self._window, "Open", OPENABLE, self.open_path)

    def ask_folder(self) -> None:
        choose_file(self._window, "Open a log folder", "", self.open_path)

    def ask_layout(self) -> None:
        def reopen(path: Path) -> None:
            if target := self._opener.target:
                self._opener.open(Target(target.place, str(path)))

        choose_file(self._window, "Replay with these anchors, or this site", LAYOUTS, reopen)

    def ask_address(self, note: str = "") -> None:
        address = QLineEdit(placeholderText=DEFAULT_URL)

        def connect() -> None:
            parsed = Address.parse(address.text().strip() or DEFAULT_URL)
            self._opener.open(Target(parsed.connection_string))

        note = note or "HOST:PORT, or the connection string that fieldfix init --remote printed."
        Form(self._window, "Connect to a gateway", {"Address": address}, connect, note)

    def ask_period(self) -> None:
        snapshot = self._session.snapshot
        utc = now() if snapshot.utc is None else snapshot.utc
        start, end = (
            QDateTimeEdit(QDateTime.fromSecsSinceEpoch(int(moment)), calendarPopup=True)
            for moment in (utc - 3600, utc + 1)
        )
        for field in (start, end):
            field.setDisplayFormat("yyyy-MM-dd HH:mm:ss")

        def fetch() -> None:
            first, last = (field.dateTime().toSecsSinceEpoch() for field in (start, end))
            if first >= last:
                raise ValueError("the period must start before it ends")
            self._opener.fetch(first - utc + snapshot.time, last - utc + snapshot.time)

        note = "Replay a period from the gateway's log. Times are this computer's local time."
        Form(self._window, "Fetch from the gateway", {"From": start, "To": end}, fetch, note)

    def export_positions(self) -> None:
        def export(path: Path) -> None:
            self._replay_into(path, "-o", path)

        choose_output(self._window, "Export positions", "positions.csv", "CSV (*.csv)", export)

    def export_fields(self) -> None:
        def export(path: Path) -> None:
            self._replay_into(path, "--fields", path)

        kinds = "NetCDF or CSV (*.nc *.csv)"
        choose_output(self._window, "Export fields", "fields.nc", kinds, export)

    def export_log(self) -> None:
        """Copy the open log folder, since a fetched one goes when the app closes."""
        if not (target := self._opener.target):
            return

        def copy(path: Path) -> None:
            if path.exists():
                raise ValueError(f"{path} exists; a log needs a new folder")
            with TemporaryDirectory(dir=path.parent, prefix=".fieldfix-") as draft:
                copytree(target.place, Path(draft, "log")).rename(path)

        def export(path: Path) -> None:
            self._session.tasks.run(lambda: copy(path), self._session.saved(path))

        choose_output(self._window, "Save the log as a new folder", "saved log", "", export)

    def export_picture(self, widget: QWidget) -> None:
        image = widget.grab().toImage()

        def write(path: Path) -> None:
            with atomic(path) as draft:
                if not image.save(str(draft), "PNG"):  # type: ignore[call-overload]
                    raise OSError(f"{path} could not be written")

        def export(path: Path) -> None:
            self._session.tasks.run(lambda: write(path), self._session.saved(path))

        choose_output(self._window, "Save the map", "map.png", "PNG (*.png)", export)

    def _replay_into(self, path: Path, *options: object) -> None:
        if target := self._opener.target:
            self._session.told.emit(f"Exporting to {path}…")
            export = Child(self._opener, *target.replay_arguments, *options, serves=False)
            export.succeeded.connect(lambda: self._session.saved(path)(export.last_words))
            export.failed.connect(self._session.failed)
