"""A stand-in for a DWM1001 tag, which says nothing until it is led through its shell."""

from itertools import cycle


class Dwm1001:
    def __init__(self, lines, period=0.1, shell=False, streaming=False, deaf_entries=0):
        self.lines, self.period = cycle(lines), period
        self.shell, self.streaming, self.deaf_entries = shell, streaming, deaf_entries
        self.stops = 0
        self.typed = b""
        self.last_return = -9.0
        self.last_line = None

    def exchange(self, received, now):
        """What the module sends, given what it has just received."""
        sent = b"".join(self._take(bytes([byte]), now) for byte in received)
        if self.last_line is None:
            self.last_line = now
        if self.streaming and now - self.last_line >= self.period:
            self.last_line = now
            sent += next(self.lines) + b"\r\n"
        return sent

    def reboot(self):
        self.shell = self.streaming = False

    def _take(self, byte, now):
        if self.shell:
            return self._shell(byte)
        if byte == b"\r":
            twice, self.last_return = now - self.last_return < 1, now
            if twice and not self.deaf_entries:
                self.shell = True
                return b"\r\nDWM1001 TWR Real Time Location System\r\n\r\ndwm> "
            self.deaf_entries -= twice
        return b"@\x01\x01"

    def _shell(self, byte):
        if byte != b"\r":
            self.typed += byte
            return byte
        command, self.typed = self.typed, b""
        assert command in (b"", b"si", b"lec")
        if command == b"lec":
            self.stops += self.streaming
            self.streaming = not self.streaming
        return b"\r\ndwm> "
