"""fieldfix simulate"""

import math
import signal
import time
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from fieldfix.runtime.link.address import DEFAULT_PORT
from fieldfix.runtime.simulator import outlets
from fieldfix.runtime.simulator.harbour import BUOYS, MAX_BUOYS
from fieldfix.runtime.simulator.site import SITE_FILE, write_demo_site
from fieldfix.runtime.simulator.transport import SimulatedTransport, harbour_name
from fieldfix.runtime.site import Login

FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


@click.command()
@click.option("--mqtt", metavar="URL", help="Play into this broker, not a pseudo-terminal.")
@click.option("--topic", default="harbour/readings", show_default=True)
@click.option("--username")
@click.option("--password-file", type=FILE)
@click.option("--ca", type=FILE, help="The authority that signed the broker's certificate.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the matching site file and model here, unless it has a site file.",
)
@click.option("--buoys", type=click.IntRange(1, MAX_BUOYS), default=BUOYS, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--seconds", type=click.FloatRange(0), default=math.inf, help="Stop after this long.")
def simulate(
    mqtt: str | None,
    topic: str,
    folder: Path | None,
    buoys: int,
    seed: int,
    seconds: float,
    **credentials: str | None,
) -> None:
    """Play a simulated harbour, in the json format, into a pseudo-terminal or a broker."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = folder / SITE_FILE if folder else None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    login = Login(**credentials)
    opening = (
        outlets.broker(mqtt, login, topic)
        if mqtt
        else outlets.pseudo_terminal(folder / "port" if folder else None)
    )
    with suppress(KeyboardInterrupt), opening as outlet:
        if site and not site.exists():
            source = outlet.source | (msgspec.to_builtins(login) if mqtt else {})
            write_demo_site(site.parent, f"127.0.0.1:{DEFAULT_PORT}", buoys=buoys, source=source)
        click.echo(f"Playing {buoys} buoys into {' '.join(outlet.source.values())}; Ctrl-C stops.")
        if site:
            click.echo(f"Start its gateway with: fieldfix run {site}")
        harbour = SimulatedTransport(harbour_name(buoys), site, seed)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for packet in harbour.read(0.1):
                outlet.send(packet.data)
