import os
import sys
from pathlib import Path

import click

from fieldfix.cli.paths import FILE
from fieldfix.runtime.link.address import URL_VARIABLE


@click.command()
@click.argument("target", required=False, envvar=URL_VARIABLE)
@click.option("--anchors", type=FILE, help="Replay with the anchors in this table.")
@click.option("--site", type=FILE, help="Replay with this site file.")
def monitor(target: str | None, anchors: Path | None, site: Path | None) -> None:
    """Open the desktop app.

    TARGET is a gateway's address or site file to watch, or a log or CSV to replay.
    """
    if anchors and site:
        raise click.UsageError("give --anchors or --site, not both")
    if (anchors or site) and not (target and Path(target).exists()):
        raise click.UsageError(
            "--anchors and --site are for replays, and TARGET names no log or CSV"
        )
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise ValueError("there is no display; `fieldfix status` shows a gateway in the terminal")
    try:
        from fieldfix.gui.app import run
    except ImportError as error:
        raise ValueError(f"the desktop app needs pip install 'fieldfix[gui]' ({error})") from None
    run(target, str(anchors or site or ""))
