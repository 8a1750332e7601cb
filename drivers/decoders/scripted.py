"""Handshakes and polling, written as scripts that read from top to bottom."""

from collections.abc import Callable, Generator, Iterator

from fieldfix.drivers.decoders.lines import LineDecoder

Step = Generator[bytes, None, bool]  # yields what to write at each poll


class ScriptedDecoder(LineDecoder):
    """A line format whose device must be spoken to. Each poll runs `script` to its next yield."""

    def __init__(self, options: LineDecoder.Options) -> None:
        super().__init__(options)
        self.records = 0  # counted by the format: each one shows that the device is talking
        self.now = 0.0
        self._script = self.script()

    def script(self) -> Iterator[bytes]:
        raise NotImplementedError

    def poll(self, now: float) -> bytes:
        super().poll(now)
        self.now = now
        return next(self._script, b"")

    def wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> Step:
        """Returns whether `until` came true in time."""
        deadline = self.now + seconds
        while not until():
            if self.now >= deadline:
                return False
            yield b""
        return True

    def hears_record(self, seconds: float) -> Step:
        before = self.records
        return (yield from self.wait(seconds, lambda: self.records > before))

    def await_silence(self, seconds: float) -> Iterator[bytes]:
        while (yield from self.hears_record(seconds)):
            pass
