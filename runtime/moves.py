"""A proposal's moves as a table for the people who carry them out."""

from pathlib import Path

from fieldfix.drivers.files.output import write_csv
from fieldfix.runtime.updates import Move, Proposal


def write_moves(path: Path, proposal: Proposal) -> None:
    axes = ("lon", "lat") if proposal.geographic else ("x", "y")
    header = ["node", "action", *(f"from_{axis}" for axis in axes), *axes, "distance_m", "bearing"]
    blank = None, None
    rows = (
        [m.node, action(m), *(m.start or blank), *(m.target or blank), m.distance, m.bearing]
        for m in proposal.moves
    )
    write_csv(path, header, rows)


def action(move: Move) -> str:
    if not move.node:
        return "add"
    return "retire" if not move.target else "move" if move.distance else "stay"
