"""What was opened lately. A token is kept only until the app closes, and never written."""

import json
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSettings

from fieldfix.gui.opener import Target
from fieldfix.runtime.link.address import Address

KEPT = 8


class Recent:
    def __init__(self, settings: QSettings) -> None:
        self._settings = settings
        saved = [Target(*pair) for pair in json.loads(str(settings.value("recent", "[]")))]
        self.targets = [one for one in saved if one.kind == "gateway" or Path(one.place).exists()]

    def add(self, target: Target) -> None:
        others = [old for old in self.targets if _public(old).place != _public(target).place]
        self.targets = [target, *others][:KEPT]
        self._settings.setValue("recent", json.dumps(list(map(_public, self.targets))))


def caption(target: Target) -> str:
    return target.title if target.kind == "gateway" else target.place


def lacks_token(target: Target) -> bool:
    """A gateway on another machine always asks for one."""
    if target.kind != "gateway":
        return False
    address = Address.parse(target.place)
    return address.tls and not address.token


def _public(target: Target) -> Target:
    if target.kind != "gateway":
        return target
    return Target(replace(Address.parse(target.place), token=None).connection_string)
