"""Qorvo DWM1001 (MDEK1001) shell output: `les`, `lec` and `lep`, from a tag or a listener."""

import re
from collections.abc import Iterator

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.options import Name, Seconds
from fieldfix.drivers.decoders.scripted import ScriptedDecoder, Step

PROMPT = b"dwm>"
LISTEN = 2.0  # seconds to listen before saying anything
ENTRY_TRIES = 5
RESTATE = 50  # an anchor's unchanged position is passed on once in this many lines

_ID = "([0-9A-F]{4})"
_METRES = r"(-?\d{1,8}\.\d\d|-?nan)"  # the fixed decimals expose lines that were cut and spliced
_XYZ = ",".join([_METRES] * 3)
_LES = re.compile(rf"{_ID}\[{_XYZ}\]={_METRES}(?: +|\Z)")
_LEC = re.compile(rf",AN\d+,{_ID},{_XYZ},{_METRES}")
_OWN_FIX = re.compile(rf"(?:le_us=\d+ +est\[|,?POS,){_XYZ},\d{{1,3}}\]?")
_HEARD_FIX = re.compile(rf"(?:POS,\d+,{_ID},|{_ID}\[){_XYZ},\d{{1,3}},x[0-9A-F]{{2}}\]?")
_START = re.compile(rf"DIST,(\d\d?)|POS,|{_ID}\[")
_CHATTER = re.compile(
    r"\[\d+\.\d+ [A-Z]{3}\]|dwm>|DWM1001|Copyright|License|Compiled|Help|Real Time|"
    r"\A(?:[@\x00-\x1f]+|si|le[csp]|le_us=\d+)\Z"
)


class Dwm1001Decoder(ScriptedDecoder):
    class Options(ScriptedDecoder.Options, frozen=True):
        node: Name = "tag"
        silence: Seconds = 12.0  # a tag at rest reports every 10 s

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._prompted = False
        self._lines_since_stated = RESTATE
        self._stated: set[tuple[str, ...]] = set()

    def feed(self, data: bytes) -> Decoded:
        self._prompted |= PROMPT in self.partial[1 - len(PROMPT) :] + data  # it ends no line
        return super().feed(data)

    def script(self) -> Iterator[bytes]:
        """`lec` is a toggle, so it goes only to a fresh shell or one that has never streamed."""
        records_at_entry = 0
        yield from self.await_silence(LISTEN)
        while True:
            if (yield from self._answers(b"si\r")):  # the shell was open already
                yield from self.hears_record(self.options.silence)
                if self.records == records_at_entry:
                    yield b"lec\r"
            elif (yield from self._enters_shell()):
                records_at_entry = self.records
                yield b"lec\r"
            else:
                yield from self.await_silence(LISTEN)
                continue
            yield from self.await_silence(self.options.silence)

    def _enters_shell(self) -> Step:
        before = self.records
        for _ in range(ENTRY_TRIES):
            if (yield from self._answers(b"\r\r")):
                return self.records == before
        return False

    def _answers(self, command: bytes) -> Step:
        self._prompted, before = False, self.records
        yield command
        return (yield from self.wait(1.2, lambda: self._prompted or self.records > before))

    def line(self, line: bytes) -> Decoded:
        text = line.decode("latin-1")
        start = _START.search(text)  # an echo or a prompt may stand in front
        if not start:
            if _CHATTER.search(text):
                return []
            raise ValueError("not a DWM1001 record")
        self.records += 1  # even a damaged one shows that the stream is on
        if heard := _HEARD_FIX.fullmatch(text, start.start()):
            return _fix(heard[1] or heard[2], heard.groups()[2:])
        group, at = (_LEC, start.end()) if start[1] else (_LES, start.start())
        anchors = []
        while found := group.match(text, at):
            anchors.append(found.groups())
            at = found.end()
        fix = _OWN_FIX.fullmatch(text, at)
        if (not fix and at < len(text)) or (start[1] and int(start[1]) != len(anchors)):
            raise ValueError("a DWM1001 record is cut or spliced")
        tag = self.options.node
        decoded = self._state(anchors)
        decoded += [checked.distance(tag, each[0], float(each[4])) for each in anchors]
        return decoded + _fix(tag, fix.groups()) if fix else decoded

    def _state(self, anchors: list[tuple[str, ...]]) -> Decoded:
        """The anchors' stored positions. Unsurveyed ones all sit at zero, and are left out."""
        self._lines_since_stated += 1
        if self._lines_since_stated >= RESTATE:
            self._lines_since_stated = 0
            self._stated.clear()
        news = {each[:4] for each in anchors} - self._stated
        if not news:
            return []
        spots = {each[:4]: tuple(map(float, each[1:4])) for each in anchors}
        taken = list(spots.values())
        stated: Decoded = []
        for key, spot in spots.items():
            if key in news and taken.count(spot) == 1 and (any(spot) or len(taken) > 1):
                stated.append(checked.position(key[0], spot, anchor=True))
                self._stated.add(key)
        return stated


def _fix(tag: str, xyz: tuple[str, ...]) -> Decoded:
    return [] if "nan" in xyz[0] else [checked.position(tag, [float(each) for each in xyz])]
