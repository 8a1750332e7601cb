"""The engine's state as updates for viewers. What has not changed stays the same object."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from fieldfix.runtime.engine import Engine
from fieldfix.runtime.engine.mapping import Mapper
from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.frames import wrap
from fieldfix.runtime.updates import (
    Events,
    FieldMap,
    FieldState,
    Grid,
    LinkState,
    NodeState,
    Planning,
    SensorState,
    Setup,
    Snapshot,
    SourceState,
    Update,
)
from fieldfix.solvers.arrays import Floats

T = TypeVar("T")


class View:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._planning = Planning()
        self._made: dict[str, tuple[tuple[object, ...], Any]] = {}

    def updates(
        self,
        sources: list[SourceState],
        now: float,
        maps: bool = True,
        planning: Planning | None = None,
    ) -> list[Update]:
        """`planning` tells of the replan job, of which the engine knows nothing."""
        engine, state = self.engine, self.engine.state
        suggestion = "; ".join(each.suggestion for each in state.maps.values() if each.suggestion)
        planning = replace(planning or Planning(), proposal=state.proposal, suggestion=suggestion)
        if planning != self._planning:
            self._planning = planning
        anchored = state.positions.anchored or not state.positions.indexed
        updates: list[Update] = [
            self._cached("setup", lambda: _setup(engine, anchored), engine.survey, anchored),
            self._cached("events", lambda: Events(state.journal.events), state.journal.events),
            self._planning,
        ]
        if maps:
            updates.append(self._cached("trails", state.paths.trails, state.paths.points))
            for mapper in engine.mappers.values():
                updates += self._field(mapper)
        return [*updates, snapshot(engine, sources, now)]

    def _field(self, mapper: Mapper) -> Iterator[Grid | FieldMap]:
        model, sample, estimate = mapper.model, mapper.state.sample, mapper.estimate
        if not (model and sample and estimate):
            return
        quantity = mapper.quantity

        def make_grid() -> Grid:
            points = field_sites(mapper, self.engine).tobytes()
            return Grid(quantity, blake2b(points, digest_size=8).hexdigest(), points)

        def make_map() -> FieldMap:
            baseline = model.baseline(None if estimate.date_ignored else sample.date)
            layers = estimate.values, estimate.std, estimate.values - baseline
            values, std, anomaly = (layer.astype(np.float32).tobytes() for layer in layers)
            return FieldMap(quantity, grid.id, sample.time, values, std, anomaly)

        grid = self._cached(f"grid {quantity}", make_grid, model, self.engine.survey)
        yield grid
        yield self._cached(f"map {quantity}", make_map, sample, grid)

    def _cached(self, key: str, make: Callable[[], T], *sources: object) -> T:
        """Make it again only if one of the objects that it comes from has been replaced."""
        known = self._made.get(key)
        if not known or any(old is not new for old, new in zip(known[0], sources, strict=True)):
            known = self._made[key] = sources, make()
        made: T = known[1]
        return made


def field_sites(mapper: Mapper, engine: Engine) -> Floats:
    """The sites of a quantity's model, in the site's frame."""
    assert mapper.model
    assert mapper.model.coords is not None
    return engine.survey.on_map(mapper.frame.convert(mapper.model.coords, engine.survey.frame))


def snapshot(engine: Engine, sources: list[SourceState], now: float) -> Snapshot:
    state, survey = engine.state, engine.survey
    nodes = _nodes(engine, now)
    heard = [name for name in nodes if name not in survey.names]
    return Snapshot(
        time=now,
        utc=None if state.utc_offset is None else now + state.utc_offset,
        nodes=nodes,
        links=_links(engine, now),
        fields={name: _field_state(mapper, engine) for name, mapper in engine.mappers.items()},
        sources=sources,
        unconfigured=[*heard, *state.roster.strangers],
        ignored=dict(state.journal.ignored),
        noise=state.positions.noise,
        scale=state.positions.scale,
        offset=state.positions.offset,
        hint=_hint(engine, sources),
    )


def lonlats(places: dict[T, Place], engine: Engine) -> dict[T, tuple[float, float]]:
    """Of the nodes whose positions are tied to the Earth, with longitudes within 180 degrees."""
    frame, anchored = engine.survey.frame, engine.state.positions.anchored
    points = {
        name: place.position[:2]
        for name, place in places.items()
        if place.position and (anchored or place.basis != "solved")
    }
    if not points or not frame.on_earth:
        return {}
    lonlat = wrap(frame.to_lonlat(list(points.values())), 0).tolist()
    return dict(zip(points, map(tuple, lonlat), strict=True))


def _setup(engine: Engine, anchored: bool) -> Setup:
    survey, configuration = engine.survey, engine.state.configuration
    return Setup(
        layout=survey.layout,
        files=configuration.files,
        geographic=survey.frame.geographic,
        dim=survey.dim,
        anchored=anchored,
        can_undo=bool(engine.state.undo),
        warnings=[*survey.warnings, *engine.faults],
    )


def _nodes(engine: Engine, now: float) -> dict[str, NodeState]:
    state = engine.state
    values: dict[str, dict[str, SensorState]] = defaultdict(dict)
    for quantity, sensors in state.sensors.by_quantity.items():
        for name, s in sensors.items():
            age = now - s.pace.time
            values[name][quantity] = SensorState(s.value, s.unit, age, s.expected, s.flag, s.reason)
    zones = defaultdict(list)
    for zone, names in state.zones.inside.items():
        for name in names:
            zones[name].append(zone)
    on_earth = lonlats(state.positions.places, engine)
    nodes = {}
    for name, place in state.positions.places.items():
        member, move = state.roster.members[name], state.targets.pending.get(name)
        nodes[name] = NodeState(
            place.status,
            place.basis,
            place.position,
            place.covariance,
            place.height_std,
            place.accuracy,
            None if member.heard is None else now - member.heard,
            member.rate,
            place.reason,
            values[name],
            zones[name],
            on_earth.get(name),
            move.left if move else None,
            None if place.position else state.positions.lost.get(name),
        )
    return nodes


def _links(engine: Engine, now: float) -> list[LinkState]:
    excluded = engine.survey.excluded_links
    return [
        LinkState(
            a,
            b,
            link.measured,
            link.residual,
            now - link.time,
            "excluded" if (a, b) in excluded else "outlier" if link.bad_run else "good",
            rssi,
        )
        for (a, b, rssi), link in engine.state.links.items()
    ]


def _field_state(mapper: Mapper, engine: Engine) -> FieldState:
    sensors = engine.state.sensors.by_quantity.get(mapper.quantity, {}).values()
    return FieldState(
        unit=engine.unit(mapper.quantity),
        learned=bool(engine.survey.layout.fields[mapper.quantity].model),
        sensors=sum(sensor.flag == "good" for sensor in sensors) if mapper.state.sample else 0,
        expected_error=mapper.state.expected_error,
        reason="" if mapper.state.sample else mapper.state.reason or "no readings yet",
    )


def _hint(engine: Engine, sources: list[SourceState]) -> str:
    state = engine.state
    nodes = {
        name: place for name, place in state.positions.places.items() if place.basis != "anchor"
    }
    if any(place.position for place in nodes.values()):
        return ""
    if sources and not any(source.connected for source in sources):
        return f"No source is connected. {sources[0].name}: {sources[0].detail}"
    if heard := [name for name in nodes if state.roster.members[name].heard is not None]:
        reason, _ = Counter(nodes[name].reason for name in heard).most_common(1)[0]
        example = next(name for name in heard if nodes[name].reason == reason)
        return f"No node has a position. {example}: {reason}"
    if state.journal.ignored:
        return f"Readings arrive but are not used: {', '.join(state.journal.ignored)}"
    for source in sources:
        if source.recent_rejects and not source.logged:
            return f"{source.name} sends data that is rejected: {source.recent_rejects[-1].cause}"
    if state.arrived is None:
        return "No readings have arrived yet."
    return "No node other than the anchors has been heard lately."
