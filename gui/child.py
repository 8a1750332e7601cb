"""A fieldfix command in a process of its own: a replay, an export or a gateway."""

import sys

from PySide6.QtCore import QObject, QProcess, Signal

PATIENCE_MS = 10_000
KEPT_BYTES = 4096


class Child(QProcess):
    announced = Signal(str)  # its first line of output
    succeeded = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject, *arguments: object, serves: bool = True) -> None:
        """A child that `serves` runs until it is stopped. Any other ends by itself."""
        super().__init__(parent)
        self._serves = serves
        self._complaint = b""
        self._silent = True
        self._stopped = False
        self.readyReadStandardOutput.connect(self._read_output)
        self.readyReadStandardError.connect(self._read_errors)
        self.finished.connect(self._report)
        self.start(sys.executable, ["-P", "-m", "fieldfix", *map(str, arguments)])

    @property
    def running(self) -> bool:
        return self.state() != QProcess.ProcessState.NotRunning

    @property
    def last_words(self) -> str:
        """The last error or warning that it printed."""
        text = self._complaint.decode(errors="replace").strip()
        return text.rpartition("Error: ")[2] if "Error: " in text else text.rpartition("\n")[2]

    def stop(self) -> None:
        """Ask it to end, and report nothing more."""
        self._stopped = True
        self.closeWriteChannel()
        self.terminate()

    def join(self) -> None:
        if self._serves:
            self.stop()
        if self.running and not self.waitForFinished(PATIENCE_MS if self._serves else -1):
            self.kill()
            self.waitForFinished()

    def _read_output(self) -> None:
        while self.canReadLine():
            line = bytes(self.readLine().data()).decode(errors="replace").strip()
            if self._silent and not self._stopped:
                self._silent = False
                self.announced.emit(line)

    def _read_errors(self) -> None:
        self._complaint = (self._complaint + self.readAllStandardError().data())[-KEPT_BYTES:]

    def _report(self, code: int, status: QProcess.ExitStatus) -> None:
        if self._stopped:
            return
        if code or status != QProcess.ExitStatus.NormalExit:
            self.failed.emit(
                self.last_words or f"fieldfix {self.arguments()[3]} ended unexpectedly"
            )
        else:
            self.succeeded.emit()
