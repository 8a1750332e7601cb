"""Device time onto the timeline.

A clock's offset is the least delay seen, so a wrong clock can place a reading in the past but
never in the future. Each link and sensor has its own, since one broker carries many devices.
"""

from msgspec import Struct

REVIEW_S = 3.0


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
