"""fieldfix reconstruct"""

from dataclasses import replace
from pathlib import Path

import click

from fieldfix.cli.batch import Stages, choosing
from fieldfix.cli.paths import EXISTING, FILE, OUTPUT
from fieldfix.drivers.files.output import check_outputs
from fieldfix.drivers.files.series.base import Selection
from fieldfix.runtime.batch.anchors import load_layout
from fieldfix.runtime.batch.maps import Maps, write_maps, write_values
from fieldfix.runtime.batch.recordings import files_of, is_log
from fieldfix.runtime.batch.sensors import join
from fieldfix.runtime.batch.stations import frame_of
from fieldfix.runtime.history import read_history
from fieldfix.runtime.models import load_stored


@click.command()
@click.argument("model", type=FILE)
@click.argument("readings", type=EXISTING, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The field, as .nc or .csv.")
@click.option("--nodes", type=FILE, help="Where the sensors are, and their accuracy and offset.")
@click.option("--values", type=OUTPUT, help="Write each reading with its position and flag as CSV.")
@click.option("--also", type=FILE, multiple=True, help="The model of another quantity.")
@choosing
def reconstruct(
    model: Path,
    readings: tuple[Path, ...],
    output: Path,
    nodes: Path | None,
    values: Path | None,
    also: tuple[Path, ...],
    selection: Selection,
    every: float | None,
) -> None:
    """Compute the field and its standard deviation at each time in READINGS.

    READINGS are tables such as time,node,quantity,value, or logs. A sensor stands where --nodes
    says, else where the readings say, else at the site that the plan gave its name.
    """
    inputs = [model, nodes, *also, *(file for path in readings for file in files_of(path))]
    check_outputs([output, values], inputs)
    layout = load_layout(None, None, *list(filter(is_log, readings))[-1:])
    quantities = []
    with Stages() as progress:
        for path in (model, *also):
            stored = load_stored(path)
            quantity = stored.model.quantity or None
            wanted = replace(selection, expected=quantity)
            if also:
                variable = selection.variable if path == model else None
                wanted = replace(wanted, variable=variable or quantity)
            history = read_history(readings, wanted, every, progress)
            sensors = join(stored, history, frame_of(history.geographic, layout), nodes)
            quantities.append(Maps(sensors, stored.names, progress))
        write_maps(output, quantities, progress)
    if values:
        write_values(values, quantities)
    for maps in quantities:
        click.echo("\n".join(maps.report()))
