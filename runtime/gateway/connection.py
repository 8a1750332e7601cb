"""Keeping a transport connected, on a thread of its own, and saying when it is not."""

import math
from abc import ABC, abstractmethod
from contextlib import closing
from threading import Event
from time import monotonic

from fieldfix.drivers.transports.base import Transport
from fieldfix.runtime.gateway.notices import Level, Notices
from fieldfix.runtime.updates import SourceState

FIRST_RETRY = 0.1  # seconds, doubled after each failure
LAST_RETRY = 2.0
OUTAGE = 30.0  # seconds without a connection that make an alarm
POLL = 0.2  # the longest wait for input


class Connection(ABC):
    def __init__(self, name: str, notices: Notices) -> None:
        self.name = name
        self.connected = False
        self.detail = "connecting"
        self._notices = notices
        self._alarm_at = monotonic() + OUTAGE

    @abstractmethod
    def open(self) -> Transport: ...

    @abstractmethod
    def serve(self, transport: Transport, halt: Event) -> None:
        """Work until `halt`. Returning sooner asks for a new connection."""

    @abstractmethod
    def state(self) -> SourceState: ...

    def run(self, halt: Event) -> None:
        delay = FIRST_RETRY
        while not halt.is_set():
            began = monotonic()
            try:
                with closing(self.open()) as transport:
                    if not self.connected:
                        self.connected = True
                        self.report("")
                    self.serve(transport, halt)
            except Exception as error:  # noqa: BLE001 (whatever it was, the gateway goes on)
                delay = (
                    FIRST_RETRY if monotonic() - began > LAST_RETRY else min(2 * delay, LAST_RETRY)
                )
                if self.connected:
                    self._alarm_at, self.connected = monotonic() + OUTAGE, False
                expected = isinstance(error, OSError | ValueError)
                self.report(str(error) if expected else f"internal error: {error!r}")
                halt.wait(delay)

    def check_outage(self) -> None:
        """Raise one alarm for a connection that stays down."""
        if not self.connected and monotonic() >= self._alarm_at:
            self._alarm_at = math.inf
            text = f"{self.name} has been down for over {OUTAGE:g} s: {self.detail}"
            self._notices.post("alarm", "source", text, f"outage of {self.name}")

    def report(self, trouble: str) -> None:
        """Tell operators of a change. No trouble is the empty string."""
        if trouble != self.detail:
            self.detail = trouble
            level: Level = "warning" if trouble else "info"
            self._notices.post(level, "source", f"{self.name}: {trouble or 'connected'}", self.name)
