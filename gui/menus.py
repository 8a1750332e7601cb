"""The menus and their shortcuts."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QMessageBox

from fieldfix.gui.quantities import ask_model, ask_quantity
from fieldfix.gui.recent import caption
from fieldfix.gui.theme import THEMES
from fieldfix.gui.words import as_caption
from fieldfix.runtime.commands import SolveAfresh, Undo

if TYPE_CHECKING:
    from fieldfix.gui.window import Window

Condition = Callable[[], object]
# The caption, the shortcut, what it does, and when it applies (None: always).
Entry = tuple[str, str, Callable[[], object], Condition | None]


class Menus:
    def __init__(self, window: "Window") -> None:
        self._window = window
        self._conditions: dict[QAction, Condition] = {}
        self._add_file_menu()
        self._add_site_menu()
        self._add_view_menu()
        self._add_replay_menu()
        self._fill(self._menu("&Help"), ("&About fieldfix", "", self._about, None))

    def refresh(self) -> None:
        for action, applies in self._conditions.items():
            action.setEnabled(bool(applies()))

    def _is_open(self) -> bool:
        return self._window.opener.target is not None

    def _is_live(self) -> bool:
        return self._window.session.online and not self._window.session.playback

    def _is_recording(self) -> bool:
        target = self._window.opener.target
        return target is not None and target.kind == "recording"

    def _is_log_folder(self) -> bool:
        target = self._window.opener.target
        return target is not None and target.kind == "recording" and Path(target.place).is_dir()

    def _may_change(self) -> bool:
        return not self._window.session.read_only

    def _add_file_menu(self) -> None:
        window, files, menu = self._window, self._window.files, self._menu("&File")
        self._fill(
            menu,
            ("&Connect…", "Ctrl+K", files.ask_address, None),
            ("&Open a file…", "Ctrl+O", files.ask_file, None),
            ("Open a &log folder…", "Ctrl+Shift+O", files.ask_folder, None),
            ("Run the &demo", "", files.open_demo, None),
        )
        recent = menu.addMenu("&Recent")
        recent.aboutToShow.connect(partial(self._list_recent, recent))
        self._fill(
            menu,
            None,
            ("&Fetch a period from the gateway…", "Ctrl+G", files.ask_period, self._is_live),
            ("Replay with other &anchors…", "", files.ask_layout, self._is_recording),
            None,
            ("Export &positions…", "", files.export_positions, self._is_recording),
            ("Export f&ields…", "", files.export_fields, self._is_recording),
            ("Save the lo&g…", "", files.export_log, self._is_log_folder),
            ("Export &moves…", "", window.planner.export_moves, lambda: window.planner.moves),
            ("&Save the map as PNG…", "Ctrl+S", window.save_map, self._is_open),
            None,
            ("Clos&e", "Ctrl+W", window.opener.close, self._is_open),
            ("&Quit", "Ctrl+Q", window.close, None),
        )

    def _add_site_menu(self) -> None:
        window, session, allowed = self._window, self._window.session, self._may_change

        def can_undo() -> bool:
            return allowed() and session.setup.can_undo

        def can_exclude() -> bool:
            return allowed() and window.details.plotted is not None

        self._fill(
            self._menu("&Site"),
            ("&Undo the last change", "Ctrl+Z", partial(session.send, Undo()), can_undo),
            ("&Exclude or restore", "Ctrl+E", window.details.toggle_exclusion, can_exclude),
            ("&Acknowledge all alarms", "Ctrl+Shift+A", window.events.acknowledge_all, allowed),
            None,
            ("&Replan", "Ctrl+R", window.replan, allowed),
            ("&Solve positions afresh", "", partial(session.send, SolveAfresh()), allowed),
            ("Map a &quantity…", "", partial(ask_quantity, window, session), allowed),
            ("Send a &model…", "", partial(ask_model, window, session), allowed),
        )

    def _add_view_menu(self) -> None:
        window, canvas, menu = self._window, self._window.map.canvas, self._menu("&View")
        self._fill(
            menu,
            ("Zoom to &fit", "Ctrl+0", window.map.fit, self._is_open),
            ("Zoom &in", "Ctrl++", partial(canvas.zoom, 1.5), self._is_open),
            ("Zoom &out", "Ctrl+-", partial(canvas.zoom, 1 / 1.5), self._is_open),
            ("Find a &node", "Ctrl+F", partial(window.workspace.bring_up, "Nodes"), self._is_open),
            None,
        )
        menu.addMenu(window.map.layers_menu)
        panels = menu.addMenu("&Panels")
        self._fill(
            panels,
            *[
                (name, f"Ctrl+{key}", partial(window.workspace.bring_up, name), self._is_open)
                for key, name in enumerate(window.workspace.docks, 1)
            ],
            None,
            ("&Reset the panels", "", window.workspace.arrange, self._is_open),
        )
        movable = panels.addAction("&Movable panels")
        movable.setCheckable(True)
        movable.setChecked(window.workspace.movable)
        movable.toggled.connect(window.workspace.set_movable)
        themes, group = menu.addMenu("&Theme"), QActionGroup(menu)
        for name in THEMES:
            action = group.addAction(themes.addAction(name, partial(window.set_theme, name)))
            action.setCheckable(True)
            action.setChecked(name == window.theme)
        self._fill(menu, ("Full &screen", "F11", window.toggle_full_screen, None))

    def _add_replay_menu(self) -> None:
        timeline, replaying = self._window.timeline, self._is_recording
        self._fill(
            self._menu("&Replay"),
            ("&Play or pause", "Space", timeline.toggle, replaying),
            ("Step &on", ".", timeline.step, replaying),
            ("Step &back", ",", partial(timeline.step, back=True), replaying),
            None,
            ("&Faster", "]", partial(timeline.shift_speed, 1), replaying),
            ("&Slower", "[", partial(timeline.shift_speed, -1), replaying),
            None,
            ("Skip o&n", "Ctrl+Right", partial(timeline.skip, 0.05), replaying),
            ("Skip bac&k", "Ctrl+Left", partial(timeline.skip, -0.05), replaying),
            ("To the s&tart", "Ctrl+Home", partial(timeline.skip, -1), replaying),
            ("To the &end", "Ctrl+End", partial(timeline.skip, 1), replaying),
        )

    def _menu(self, title: str) -> QMenu:
        return self._window.menuBar().addMenu(title)

    def _fill(self, menu: QMenu, *entries: Entry | None) -> None:
        for entry in entries:
            if entry is None:
                menu.addSeparator()
                continue
            text, shortcut, act, applies = entry
            action = menu.addAction(text)
            action.setShortcut(shortcut)
            action.triggered.connect(lambda _=False, act=act: act())
            if applies:
                self._conditions[action] = applies

    def _list_recent(self, menu: QMenu) -> None:
        menu.clear()
        for target in self._window.recent.targets:
            menu.addAction(
                as_caption(caption(target)), partial(self._window.files.open_recent, target)
            )

    def _about(self) -> None:
        text = "Locates sensor nodes, reconstructs the field they measure, and plans their sites."
        QMessageBox.about(self._window, "fieldfix", f"fieldfix {version('fieldfix')}\n\n{text}")
