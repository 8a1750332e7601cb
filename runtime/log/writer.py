"""Writing segments. A segment is written once and never appended to."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache
from io import BufferedWriter
from pathlib import Path
from typing import get_args

import msgspec
from mcap.writer import Writer

from fieldfix.runtime.inputs import Checkpoint, Configure, Input
from fieldfix.runtime.log.segment import (
    CHECKPOINTS,
    MAX_CHUNK,
    SIGNATURE,
    VERSION,
    Record,
    nanoseconds,
    segment_paths,
)

SEGMENT_BYTES = 4 * 2**20
SEGMENT_RECORDS = 50_000  # bounds the time that a repair takes
CHUNK_BYTES = 2**18  # uncompressed; damage costs whole chunks

_CHANNELS = {kind: n for n, kind in enumerate([Checkpoint, *get_args(Input)], CHECKPOINTS)}
_encode = msgspec.json.Encoder().encode


@cache
def _schema(kind: type) -> bytes:
    """With the record's own properties at the top, where viewers look for them."""
    schema = msgspec.json.schema(kind)
    definitions = schema["$defs"]
    return _encode({**definitions.pop(kind.__name__), "$defs": definitions})


class SegmentWriter:
    """Any method may raise OSError, after which only `abandon` is of use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records = self._unflushed = 0
        self._file = BufferedWriter(path.open("wb", buffering=0), 4 * CHUNK_BYTES)
        self._descriptor = self._file.fileno()
        self._mcap = Writer(self._file, chunk_size=MAX_CHUNK)
        self._mcap.start(library=f"{SIGNATURE}{VERSION}")
        for kind in _CHANNELS:
            schema = self._mcap.register_schema(kind.__name__, "jsonschema", _schema(kind))
            self._mcap.register_channel(kind.__name__.lower(), "json", schema)

    @property
    def size(self) -> int:
        return self._file.tell()

    def is_full(self, limit: int = SEGMENT_BYTES) -> bool:
        return self._records >= SEGMENT_RECORDS or self.size >= limit

    def write(self, record: Record) -> None:
        time, data = nanoseconds(record.time), _encode(record)
        self._mcap.add_message(_CHANNELS[type(record)], time, data, time)
        self._records += 1
        self._unflushed += len(data)
        if self._unflushed >= CHUNK_BYTES:  # at once, so that a reader never meets half a chunk
            self.flush()

    def flush(self) -> None:
        """What was written now outlives this process."""
        self._unflushed = 0
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def sync(self) -> None:
        """What was flushed now outlives a power cut. Another thread may write meanwhile."""
        os.fsync(self._descriptor)

    def close(self) -> None:
        with self._file:
            self._mcap.finish()  # type: ignore[no-untyped-call]
            self._file.flush()
            self.sync()

    def abandon(self) -> None:
        """Close the file as it is, and write nothing more to it."""
        with suppress(OSError):
            self._file.raw.close()


def next_segment(folder: Path) -> Path:
    paths = segment_paths(folder)
    return folder / f"{int(paths[-1].stem) + 1 if paths else 1:08}.mcap"


def write_log(folder: Path, records: Iterable[Record]) -> None:
    """Add records to a log folder, in new segments. Those after the first start at a checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    pending = iter(records)
    opening: list[Record] | None = []
    configuration: list[Configure] = []
    while opening is not None:
        with closing(SegmentWriter(next_segment(folder))) as segment:
            for record in opening:
                segment.write(record)
            opening = None
            for record in pending:
                if isinstance(record, Checkpoint) and segment.is_full():
                    opening = [*(restated(each, record.time) for each in configuration), record]
                    break
                if isinstance(record, Configure):
                    configuration = [record]
                segment.write(record)


def restated(configuration: Configure, time: float) -> Configure:
    """The settings in force, to open a segment with. Applying them again changes nothing."""
    return Configure(time, configuration.layout, configuration.files)
