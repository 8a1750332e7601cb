"""A file's readings, joined to a model: in its frame, in its unit, and at places that it covers."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.header import slug
from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.series.base import History, in_unit
from fieldfix.drivers.units import QUANTITIES
from fieldfix.runtime.batch import stations
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.models import MAX_SENSORS, Array, Stored
from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.fields import FieldModel

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Sensors:
    model: FieldModel  # if it has no coordinates, its sites are those of these sensors
    quantity: str
    unit: str | None
    names: list[str]
    times: Floats
    dated: bool
    readings: Floats  # (time, sensor), less the offsets
    at: Floats | None  # (time, sensor, 2)
    moving: bool
    covered: Flags  # (time, sensor): the reading was taken on the model's grid
    accuracy: Floats  # (sensor,), NaN where not stated
    position_std: Floats


def join(stored: Stored, history: History, frame: Frame, nodes: Path | None) -> Sensors:
    """`frame` is that of the positions in `history`. Those in `nodes` come before them."""
    model = stored.model
    _check_quantity(model.quantity, history.quantity)
    if history.values.shape[1] > MAX_SENSORS:
        raise ValueError(
            f"the readings come from {history.values.shape[1]:,} places, and the limit is"
            f" {MAX_SENSORS:,}; give the sensors' readings, not a whole field"
        )
    if history.names is None:
        history = replace(history, names=_unnamed(history, stored))
    table = read_nodes(nodes) if nodes else None
    known = table.positions if table else _named_sites(stored)
    history = replace(history, names=stations.respelled(np.asarray(history.names), known))
    if model.coords is None:
        model, history = _by_name(stored, history, nodes)
    else:
        history = _by_place(stored, history, frame, nodes)
    assert history.names is not None
    names, shape = history.names.tolist(), history.values.shape
    quantity, unit = model.quantity or history.quantity or "value", model.unit or history.unit
    readings = in_unit(history.values.astype(float), history.unit, unit, quantity)
    offsets, accuracy, stds = (
        table.amounts(*column) if table else {}
        for column in (("offset", unit), ("accuracy", unit), ("std", "m"))
    )
    at, covered = history.tracks, np.ones(shape, bool)
    if at is not None:
        covered = model.covers(at.reshape(-1, 2)).reshape(shape)
    elif history.coords is not None:
        at = np.broadcast_to(history.coords, (*shape, 2))
        for name, (x, y), on_grid in zip(names, at[0], model.covers(at[0]), strict=True):
            if not on_grid:
                raise ValueError(
                    f"{name} at ({x:.9g}, {y:.9g}) is off the model's grid, or on land"
                )
    return Sensors(
        model=model,
        quantity=quantity,
        unit=unit,
        names=names,
        times=np.arange(float(shape[0])) if history.times is None else history.times,
        dated=history.dated,
        readings=readings - [offsets.get(name, 0) for name in names],
        at=at,
        moving=history.tracks is not None,
        covered=covered,
        accuracy=np.array([accuracy.get(name, np.nan) for name in names]),
        position_std=np.array([stds.get(name, 0.0) for name in names]),
    )


def _check_quantity(modelled: str, measured: str | None) -> None:
    if not modelled or not measured or slug(modelled) == slug(measured):
        return
    units = {QUANTITIES.get(slug(name)) for name in (modelled, measured)}
    if len(units - {None}) == 2:
        raise ValueError(f"the model is of {modelled}, but the readings are of {measured}")
    log.warning("Took the readings of %r for the model's %r", measured, modelled)


def _unnamed(history: History, stored: Stored) -> Array:
    """Columns with neither ids nor positions are the planned sensors, in their order."""
    count, planned = history.values.shape[1], stored.model.sites
    if history.coords is not None:
        return np.array([f"site {column}" for column in range(count)])
    if count != len(planned):
        raise ValueError(f"the readings have {count} columns, but the plan {len(planned)} sensors")
    return np.array(stations.sensor_names(planned, stored.names, {}))


def _named_sites(stored: Stored) -> dict[str, int]:
    """The history's stations, or else the planned sensors."""
    if stored.names is not None:
        return {name: site for site, name in enumerate(stored.names.tolist())}
    sites = stored.model.sites
    return dict(zip(stations.sensor_names(sites, None, {}), sites.tolist(), strict=True))


def _by_name(stored: Stored, history: History, nodes: Path | None) -> tuple[FieldModel, History]:
    if nodes:
        raise ValueError(f"{nodes} cannot be used: the model was planned without positions")
    named = _named_sites(stored)
    history = stations.only_placed(history, np.isin(np.asarray(history.names), list(named)))
    sites = np.array([named[name] for name in np.asarray(history.names)])
    return replace(stored.model, sites=sites), replace(history, coords=None, tracks=None)


def _by_place(stored: Stored, history: History, frame: Frame, nodes: Path | None) -> History:
    target = stored.frame
    points = stations.read_points(nodes, target) if nodes else {}
    if history.coords is None or points.keys() >= {*np.asarray(history.names)}:
        history = replace(history, coords=None, tracks=None)
        if not nodes:
            coords = np.asarray(stored.model.coords)
            points = {name: coords[site] for name, site in _named_sites(stored).items()}
    else:
        own, tracks = (
            None if given is None else stations.convert(given, frame, target, "the readings' file")
            for given in (history.coords, history.tracks)
        )
        history = replace(history, coords=own, tracks=tracks, geographic=target.geographic)
    history = stations.placed(history, points, target.geographic)
    return stations.only_placed(history, np.isfinite(np.asarray(history.coords)[:, 0]))
