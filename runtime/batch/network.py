"""A recording and a site's layout, as the arrays that the solvers take."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.series.base import index
from fieldfix.drivers.readings import Position, Range, Reading, Signal, Value
from fieldfix.drivers.units import convert, converts
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.survey import GPS_STD, Survey
from fieldfix.solvers.arrays import Floats, Indices

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Network:
    """Lengths are in metres, on the plane of `survey.frame`."""

    survey: Survey
    dim: int
    names: list[str]
    times: Floats
    pairs: Indices
    measured: Floats  # ranges less the nodes' offsets, or signal strengths
    rssi: bool
    anchors: dict[int, Floats]
    anchor_std: dict[int, float]
    heights: dict[int, float]
    moving: tuple[int, ...] = ()  # nodes whose readings have been left out


def gather(
    readings: Iterable[tuple[float, Reading]], layout: Layout, source: Path, dim: int | None = None
) -> Network:
    """Apply the layout's aliases, allow-list, exclusions and offsets, as the gateway does.

    The anchors set the dimension; `dim` is for a site without any.
    """
    names_of = Survey(layout, {}, None, {}).names
    times: dict[type, list[float]] = defaultdict(list)
    kinds: dict[type, list[Reading]] = defaultdict(list)
    for time, reading in readings:
        times[type(reading)].append(time)
        kinds[type(reading)].append(reading)
    kind = Range if kinds[Range] else Signal
    links = [link for link in kinds[kind] if isinstance(link, Range | Signal)]
    if kind is Range and kinds[Signal]:
        log.warning("%s: used the ranges, and not %d signal strengths", source, len(kinds[Signal]))
    reports = [report for report in kinds[Position] if isinstance(report, Position)]
    heard = {r.node: r.position for r in reports if r.anchor and r.position}
    survey = Survey(layout, heard, next((r.lonlat for r in reports if r.lonlat), None), {})
    if survey.unsurveyed:
        raise ValueError(f"{source}: {survey.warnings[-1]}")
    if survey.anchors and dim not in (None, survey.dim):
        raise ValueError(f"the anchors have {survey.dim} coordinates, so --dim cannot be {dim}")
    dim = dim or survey.dim

    ids, ends = index([end for link in links for end in (link.a, link.b)])
    names, merged = index([names_of.get(device, device) for device in ids])
    pairs = merged[ends].reshape(-1, 2)
    used = np.array([survey.allows(n) or n in survey.names for n in names], bool)[pairs].all(axis=1)
    number = {name: node for node, name in enumerate(names)}
    for link in survey.excluded_links:
        used &= ~np.isin(pairs, [number.get(name, -1) for name in link]).all(axis=1)
    if not used.any():
        raise ValueError(f"{source}: holds no ranges or signal strengths to use")
    kept, renumbered = np.unique(pairs[used], return_inverse=True)
    names, pairs = [names[node] for node in kept], renumbered.reshape(-1, 2)
    measured = np.array([k.range if isinstance(k, Range) else k.rssi for k in links])[used]
    if kind is Range:
        measured -= np.array([survey.node(name).offset for name in names])[pairs].sum(axis=1)

    _check_anchors(survey, names, source)
    anchors, stds = _known_spots(survey, names, reports, dim)
    values = [value for value in kinds[Value] if isinstance(value, Value)]
    return Network(
        survey=survey,
        dim=dim,
        names=names,
        times=np.array(times[kind])[used],
        pairs=pairs,
        measured=measured,
        rssi=kind is Signal,
        anchors=anchors,
        anchor_std=stds,
        heights=_heights(survey, names, values, anchors) if dim == 3 else {},
    )


def _check_anchors(survey: Survey, names: list[str], source: Path) -> None:
    unheard = sorted(survey.anchors.keys() - set(names))
    if not unheard:
        return
    alike = {name.casefold().lstrip("0"): name for name in names}
    slips = [
        (name, alike[key]) for name in unheard if (key := name.casefold().lstrip("0")) in alike
    ]
    problem = f"{source}: no reading names the anchors {', '.join(unheard[:10])}"
    if slips:
        raise ValueError(f"{problem}, but some name {slips[0][1]}; ids must match exactly")
    if len(unheard) == len(survey.anchors):
        raise ValueError(f"{problem}; its nodes are {', '.join(names[:10])}")
    log.warning("%s", problem)


def _known_spots(
    survey: Survey, names: list[str], reports: list[Position], dim: int
) -> tuple[dict[int, Floats], dict[int, float]]:
    """Stated positions, and else the median of a node's GPS fixes; and their uncertainty."""
    frame = survey.frame
    fixes = defaultdict(list)
    for report in reports:
        if report.lonlat and frame.on_earth and dim == 2:
            fixes[survey.names.get(report.node, report.node)].append(report)
    spots, stds = {}, {}
    for node, name in enumerate(names):
        std = survey.node(name).std
        if len(point := survey.stated.get(name, ())) >= dim:
            spots[node] = frame.to_metres(point[:dim])
        elif name in fixes:
            points = frame.to_metres(frame.from_lonlat(np.array([f.lonlat for f in fixes[name]])))
            spots[node], std = np.median(points, axis=0), fixes[name][-1].std or std or GPS_STD
        if std and node in spots:
            stds[node] = std
    return spots, stds


def _heights(
    survey: Survey, names: list[str], values: list[Value], anchors: dict[int, Floats]
) -> dict[int, float]:
    depths = defaultdict(list)
    for value in values:
        if value.quantity == "depth" and converts(unit := value.unit or "m", "m"):
            depths[survey.names.get(value.node, value.node)].append(convert(value.value, unit, "m"))
    heights = {}
    for node, name in enumerate(names):
        sounded = -float(np.median(depths[name])) if name in depths else None
        choices = sounded, survey.node(name).height, survey.layout.site.tag_height
        height = next((choice for choice in choices if choice is not None), None)
        if height is not None and node not in anchors:
            heights[node] = height
    return heights
