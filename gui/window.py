"""The main window: the start screen, or the map with its panels."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget, QTabWidget, QWidget

from fieldfix.gui import words
from fieldfix.gui.docks import Workspace
from fieldfix.gui.files import Files
from fieldfix.gui.map.view import MapView
from fieldfix.gui.menus import Menus
from fieldfix.gui.opener import Opener, Target
from fieldfix.gui.panels.anchors import Anchors
from fieldfix.gui.panels.details import Details
from fieldfix.gui.panels.health import EventList, RejectList, SourceList
from fieldfix.gui.panels.lists import SubjectList
from fieldfix.gui.panels.newcomers import Newcomers
from fieldfix.gui.panels.picture import PicturePlacing
from fieldfix.gui.panels.planner import Planner
from fieldfix.gui.panels.timeline import Timeline
from fieldfix.gui.panels.zones import Zones
from fieldfix.gui.recent import Recent
from fieldfix.gui.session import NO_SETUP, Session
from fieldfix.gui.start import ICON, StartScreen
from fieldfix.gui.status import LinkBanner, StatusBar
from fieldfix.gui.theme import apply_theme
from fieldfix.gui.widgets import Banner, boxed, button, column


class Window(QMainWindow):
    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        self.set_theme(str(settings.value("theme", "System")))
        self.session = Session(self)
        self.opener = Opener(self.session)
        self.files = Files(self, self.session, self.opener)
        self.recent = Recent(settings)
        self._build_workspace()
        self._build_frame()
        self._restore()
        self.menus = Menus(self)
        self._connect()
        self._refresh()

    def _build_workspace(self) -> None:
        session = self.session
        self.map, self.timeline = MapView(session), Timeline(session)
        self.nodes, self.links, self.sensors = (
            SubjectList(session, kind) for kind in ("node", "link", "sensor")
        )
        self.planner, self.details = Planner(session), Details(session)
        self.events, self.sources = EventList(session), SourceList(session)
        self.rejected = RejectList(session)
        self.anchors, self.zones = Anchors(session, self.map), Zones(session, self.map.sketch)
        self.newcomers, self.picture = Newcomers(session), PicturePlacing(session, self.map)
        self.site = QTabWidget(documentMode=True)
        self.site.addTab(self.anchors, "Anchors")
        self.site.addTab(self.zones, "Zones")
        self.site.addTab(self.newcomers, "New nodes")
        self.site.addTab(self.picture, "Picture")
        panels: dict[str, QWidget] = {
            "Nodes": self.nodes,
            "Links": self.links,
            "Sensors": self.sensors,
            "Plan": self.planner,
            "Site": self.site,
            "Events": self.events,
            "Details": self.details,
            "Sources": self.sources,
            "Rejected": self.rejected,
        }
        self.workspace = Workspace(boxed(column(self.map, self.timeline, margin=0)), panels)

    def _build_frame(self) -> None:
        self.start = StartScreen(self.files)
        self.banner = LinkBanner(self.session, self.opener, self.files)
        self.notice = Banner(button("Dismiss", "", lambda: self.notice.say("")))
        self.status = StatusBar(self.session, self.opener)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.start)
        self._pages.addWidget(self.workspace)
        frame = column(self.banner, self.notice, self._pages, margin=0)
        frame.setSpacing(0)
        frame.setStretchFactor(self._pages, 1)
        self.setCentralWidget(boxed(frame))
        self.setStatusBar(self.status)
        self.setWindowIcon(QIcon(str(ICON)))
        self.setAcceptDrops(True)

    def _connect(self) -> None:
        session = self.session
        self._due = QTimer(self, singleShot=True, interval=200)
        self._due.timeout.connect(self._refresh)
        session.changed.connect(lambda: self._due.isActive() or self._due.start())
        session.opened.connect(lambda: self.notice.say(""))
        session.failed.connect(lambda text: self.notice.say(words.sentence(text), "warning"))
        session.told.connect(lambda text: self.notice.say(text, "good"))
        session.selected.connect(self._show_selection)
        self.opener.changed.connect(self._refresh)
        self.opener.reached.connect(self._remember)
        self.start.chosen.connect(self.files.open_recent)
        QApplication.styleHints().colorSchemeChanged.connect(self._follow_system)
        self.status.alarms.clicked.connect(self._show_alarms)

    def _restore(self) -> None:
        self.resize(1280, 720)
        self.workspace.resize(self.size())
        self.workspace.arrange()
        self.workspace.set_movable(bool(self._settings.value("movable", False, bool)))
        for key, restore in [
            ("geometry", self.restoreGeometry),
            ("docks", self.workspace.restoreState),
        ]:
            if isinstance(saved := self._settings.value(key), QByteArray):
                restore(saved)
        for name, switch in self.map.switches.items():
            switch.setChecked(
                bool(self._settings.value(f"layers/{name}", switch.isChecked(), bool))
            )
        self.start.show_recent(self.recent.targets)

    def replan(self) -> None:
        self.workspace.bring_up("Plan")
        self.planner.start()

    def save_map(self) -> None:
        self.files.export_picture(self.map.sheet)

    def set_theme(self, name: str) -> None:
        self.theme = name
        self._settings.setValue("theme", name)
        apply_theme(name)

    def toggle_full_screen(self) -> None:
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def _refresh(self) -> None:
        session, target = self.session, self.opener.target
        self._pages.setCurrentWidget(self.workspace if target else self.start)
        self.timeline.setVisible(session.playback is not None)
        site = "" if session.setup is NO_SETUP else session.layout.site.name
        parts = ["NOT LIVE" * session.stale, site, target.title if target else "", "fieldfix"]
        self.setWindowTitle(" – ".join(filter(None, parts)).replace("[*]", "[*][*]"))
        self.status.refresh()
        self.menus.refresh()

    def _follow_system(self) -> None:
        apply_theme(self.theme)

    def _remember(self, target: Target) -> None:
        self.recent.add(target)
        self.start.show_recent(self.recent.targets)

    def _show_selection(self) -> None:
        """Raise its details, and its own table if one of the three tables is in front."""
        if chosen := self.session.selection:
            self.workspace.docks["Details"].raise_()
            tables = (self.nodes, self.links, self.sensors)
            if any(not table.visibleRegion().isEmpty() for table in tables):
                self.workspace.docks[f"{chosen.kind.capitalize()}s"].raise_()
        self.menus.refresh()

    def _show_alarms(self) -> None:
        self.events.levels.setCurrentText("Alarms")
        self.workspace.bring_up("Events")
        self.events.refresh()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        files = [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]
        if len(files) == 1:
            self.files.open_path(Path(files[0]))
        else:
            self.session.failed.emit("Drop one file or log folder at a time.")

    def closeEvent(self, _: QCloseEvent) -> None:
        self._settings.setValue("geometry", self.saveGeometry())
        self._settings.setValue("movable", self.workspace.movable)
        self._settings.setValue("docks", self.workspace.saveState())
        for name, switch in self.map.switches.items():
            self._settings.setValue(f"layers/{name}", switch.isChecked())
        self.hide()
        self.opener.shut_down()
