"""The kinds of path that commands take. This imports only click, so any command can afford it."""

from pathlib import Path

import click

EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

site_file = click.argument(
    "site",
    metavar="[SITE.toml]",
    default="site.toml",
    type=click.Path(dir_okay=False, path_type=Path),
)
