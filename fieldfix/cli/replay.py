import sys
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

import click

from fieldfix.cli.paths import EXISTING, FILE, OUTPUT


@click.command()
@click.argument("log", type=EXISTING)
@click.option("--anchors", type=FILE, help="A table of anchors, in place of the logged ones.")
@click.option("--site", type=FILE, help="A site file, in place of the logged settings.")
@click.option("-o", "--output", type=OUTPUT, help="Positions, as CSV.")
@click.option("--values", type=OUTPUT, help="Sensor values with position and flag, as CSV.")
@click.option("--fields", type=OUTPUT, help="Fields, as .nc or .csv.")
@click.option(
    "--every",
    type=click.FloatRange(0),
    default=10.0,
    show_default=True,
    help="Least seconds between two frames of --fields.",
)
@click.option("--speed", type=click.FloatRange(0.001), help="Pace it; 1 is real time.")
@click.option("--serve", is_flag=True, help="Play it to viewers on a loopback port until EOF.")
def replay(
    log: Path,
    anchors: Path | None,
    site: Path | None,
    output: Path | None,
    values: Path | None,
    fields: Path | None,
    every: float,
    speed: float | None,
    serve: bool,
) -> None:
    """Run LOG, a gateway's log or a CSV file of readings, through the engine.

    A log gives what the gateway showed live. With --anchors or --site it is solved again.
    """
    from fieldfix.drivers.files.output import check_outputs
    from fieldfix.runtime import results
    from fieldfix.runtime.batch.recordings import files_of
    from fieldfix.runtime.inputs import Tick
    from fieldfix.runtime.recording import Recording

    if not (output or values or fields or serve):
        raise click.UsageError("say what to write: -o, --values or --fields")
    check_outputs([output, values, fields], [*files_of(log), anchors, site])
    recording = Recording(log, site, anchors)
    if serve:
        from fieldfix.runtime import player

        reader = Thread(target=sys.stdin.read, daemon=True)
        reader.start()
        player.serve(recording, click.echo, reader.is_alive)
        return

    engine = recording.engine()
    flat = bool(recording.settings and engine.survey.anchors and engine.survey.dim == 2)
    with ExitStack() as files:
        writers = [
            files.enter_context(file)
            for file in (
                output and results.positions_file(output, heights=not flat),
                values and results.values_file(values),
                fields and results.fields_file(fields, every),
            )
            if file
        ]
        began = time.monotonic()
        for item in recording.inputs(engine):
            engine.apply(item)
            if type(item) is Tick:
                if speed:
                    due = began + (item.time - recording.start) / speed
                    time.sleep(max(due - time.monotonic(), 0))
                for write in writers:
                    write(engine)
    for line in results.summary(engine):
        click.echo(line, err=True)
