"""The gateway's clock: near UTC, but driven by the monotonic clock so that it never jumps."""

import time

STEP = 1.0  # seconds; a smaller correction of the wall clock goes unreported
CRASH_MARGIN = 2.0  # a crash may have lost this much log, whose times must not be used again


class Timeline:
    def __init__(self, last_logged: float) -> None:
        utc = time.time()
        start = utc if utc > last_logged else last_logged + CRASH_MARGIN
        self._origin = start - time.monotonic()
        self._utc_offset = 0.0

    def now(self) -> float:
        return self._origin + time.monotonic()

    def clock_step(self) -> float:
        """How far the wall clock has jumped since the last call, or since the log ended."""
        before, utc, after = self.now(), time.time(), self.now()
        if after - before > STEP / 10:  # the process was held up in between
            return 0.0
        step = utc - after - self._utc_offset
        self._utc_offset += step
        return step if abs(step) >= STEP else 0.0
