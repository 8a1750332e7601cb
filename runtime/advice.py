"""Warnings about where the anchors stand."""

from collections.abc import Mapping, Sequence

import numpy as np

TYPICAL_NOISE = 0.1  # metres, of calibrated UWB; until a site's own is known
SAME_SPOT = 0.01  # metres
# Each is the anchors' spread across their thinnest direction, over that along their longest.
LINE = 0.01
CORRIDOR = 0.15
PLANE = 0.05


def geometry_warnings(anchors: Mapping[str, Sequence[float]]) -> list[str]:
    """What is wrong with this layout, as sentences. Heights count if every anchor has one.

    A site without anchors is located relative to itself, and gets no warning.
    """
    if not anchors:
        return []
    dim = min(len(at) for at in anchors.values())
    points = np.array([at[:dim] for at in anchors.values()], dtype=float)
    warnings = _shared_spots(list(anchors), points)
    if len(points) < 3:
        count = "1 anchor" if len(points) == 1 else "2 anchors"
        return [*warnings, f"only {count}: a position needs three that are not in a line"]
    length, width = _spreads(points[:, :2])
    if width <= LINE * length:
        warnings.append(
            "the anchors stand in one line, so a position cannot be told from its mirror image: "
            "move one to the side"
        )
    elif width <= CORRIDOR * length:
        warnings.append(
            f"the anchors form a corridor {length / width:.0f} times as long as it is wide, so "
            "positions across it are poor: move one to the side"
        )
    if dim == 3 and _spreads(points)[2] <= PLANE * length:
        warnings.append(
            "the anchors lie nearly in one plane, so ranges fix height poorly and cannot tell "
            "above from below: give the nodes' height, or mount an anchor higher or lower"
        )
    return warnings


def _spreads(points: np.ndarray) -> np.ndarray:
    """The spread along each principal axis, largest first."""
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False)


def _shared_spots(names: list[str], points: np.ndarray) -> list[str]:
    spots: dict[tuple[float, ...], list[str]] = {}
    for name, spot in zip(names, np.round(points / SAME_SPOT).tolist(), strict=True):
        spots.setdefault(tuple(spot), []).append(name)
    return [
        f"anchors {', '.join(group)} have the same coordinates"
        for group in spots.values()
        if len(group) > 1
    ]
