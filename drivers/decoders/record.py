"""The keys of the native `json` and `csv` formats, and the readings that they make."""

from msgspec import Struct

from fieldfix.drivers import units
from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.readings import Reading

SHAPES = "a,b,range; a,b,rssi; node,quantity,value; node,x,y; or node,lon,lat"
MAX_COUNTERS = 10_000
WRAP_SLACK = 16  # messages that may go missing on either side of a counter's wrap


class Record(Struct, gc=False):
    a: str | int | None = None
    b: str | int | None = None
    range: float | None = None
    rssi: float | None = None
    node: str | int | None = None
    quantity: str | None = None
    value: float | None = None
    unit: str | None = None
    x: float | None = None
    y: float | None = None
    z: float | None = None
    lon: float | None = None
    lat: float | None = None
    std: float | None = None
    time: float | str | None = None
    seq: int | None = None
    boot: str | int | None = None


class RecordReader:
    """Turns records into readings, with an id wherever a repeat is surely a duplicate.

    A counter alone proves nothing, since it restarts with the device; it needs `boot` or a
    calendar time beside it.
    """

    def __init__(self) -> None:
        self._last_seq: dict[str, int | None] = {}  # None for a counter that has wrapped

    def readings(self, record: Record) -> Decoded:
        found = _measurements(record)
        if record.time is None and record.seq is None:
            return [*found]
        time = None if record.time is None else checked.seconds(record.time)
        identity = self._identity(record, time)
        for reading in found:
            reading.time = time
            if identity:
                reading.id = checked.identity(identity, reading)
        return [*found]

    def _identity(self, record: Record, time: float | None) -> str | None:
        if record.seq is None:
            return None
        boot = "" if record.boot is None else checked.name(record.boot)
        sender = record.node if record.a is None else record.a
        dated = time is not None and time >= checked.CALENDAR
        if dated or (boot and not self._wraps(f"{boot}:{sender!s:.200}", record.seq)):
            return f"{boot}:{record.seq}"
        return None

    def _wraps(self, counter: str, seq: int) -> bool:
        """Whether this counter has been seen to run over 8 or 16 bits."""
        last = self._last_seq.get(counter, seq)
        if last is None:
            return True
        if len(self._last_seq) >= MAX_COUNTERS:
            self._last_seq.clear()
        wrapped = seq < WRAP_SLACK and any(0 < top - last <= WRAP_SLACK for top in (2**8, 2**16))
        self._last_seq[counter] = None if wrapped else seq
        return wrapped


def _measurements(record: Record) -> list[Reading]:
    found: list[Reading] = []
    if record.a is not None and record.b is not None:
        if record.range is not None:
            metres = units.convert(record.range, record.unit, "m") if record.unit else record.range
            found.append(checked.distance(record.a, record.b, metres))
        elif record.rssi is not None:
            found.append(checked.signal(record.a, record.b, record.rssi))
    if record.node is not None:
        if record.x is not None and record.y is not None:
            at = (record.x, record.y) if record.z is None else (record.x, record.y, record.z)
            found.append(checked.position(record.node, at, record.std))
        elif record.lon is not None and record.lat is not None:
            found.append(checked.lonlat(record.node, record.lon, record.lat, record.std))
        if record.quantity is not None and record.value is not None:
            found.append(checked.value(record.node, record.quantity, record.value, record.unit))
    if not found:
        raise ValueError(f"a reading needs {SHAPES}")
    return found
