"""Works the window as a person would, with the mouse and keyboard."""

import numpy as np
from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QMenu, QTabBar

from fieldfix.gui.dialogs import Buttons, Form
from tests.rig import eventually

LEFT = Qt.MouseButton.LeftButton


class Operator:
    def __init__(self, window):
        self.window, self.session, self.map = window, window.session, window.map
        window.show()
        self.focus(window)

    def pause(self, milliseconds=15):
        loop = QEventLoop()
        QTimer.singleShot(milliseconds, loop.quit)
        loop.exec()

    def until(self, condition):
        return eventually(lambda: self.pause() or condition())

    def focus(self, window):
        window.activateWindow()
        self.until(window.isActiveWindow)

    def click(self, widget, at=None):
        self.until(lambda: not widget.visibleRegion().isEmpty() and widget.isEnabled())
        QTest.mouseClick(widget, LEFT, pos=at or QPoint(8, widget.height() // 2))

    def press(self, keys):
        """A shortcut applies only once the menus have caught up with the session."""
        self.window.menus.refresh()
        self.focus(self.window)
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))

    def type(self, field, text):
        self.until(field.isEnabled)
        field.setFocus()
        QTest.keySequence(field, QKeySequence("Ctrl+A"))
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, str(text))
        QTest.keyClick(field, Qt.Key.Key_Tab)

    def tab(self, *titles):
        for title in titles:
            bar, index = self.until(lambda title=title: self._find_tab(title))
            self.click(bar, bar.tabRect(index).center())

    def menu(self, text):
        menus = self.window.findChildren(QMenu)
        menu, action = next(
            (menu, action)
            for menu in menus
            for action in menu.actions()
            if action.text().replace("&", "").startswith(text)
        )
        self.until(action.isEnabled)
        menu.popup(QPoint())
        QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(action).center())

    def pick_row(self, table, key):
        self.until(lambda: key in table.rows.rows)
        index = table.rows.index(table.rows.keys.index(key), 0)
        table.scrollTo(index)
        QTest.mouseClick(table.viewport(), LEFT, pos=table.visualRect(index).center())

    def dialog(self, kind=Form):
        shown = (each for each in self.window.findChildren(QDialog) if each.isVisible())
        return next((each for each in shown if isinstance(each, kind)), None)

    def fill(self, values, accepted=True):
        """Type into the open form's fields, by label, and click OK."""
        form = self.until(self.dialog)
        for label, text in values.items():
            self.type(form.fields[label], text)
        self.click(form.buttons.button(Buttons.Ok))
        self.until(lambda: not self.dialog() or form.error.text())
        assert accepted == (not self.dialog()), form.error.text()
        return form

    def choose_path(self, path):
        name = self.until(lambda: self.dialog(QFileDialog)).findChild(QLineEdit, "fileNameEdit")
        name.setText(str(path))
        QTest.keyClick(name, Qt.Key.Key_Return)
        self.until(lambda: not self.dialog(QFileDialog))

    def connect(self, address):
        self.press("Ctrl+K")
        self.fill({"Address": address})
        self.until(lambda: self.session.online and self.session.snapshot.sources)

    def pixel(self, point):
        self.pause()
        return QPoint(
            *self.map.canvas.view().pixels(np.array(point[:2], float)).round().astype(int)
        )

    def click_map(self, point):
        QTest.mouseClick(self.map.canvas.viewport(), LEFT, pos=self.pixel(point))

    def drag_map(self, start, end):
        viewport, first, last = self.map.canvas.viewport(), self.pixel(start), self.pixel(end)
        QTest.mousePress(viewport, LEFT, pos=first)
        for at in ((first + last) / 2, last):
            self.pause(30)
            QTest.mouseMove(viewport, at)
        QTest.mouseRelease(viewport, LEFT, pos=last)

    def color_at(self, point):
        pixel = self.pixel(point)
        image = self.map.canvas.viewport().grab().toImage()
        return image.pixelColor(pixel * image.devicePixelRatio())

    def drawn_at(self, name):
        """Where the map has the node, or NaN."""
        scene = self.map.network.scene
        return scene.points[scene.index[name]] if name in scene.index else np.full(3, np.nan)

    def sees(self, name, point, within=0.1):
        self.until(lambda: np.linalg.norm(self.drawn_at(name)[: len(point)] - point) < within)

    def _find_tab(self, title):
        for bar in self.window.findChildren(QTabBar):
            for index in range(bar.count()):
                if bar.tabText(index) == title and not bar.visibleRegion().isEmpty():
                    return bar, index
        return None


def cells(table):
    """The table's text, row by row."""
    model = table.model()
    columns = range(model.columnCount())
    return [[model.index(row, n).data() for n in columns] for row in range(model.rowCount())]
