"""Device time onto the timeline.

A clock's offset is the least delay seen, so a wrong clock can place a reading in the past but
never in the future. Each link and sensor has its own, since one broker carries many devices.
"""

from collections.abc import Container
from math import inf

from msgspec import Struct

from fieldfix.drivers.files.times import DATED_FROM
from fieldfix.drivers.readings import Range, Reading, Signal
from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.inputs import Arrival

REVIEW_S = 3.0
MAX_CLOCKS = 300_000
KEPT_ORPHANS = 2_000
WRONG_S = 60.0  # a calendar clock this far from the gateway's makes an event
QUIET_S = 3_600.0


class Clock(Struct, array_like=True, gc=False):
    offset: float  # timeline less device time
    stamp: float  # the latest device time
    since: float  # when the present review period began
    lag: float = 0.0  # of the latest stamp
    first_lag: float = 0.0
    least_lag: float = 0.0

    def place(self, stamp: float, arrival: float) -> float:
        """When a reading with this device time was measured."""
        if stamp == self.stamp:  # a coarse or stopped clock says nothing new
            return arrival - self.lag
        lag = arrival - stamp - self.offset
        self.least_lag = min(self.least_lag, lag)
        if lag < 0:
            self.offset += lag
            lag = self.least_lag = 0.0
        elapsed = arrival - self.since
        if elapsed >= REVIEW_S:
            # Backlog catches up. A lag that stays means that the clock drifted or stepped back.
            if lag > self.first_lag - elapsed / 2:
                self.offset += self.least_lag
                lag -= self.least_lag
            self.since, self.first_lag, self.least_lag = arrival, lag, lag
        self.stamp, self.lag = stamp, lag
        return arrival - lag


class Clocks(Struct):
    by_stream: dict[tuple[str, str, str], Clock] = {}  # source, node, and other end or quantity
    by_node: dict[tuple[str, str], float] = {}  # the offset that a node's new link starts with
    told: dict[str, float] = {}  # when an event last named a wrong clock on each source

    def place(self, reading: Reading, stamp: float, arrival: Arrival) -> float:
        if isinstance(reading, Range | Signal):
            key = arrival.source, reading.a, reading.b
        else:
            key = arrival.source, reading.node, getattr(reading, "quantity", "")
        clock = self.by_stream.get(key)
        if clock is None:
            offset = min(self.by_node.get(key[:2], inf), arrival.time - stamp)
            lag = arrival.time - stamp - offset
            clock = Clock(offset, stamp, arrival.time, lag, lag, lag)
            if len(self.by_stream) < MAX_CLOCKS:
                self.by_stream[key] = clock
        return clock.place(stamp, arrival.time)

    def prune(self, heard: Container[str]) -> None:
        """`heard` holds ids and quantities. Some clocks outlast them: backlog follows a silence."""
        orphans = [
            key for key in self.by_stream if key[1] not in heard or (key[2] and key[2] not in heard)
        ]
        for key in sorted(orphans, key=lambda key: self.by_stream[key].since)[:-KEPT_ORPHANS]:
            del self.by_stream[key]
        by_age = sorted(self.by_stream.items(), key=lambda item: item[1].since)
        self.by_node = {key[:2]: clock.offset for key, clock in by_age}

    def report(self, utc_offset: float, journal: Journal) -> None:
        """Name a device whose date is wrong. One that counts from its boot has no date."""
        for (source, node, _), clock in self.by_stream.items():
            behind = clock.offset + utc_offset
            quiet = journal.time - self.told.get(source, -inf) < QUIET_S
            if abs(behind) > WRONG_S and clock.stamp > DATED_FROM and not quiet:
                self.told[source] = journal.time
                skew = f"{abs(behind):,.0f} s {'behind' if behind > 0 else 'ahead of'}"
                text = f"the clock of {node} on {source} is {skew} the gateway's"
                journal.note("warning", "clock", text)
