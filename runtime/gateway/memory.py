"""What the log already holds, so that nothing is logged twice."""

from pathlib import Path

from fieldfix.drivers.readings import Reading
from fieldfix.runtime.inputs import Arrival, Checkpoint
from fieldfix.runtime.log.reader import read_backward

RECALL = 50_000  # ids that are remembered, at least


class Memory:
    """The latest readings' ids, and each relay's mark: the time in its log up to which all came."""

    def __init__(self, folder: Path) -> None:
        self.marks: dict[str, float] = {}
        self._newer: set[int] = set()  # hashes, which take a third of the room
        self._older: set[int] = set()
        count, marks_known = 0, False
        for record in read_backward(folder):
            count += 1
            marks_known |= isinstance(record, Checkpoint)  # `reminders` follow each
            if isinstance(record, Arrival):
                count += len(record.readings)
                self._older.update(hash((record.source, r.id)) for r in record.readings if r.id)
                if record.relay:
                    self.marks.setdefault(*record.relay)
            if marks_known and count >= RECALL:
                break

    def fresh(self, arrival: Arrival) -> list[Reading]:
        """Its readings that are not duplicates. From now on they are."""
        if arrival.relay:
            relay, time = arrival.relay
            if time <= self.marks.get(relay, 0.0):
                return []
            self.marks[relay] = time
        source = arrival.source
        return [r for r in arrival.readings if r.id is None or self._is_new(hash((source, r.id)))]

    def reminders(self, time: float) -> list[Arrival]:
        """Empty arrivals that restate the marks, so a restart need not read far back for them."""
        return [Arrival(time, None, mark[0], [], relay=mark) for mark in self.marks.items()]

    def _is_new(self, key: int) -> bool:
        if key in self._newer or key in self._older:
            return False
        if len(self._newer) >= RECALL:
            self._older, self._newer = self._newer, set()
        self._newer.add(key)
        return True
