"""All that the engine remembers, and its checkpoints."""

from math import inf
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from fieldfix.runtime.engine.clocks import Clocks
from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.links import Ends, Link
from fieldfix.runtime.engine.mapping import MapState
from fieldfix.runtime.engine.positions import PositionsState
from fieldfix.runtime.engine.roster import Roster
from fieldfix.runtime.engine.sensors import Sensors
from fieldfix.runtime.engine.targets import Targets
from fieldfix.runtime.engine.trails import Paths
from fieldfix.runtime.engine.zones import ZonesState
from fieldfix.runtime.inputs import Arrival, Configure
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.updates import Point, Proposal
from fieldfix.solvers.tracking import TrackerState


class State(Struct, forbid_unknown_fields=True):
    defer: bool  # large cold solves run beside the engine
    time: float = -inf
    utc_offset: float | None = None  # UTC less the timeline, at the latest arrival
    waiting: list[Arrival] = []  # the open epoch
    arrived: float | None = None  # when the latest reading did
    ticked: float = -inf
    refreshed: float = -inf  # the fields
    tidied: float | None = None
    configuration: Configure = field(default_factory=lambda: Configure(0.0, Layout()))
    undo: list[dict[str, Any]] = []  # the patch that takes back each edit
    heard_anchors: dict[str, Point] = {}
    first_lonlat: tuple[float, float] | None = None  # of GPS; renewed if the site moves far away
    proposal: Proposal | None = None
    clocks: Clocks = field(default_factory=Clocks)
    journal: Journal = field(default_factory=Journal)
    roster: Roster = field(default_factory=Roster)
    links: dict[Ends, Link] = {}
    positions: PositionsState = field(default_factory=PositionsState)
    sensors: Sensors = field(default_factory=Sensors)
    maps: dict[str, MapState] = {}
    zones: ZonesState = field(default_factory=ZonesState)
    targets: Targets = field(default_factory=Targets)
    paths: Paths = field(default_factory=Paths)


def encode(state: State, tracker: TrackerState) -> bytes:
    return msgspec.msgpack.encode((state, tracker), enc_hook=_pack)


def decode(data: bytes) -> tuple[State, TrackerState]:
    """Raises ValueError for a checkpoint that is damaged, or from another engine."""
    try:
        return msgspec.msgpack.decode(data, type=tuple[State, TrackerState], dec_hook=_unpack)
    except msgspec.DecodeError as error:
        raise ValueError(f"the checkpoint cannot be read: {error}") from None


def _pack(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value.item()  # a NumPy scalar


def _unpack(_kind: Any, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()
