"""One solve of a still network, as tables and as a report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fieldfix.drivers.files.output import write_csv
from fieldfix.runtime.advice import geometry_warnings
from fieldfix.runtime.batch.movement import MOVING
from fieldfix.runtime.batch.network import Network
from fieldfix.solvers import localization
from fieldfix.solvers.localization import Fix

MAX_LISTED = 20


def solve(network: Network, method: str) -> Fix:
    arguments = network.pairs, network.measured, network.dim, network.anchors or None
    options: dict[str, Any] = {
        "nodes": len(network.names),
        "anchor_std": network.anchor_std,
        "heights": network.heights,
        "side": network.survey.layout.site.side if network.dim == 3 else None,
    }
    if not network.rssi:
        return localization.locate(*arguments, method, **options)
    if method != "auto":
        raise ValueError(f"the method {method} needs ranges, and these are signal strengths")
    return localization.locate_rssi(*arguments, **options)


def node_table(network: Network, fix: Fix) -> dict[str, Sequence[object]]:
    """By column. Longitude and latitude are added where the site is tied to the Earth."""
    axes, frame = "xyz"[: network.dim], network.survey.frame
    columns: dict[str, Sequence[object]] = {"node": [*network.names]}
    columns |= zip(axes, (fix.positions.T.round(4) + 0.0).tolist(), strict=True)
    if frame.on_earth and network.anchors:
        lonlat = frame.to_lonlat(frame.from_metres(fix.positions[:, :2]))
        columns |= zip(("lon", "lat"), lonlat.T.round(9).tolist(), strict=True)
    stds = np.sqrt(np.diagonal(fix.covariance, axis1=1, axis2=2))
    stds = np.where(np.isfinite(stds + fix.positions), stds, np.nan)
    columns |= zip((f"std_{axis}" for axis in axes), stds.T.round(4).tolist(), strict=True)
    placed = np.isfinite(fix.positions[:, 0])
    nodes = range(len(placed))
    notes = {**_reasons(network, fix), **fix.suspect_anchors}
    columns |= {
        "status": [
            "anchor" if n in network.anchors else "solved" if placed[n] else "unplaced"
            for n in nodes
        ],
        "readings": np.bincount(network.pairs.ravel(), None, len(nodes)).tolist(),
        "outliers": np.bincount(network.pairs[fix.outliers].ravel(), None, len(nodes)).tolist(),
        "reason": [notes.get(node) for node in nodes],
    }
    return columns


def write_links(path: Path, network: Network, fix: Fix) -> None:
    """Each reading with its residual and flag, in the order read."""
    a, b = np.array(network.names, object)[network.pairs.T].tolist()
    header = ["time", "a", "b", "rssi" if network.rssi else "range", "residual", "flag"]
    numbers = (array.round(6).tolist() for array in (network.measured, fix.residuals))
    flags = np.where(fix.outliers, "outlier", "good").tolist()
    write_csv(path, header, zip(network.times.tolist(), a, b, *numbers, flags, strict=True))


def report(network: Network, fix: Fix) -> Iterator[str]:
    names, flagged = network.names, int(fix.outliers.sum())
    placed = int(np.isfinite(fix.positions[:, 0]).sum()) - len(network.anchors)
    yield (
        f"Placed {placed} of {len(names) - len(network.anchors)} nodes in {network.dim}D, with"
        f" {len(network.anchors)} anchors, from {len(network.pairs):,} readings."
    )
    if len(network.anchors) < network.dim + 1 and placed:
        yield "With so few anchors, positions are relative: they may be turned or mirrored."
    yield f"Noise: {fix.noise:.3g} {'dB' if network.rssi else 'm'}"
    yield f"Outliers: {flagged:,} ({flagged / len(network.pairs):.1%})"
    if law := fix.path_loss:
        yield f"Path loss: {law.power:.1f} dBm at 1 m, exponent {law.exponent:.2f}"
    elif (fix.scale, fix.offset) != (1, 0):
        yield f"Learned and applied: range = {fix.scale:.4f} x distance {fix.offset:+.3f} m"
    if fix.localizable is not None:
        verdict = "yes" if fix.localizable else "no; each node was judged by itself"
        yield f"Whole graph localizable (3-connected and redundantly rigid): {verdict}"
    height_known = network.heights or network.survey.layout.site.side
    spots = {
        names[n]: spot[: 2 if height_known else 3].tolist() for n, spot in network.anchors.items()
    }
    yield from (f"Warning: {warning}" for warning in geometry_warnings(spots))
    for node, evidence in fix.suspect_anchors.items():
        yield f"Anchor {names[node]} may not be where it is said to be: {evidence}"
    by_reason = defaultdict(list)
    for node, reason in _reasons(network, fix).items():
        by_reason[reason].append(names[node])
    for reason, nodes in sorted(by_reason.items()):
        more = f" and {len(nodes) - MAX_LISTED:,} more" * (len(nodes) > MAX_LISTED)
        yield f"{', '.join(nodes[:MAX_LISTED])}{more}: {reason}"


def _reasons(network: Network, fix: Fix) -> dict[int, str]:
    return {**fix.reasons, **dict.fromkeys(network.moving, MOVING)}
