"""fieldfix calibrate"""

from pathlib import Path

import click

from fieldfix.cli.batch import Numbers, echo_table, period
from fieldfix.cli.paths import EXISTING, FILE, OUTPUT
from fieldfix.drivers.files.output import check_outputs, write_columns
from fieldfix.runtime.batch import calibration
from fieldfix.runtime.batch.anchors import load_layout
from fieldfix.runtime.batch.network import gather
from fieldfix.runtime.batch.recordings import files_of, timed_readings


def _spots(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[float, ...]]:
    point = Numbers("x,y or x,y,z after NODE=", 2, 3)
    parts = [text.rpartition("=") for text in texts]
    if len({name for name, _, _ in parts} - {""}) < len(parts):
        raise click.BadParameter("give each node once, as NODE=x,y")
    return {name.strip(): point.convert(numbers, option, context) for name, _, numbers in parts}


@click.command()
@click.argument("readings", type=EXISTING)
@click.option("--site", type=FILE, help="The site file, which gets the offsets.")
@click.option("--anchors", type=FILE, help="A table of anchors, in place of a site file.")
@click.option(
    "--at",
    "spots",
    metavar="NODE=X,Y[,Z]",
    multiple=True,
    callback=_spots,
    help="A node that stood at a known spot throughout. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Leave the site file as it is.")
@click.option("-o", "--output", type=OUTPUT, help="Also write the offsets as CSV.")
@period
def calibrate(
    readings: Path,
    site: Path | None,
    anchors: Path | None,
    spots: dict[str, tuple[float, ...]],
    dry_run: bool,
    output: Path | None,
    start: float,
    end: float,
) -> None:
    """Fit each node's range offset (antenna delay) from a log or a table of ranges.

    A range reads too long by the offsets of its two ends. All figures are in metres.
    """
    if not (site or anchors):
        raise click.UsageError("give --site, whose file gets the offsets, or --anchors")
    check_outputs([output], [*files_of(readings), anchors, site])
    network = gather(timed_readings(readings, start, end), load_layout(site, anchors), readings)
    result = calibration.calibrate(network, spots)
    table, fit = result.table(), result.fit
    echo_table(table)
    click.echo(f"RMS residual: {fit.rms_before:.3f} m before, {fit.rms_after:.3f} m after")
    if fit.convention:
        click.echo(fit.convention)
    if output:
        write_columns(output, table)
    if site and not dry_run:
        result.save(site)
        click.echo(f"Wrote {len(result.offsets)} offsets to {site}; restart its gateway if it runs")
