"""fieldfix plan"""

import re
from pathlib import Path
from typing import Any

import click

from fieldfix.cli.batch import Numbers, Stages, choosing, echo_table
from fieldfix.cli.paths import EXISTING, FILE, OUTPUT
from fieldfix.drivers.files import netcdf
from fieldfix.drivers.files.output import GEOJSON, check_outputs, write_columns
from fieldfix.drivers.files.series.base import Selection
from fieldfix.runtime.batch import plans
from fieldfix.runtime.batch.anchors import load_layout
from fieldfix.runtime.batch.limits import Limits, count_nodes
from fieldfix.runtime.batch.recordings import files_of, is_log
from fieldfix.runtime.history import read_history
from fieldfix.runtime.models import save_model

MAX_ROWS = 60  # of the sites, on the screen


def _quotas(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, int, int | None], ...]:
    quotas = []
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=(?=.*\d)(\d*)(\.\.(\d*))?", text)):
            raise click.BadParameter(f"{text!r} is not REGION=N, REGION=MIN.., or REGION=MIN..MAX")
        region, least, span, most = match.groups()
        quotas.append(
            (region, int(least or 0), int(most) if most else None if span else int(least))
        )
    return tuple(quotas)


@click.command()
@click.argument("history", nargs=-1, type=EXISTING)
@click.option("-n", "--sensors", type=click.IntRange(1), help="How many; with a target, the most.")
@click.option("--target-error", type=float, help="Use as few sensors as reach this RMS error.")
@click.option("-o", "--output", type=OUTPUT, help="The model to write, as .npz.")
@click.option("--sites", type=OUTPUT, help="As .csv or .geojson.  [default: MODEL.sites.csv]")
@click.option("--curve", type=OUTPUT, help="Write the error by number of sensors as CSV.")
@click.option("--score", type=FILE, help="A node table, whose expected error is compared.")
@click.option("--method", default="auto", help="auto, or the paper's rsspin.")
@click.option("--site", type=FILE, help="A site file: its origin, outline, zones and nodes.")
@click.option("--nodes", type=FILE, help="A node table that places the history's stations.")
@click.option("--box", type=Numbers("W,S,E,N", 4), help="Take only this part of the field.")
@click.option("--unit", help="The model's unit; values in another are converted.")
@click.option(
    "--interpolate/--stations",
    default=None,
    help="Map the area between the sensors, or choose among their places.  [default: map a log]",
)
@choosing
@click.option("--keep", type=FILE, help="A node table of sensors that stay.")
@click.option("--forbid", metavar="REGION", multiple=True, help="No sensor here. May be repeated.")
@click.option("--within", metavar="REGION", help="Sensors only here.")
@click.option(
    "--quota",
    "quotas",
    metavar="REGION=MIN..MAX",
    multiple=True,
    callback=_quotas,
    help="Bounds on the sensors in a region. May be repeated.",
)
@click.option("--costs", type=FILE, help="A table with a column cost; the nearest row applies.")
@click.option("--budget", type=float, help="The most that the sites may cost together.")
@click.option("--spacing", type=float, default=0.0, help="The least distance between two, in m.")
def plan(
    history: tuple[Path, ...],
    sensors: int | None,
    target_error: float | None,
    output: Path | None,
    sites: Path | None,
    curve: Path | None,
    score: Path | None,
    method: str,
    site: Path | None,
    nodes: Path | None,
    unit: str | None,
    interpolate: bool | None,
    selection: Selection,
    every: float | None,
    **constraints: Any,
) -> None:
    """Learn a field from HISTORY and choose sensor sites.

    HISTORY is any number of NetCDF, CSV and .npz files, folders of them, or gateway logs. With
    none, the sites are spread evenly over --box, --within or the site's outline.

    A REGION is a zone of --site, FILE.geojson, FILE.geojson#NAME, or a node table.
    """
    limits, logs = Limits(**constraints), list(filter(is_log, history))
    if output and output.suffix.lower() in (*netcdf.SUFFIXES, ".toml", ".mcap"):
        raise ValueError(f"{output}: a model is a NumPy file; end its name in .npz")
    if output and output.suffix.lower() in (".csv", *GEOJSON) and not sites:
        output, sites = None, output
    elif output and not sites:
        sites = output.with_suffix(".sites.csv")
    inputs = [*(file for path in history for file in files_of(path)), score, site, nodes]
    check_outputs([output, sites, curve], inputs + limits.files)
    layout = load_layout(site, None, *logs[-1:])
    if not history:
        if not sensors or output or curve or score or target_error is not None:
            raise click.UsageError(
                "with no HISTORY there is no model or error: give --sensors and --sites"
            )
        result = plans.first_sites(selection, layout, limits, sensors)
    else:
        sensors = sensors or (count_nodes(score) if score and target_error is None else None)
        if not sensors and target_error is None and limits.budget is None:
            raise click.UsageError("give --sensors, --target-error or --budget")
        fill = bool(logs) if interpolate is None else interpolate
        with Stages() as progress:
            past = read_history(history, selection, every, progress)
            past = plans.prepare(past, selection, layout, nodes, unit, fill, progress)
            result = plans.learn(past, layout, limits, sensors, target_error, method, progress)
        click.echo(plans.describe(past))
    scored = plans.score(result, score) if score else None
    if sites:
        write_columns(sites, result.table())
    echo_table(result.table(), MAX_ROWS if sites else None)
    if model := result.model:
        click.echo("\n".join(plans.report(model)))
        if scored is not None:
            click.echo(f"Expected error with the sensors of {score}: {scored:.3g} {model.unit}")
        if curve:
            write_columns(curve, plans.curve(model))
        if output:
            save_model(model, output, result.candidates.frame, result.candidates.names)
    if written := [str(path) for path in (output, sites, curve) if path]:
        click.echo(f"Wrote {', '.join(written)}")
    elif model:
        click.echo("Nothing was saved; -o MODEL.npz keeps the model and its sites.")
