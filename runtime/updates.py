"""What a gateway or a replay tells its viewers.

Times are seconds on the engine's timeline. Points are in the site's frame. Lengths and
covariances are in metres, also on a geographic site. No number is NaN: "no value" is None.
"""

from typing import Literal

from msgspec import Struct

from fieldfix.drivers.readings import Rejected
from fieldfix.runtime.layout import Layout

Point = tuple[float, ...]


class Message(Struct, tag=True, gc=False):
    """An update holds until the next with the same key, so a slow viewer may skip some."""

    @property
    def key(self) -> str:
        return type(self).__name__


class Setup(Message):
    layout: Layout
    files: dict[str, str]  # the hash of each path in the layout, for GetFile
    geographic: bool
    dim: int
    anchored: bool  # False: positions are only relative to each other
    can_undo: bool
    warnings: list[str]  # such as poor anchor geometry


class SensorState(Struct, gc=False):
    value: float
    unit: str
    age: float
    expected: float | None  # from the other sensors
    flag: Literal["good", "wild", "stuck", "excluded", "unused"]
    reason: str = ""  # why it is unused


class NodeState(Struct, gc=False):
    status: Literal["fixed", "coasting", "lost"]
    basis: Literal["anchor", "stated", "reported", "solved"]  # where the position comes from
    position: Point | None  # x and y alone where only the height is unknown
    covariance: tuple[float, float, float] | None  # xx, xy, yy
    height_std: float | None
    accuracy: float | None  # horizontal RMS error
    age: float | None  # since it was last heard
    rate: float  # readings a second
    reason: str  # why it has no position or height, or why an anchor is suspect
    values: dict[str, SensorState]  # by quantity
    zones: list[str]
    lonlat: tuple[float, float] | None = None  # where the site is tied to the Earth
    to_target: float | None = None  # distance to its target while that move is pending
    last_position: Point | None = None  # of a lost node


class LinkState(Struct, array_like=True, gc=False):
    a: str
    b: str
    measured: float  # the latest reading: metres after the nodes' offsets, or dBm
    residual: float | None  # measured less fitted
    age: float
    flag: Literal["good", "outlier", "excluded"]
    rssi: bool


class SourceState(Struct, kw_only=True):
    """received = logged + duplicate + rejected + dropped + queued."""

    name: str
    connected: bool  # open, or subscribed
    detail: str = ""  # why not, or what else is wrong
    age: float | None = None  # since the last input
    rate: float = 0.0  # readings a second
    received: int = 0
    logged: int = 0
    duplicate: int = 0
    rejected: int = 0
    dropped: int = 0
    queued: int = 0
    recent_rejects: list[Rejected] = []


class FieldState(Struct):
    unit: str
    learned: bool  # False: interpolated, with no history
    sensors: int  # in use
    expected_error: float | None
    reason: str  # why there is no map


class Snapshot(Message, kw_only=True):
    time: float
    utc: float | None  # None where the input gives no date
    nodes: dict[str, NodeState]
    links: list[LinkState]
    fields: dict[str, FieldState]
    sources: list[SourceState] = []
    unconfigured: list[str] = []  # heard, but not named in the site file
    ignored: dict[str, int] = {}  # readings that were logged but moved nothing, by cause
    noise: float | None = None  # of a good range
    scale: float = 1.0  # learned and applied: measured = scale * distance + offset
    offset: float = 0.0
    hint: str = ""  # why no node has a position


class Event(Struct, frozen=True):
    id: int  # rises by one
    time: float
    level: Literal["info", "warning", "alarm"]
    kind: str  # outlier, sensor, node, enter, leave, plan, edit, source, clock, log, solver...
    text: str
    nodes: tuple[str, ...] = ()
    subject: str = ""  # the zone or quantity
    acknowledged: bool = False


class Events(Message):
    events: list[Event]  # the latest, and older alarms not yet acknowledged; oldest first


class Trails(Message):
    nodes: list[str]
    points: bytes  # float64 (node, sample, 2), oldest first, NaN where there was no position


class OfQuantity(Message):
    quantity: str

    @property
    def key(self) -> str:
        return f"{type(self).__name__}/{self.quantity}"


class Grid(OfQuantity):
    """Where a field's sites are: the wet cells of a grid, or scattered stations."""

    id: str
    points: bytes  # float64 (site, 2)


class FieldMap(OfQuantity):
    """It holds while the snapshot lists its quantity with no reason."""

    grid: str  # the id of its Grid, which is sent first
    time: float
    values: bytes  # float32 (site,)
    std: bytes
    anomaly: bytes  # from the model's mean or cycle


class Move(Struct):
    node: str | None  # None: a node to add
    start: tuple[float, float] | None
    target: tuple[float, float] | None  # None: a node to retire
    distance: float | None
    bearing: float | None  # degrees clockwise from north


class Proposal(Struct):
    moves: list[Move]  # one for each sensor node; distance 0 if it stays
    before: dict[str, float]  # expected error, by quantity
    after: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]  # expected error against the number of sensors
    geographic: bool = False


class Planning(Message):
    running: bool = False
    progress: float = 0.0
    error: str = ""  # why the last replan gave no proposal
    proposal: Proposal | None = None  # waits for Accept or Discard
    suggestion: str = ""  # why a replan would help
    runs: int = 0  # replans started since the gateway was


class Playback(Message):
    """Only a replay sends this, and Marks."""

    start: float
    end: float
    time: float
    speed: float
    playing: bool


class Marks(Message):
    """What happened when, over as much of the log as has been scanned."""

    scanned: float  # up to this time
    outliers: list[int]  # flagged readings in equal bins from start to end
    events: list[Event]


Update = Setup | Snapshot | Events | Trails | Grid | FieldMap | Planning | Playback | Marks
