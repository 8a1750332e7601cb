"""fieldfix locate"""

from pathlib import Path

import click

from fieldfix.cli.batch import Numbers, echo_table, period
from fieldfix.cli.paths import EXISTING, FILE, OUTPUT
from fieldfix.drivers.files.output import check_outputs, write_columns
from fieldfix.runtime.batch import positions
from fieldfix.runtime.batch.anchors import load_layout
from fieldfix.runtime.batch.movement import without_moving
from fieldfix.runtime.batch.network import gather
from fieldfix.runtime.batch.recordings import files_of, timed_readings


@click.command()
@click.argument("readings", type=EXISTING)
@click.option("--anchors", type=FILE, help="A table: node,x,y[,z] or node,lon,lat[,z].")
@click.option("--site", type=FILE, help="A site file, with its anchors, offsets and aliases.")
@click.option("-o", "--output", type=OUTPUT, help="Write the positions as .csv or .geojson.")
@click.option("--links", type=OUTPUT, help="Write each reading's residual and flag as CSV.")
@click.option("--height", type=float, help="The height of every node that states none, in metres.")
@click.option("--side", type=click.Choice(["above", "below"]), help="Of the anchors' plane.")
@click.option("--origin", type=Numbers("LON,LAT", 2), help="Where x = y = 0 lies on Earth.")
@click.option("--dim", type=click.IntRange(2, 3), help="With no anchors.  [default: 2]")
@click.option("--method", default="auto", help="auto, or the paper's er-godec.")
@period
def locate(
    readings: Path,
    anchors: Path | None,
    site: Path | None,
    output: Path | None,
    links: Path | None,
    height: float | None,
    side: str | None,
    origin: tuple[float, float] | None,
    dim: int | None,
    method: str,
    start: float,
    end: float,
) -> None:
    """Solve a still network once.

    READINGS is a log, a table of a,b,range or a,b,rssi, or a square matrix of distances.
    """
    check_outputs([output, links], [*files_of(readings), anchors, site])
    layout = load_layout(site, anchors, readings, tag_height=height, side=side, origin=origin)
    network = gather(timed_readings(readings, start, end), layout, readings, dim)
    if network.dim == 2 and (height is not None or side):
        raise ValueError("--height and --side need anchors with a column z")
    network = without_moving(network)
    fix = positions.solve(network, method)
    table = positions.node_table(network, fix)
    if output:
        write_columns(output, table)
    else:
        echo_table({title: cells for title, cells in table.items() if title != "reason"})
    if links:
        positions.write_links(links, network, fix)
    click.echo("\n".join(positions.report(network, fix)))
