"""The demo's gateway, as a child process that cannot outlive its parent."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from fieldfix.runtime.link.access import site_url
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.simulator.harbour import BUOYS

PATIENCE = 120.0  # seconds for the gateway to start or stop, on a slow machine


@contextmanager
def demo_gateway(folder: Path | None = None, buoys: int = BUOYS) -> Iterator[Path]:
    """Give the site file of a demo that is ready for viewers. With no folder, nothing is kept."""
    from fieldfix.runtime.simulator.site import write_demo_site  # not for the child

    with TemporaryDirectory(prefix="fieldfix-demo-") as scratch:
        site = write_demo_site(folder or Path(scratch), buoys=buoys)
        output = Path(scratch, "gateway.txt")
        with output.open("wb") as sink:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, site],
                stdin=subprocess.PIPE,
                stdout=sink,
                stderr=sink,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        try:
            _await_link(site_url(site), child, output)
            yield site
        finally:
            try:
                child.communicate(timeout=PATIENCE)  # closes its input
            finally:
                child.kill()


def _await_link(url: str, child: "subprocess.Popen[bytes]", output: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while child.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), LinkClient(url, only=[]):
            return
        time.sleep(0.05)
    cause = output.read_text(errors="replace").strip().rpartition("\n")[2]
    raise OSError(f"the demo's gateway did not start: {cause}")


def _run_until_input_ends(site: Path) -> None:
    from fieldfix.runtime.gateway.run import run_gateway

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    stop = Event()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    Thread(target=wait, daemon=True).start()
    run_gateway(site, stop)


if __name__ == "__main__":
    _run_until_input_ends(Path(sys.argv[1]))
