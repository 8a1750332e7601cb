"""What a relay and the gateway that solves say to each other.

The solver alone remembers how far each relay has got. It answers every batch with that mark, and
the relay goes on from there; so whatever the broker or the solver loses is simply sent again.
"""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta, Struct, field, json

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.nesting import shallow
from fieldfix.drivers.decoders.redaction import rejected
from fieldfix.drivers.readings import Position, Range, Reading, Rejected, Signal
from fieldfix.runtime.inputs import Arrival

VERSION = 1
PREFIX = b'{"fieldfix_relay":'  # how an MQTT source of any format knows a batch
RECEIPTS = "fieldfix/receipts/"  # followed by the relay's name
MAX_RELAYS = 256
MAX_SOURCE = 200  # characters of the name of a relay's source
LIVE = 3.0  # seconds; an arrival that waited longer at the relay is backlog

RelayName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]


class Batch(Struct, kw_only=True):
    """Times are on the relay's timeline."""

    version: int = field(default=VERSION, name="fieldfix_relay")
    relay: RelayName
    number: int
    sent: float
    after: float  # it holds the next arrivals after this mark
    arrivals: list[Arrival]


class Receipt(Struct):
    number: int
    mark: float


def read_batch(payload: bytes, relays: Collection[str]) -> Batch:
    if not payload.startswith(b"%s%d," % (PREFIX, VERSION)):
        raise ValueError("a relay runs another version of fieldfix")
    batch = json.decode(shallow(payload), type=Batch)
    if batch.relay not in relays and len(relays) >= MAX_RELAYS:
        raise ValueError(f"over the limit of {MAX_RELAYS} relays")
    return batch


def unpack(batch: Batch, now: float, utc: float) -> tuple[list[Arrival], list[Rejected]]:
    """The batch as arrivals here. A reading with no time of its own takes the relay's stamp."""
    arrivals, rejects = [], []
    for relayed in batch.arrivals:
        readings = []
        for reading in relayed.readings:
            if reading.time is None:
                reading.time = relayed.time
            try:
                _check(reading)
                readings.append(reading)
            except ValueError as error:
                rejects.append(rejected(str(error), json.encode(reading)))
        skipped = None if relayed.skipped == "overload" else relayed.skipped
        if batch.sent - relayed.time > LIVE:
            skipped = skipped or "backlog"
        source = f"{batch.relay}: {relayed.source[:MAX_SOURCE]}"
        arrivals.append(Arrival(now, utc, source, readings, skipped, (batch.relay, relayed.time)))
    return arrivals, rejects


def receipt(batch: Batch, mark: float) -> tuple[str, bytes]:
    """The topic and payload."""
    return RECEIPTS + batch.relay, json.encode(Receipt(batch.number, mark))


def _check(reading: Reading) -> None:
    """Anyone at the broker can pose as a relay, so the decoders' limits hold here too."""
    if abs(reading.time or 0.0) > 1e11:
        raise ValueError(f"{reading.time} is not a possible time")
    if isinstance(reading, Range):
        checked.distance(reading.a, reading.b, reading.range)
    elif isinstance(reading, Signal):
        checked.signal(reading.a, reading.b, reading.rssi)
    elif not isinstance(reading, Position):
        checked.value(reading.node, reading.quantity, reading.value, reading.unit)
    elif reading.lonlat and not reading.position:
        checked.lonlat(reading.node, *reading.lonlat, reading.std)
    elif reading.position and len(reading.position) in (2, 3) and not reading.lonlat:
        checked.position(reading.node, reading.position, reading.std)
    else:
        raise ValueError("a position needs either two or three coordinates, or lonlat")
