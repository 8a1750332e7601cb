"""Kinds of option that several formats share."""

from typing import Annotated

from msgspec import Meta

from fieldfix.drivers import units
from fieldfix.drivers.decoders import checked
from fieldfix.drivers.readings import MAX_NAME

Name = Annotated[str, Meta(max_length=MAX_NAME, pattern=r"\A[^\x00-\x20\x7f][^\x00-\x1f\x7f]*\Z")]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Command = Annotated[str, Meta(pattern=r"\A[ -~]{1,200}\Z")]


def channel(text: str) -> tuple[str, str | None]:
    """The quantity and unit in "temperature degF". A shared quantity implies its own unit."""
    quantity, _, unit = checked.name(text).partition(" ")
    unit, shared = unit.strip(), units.QUANTITIES.get(quantity)
    if unit and shared in units.UNITS and not units.converts(unit, shared):
        raise ValueError(f"{quantity} is given in {shared}, and {unit!r} does not convert to that")
    return quantity, unit or shared
