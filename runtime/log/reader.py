"""Reading a log folder or one segment. It changes nothing, so a running gateway's log will do."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from fieldfix.runtime.inputs import Checkpoint, Notice
from fieldfix.runtime.log.segment import (
    CHECKPOINTS,
    Record,
    Segment,
    decode,
    nanoseconds,
    segment_paths,
)

DAMAGE = "damage"  # the kind of a Notice that stands where records were lost


def read_log(path: Path, start: float | None = None) -> Iterator[Record]:
    """Every whole record in order, with a Notice of kind DAMAGE wherever some are missing.

    With `start`, begin at the latest checkpoint at or before that time, if there is one.
    Raises ValueError for a file that is no log, or of a newer version.
    """
    paths = _paths(path)
    first, skipped = (0, (0, 0)) if start is None else _latest_checkpoint(paths, start)
    time, lost = None, None
    for segment in _opened(paths[first:]):
        chunks = map(segment.unpack, islice(segment.extents(), skipped[0], None))
        for record in map(decode, islice(chain.from_iterable(chunks), skipped[1], None)):
            if record is None:
                lost = segment.path
                continue
            if lost:
                yield _damage(record.time if time is None else time, lost)
            time, lost = record.time, None
            yield record
        skipped = (0, 0)
    if lost:
        yield _damage(time or 0.0, lost)


def read_backward(path: Path) -> Iterator[Record]:
    """Every whole record, newest first."""
    for segment in _opened(reversed(_paths(path))):
        for extent in reversed(list(segment.extents())):
            yield from filter(None, map(decode, reversed(segment.unpack(extent))))


def log_span(path: Path) -> tuple[float, float]:
    """The times of the first and last records. Raises ValueError if there are none."""
    last = next(read_backward(path), None)
    if last is None:
        raise ValueError(f"{path} holds no fieldfix log records")
    return next(read_log(path)).time, last.time


def segment_at(folder: Path, time: float) -> Path | None:
    """The first segment that has a record at or after `time`."""
    paths = segment_paths(folder)
    for segment in _opened(paths[max(_begun_by(paths, math.nextafter(time, -math.inf)) - 1, 0) :]):
        if any(record.time >= time for record in islice(read_backward(segment.path), 1)):
            return segment.path
    return None


def _paths(path: Path) -> list[Path]:
    if path.is_dir():
        return segment_paths(path)
    segment = Segment(path)
    if not segment.signed and not any(map(decode, segment.messages())):
        raise ValueError(f"{path} is not a fieldfix log")
    return [path]


def _opened(paths: Iterable[Path]) -> Iterator[Segment]:
    for path in paths:
        try:
            yield Segment(path)
        except FileNotFoundError:
            continue  # retention has just deleted it


def _damage(time: float, path: Path) -> Notice:
    return Notice(time, "warning", DAMAGE, f"{path.name} is damaged; some records are missing")


def _begun_by(paths: list[Path], time: float) -> int:
    """How many segments begin at or before `time`. Unreadable ones can make this too high."""

    def beginning(path: Path) -> float:
        messages = chain.from_iterable(segment.messages() for segment in _opened([path]))
        return next((record.time for record in map(decode, messages) if record), -math.inf)

    return len(paths) if time == math.inf else bisect_right(paths, time, key=beginning)


def _latest_checkpoint(paths: list[Path], time: float) -> tuple[int, tuple[int, int]]:
    """Its segment, then its chunk and its place within that; or the start of the log."""
    limit = nanoseconds(time)
    for segment in _opened(reversed(paths[: _begun_by(paths, time)])):
        for chunk, extent in reversed(list(enumerate(segment.extents()))):
            if extent is None or extent.first_ns > limit:
                continue
            for place, message in reversed(list(enumerate(segment.unpack(extent)))):
                if message and message.channel_id == CHECKPOINTS:
                    record = decode(message)
                    if isinstance(record, Checkpoint) and record.time <= time:
                        return paths.index(segment.path), (chunk, place)
    return 0, (0, 0)
