"""One MCAP file of the log, read without its index, which a live or damaged file lacks."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import msgspec
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Chunk, Message
from mcap.stream_reader import breakup_chunk

from fieldfix.runtime.inputs import Checkpoint, Input

VERSION = 1
SIGNATURE = "fieldfix log "  # with the version, in the library field of the MCAP header
CHECKPOINTS = 1  # their channel; every other message is an input, which names its own type
MAGIC = b"\x89MCAP0\r\n"
MAX_CHUNK = 2**28  # bytes, uncompressed

Record = Input | Checkpoint

_FRAME = struct.Struct("<BQ")  # opcode and length
_CHUNK_HEAD = struct.Struct("<BQQQQI")  # then two times, the size and the CRC
_ZSTD = b"\x04\x00\x00\x00zstd"  # follows each chunk's head
_OPCODES = frozenset(Opcode)
_decode_input = msgspec.json.Decoder(Input).decode
_decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


class Extent(NamedTuple):
    """Where a chunk lies in its file."""

    start: int
    end: int
    first_ns: int


def segment_paths(folder: Path) -> list[Path]:
    """Oldest first. The order is by number, since dates may jump."""
    numbered = [path for path in folder.glob("*.mcap") if re.fullmatch("[0-9]+", path.stem)]
    return sorted(numbered, key=lambda path: int(path.stem))


def nanoseconds(time: float) -> int:
    """A time as MCAP holds it, which is unsigned."""
    return int(min(max(time, 0.0), 1.8e10) * 1e9)


def is_finished(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(MAGIC), 1))
        return file.read() == MAGIC


def decode(message: Message | None) -> Record | None:
    """None stands for damage, here and in `Segment`."""
    if message is None:
        return None
    decoder = _decode_checkpoint if message.channel_id == CHECKPOINTS else _decode_input
    try:
        record: Record = decoder(message.data)
    except (ValueError, RecursionError):
        return None
    return record


class Segment:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = path.read_bytes()
        signed = re.search(SIGNATURE.encode() + rb"(\d+)", self._data[:64])
        self.signed = bool(signed)
        if signed and int(signed[1]) > VERSION:
            raise ValueError(f"{path} has version {int(signed[1])}, which needs a newer fieldfix")

    def messages(self) -> Iterator[Message | None]:
        for extent in self.extents():
            yield from self.unpack(extent)

    def extents(self) -> Iterator[Extent | None]:
        """Walk the records by their lengths. After damage, look for the next chunk."""
        data, at = self._data, len(MAGIC)
        while at < len(data):
            end = self._end_of_record(at)
            if end and data[at] == Opcode.DATA_END:
                return
            if end and data[at] == Opcode.CHUNK:
                yield Extent(at, end, _CHUNK_HEAD.unpack_from(data, at)[2])
            if end:
                at = end
                continue
            yield None
            found = data.find(_ZSTD, at + _CHUNK_HEAD.size + 1)
            at = found - _CHUNK_HEAD.size if found >= 0 else len(data)

    def unpack(self, extent: Extent | None) -> list[Message | None]:
        """A chunk's messages, if its CRC holds."""
        if extent is None:
            return [None]
        body = BytesIO(self._data[extent.start + _FRAME.size : extent.end])
        try:
            chunk = Chunk.read(ReadDataStream(body))
            size = zstandard.frame_content_size(chunk.data)
            if size != chunk.uncompressed_size or size > MAX_CHUNK:
                return [None]
            records = breakup_chunk(chunk, validate_crc=True)
        except (ValueError, OverflowError, McapError, struct.error, zstandard.ZstdError):
            return [None]
        return [record for record in records if isinstance(record, Message)]

    def _end_of_record(self, at: int) -> int | None:
        """None unless the length is believable: a wrong one would hide the chunks within it."""
        data = self._data
        if at + _FRAME.size > len(data):
            return None
        opcode, length = _FRAME.unpack_from(data, at)
        end: int = at + _FRAME.size + length
        if opcode not in _OPCODES or end > len(data):
            return None
        if opcode == Opcode.DATA_END:
            return end if length == 4 else None
        label = at + _CHUNK_HEAD.size
        if data.startswith(_ZSTD, label, end) != (opcode == Opcode.CHUNK):
            return None
        inner = data.find(_ZSTD, label + 1, end - 1 + _CHUNK_HEAD.size + len(_ZSTD))
        return end if inner < 0 else None
