"""Copying part of a gateway's log over the link, a segment at a time."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from fieldfix.runtime.commands import Command, Data, GetFile, GetLog
from fieldfix.runtime.inputs import Checkpoint, Configure
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.reader import log_span, read_log
from fieldfix.runtime.log.segment import Record, is_finished, segment_paths
from fieldfix.runtime.log.writer import next_segment, restated, write_log
from fieldfix.runtime.store import Store

FOREVER = 1e12


def fetch_log(client: LinkClient, start: float, end: float, folder: Path) -> None:
    """Make `folder` a replayable log, from the last checkpoint before `start` up to `end`.

    Times are on the gateway's timeline. Raises ValueError if nothing was logged between them.
    """
    if segment_paths(folder):
        raise ValueError(f"{folder} already holds a log")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        _download(client, max(start, -FOREVER), min(end, FOREVER), scratch)
        if not segment_paths(scratch) or log_span(scratch)[0] > end:
            raise ValueError("the gateway's log holds nothing between those times")
        records = takewhile(lambda record: record.time <= end, _from_checkpoint(scratch, start))
        write_log(folder, _with_files(records, client, Store(folder), scratch))


def _download(client: LinkClient, start: float, end: float, folder: Path) -> None:
    previous = None
    while start <= end and (data := _ask(client, GetLog(start, end))):
        path = next_segment(folder)
        path.write_bytes(data)
        first, last = log_span(path)
        if previous and log_span(previous)[0] == first:  # it was live, and has grown
            path = path.replace(previous)
            if not is_finished(path):
                return
        previous, start = path, math.nextafter(max(start, last), math.inf)


def _from_checkpoint(folder: Path, start: float) -> Iterator[Record]:
    """The log from `start`, opened by the settings then in force."""
    first = next(read_log(folder, start))
    if isinstance(first, Checkpoint):
        before = takewhile(lambda record: record != first, read_log(folder))
        settings = [record for record in before if isinstance(record, Configure)]
        yield from (restated(latest, first.time) for latest in settings[-1:])
    yield from read_log(folder, start)


def _with_files(
    records: Iterable[Record], client: LinkClient, store: Store, scratch: Path
) -> Iterator[Record]:
    fetched: set[str] = set()
    for record in records:
        if isinstance(record, Configure):
            for digest in set(record.files.values()) - fetched:
                (scratch / "file").write_bytes(_ask(client, GetFile(digest)))
                fetched.add(store.add(scratch / "file"))
        yield record


def _ask(client: LinkClient, command: Command) -> bytes:
    answer = client.ask(command)
    if not isinstance(answer, Data):
        raise ValueError(f"{client.address} did not answer with a file")
    return answer.data
