"""Sensor sites from a history, or with none, as tables and as a report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.series.base import History, Selection, in_unit
from fieldfix.drivers.files.times import DAY
from fieldfix.drivers.units import canonical
from fieldfix.runtime.batch import stations
from fieldfix.runtime.batch.infill import infill
from fieldfix.runtime.batch.limits import Candidates, Limits
from fieldfix.runtime.batch.regions import Region
from fieldfix.runtime.frames import Frame, unbroken, wrap
from fieldfix.runtime.history import Progress
from fieldfix.runtime.layout import Layout
from fieldfix.solvers import fields
from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.fields import Constraints, FieldModel

Columns = dict[str, list[object]]

MARGIN = 0.1  # of the nodes' extent, around a site with no outline


@dataclass(frozen=True)
class Plan:
    sites: Indices
    candidates: Candidates
    kept: dict[str, int]  # the site of each node that stays
    constraints: Constraints
    model: FieldModel | None = None  # None with no history

    def table(self) -> Columns:
        """A node table. Each error is the one with this sensor and those above it."""
        frame, sites = self.candidates.frame, self.sites
        columns: Columns = {
            "node": [*stations.sensor_names(sites, self.candidates.names, self.kept)]
        }
        if self.candidates.points is not None:
            points = self.candidates.points[sites]
            if not frame.geographic:
                columns |= zip("xy", points.T.round(4).tolist(), strict=True)
            if frame.on_earth:
                lonlat = wrap(frame.to_lonlat(points), 0)
                columns |= zip(("lon", "lat"), lonlat.T.round(8).tolist(), strict=True)
        if self.constraints.costs is not None:
            columns["cost"] = np.asarray(self.constraints.costs)[sites].tolist()
        if self.model and self.model.held_out:
            columns["error"] = [*_short(self.model.held_out.errors[1 : len(sites) + 1])]
        return columns


def prepare(
    history: History,
    selection: Selection,
    layout: Layout,
    nodes: Path | None,
    unit: str | None,
    interpolate: bool,
    progress: Progress,
) -> History:
    """Give the stations their positions, cut to the box, and fill in between moving sensors."""
    if unit:
        values = in_unit(history.values, history.unit, unit, "the history")
        history = replace(history, values=values, unit=canonical(unit))
    if nodes:
        geographic = read_nodes(nodes).geographic
        points = stations.read_points(nodes, Frame(geographic))
        history = stations.placed(history, points, geographic)
    elif (
        history.coords is None
        and history.names is not None
        and (points := stations.stated_points(layout))
    ):
        history = stations.placed(history, points, layout.geographic)
    if history.coords is None:
        if selection.box or interpolate:
            raise ValueError("the history gives no positions for its nodes; give them with --nodes")
        return history
    history = stations.only_placed(history, np.isfinite(history.coords[:, 0]))
    assert history.coords is not None
    if interpolate or history.tracks is not None:
        frame = stations.frame_of(history.geographic, layout)
        region = _area(selection, layout, frame) or _around(history, frame)
        return infill(history, region.grid(frame), progress)
    inside = selection.inside(history.coords, history.geographic)
    if not inside.any():
        raise ValueError("the history has no sites in that box")
    return history.take(np.ones(len(history.values), bool), inside)


def _area(selection: Selection, layout: Layout, frame: Frame) -> Region | None:
    if selection.box:
        return Region.box(selection.box, frame)
    return Region.polygon(layout.site.outline, Frame.of(layout)) if layout.site.outline else None


def _around(history: History, frame: Frame) -> Region:
    points = np.asarray(history.coords if history.tracks is None else history.tracks).reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)]
    if frame.geographic:
        points = unbroken(points)
    margin = MARGIN * np.ptp(points, axis=0).max()
    bounds = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
    if frame.geographic:
        bounds[:, 1] = bounds[:, 1].clip(-90, 90)
    return Region.box(bounds.ravel().tolist(), frame)


def learn(
    history: History,
    layout: Layout,
    limits: Limits,
    sensors: int | None,
    target_error: float | None,
    method: str,
    progress: Progress,
) -> Plan:
    present = ~np.isnan(np.fmax.reduce(history.values))
    frame = stations.frame_of(history.geographic, layout)
    candidates = Candidates(present, history.coords, history.names, frame)
    constraints, kept = limits.on(candidates, layout)
    model = fields.plan(
        history.values,
        sensors,
        method,
        coords=history.coords,
        times=history.times if history.dated else None,
        geographic=history.geographic,
        constraints=constraints,
        target_error=target_error,
        quantity=history.quantity or "",
        unit=history.unit or "",
        progress=progress,
    )
    model = replace(model, memory=history.memory or model.memory)
    return Plan(model.sites, candidates, kept, constraints, model)


def first_sites(selection: Selection, layout: Layout, limits: Limits, sensors: int) -> Plan:
    """Evenly spread over the box, the region `within`, or the site's outline."""
    only_geojson = layout == Layout() and limits.within and not selection.box
    geographic = bool(layout.geographic or only_geojson)
    frame = stations.frame_of(
        geographic if selection.geographic is None else selection.geographic, layout
    )
    if limits.within and not selection.box:
        region = Region.named(limits.within, layout, frame)
    elif area := _area(selection, layout, frame):
        region = area
    else:
        raise ValueError("give a history, or an area: --box, --within, or --site with an outline")
    points = region.grid(frame)
    candidates = Candidates(np.ones(len(points), bool), points, None, frame)
    constraints, kept = limits.on(candidates, layout)
    sites = fields.space_filling(
        points, sensors, geographic=frame.geographic, constraints=constraints
    )
    return Plan(sites, candidates, kept, constraints)


def score(plan: Plan, path: Path) -> float:
    """The expected error with sensors at the nodes of a table."""
    model, candidates = plan.model, plan.candidates
    assert model
    sites = candidates.nearest(path)  # which also refuses a node that is off the grid
    if candidates.names is not None and {*sites} <= {*candidates.names.tolist()}:
        return replace(model, sites=np.array(list(sites.values()))).expected_error()
    return model.expected_error(list(stations.read_points(path, candidates.frame).values()))


def curve(model: FieldModel) -> Columns:
    if model.held_out is None:
        raise ValueError("the history is too short to give a curve of held-out errors")
    return {"sensors": model.held_out.sensors.tolist(), "error": [*_short(model.held_out.errors)]}


def describe(history: History) -> str:
    steps, sites = history.values.shape
    known = sum(np.count_nonzero(row == row) for row in history.values)
    what = " in ".join(filter(None, (history.quantity or "values", history.unit)))
    period = ""
    if history.times is not None and history.dated:
        first, last = (
            datetime.fromtimestamp(0, UTC) + timedelta(seconds=time)
            for time in history.times[[0, -1]]
        )
        period = f" from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    missing = 1 - known / history.values.size
    return f"History: {what}, {steps:,} steps{period} at {sites:,} sites, {missing:.1%} missing"


def report(model: FieldModel) -> Iterator[str]:
    chosen, unit = len(model.sites), f" {model.unit}".rstrip()
    yield f"Expected error with {chosen} sensors: {model.expected_error():.3g}{unit} RMS"
    if model.held_out is None:
        yield "The history is too short to test that on held-out steps"
        return
    errors = model.held_out.errors
    counts = np.unique(np.r_[np.linspace(0, len(errors) - 1, 9).round(), chosen].astype(int))
    yield "Held-out error by number of sensors:"
    yield "  " + "  ".join(f"{number}: {errors[number]:.3g}" for number in counts)
    if model.cycle_error:
        cycles = {"seasonal" if period > DAY else "daily" for period in model.periods}
        name = " and ".join(sorted(cycles)) or "seasonal or daily"
        yield f"The {name} cycle alone leaves {model.cycle_error:.3g}{unit}"
    if errors[0] > 0:
        alone = "cycle" if model.cycle_error else "mean"
        yield f"The sensors remove {model.skill:.0%} of the error of the {alone} alone"


def _short(numbers: Floats) -> list[float]:
    return [float(f"{number:.4g}") for number in numbers]
