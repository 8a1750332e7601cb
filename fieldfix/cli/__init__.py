"""The command line. Each command is a module here, imported only when it is chosen."""

import os
from importlib import import_module
from typing import Any

import click

from fieldfix.runtime.causes import cause

COMMANDS = {
    "demo": "Run a simulated site and watch it.",
    "init": "Write a commented site file.",
    "check": "Validate a site file.",
    "sniff": "Show a port's or broker's traffic and name its format.",
    "simulate": "Play a simulated site into a pseudo-terminal or a broker.",
    "run": "Run the gateway.",
    "status": "Show a gateway's sources and nodes.",
    "monitor": "Open the desktop app.",
    "replan": "Propose, accept or undo new sensor sites.",
    "replay": "Turn a log or CSV into positions and fields.",
    "export": "Write a log's readings as CSV.",
    "locate": "Solve a still network once.",
    "calibrate": "Fit each node's range offset.",
    "plan": "Learn a field from history and choose sensor sites.",
    "reconstruct": "Compute fields from sensor readings.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"fieldfix.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Bad input raises ValueError or OSError throughout; users get its message alone."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (OSError, ValueError) as error:
            raise click.ClickException(cause(error)) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fieldfix")
def cli() -> None:
    """Locate sensor nodes, reconstruct the field they measure, and plan their sites."""


def main() -> None:
    # One BLAS thread keeps the gateway small, and a replay equal to the live run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    cli(prog_name="fieldfix")
