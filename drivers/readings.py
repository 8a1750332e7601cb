"""What devices report, as measured and uncorrected. Node ids are text and lengths are metres."""

from msgspec import Struct

MAX_NAME = 128  # characters in a node id, quantity or unit


class Stamped(Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="kind"):
    """What any reading may carry. Every number in a reading is finite."""

    time: float | None = None  # seconds on the device's own clock
    id: str | None = None  # unique within a source; a second reading with it is a duplicate


class Range(Stamped, tag="range"):
    a: str
    b: str
    range: float


class Signal(Stamped, tag="rssi"):
    """The strength in dBm at which `b` hears `a`."""

    a: str
    b: str
    rssi: float


class Position(Stamped, tag="position"):
    """A ready-made position: `position` in the site's frame, or `lonlat` in WGS 84 degrees."""

    node: str
    position: tuple[float, ...] | None = None
    lonlat: tuple[float, float] | None = None
    std: float | None = None
    anchor: bool = False  # the device states where a fixed anchor stands


class Value(Stamped, tag="value"):
    node: str
    quantity: str
    value: float
    unit: str | None = None


Reading = Range | Signal | Position | Value


class Rejected(Struct):
    """Input that gave no reading. The excerpt is short and holds no secret."""

    cause: str
    excerpt: str = ""
