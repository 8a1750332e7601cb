"""What operators are told about sources, clocks and disks, without a flood."""

import logging
from collections import deque
from dataclasses import dataclass, field
from threading import Lock
from typing import Literal

from fieldfix.runtime.inputs import Notice

BURST = 6  # notices on one subject that pass at once
INTERVAL = 60.0  # seconds between further ones

Level = Literal["info", "warning", "alarm"]

logger = logging.getLogger("fieldfix.gateway")
_SEVERITY = {"info": logging.INFO, "warning": logging.WARNING, "alarm": logging.ERROR}


@dataclass
class _Subject:
    waiting: deque[tuple[Level, str]] = field(default_factory=lambda: deque(maxlen=BURST))
    busy_until: float = 0.0


class Notices:
    """Past a burst only the newest is kept, so the last word on a subject is always the truth."""

    def __init__(self) -> None:
        self._subjects: dict[tuple[str, str], _Subject] = {}
        self._lock = Lock()

    def post(self, level: Level, kind: str, text: str, subject: str = "") -> None:
        """Any thread may call this."""
        with self._lock:
            self._subjects.setdefault((kind, subject), _Subject()).waiting.append((level, text))

    def due(self, now: float) -> list[Notice]:
        """Take those that may pass now. They also go to the system's log."""
        notices = []
        with self._lock:
            for (kind, _), subject in self._subjects.items():
                while subject.waiting and subject.busy_until <= now + (BURST - 1) * INTERVAL:
                    level, text = subject.waiting.popleft()
                    notices.append(Notice(now, level, kind, text))
                    subject.busy_until = max(subject.busy_until, now) + INTERVAL
                while len(subject.waiting) > 1:
                    subject.waiting.popleft()
        for notice in notices:
            logger.log(_SEVERITY[notice.level], notice.text)
        return notices
