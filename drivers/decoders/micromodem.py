"""WHOI Micromodem: pings to other modems, and interrogations of transponders."""

from collections.abc import Iterator
from typing import Annotated

import pynmea2
from msgspec import Meta

from fieldfix.drivers.decoders.acoustic import AcousticDecoder
from fieldfix.drivers.decoders.base import Decoded
from fieldfix.drivers.decoders.options import Command
from fieldfix.drivers.decoders.sentences import SentenceReader, sentence

Address = Annotated[int, Meta(ge=0, le=255)]
SLOTS = 4


class MPR(pynmea2.TalkerSentence):  # type: ignore[misc]
    """A ping's reply: who answered, who asked, one-way seconds. Defining it teaches pynmea2."""


class TTA(pynmea2.TalkerSentence):  # type: ignore[misc]
    """One-way seconds to transponders A to D, then the time of day."""


class MicromodemDecoder(AcousticDecoder):
    class Options(AcousticDecoder.Options, frozen=True):
        address: Address | None = None
        ping: tuple[Address, ...] = ()
        beacons: Annotated[tuple[str, ...], Meta(max_length=SLOTS)] = ()
        interrogation: Command | None = None  # None: REMUS beacons of group 1, on channel 1

        def __post_init__(self) -> None:
            if (self.ping or self.beacons) and self.address is None:
                raise ValueError("ping and beacons need the modem's own address")

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._sentences = SentenceReader({"MPR", "TTA"})

    def script(self) -> Iterator[bytes]:
        options = self.options
        polls = [f"CCMPC,{options.address},{other}" for other in options.ping]
        if options.beacons:
            flags = [str(int(bool(name))) for name in (*options.beacons, *[""] * SLOTS)[:SLOTS]]
            remus = f"CCPDT,1,1,0,0,{options.timeout * 500:.0f},{','.join(flags)}"
            polls.append((options.interrogation or remus).removeprefix("$"))
        yield from self.poll_in_turn([sentence(poll) for poll in polls])

    def line(self, line: bytes) -> Decoded:
        own = self.options.address
        match self._sentences.read(line):
            case "", _:
                return []
            case "MPR", [answered, asked, seconds]:
                if own is not None and int(asked) != own:  # overheard, so its time means nothing
                    return []
                asker, times = int(asked), [(str(int(answered)), seconds)]
            case "TTA", [*slots, _] if len(slots) == SLOTS:
                if own is None or not self.options.beacons:
                    raise ValueError("transponders are not named: set the option beacons")
                asker, times = own, list(zip(self.options.beacons, slots, strict=False))
            case _:
                raise ValueError("a Micromodem sentence has the wrong number of fields")
        self.records += 1
        return [
            self.range(str(asker), other, float(seconds))
            for other, seconds in times
            if other and seconds and float(seconds) > 0
        ]
