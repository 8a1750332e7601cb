"""`fieldfix check`."""

from pathlib import Path

import click

from fieldfix.cli.paths import site_file
from fieldfix.runtime.checkup import examine


@click.command()
@site_file
def check(site: Path) -> None:
    """Validate a site file, and the models and secrets that it names.

    It exits with 1 if the gateway would refuse the site. Warnings, such as for poor anchor
    geometry, do not change the exit status. No port is opened and no broker is called.
    """
    found = examine(site)
    for warning in found.warnings:
        click.echo(f"Warning: {warning}")
    if found.errors:
        raise ValueError("\nError: ".join(f"{site}: {error}" for error in found.errors))
    if found.accuracy:
        click.echo(found.accuracy)
    parts = "sources", "anchors", "nodes", "fields", "zones"
    counts = [(len(getattr(found.site, part)), part) for part in parts]
    summary = ", ".join(f"{n} {part[:-1] if n == 1 else part}" for n, part in counts if n)
    click.echo(f"{site} is valid: {summary or 'but empty'}.")
