"""`fieldfix init`."""

from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from fieldfix.drivers.decoders import FORMATS, find_format
from fieldfix.drivers.transports.broker import parse_address
from fieldfix.runtime.gateway.wiring import wire_sources
from fieldfix.runtime.link.access import listen_address
from fieldfix.runtime.link.credentials import CERTIFICATE, make_remote
from fieldfix.runtime.site import edit_site, load_site, parse_site
from fieldfix.runtime.starter import starter_site

USUAL_PORT, USUAL_BROKER = "/dev/ttyACM0", "mqtt://127.0.0.1"
CONTENTS = ("format", "port", "mqtt", "topic", "name")


@click.command(epilog=f"Formats: {', '.join(FORMATS)}.")
@click.argument("site", metavar="[SITE.toml]", default="site.toml", type=click.Path(path_type=Path))
@click.option("--format", "--kit", default="json", show_default=True, help="What the device sends.")
@click.option("--port", "--serial", help=f"The serial port.  [default: {USUAL_PORT}]")
@click.option("--mqtt", metavar="URL", help="Read from this broker instead.")
@click.option("--topic", help="By default the format's usual one.")
@click.option("--name", help="The site's name. By default its folder's.")
@click.option("--remote", is_flag=True, help="Let viewers on other machines in, with TLS.")
@click.option("--host", help="With --remote: this machine, as viewers reach it.")
def init(
    site: Path,
    format: str,
    port: str | None,
    mqtt: str | None,
    topic: str | None,
    name: str | None,
    remote: bool,
    host: str | None,
) -> None:
    """Write a commented site file. One that exists is never overwritten.

    With --remote, also make a certificate and tokens, and print the connection string. On an
    existing site file, that changes [server] and nothing else.
    """
    if host and not remote:
        raise ValueError("--host needs --remote")
    if mqtt:
        parse_address(mqtt)
    format = format.lower()
    if site.is_dir():
        site /= "site.toml"
    source_of = click.get_current_context().get_parameter_source
    if not site.exists():
        name = name or site.resolve().parent.name or "site"
        _write(site, starter_site(name, format, _source(format, port, mqtt, topic)))
    elif not remote or any(source_of(each) != ParameterSource.DEFAULT for each in CONTENTS):
        raise ValueError(f"{site} exists already; edit it, or give another name")
    if remote:
        _open_to_viewers(site, host)


def _source(format: str, port: str | None, mqtt: str | None, topic: str | None) -> dict[str, str]:
    if port and (mqtt or topic):
        raise ValueError("give either --port, or --mqtt and --topic")
    usual = find_format(format)
    if port and Path(port).exists():  # in the file, a relative path would start somewhere else
        port = str(Path(port).absolute())
    if port or (usual.baud and not (mqtt or topic)):
        return {"serial": port or USUAL_PORT}
    return {"mqtt": mqtt or USUAL_BROKER, "topic": topic or usual.topic or "readings/#"}


def _write(site: Path, text: str) -> None:
    wire_sources(parse_site(text, site), site)
    site.parent.mkdir(parents=True, exist_ok=True)
    with site.open("x", encoding="utf-8") as file:
        file.write(text)
    click.echo(f"Wrote {site}. Add the anchors, then `fieldfix check` it and `fieldfix run` it.")


def _open_to_viewers(site: Path, host: str | None) -> None:
    server = load_site(site).server
    if server.certificate not in (None, CERTIFICATE):
        raise ValueError(f"{site} has a certificate of its own; remove it from [server] first")
    made = make_remote(site.parent, host, listen_address(server).port)
    # Once it has been opened, where it listens is the owner's choice.
    listen = server.listen if server.certificate else made.server.listen
    edit_site(site, {"server": msgspec.to_builtins(made.server) | {"listen": listen}})
    click.echo(
        f"{site} listens on {listen}; restart the gateway if it is running.\n"
        "Give this to `fieldfix monitor` or `fieldfix status`, and keep it like a password:\n\n"
        f"{made.operator}\n\nFor those who may only watch:\n\n{made.viewer}"
    )
