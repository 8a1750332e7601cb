"""fieldfix demo"""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Timer

import click

from fieldfix.runtime.link.access import site_url
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.link.status import Status
from fieldfix.runtime.simulator.demo import demo_gateway
from fieldfix.runtime.simulator.harbour import BUOYS, MAX_BUOYS

REDRAW = 0.25  # seconds
REPRINT = 3.0  # where the output is no terminal


@click.command()
@click.option("--seconds", type=click.FloatRange(0, 1e6), help="Stop after this long.")
@click.option("--terminal", is_flag=True, help="Show a live table, not the desktop app.")
@click.option("--buoys", type=click.IntRange(1, MAX_BUOYS), default=BUOYS, show_default=True)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the site file, model and log here. By default nothing is kept.",
)
def demo(seconds: float | None, terminal: bool, buoys: int, folder: Path | None) -> None:
    """Run a simulated harbour and its gateway, and watch them.

    Buoys drift, range to each other and to the shore, and measure the water's temperature.
    Some ranges and sensors go wrong. Accept a plan, and the buoys travel to their new sites.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    window = None if terminal else _desktop_app()
    with suppress(KeyboardInterrupt), demo_gateway(folder, buoys) as site:
        url = site_url(site)
        click.echo(f"The demo's gateway is at {url}; Ctrl-C stops it.", err=True)
        if not window:
            _watch_in_terminal(url, math.inf if seconds is None else seconds)
            return
        if seconds is not None:
            closer = Timer(seconds, signal.raise_signal, [signal.SIGINT])
            closer.daemon = True
            closer.start()
        window(str(site))


def _desktop_app() -> Callable[[str], None] | None:
    screens = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        click.echo("There is no display, so the demo runs in the terminal.", err=True)
        return None
    try:
        from fieldfix.gui.app import run
    except ImportError as error:
        click.echo(f"The desktop app needs the extra [gui] and Qt's libraries: {error}", err=True)
        return None
    return run


def _tables(url: str, seconds: float, pause: float) -> Iterator[str]:
    end = time.monotonic() + seconds
    with LinkClient(url, only=Status.KINDS) as client:
        status = Status.read(client, timeout=60)
        while True:
            status.follow(client, min(pause, end - time.monotonic()))
            yield status.as_text()
            if time.monotonic() >= end:
                return


def _watch_in_terminal(url: str, seconds: float) -> None:
    if not sys.stdout.isatty():
        for table in _tables(url, seconds, REPRINT):
            click.echo(f"{table}\n")
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        for table in _tables(url, seconds, REDRAW):
            live.update(Text(table, no_wrap=True, overflow="ellipsis"), refresh=True)
