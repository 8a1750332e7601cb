"""Slow work, kept off the thread that draws."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from fieldfix.runtime.causes import cause

WORKERS = 4

T = TypeVar("T")
Handler = Callable[[Any], object]


class Tasks(QObject):
    """Runs functions on other threads, and hands their results over on this one."""

    failed = Signal(str)
    _finished = Signal(object, object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(WORKERS)
        self._finished.connect(self._hand_over, Qt.ConnectionType.QueuedConnection)

    def run(
        self,
        work: Callable[[], T],
        then: Callable[[T], object] = lambda _: None,
        failed: Handler | None = None,
    ) -> None:
        """The cause of a failure goes to `failed`, or else to the signal of that name."""
        future = self._pool.submit(work)
        future.add_done_callback(lambda done: self._finished.emit(done, then, failed))

    def join(self) -> None:
        """Wait for the work in hand, such as an export."""
        pool, self._pool = self._pool, ThreadPoolExecutor(WORKERS)
        pool.shutdown()

    def _hand_over(self, done: Future[Any], then: Handler, failed: Handler | None) -> None:
        try:
            result = done.result()
        except (ValueError, OSError) as error:
            (failed or self.failed.emit)(cause(error))
        else:
            then(result)
