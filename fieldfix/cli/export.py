"""fieldfix export"""

from pathlib import Path

import click

from fieldfix.cli.batch import period
from fieldfix.cli.paths import EXISTING, OUTPUT
from fieldfix.drivers.files.output import check_outputs
from fieldfix.runtime.batch import recordings


@click.command()
@click.argument("log", type=EXISTING)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The CSV file to write.")
@period
def export(log: Path, output: Path, start: float, end: float) -> None:
    """Write the readings of a log folder or one segment as CSV, as they were measured.

    The log of a running gateway will do.
    """
    check_outputs([output], recordings.files_of(log))
    counts = recordings.export(log, output, start, end)
    kinds = ", ".join(f"{count:,} {kind.lower()}s" for kind, count in counts.items())
    click.echo(f"Wrote {kinds or 'no readings'} to {output}", err=True)
