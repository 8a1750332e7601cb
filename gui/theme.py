"""Light and dark colours. Whatever a colour marks is also marked by a shape or a word."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QToolTip

THEMES = ("System", "Light", "Dark")


class Colors(NamedTuple):
    window: str
    paper: str
    stripe: str
    line: str
    ink: str
    muted: str
    accent: str
    good: str
    warning: str
    alarm: str
    plan: str


LIGHT = Colors(
    window="#eef0f3",
    paper="#ffffff",
    stripe="#f6f7f9",
    line="#c9ced6",
    ink="#17202a",
    muted="#66707d",
    accent="#1667c9",
    good="#1b7f3b",
    warning="#a35a00",
    alarm="#d11f2f",
    plan="#b5179e",
)
DARK = Colors(
    window="#262b33",
    paper="#161a20",
    stripe="#1c2128",
    line="#444c58",
    ink="#e8ecf1",
    muted="#97a1ae",
    accent="#5aa9ff",
    good="#56c877",
    warning="#f5b041",
    alarm="#ff6b6b",
    plan="#ff8ae2",
)


def colors() -> Colors:
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def tint(color: str, opacity: float) -> QColor:
    tinted = QColor(color)
    tinted.setAlphaF(opacity)
    return tinted


def apply_theme(name: str) -> None:
    system_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    chosen = DARK if name == "Dark" or (name == "System" and system_dark) else LIGHT
    role = QPalette.ColorRole
    palette = QPalette(QColor(chosen.window), QColor(chosen.window))
    for color, roles in [
        (chosen.paper, [role.Base, role.ToolTipBase, role.HighlightedText]),
        (chosen.stripe, [role.AlternateBase]),
        (chosen.ink, [role.WindowText, role.Text, role.ButtonText, role.ToolTipText]),
        (chosen.muted, [role.PlaceholderText]),
        (chosen.line, [role.Mid]),
        (chosen.accent, [role.Highlight, role.Link, role.Accent]),
    ]:
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, tint(chosen.ink, 0.4))
    QApplication.setPalette(palette)
    QToolTip.setPalette(palette)
