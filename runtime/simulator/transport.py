"""The harbour in real time, as a source of native JSON."""

import re
import time
from contextlib import suppress
from pathlib import Path

from fieldfix.drivers.transports.base import Packet, Transport
from fieldfix.runtime.simulator.harbour import BUOYS, MAX_BUOYS, PERIOD, Harbour
from fieldfix.runtime.site import load_site


def harbour_name(buoys: int) -> str:
    """What `simulate =` takes in a site file."""
    return "harbour" if buoys == BUOYS else f"harbour-{buoys}"


def count_buoys(name: str) -> int:
    match = re.fullmatch(r"harbour(?:-([0-9]{1,9}))?", name)
    if not match or not 1 <= (buoys := int(match[1] or BUOYS)) <= MAX_BUOYS:
        raise ValueError(
            f'there is no simulated site {name!r}; give "harbour",'
            f' or "harbour-N" for N buoys, up to {MAX_BUOYS}'
        )
    return buoys


class SimulatedTransport(Transport):
    """The buoys follow the accepted plan in the site file at `site_path`, as a crew would."""

    def __init__(self, name: str, site_path: Path | None = None, seed: int = 0) -> None:
        self.harbour = Harbour(seed, count_buoys(name))
        self._site_path = site_path
        self._site_changed = 0
        self._due = time.monotonic()

    def read(self, timeout: float) -> list[Packet]:
        wait = self._due - time.monotonic()
        time.sleep(max(min(wait, timeout), 0))
        if wait > timeout:
            return []
        # After a stall, go on from here: a burst of sweeps would look like buoys that leap.
        self._due = max(self._due + PERIOD, time.monotonic() + PERIOD / 2)
        self._follow_plan()
        return [Packet(self.harbour.sweep().as_json())]

    def close(self) -> None:
        pass

    def _follow_plan(self) -> None:
        if not self._site_path:
            return
        with suppress(OSError, ValueError):  # someone may be editing the file
            if (changed := self._site_path.stat().st_mtime_ns) != self._site_changed:
                self._site_changed = changed
                self.harbour.steer(load_site(self._site_path).targets)
