"""The map's surroundings: two groups of tabbed panels, which the user may rearrange."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

Area = Qt.DockWidgetArea
GROUPS = {
    Area.RightDockWidgetArea: ("Nodes", "Links", "Sensors", "Plan", "Site"),
    Area.BottomDockWidgetArea: ("Events", "Details", "Sources", "Rejected"),
}


class Workspace(QMainWindow):
    def __init__(self, centre: QWidget, panels: Mapping[str, QWidget]) -> None:
        super().__init__()
        self.setCentralWidget(centre)
        self.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)
        self.setTabPosition(Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.docks = {name: QDockWidget(name) for name in panels}
        for name, dock in self.docks.items():
            dock.setObjectName(name)
            dock.setWidget(panels[name])
        self.set_movable(False)

    def arrange(self) -> None:
        """Put each panel where it is at first."""
        for area, names in GROUPS.items():
            first, *others = docks = [self.docks[name] for name in names]
            for dock in docks:
                dock.setFloating(False)
                self.addDockWidget(area, dock)
                dock.show()
            for dock in others:
                self.tabifyDockWidget(first, dock)
            first.raise_()
        width, height = self.fontMetrics().horizontalAdvance("0"), self.fontMetrics().height()
        self.resizeDocks([self.docks["Nodes"]], [50 * width], Qt.Orientation.Horizontal)
        self.resizeDocks([self.docks["Events"]], [13 * height], Qt.Orientation.Vertical)

    def set_movable(self, movable: bool) -> None:
        """Title bars let panels be moved, floated and closed, but take room from a small screen."""
        self.movable = movable
        for dock in self.docks.values():
            dock.setTitleBarWidget(None if movable else QWidget(dock))  # type: ignore[arg-type]

    def bring_up(self, name: str) -> None:
        dock = self.docks[name]
        dock.show()
        dock.raise_()
        if panel := dock.widget():
            panel.setFocus()
