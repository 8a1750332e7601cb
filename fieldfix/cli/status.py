"""fieldfix status"""

import click
import msgspec

from fieldfix.runtime.link.address import URL_VARIABLE
from fieldfix.runtime.link.client import LinkClient, gateway_url
from fieldfix.runtime.link.status import Status


@click.command()
@click.argument("gateway", metavar="[URL or SITE.toml]", required=False, envvar=URL_VARIABLE)
@click.option("--json", "as_json", is_flag=True, help="Print everything, for a program to read.")
def status(gateway: str | None, as_json: bool) -> None:
    """Show a gateway's sources, nodes, fields and alarms.

    With no argument, ask the gateway in FIELDFIX_URL, or else the one on this machine.
    """
    with LinkClient(gateway_url(gateway), only=Status.KINDS) as client:
        now = Status.read(client)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(now.as_json())))
    else:
        click.echo(now.as_text())
