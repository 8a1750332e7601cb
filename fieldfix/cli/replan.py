import sys
from pathlib import Path
from typing import Literal

import click

from fieldfix.cli.paths import FILE, OUTPUT
from fieldfix.drivers.files.output import check_outputs
from fieldfix.runtime import commands
from fieldfix.runtime.layout import MAX_NODES
from fieldfix.runtime.link.address import URL_VARIABLE
from fieldfix.runtime.link.client import LinkClient, gateway_url
from fieldfix.runtime.moves import write_moves
from fieldfix.runtime.updates import Planning, Proposal

COUNT = click.IntRange(0, MAX_NODES)
RANGE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("url", required=False, envvar=URL_VARIABLE)
@click.option("--sensors", type=click.IntRange(1, MAX_NODES), help="In all [default: those alive].")
@click.option("--add", type=COUNT, default=0, help="Sensors to add.")
@click.option("--move", type=COUNT, help="Move at most this many.")
@click.option("--stay", multiple=True, metavar="NODE", help="A node that stays; may be repeated.")
@click.option("--spacing", type=click.FloatRange(0), default=0, help="Least metres between two.")
@click.option("--radio-range", type=RANGE, help="Keep every node localizable within these metres.")
@click.option("--method", type=click.Choice(["auto", "rsspin"]), default="auto")
@click.option("--model", type=(str, FILE), metavar="QUANTITY FILE", help="Upload it first.")
@click.option("-o", "--output", type=OUTPUT, help="The moves, as CSV.")
@click.option("--accept", "act", flag_value="accept", help="Accept the waiting proposal.")
@click.option("--discard", "act", flag_value="discard", help="Discard the waiting proposal.")
@click.option("--cancel", "act", flag_value="cancel", help="Stop a running replan.")
@click.option("--undo", "act", flag_value="undo", help="Undo the latest accepted plan.")
def replan(
    url: str | None,
    sensors: int | None,
    add: int,
    move: int | None,
    stay: tuple[str, ...],
    spacing: float,
    radio_range: float | None,
    method: Literal["auto", "rsspin"],
    model: tuple[str, Path] | None,
    output: Path | None,
    act: str | None,
) -> None:
    """Ask the gateway at URL, or that of a site file, where the sensors should go.

    Nothing changes until you run it again with --accept.
    """
    request = commands.Replan(sensors, add, move, list(stay), spacing, radio_range, method)
    if act and (request != commands.Replan() or model or output):
        raise click.UsageError(f"--{act} goes alone; first run replan with the other options")
    check_outputs([output], [model and model[1], Path(url) if url else None])
    with LinkClient(gateway_url(url), [Planning]) as client:
        if act:
            command, done = ACTS[act]
            client.ask(command)
            click.echo(done)
            return
        if model:
            client.ask(commands.UploadModel(model[0], model[1].read_bytes()))
        earlier = client.receive_next(Planning).runs
        client.ask(request)
        try:
            proposal = _await_proposal(client, earlier)
        except KeyboardInterrupt:
            client.ask(commands.CancelReplan())
            raise
    _show(proposal)
    if output:
        write_moves(output, proposal)


ACTS: dict[str, tuple[commands.Command, str]] = {
    "accept": (commands.AcceptPlan(), "The plan is in force."),
    "discard": (commands.DiscardPlan(), "No proposal is waiting now."),
    "cancel": (commands.CancelReplan(), "No replan is running now."),
    "undo": (commands.UndoPlan(), "The plan is undone."),
}


def _await_proposal(client: LinkClient, earlier: int) -> Proposal:
    with click.progressbar(length=100, label="Replanning", file=sys.stderr, show_eta=False) as bar:
        while (planning := client.receive_next(Planning, 3600)).running or planning.runs == earlier:
            bar.update(round(100 * planning.progress) - bar.pos)
        bar.update(100 - bar.pos)
    if not planning.proposal:
        raise ValueError(planning.error or "the replan was cancelled")
    return planning.proposal


def _show(proposal: Proposal) -> None:
    for move in proposal.moves:
        if not move.target:
            click.echo(f"{move.node}: retire")
        elif not move.node:
            click.echo(f"new node: at {_point(move.target)}")
        elif move.distance:
            course = f"{move.distance:,.1f} m at {move.bearing:03.0f}°"
            click.echo(f"{move.node}: move {course}, to {_point(move.target)}")
    click.echo(f"{sum(move.distance == 0 for move in proposal.moves)} nodes stay.")
    for quantity, before in proposal.before.items():
        click.echo(
            f"Expected {quantity} error: {before:.3g} now, {proposal.after[quantity]:.3g} after."
        )
    click.echo("Run replan with --accept to put this in force.")


def _point(point: tuple[float, float]) -> str:
    return f"({point[0]:.8g}, {point[1]:.8g})"
