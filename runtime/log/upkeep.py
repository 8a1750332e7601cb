"""Looking after a log folder: its lock, repair, free space and retention."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from fieldfix.drivers.files.output import atomic
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.log.segment import Segment, decode, is_finished, segment_paths
from fieldfix.runtime.log.writer import SEGMENT_BYTES, SegmentWriter

MB = 10**6
RESERVE = 16 * MB  # left free for site edits and the rest of the system


@contextmanager
def claimed(folder: Path) -> Iterator[str]:
    """Hold the folder against other gateways, and give its lasting random id."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # it ends with the process
        except BlockingIOError:
            raise ValueError(f"another gateway is using the log folder {folder}") from None
        identity = folder / "id"
        if not identity.exists():
            with atomic(identity) as draft:
                draft.write_text(os.urandom(8).hex())
        yield sha256(identity.read_bytes()).hexdigest()


def repair(folder: Path) -> Iterator[str]:
    """Finish each unfinished segment, and mend damage in the newest. Tells what went wrong."""
    for draft in folder.glob(".*.tmp"):  # of a repair that was itself cut short
        draft.unlink()
    examined = 0
    for path in reversed(segment_paths(folder)):
        try:
            finished = is_finished(path)
            if finished and examined >= SEGMENT_BYTES // 4:
                continue
            examined += path.stat().st_size
            segment = Segment(path)
            damaged = any(message is None for message in segment.messages())
            if damaged:
                original = path.with_suffix(f".{os.urandom(2).hex()}.damaged")
                with atomic(original) as draft:
                    shutil.copyfile(path, draft)
            if damaged or not finished:
                _rewrite(segment)
            if damaged:
                yield f"{path.name} was damaged and is repaired; the original is {original.name}"
        except OSError as error:
            yield f"{path.name} could not be repaired: {error.strerror}"


def _rewrite(segment: Segment) -> None:
    if not any(map(decode, segment.messages())):
        segment.path.unlink()
        return
    with atomic(segment.path) as draft, closing(SegmentWriter(draft)) as writer:
        for record in read_log(segment.path):
            writer.write(record)


def sync_folder(folder: Path) -> None:
    """Make a new file's name outlive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_space(folder: Path, reserves: int = 1) -> None:
    """Raises OSError unless this many times the reserve is free."""
    disk = shutil.disk_usage(folder)
    if disk.free < reserves * min(RESERVE, disk.total // 100):
        raise OSError(errno.ENOSPC, "the disk is full")


def retain(folder: Path, keep_mb: float) -> None:
    """Delete the oldest segments that do not fit, and never the newest."""
    room = keep_mb * MB
    originals = list(folder.glob("*.damaged"))
    for age, path in enumerate(reversed(segment_paths(folder))):
        files = [path, *(each for each in originals if each.name.startswith(f"{path.stem}."))]
        room -= sum(file.stat().st_size for file in files)
        if room < 0 < age:
            for file in files:
                file.unlink()
