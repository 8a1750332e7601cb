"""Opens what the user names: connects to a gateway, or starts the process that serves it."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from fieldfix.gui.child import Child
from fieldfix.gui.session import Session
from fieldfix.runtime.causes import cause
from fieldfix.runtime.link.access import site_url
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.fetch import fetch_log
from fieldfix.runtime.simulator.demo import demo_gateway

Stop = Callable[[], None]
DEMO = "demo:"


class Target(NamedTuple):
    place: str  # DEMO, an address, or the path of a site file, log or CSV
    layout: str = ""  # the path of an anchor table or site file to replay it with

    @property
    def kind(self) -> str:
        path = Path(self.place)
        if self.place == DEMO:
            return "demo"
        if "://" in self.place or ("@" in self.place and not path.exists()):
            return "gateway"
        if path.suffix.lower() == ".toml":
            return "site"
        # A remote gateway needs a connection string, so any other bare word names a file.
        local = re.fullmatch(r"[^/\\]+:\d+|localhost|127(\.\d+){3}", self.place)
        return "gateway" if local and not path.exists() else "recording"

    @property
    def title(self) -> str:
        """It holds no token."""
        if self.kind == "gateway":
            return str(Address.parse(self.place))
        return "the demo" if self.kind == "demo" else Path(self.place).name

    @property
    def replay_arguments(self) -> list[str]:
        option = "--site" if self.layout.lower().endswith(".toml") else "--anchors"
        return ["replay", self.place, *([option, self.layout] if self.layout else [])]

    def absolute(self) -> "Target":
        if self.kind in ("demo", "gateway"):
            return self
        place, layout = (name and str(Path(name).expanduser().absolute()) for name in self)
        inner = Path(place, "log")  # a site's folder stands for its log
        return Target(str(inner) if inner.is_dir() else place, layout)


class Opener(QObject):
    """What is open stays open until its successor is ready, so a bad file costs nothing."""

    changed = Signal()
    reached = Signal(object)  # a Target worth remembering

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.target: Target | None = None
        self.busy = ""  # what is being prepared
        self._pending: object = None  # the child or fetch that is preparing it
        self._stop_server: Stop | None = None  # of the open replay or demo
        self._gateways: dict[str, Child] = {}  # by site file; they run until the app closes
        session.connected.connect(self._remember_gateway)

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="fieldfix-")

    @property
    def can_start_gateway(self) -> bool:
        return self.target is not None and self.target.kind == "site" and not self.runs_gateway

    @property
    def runs_gateway(self) -> bool:
        """The open site's gateway is a child of this app."""
        child = self._gateways.get(self.target.place if self.target else "")
        return child is not None and child.running

    def open(self, target: Target, remember: bool = True) -> None:
        self.cancel()
        try:
            target = target.absolute()
            if target.kind == "recording":
                self._start_player(target, remember)
            elif target.kind == "demo":
                self._start_demo()
            elif target.kind == "site":
                self._switch(target, site_url(Path(target.place)))
                self.reached.emit(target)
            else:
                self._switch(target, Address.parse(target.place).connection_string)
        except (ValueError, OSError) as error:
            self._session.failed.emit(cause(error))

    def fetch(self, start: float, end: float) -> None:
        """Replay part of the connected gateway's log."""
        url, folder = self._session.url, Path(mkdtemp(dir=self._scratch.name)) / "fetched log"

        def download() -> None:
            with LinkClient(url, only=[]) as client:
                folder.mkdir()
                fetch_log(client, start, end, folder)

        def finish(error: str = "") -> None:
            if self._pending is folder and error:
                self._fail(error)
            elif self._pending is folder:
                self.open(Target(str(folder)), remember=False)

        self._prepare(folder, "Fetching the log…")
        self._session.tasks.run(download, lambda _: finish(), finish)

    def start_gateway(self) -> None:
        if self.target:
            gateway = self._gateways[self.target.place] = Child(self, "run", self.target.place)
            gateway.failed.connect(self._session.failed)
            self.changed.emit()

    def cancel(self) -> None:
        if isinstance(self._pending, Child):
            self._pending.stop()
        self._prepare(None, "")

    def close(self) -> None:
        self.cancel()
        self._switch(None, "")

    def shut_down(self) -> None:
        self.close()
        for child in self.findChildren(Child):
            child.join()
        self._session.tasks.join()
        self._scratch.cleanup()

    def _remember_gateway(self) -> None:
        """Only once it answers, so that a mistyped address is forgotten."""
        if self.target and self.target.kind == "gateway":
            self.reached.emit(self.target)

    def _start_player(self, target: Target, remember: bool) -> None:
        def serve(url: str) -> None:
            self._switch(target, url, player.stop)
            if remember:
                self.reached.emit(target)

        player = Child(self, *target.replay_arguments, "--serve")
        player.announced.connect(serve)
        player.failed.connect(self._fail)
        self._prepare(player, f"Opening {target.title}…")

    def _start_demo(self) -> None:
        tasks, demo = self._session.tasks, ExitStack()

        def stop() -> None:
            tasks.run(demo.close)

        def serve(site: Path) -> None:
            if self._pending is demo:
                self._switch(Target(DEMO), site_url(site), stop)
            else:
                stop()

        self._prepare(demo, "Preparing the demo…")
        tasks.run(lambda: demo.enter_context(demo_gateway()), serve, self._fail)

    def _prepare(self, pending: object, busy: str) -> None:
        self._pending, self.busy = pending, busy
        self.changed.emit()

    def _fail(self, message: str) -> None:
        self.cancel()
        self._session.failed.emit(message)

    def _switch(self, target: Target | None, url: str, stop: Stop | None = None) -> None:
        if self._stop_server:
            self._stop_server()
        self.target, self._stop_server = target, stop
        self._session.open(url)
        self._prepare(None, "")
