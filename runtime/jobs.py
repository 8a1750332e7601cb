"""Slow work in a child process, so that live positions go on meanwhile."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Progress = Callable[[float], None]


class Job(Generic[T]):
    """Runs `work(*arguments, progress)`, all of which must pickle. Poll `done`."""

    def __init__(self, work: Callable[..., T], *arguments: object) -> None:
        self.progress = 0.0
        self.result: T | None = None
        self.error = ""
        self._cancelled = False
        # Starting a process and handing it large arguments both block, so a thread does them.
        self._thread = Thread(target=self._attend, args=(work, arguments), daemon=True)
        self._thread.start()

    @property
    def done(self) -> bool:
        return not self._thread.is_alive()

    def cancel(self) -> None:
        self._cancelled = True

    def close(self) -> None:
        self.cancel()
        self._thread.join()

    def _attend(self, work: Callable[..., T], arguments: tuple[object, ...]) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_run, args=(theirs, work, arguments), daemon=True)
        try:
            with ours:
                with theirs:
                    process.start()
                while not (self._cancelled or self.error or self.result is not None):
                    if ours.poll(0.05):
                        setattr(self, *ours.recv())
        except (EOFError, OSError):
            self.error = "its process ended early; the machine may be short of memory"
        finally:
            if process.pid:
                process.kill()
                process.join()


def _run(pipe: Connection, work: Callable[..., Any], arguments: tuple[object, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when it ends
    os.nice(10)
    try:
        pipe.send(("result", work(*arguments, lambda share: pipe.send(("progress", share)))))
    except ValueError as error:
        pipe.send(("error", str(error) or "it failed"))
