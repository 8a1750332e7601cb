"""Joining the ids in a history to positions."""

import logging
from collections.abc import Collection
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.series.base import Array, History
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.survey import Survey
from fieldfix.solvers.arrays import Flags, Floats, Indices

log = logging.getLogger(__name__)


def frame_of(geographic: bool, layout: Layout) -> Frame:
    """Positions in metres are in the site's frame."""
    return Frame(True) if geographic else Frame(False, layout.site.origin, layout.site.bearing)


def convert(points: Floats, source: Frame, target: Frame, what: object) -> Floats:
    """Any shape of points, NaN where unknown."""
    if not source.joins(target):
        given, needed = ("lon,lat", "x,y") if source.geographic else ("x,y", "lon,lat")
        raise ValueError(
            f"{what} gives {given}, but the field is in {needed}; joining them needs a site origin"
        )
    return source.convert(points.reshape(-1, 2), target).reshape(points.shape)


def read_points(path: Path, frame: Frame) -> dict[str, Floats]:
    """A node table's horizontal positions, in `frame`."""
    table = read_nodes(path, prefer_lonlat=frame.geographic)
    points = np.array(list(table.positions.values()))[:, :2]
    source = Frame(True) if table.geographic else Frame()
    return dict(zip(table.positions, convert(points, source, frame, path), strict=True))


def stated_points(layout: Layout) -> dict[str, Floats]:
    """Where the site file puts its anchors and still nodes, under their aliases too."""
    survey = Survey(layout, {}, None, {})
    stated = {device: survey.stated.get(name) for device, name in survey.names.items()}
    return {device: np.array(point[:2]) for device, point in stated.items() if point}


def sensor_names(sites: Indices, stations: Array | None, kept: dict[str, int]) -> list[str]:
    """A kept node's own id, else its station's, else S1, S2 and so on by its row."""
    owners = {site: name for name, site in kept.items()}
    spare = (name for number in count(len(sites) + 1) if (name := f"S{number}") not in kept)
    usual = [f"S{row + 1}" for row in range(len(sites))] if stations is None else stations[sites]
    return [
        owners.get(site) or (next(spare) if name in kept else str(name))
        for site, name in zip(sites.tolist(), usual, strict=True)
    ]


def respelled(names: Array, known: Collection[str]) -> Array:
    """The names, with one that is known only in another letter case spelled that way."""
    spare = {name.casefold(): name for name in sorted({*known} - {*names.tolist()})}
    return np.array([n if n in known else spare.pop(n.casefold(), n) for n in names.tolist()])


def placed(history: History, points: dict[str, Floats], geographic: bool) -> History:
    """The history with these nodes standing still at these points."""
    if history.names is None:
        raise ValueError("the nodes' positions do not apply, since these values have no node ids")
    kept = history.coords is not None and history.geographic == geographic
    coords = np.array(history.coords if kept else np.full((len(history.names), 2), np.nan))
    tracks = history.tracks.copy() if kept and history.tracks is not None else None
    for column, name in enumerate(respelled(history.names, points).tolist()):
        if name in points:
            coords[column] = points[name]
            if tracks is not None:
                tracks[:, column] = points[name]
    return replace(history, coords=coords, tracks=tracks, geographic=geographic)


def only_placed(history: History, known: Flags) -> History:
    """Leave out the nodes whose position is not `known`, and name those that had values."""
    lost = ~known & ~np.isnan(np.fmax.reduce(history.values))
    if lost.any():
        assert history.names is not None
        listed = ", ".join(history.names[lost][:10]) + ", ..." * int(lost.sum() > 10)
        if not known.any():
            raise ValueError(f"no position is known for the nodes {listed}; give them with --nodes")
        log.warning("Left out, for want of a position: %s", listed)
    return history.take(np.ones(len(history.values), bool), known)
