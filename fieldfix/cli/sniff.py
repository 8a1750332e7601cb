"""`fieldfix sniff`."""

import shutil
import tomllib
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import zip_longest
from pathlib import Path
from time import monotonic
from typing import Any

import click
from paho.mqtt.client import topic_matches_sub

from fieldfix.drivers.decoders import FORMATS, find_format
from fieldfix.drivers.decoders.guess import Guess
from fieldfix.drivers.decoders.redaction import shown
from fieldfix.drivers.readings import Position, Range, Reading, Rejected, Signal, Value
from fieldfix.drivers.sniffing import BAUDS, PortSniffer, Traffic, serial_ports, watch_broker
from fieldfix.drivers.transports.mqtt import MqttTransport
from fieldfix.runtime.site import Login
from fieldfix.runtime.starter import source_table


@click.command()
@click.argument("where", metavar="[PORT or MQTT-URL]", required=False)
@click.option("--format", help="Decode as this format, rather than find one that fits.")
@click.option("--option", "options", multiple=True, metavar="KEY=VALUE", help="One of its options.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=20, show_default=True)
@click.option("--baud", type=click.IntRange(1), help="Try this speed only.")
@click.option("--passive", is_flag=True, help="Never write to the port.")
@click.option("--topic", help="Listen to this topic, rather than to all.")
@click.option("--username")
@click.option("--password-file", metavar="FILE")
@click.option("--password-env", metavar="VARIABLE")
@click.option("--ca", metavar="FILE", help="The authority that signed the broker's certificate.")
@click.option("--certificate", metavar="FILE")
@click.option("--key", metavar="FILE")
def sniff(
    where: str | None,
    format: str | None,
    options: tuple[str, ...],
    seconds: float,
    baud: int | None,
    passive: bool,
    topic: str | None,
    **login: str | None,
) -> None:
    """Show a port's or broker's traffic, raw and decoded, and name the format that fits.

    With no argument, list the serial ports. Ctrl-C ends it early.
    """
    if where is None:
        rows = [f"{port}  {shown(about.encode())}" for port, about in serial_ports()]
        click.echo("\n".join(rows) or "No serial port was found.")
        return
    if options and not format:
        raise ValueError("--option needs --format")
    guess = Guess(format, dict(map(_option, options))) if format else None
    usual = find_format(format) if format else None
    deadline = monotonic() + seconds
    sources: list[tuple[Guess, dict[str, Any]]]
    if "://" in where:
        topic = topic or (usual and usual.topic) or "#"
        with closing(MqttTransport(where, Login(**login), Path(), topic)) as transport:
            found = _show(watch_broker(transport, guess, deadline))
        sources = [(each, {"mqtt": where, "topic": _filter(each, seen)}) for each, seen in found]
    elif where.rpartition(":")[2].isdigit() and ":" in where and not Path(where).exists():
        raise ValueError(f"there is no port {where}; a broker is written mqtt://{where}")
    else:
        baud = baud or (usual and usual.baud)
        with closing(PortSniffer(where, [baud] if baud else BAUDS, passive)) as sniffer:
            guess = guess or sniffer.identify(deadline)
            found = _show(sniffer.watch(guess, deadline))
        if guess and not (found or format):  # it answered a probe, and waits to be polled
            found = [(guess, set())]
        sources = [(each, {"serial": where, "baud": sniffer.baud}) for each, _ in found]
    if not sources:
        raise ValueError(
            f"no reading was heard in {seconds:g} s. If no traffic is shown, check the wiring or "
            "the topic, or wait longer with --seconds; otherwise try --baud or --format"
        )
    for each, settings in sources:
        click.echo(f"\nThe format that fits is {each.format}: {FORMATS[each.format].title}.\n")
        click.echo(source_table(each.format, settings, each.options), nl=False)


def _option(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a bare word


def _show(traffic: Iterable[Traffic]) -> list[tuple[Guess, set[str]]]:
    """Print it in two columns. Gives each format that made readings, with its topics."""
    width = max(shutil.get_terminal_size().columns // 2, 30)
    found: dict[str, tuple[Guess, set[str]]] = {}
    with suppress(KeyboardInterrupt):
        for raw, decoded, guess, topic in traffic:
            if guess and not all(isinstance(each, Rejected) for each in decoded):
                found.setdefault(guess.format, (guess, set()))[1].add(topic or "")
            if guess and guess.format == "linktrack":
                raw = raw.hex(" ").encode()
            text = shown(f"{topic}  ".encode() + raw if topic else raw)
            left = [text[at : at + width] for at in range(0, len(text), width)]
            for row in zip_longest(left, map(_describe, decoded), fillvalue=""):
                click.echo(f"{row[0]:{width}} | {row[1]}".rstrip())
    return list(found.values())


def _describe(item: Reading | Rejected) -> str:
    match item:
        case Range():
            return f"{item.a} to {item.b}: {item.range:.3f} m"
        case Signal():
            return f"{item.a} to {item.b}: {item.rssi:g} dBm"
        case Value():
            return f"{item.node}: {item.quantity} {item.value:g} {item.unit or ''}"
        case Position():
            at = ", ".join(f"{each:.10g}" for each in item.position or item.lonlat or ())
            return (
                f"{'anchor ' * item.anchor}{item.node} at {at}{' (lon, lat)' * bool(item.lonlat)}"
            )
        case Rejected():
            return f"rejected: {item.cause}"


def _filter(guess: Guess, topics: set[str]) -> str:
    """One subscription that covers these topics, and shows no level that may be a secret."""
    usual = FORMATS[guess.format].topic
    if usual and all(topic_matches_sub(usual, topic) for topic in topics):
        return usual
    levels: list[str] = []
    for names in zip_longest(*(topic.split("/") for topic in topics)):
        if None in names:
            return "/".join([*levels, "#"])
        same = len(set(names)) == 1 and shown(names[0].encode()) == names[0]
        levels.append(names[0] if same else "+")
    return "/".join(levels)
