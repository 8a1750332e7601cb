"""Framing for the formats that send lines of text."""

from fieldfix.drivers.decoders.base import MAX_LINE, Decoded, Decoder, few_enough

QUIET = 0.1  # seconds of silence after opening which show that no line was under way


class LineDecoder(Decoder):
    """Splits at CR, LF or both, and hands each line that is not blank to `line`.

    A port may open in the middle of a line. Most formats start with a keyword, so that a cut line
    cannot parse. The others call `require_whole_line`.
    """

    def __init__(self, options: Decoder.Options) -> None:
        super().__init__(options)
        self.partial = bytearray()
        self._overlong = False
        self._opened: float | None = None
        self._in_step = False  # whether the present line is known from its first byte

    def line(self, line: bytes) -> Decoded:
        """Each format's part. It may raise ValueError."""
        raise NotImplementedError

    def require_whole_line(self) -> None:
        if not self._in_step:
            raise ValueError("the first line after opening may have lost its start")

    def feed(self, data: bytes) -> Decoded:
        *lines, rest = data.replace(b"\r", b"\n").split(b"\n")
        decoded: Decoded = []
        if lines:
            decoded += self._extend(lines[0])
            decoded += self._decode([bytes(self.partial)])
            self.partial.clear()
            self._overlong, self._in_step = False, True
            decoded += self._decode(lines[1:])
        return decoded + self._extend(rest)

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        self._in_step = True
        return self._decode(few_enough(payload.splitlines()))

    def poll(self, now: float) -> bytes:
        if self._opened is None:
            self._opened = now
        elif now - self._opened >= QUIET and not self.partial:
            self._in_step = True
        return b""

    def _extend(self, data: bytes) -> Decoded:
        """Add to the unfinished line. One that outgrows the limit is rejected then, and once."""
        if self._overlong:
            return []
        self.partial += data
        if len(self.partial) <= MAX_LINE:
            return []
        decoded = self._decode([bytes(self.partial)])
        self.partial.clear()
        self._overlong = True
        return decoded

    def _decode(self, lines: list[bytes]) -> Decoded:
        decoded: Decoded = []
        for line in lines:
            if len(line) > MAX_LINE:
                decoded.append(self.reject(f"a line is over {MAX_LINE} bytes", line))
            elif line := line.strip():
                try:
                    decoded += self.line(line)
                except ValueError as error:
                    decoded.append(self.reject(error, line))
        return decoded
