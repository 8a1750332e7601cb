"""`fieldfix run`."""

import logging
import signal
from pathlib import Path
from threading import Event

import click

from fieldfix.cli.paths import site_file


@click.command()
@site_file
def run(site: Path) -> None:
    """Run the gateway: read the site's sources, log and solve, and serve viewers.

    It runs until SIGTERM or Ctrl-C, and then finishes its log and exits with 0.
    """
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    from fieldfix.runtime.gateway.run import run_gateway  # slow, so after the handlers

    run_gateway(site, stop)
