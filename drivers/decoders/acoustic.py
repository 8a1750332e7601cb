"""What acoustic modems share: polling in turn, and the speed of sound."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from fieldfix.drivers.decoders import checked
from fieldfix.drivers.decoders.options import Name, Seconds
from fieldfix.drivers.decoders.scripted import ScriptedDecoder
from fieldfix.drivers.readings import Range, Value

USUAL_SPEED = 1500.0  # m/s, in sea water
WATER_SPEEDS = (1350.0, 1700.0)  # a sensor outside these is out of the water, or broken


class AcousticDecoder(ScriptedDecoder):
    class Options(ScriptedDecoder.Options, frozen=True):
        sound_speed: Annotated[float, Meta(ge=100, le=10_000)] | None = None
        sound_speed_from: Name | None = None  # a node that reports the quantity sound_speed
        interval: Seconds = 2.0  # least time from one poll to the next
        timeout: Seconds = 5.0

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._speed = options.sound_speed or (None if options.sound_speed_from else USUAL_SPEED)

    def hear(self, value: Value) -> None:
        followed = (value.node, value.quantity) == (self.options.sound_speed_from, "sound_speed")
        if followed and WATER_SPEEDS[0] <= value.value <= WATER_SPEEDS[1]:
            self._speed = value.value

    def range(self, a: str, b: str, one_way_seconds: float) -> Range:
        if self._speed is None:
            raise ValueError(f"no sound speed has come from {self.options.sound_speed_from} yet")
        return checked.distance(a, b, one_way_seconds * self._speed)

    def poll_in_turn(self, commands: Sequence[bytes]) -> Iterator[bytes]:
        """One at a time, since replies that overlap in the water are both lost."""
        while commands:
            for command in commands:
                began, before = self.now, self.records
                yield command
                yield from self.wait(self.options.timeout, lambda: self.records > before)  # noqa: B023
                yield from self.wait(began + self.options.interval - self.now)
