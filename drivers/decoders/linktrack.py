"""Nooploop LinkTrack: little-endian binary frames that start with 0x55 and a type."""

from collections.abc import Callable
from functools import partial

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded, Decoder
from fieldfix.drivers.readings import Rejected

START = 0x55
MAX_FRAME = 4096
ROLES = "NATCDSM"  # node, anchor, tag, console, data master, data slave, monitor
TAG = 2
UNUSED = 0xFF
FIXED_LENGTHS = {0x00: 896, 0x01: 128}


class LinktrackDecoder(Decoder):
    def __init__(self, options: Decoder.Options) -> None:
        super().__init__(options)
        self._pending = b""
        self._skipped = 0  # bytes since the last good frame

    def feed(self, data: bytes) -> Decoded:
        data, at = self._pending + data, 0
        decoded: Decoded = []
        while len(data) - at >= 4:
            length = _length(data[at : at + 4])
            if at + length > len(data):
                break
            try:
                decoded += _readings(data[at : at + length])
            except ValueError as error:
                if self._skipped % MAX_FRAME == 0:
                    decoded.append(Rejected(str(error), data[at : at + 4].hex(" ")))
                self._skipped += 1
                at += 1  # 0x55 also occurs in data, so a frame may start inside a false one
            else:
                self._skipped = 0
                at += length
        self._pending = data[at:]
        return decoded

    def unpack(self, topic: str, payload: bytes) -> Decoded:
        self._pending, self._skipped = b"", 0
        return self.feed(payload)


def _length(head: bytes) -> int:
    """The length of the frame that starts with these four bytes, or 0 if none does."""
    if head[0] != START or head[1] not in _FRAMES:
        return 0
    length = FIXED_LENGTHS.get(head[1]) or int.from_bytes(head[2:4], "little")
    return length if 4 < length <= MAX_FRAME else 0


def _readings(frame: bytes) -> Decoded:
    if not frame:
        raise ValueError("bytes outside any LinkTrack frame")
    if frame[-1] != (sum(frame[:-1]) % 256 if frame[1] else 0xEE):
        raise ValueError("a LinkTrack frame fails its check")
    try:
        return _FRAMES[frame[1]](frame)
    except IndexError:
        raise ValueError("a LinkTrack frame has an unknown role, or is too short") from None


def _node(role: int, number: bytes) -> str:
    return f"{ROLES[role]}{int.from_bytes(number, 'little')}"


def _metres(data: bytes, at: int) -> float:
    return int.from_bytes(data[at : at + 3], "little", signed=True) / 1000


def _fix(role: int, node: str, data: bytes, at: int) -> Decoded:
    xyz = [_metres(data, at + offset) for offset in (0, 3, 6)]
    return [checked.position(node, xyz)] if role == TAG else []


def _to_anchors(node: str, ranges: list[float]) -> Decoded:
    return [checked.distance(node, f"A{k}", each) for k, each in enumerate(ranges) if each > 0]


def _entries(frame: bytes, start: int, size: int) -> list[bytes]:
    """The entries that follow their count. Their fit backs up the weak 8-bit sum."""
    if start + frame[start - 1] * size + 1 != len(frame):
        raise ValueError("a LinkTrack frame's length does not match its count")
    return [frame[at : at + size] for at in range(start, len(frame) - 1, size)]


def _all_tags(frame: bytes) -> Decoded:
    """AnchorFrame0."""
    decoded: Decoded = []
    for at in range(2, 2 + 30 * 27, 27):
        if frame[at] != UNUSED:
            role, node = frame[at + 1], _node(frame[at + 1], frame[at : at + 1])
            slots = range(at + 11, at + 27, 2)
            ranges = [int.from_bytes(frame[k : k + 2], "little") / 100 for k in slots]
            decoded += _to_anchors(node, ranges) + _fix(role, node, frame, at + 2)
    return decoded


def _one_tag(frame: bytes) -> Decoded:
    """TagFrame0."""
    node = _node(frame[3], frame[2:3])
    ranges = [_metres(frame, at) for at in range(22, 46, 3)]
    return _to_anchors(node, ranges) + _fix(frame[3], node, frame, 4)


def _fixes(frame: bytes) -> Decoded:
    """NodeFrame1."""
    decoded: Decoded = []
    for entry in _entries(frame, 27, 20):
        decoded += _fix(entry[0], _node(entry[0], entry[1:2]), entry, 2)
    return decoded


def _own_ranges(frame: bytes, start: int, size: int, id_size: int = 1) -> Decoded:
    """NodeFrame3 and NodeFrame5."""
    node = _node(frame[4], frame[5 : 5 + id_size])
    return [
        checked.distance(node, _node(entry[0], entry[1 : 1 + id_size]), metres)
        for entry in _entries(frame, start, size)
        if (metres := _metres(entry, 1 + id_size)) > 0
    ]


def _own_ranges_and_fix(frame: bytes) -> Decoded:
    """NodeFrame2."""
    return _own_ranges(frame, 119, 13) + _fix(frame[4], _node(frame[4], frame[5:6]), frame, 13)


def _tags_ranges(frame: bytes) -> Decoded:
    """NodeFrame4."""
    decoded: Decoded = []
    end = 21
    for _ in range(frame[20]):
        tag, start = f"T{frame[end]}", end + 5
        end = start + 4 * frame[start - 1]
        for at in range(start, end, 4):
            if (metres := _metres(frame, at + 1)) > 0:
                decoded.append(checked.distance(tag, f"A{frame[at]}", metres))
    if end + 1 != len(frame):
        raise ValueError("a LinkTrack frame's length does not match its count")
    return decoded


def _user_data(frame: bytes) -> Decoded:
    """NodeFrame0 and NodeFrame6."""
    return []


_FRAMES: dict[int, Callable[[bytes], Decoded]] = {
    0x00: _all_tags,
    0x01: _one_tag,
    0x02: _user_data,
    0x03: _fixes,
    0x04: _own_ranges_and_fix,
    0x05: partial(_own_ranges, start=21, size=7),
    0x06: _tags_ranges,
    0x08: partial(_own_ranges, start=24, size=10, id_size=4),
    0x09: _user_data,
}
