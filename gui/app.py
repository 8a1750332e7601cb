"""Starts the desktop app."""

import gc
import signal

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from fieldfix.gui.opener import DEMO, Target
from fieldfix.gui.window import Window

__all__ = ["DEMO", "application", "run"]


def application() -> QApplication:
    app = QApplication.instance()
    app = app if isinstance(app, QApplication) else QApplication(["fieldfix"])
    app.setDesktopFileName("fieldfix")
    app.setStyle("Fusion")  # the one style that follows the palette on every system
    gc.freeze()  # or each full collection would pause to walk through all of Qt and NumPy
    return app


def run(target: str | None = None, layout: str = "") -> None:
    """Show `target` (see Target), or the start screen, until the window closes."""
    app = application()
    window = Window(QSettings("fieldfix", "desktop"))
    window.show()
    if target:
        window.opener.open(Target(target, layout))
    for stop in (signal.SIGINT, signal.SIGTERM):  # noticed at the session's next timer tick
        signal.signal(stop, lambda *_: window.close())
    app.exec()
