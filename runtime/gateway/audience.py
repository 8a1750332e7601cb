"""Those who are told the results: viewers on the link, and a broker."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Self

from fieldfix.runtime.gateway.notices import Notices
from fieldfix.runtime.link.server import LinkServer, Request
from fieldfix.runtime.site import Site
from fieldfix.runtime.updates import Snapshot, Update

REFRESH = 0.5  # seconds after which ages and counts are worth sending again
MAPS = 0.2  # least seconds between two looks at the maps and trails


class Audience:
    """A context manager. Updates are built only when someone is there, and has not seen them."""

    def __init__(self, site: Site, folder: Path, notices: Notices, wake: Event) -> None:
        self._notices, self._wake = notices, wake
        self._link = LinkServer(site.server, folder, self._on_viewer)
        self._publisher = None
        if site.publish:
            from fieldfix.runtime.outputs.publisher import Publisher

            self._publisher = Publisher(site.publish, folder, site.site.name, site.sources)
        self._problem = ""
        self._outdated = True
        self._built = self._mapped = -math.inf
        self._updates: list[Update] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._link)
            if self._publisher:
                stack.enter_context(self._publisher)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def url(self) -> str:
        return self._link.url

    @property
    def busy(self) -> bool:
        """Whether `publish` should be called ten times a second."""
        return self._publisher is not None

    def requests(self) -> list[Request]:
        return self._link.requests()

    def outdate(self) -> None:
        self._outdated = True

    def publish(self, build: Callable[[bool], list[Update]]) -> None:
        """`build` is told whether to include maps and trails, which only viewers need."""
        now = monotonic()
        if self._outdated or now - self._built >= REFRESH:
            self._outdated, self._built = False, now
            if self._link.viewers or self._publisher:
                self._updates = build(False)
            if self._link.viewers:
                self._link.publish(self._updates)  # positions do not wait for a slow map
        if self._link.viewers and self._mapped < self._built and now - self._mapped >= MAPS:
            self._mapped = now
            self._link.publish(each for each in build(True) if not isinstance(each, Snapshot))
        if self._publisher:
            self._publisher.publish(self._updates)
            if (problem := self._publisher.problem) != self._problem:
                self._problem = problem
                text = problem or "results are being published again"
                self._notices.post("warning" if problem else "info", "publish", text)

    def _on_viewer(self) -> None:
        self._outdated, self._mapped = True, -math.inf
        self._wake.set()
