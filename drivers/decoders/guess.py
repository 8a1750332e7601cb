"""Names the format of some traffic, by giving it to every decoder."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from paho.mqtt.client import topic_matches_sub

from fieldfix.drivers.decoders import FORMATS, make_decoder
from fieldfix.drivers.decoders.base import Decoded, Decoder
from fieldfix.drivers.readings import Rejected

LOOSE = ("columns", "mapping")  # they need options, and fit much that a stricter format fits
MAX_COLUMNS = 64


class Guess(NamedTuple):
    format: str
    options: dict[str, Any]

    def decoder(self) -> Decoder:
        return make_decoder(self.format, self.options)


STRICT = [Guess(name, {}) for name, each in FORMATS.items() if each.baud and name not in LOOSE]


def guess_stream(data: bytes) -> Guess | None:
    def read(decoder: Decoder) -> Decoded:
        return decoder.feed(b"\n" + data)

    loose = [Guess("mapping", {"node": "sensor"}), *_columns(data)]
    return _best(STRICT, read) or _best(loose, read)


def guess_message(topic: str, payload: bytes) -> Guess | None:
    def read(decoder: Decoder) -> Decoded:
        return decoder.message(topic, payload)

    for name, each in FORMATS.items():
        if each.topic and topic_matches_sub(each.topic, topic):
            return Guess(name, {})
    return _best(STRICT, read) or _best([Guess("mapping", {"node_topic": "{node}"})], read)


def _best(guesses: Iterable[Guess], read: Callable[[Decoder], Decoded]) -> Guess | None:
    """The first of those that give the most readings."""
    best, most = None, 0
    for guess in guesses:
        count = sum(not isinstance(each, Rejected) for each in read(guess.decoder()))
        if count > most:
            best, most = guess, count
    return best


def _columns(data: bytes) -> list[Guess]:
    """A column for each field of the last whole line. Only the user knows what they hold."""
    *_, line, _ = [b"", *(data + b"?").splitlines()]
    cells = line.split(b",") if b"," in line else line.split()
    names = [f"column{k}" if _is_number(cell) else "-" for k, cell in enumerate(cells, 1)]
    mostly_numbers = names.count("-") <= len(names) / 2
    fits = 0 < len(names) <= MAX_COLUMNS and mostly_numbers
    return [Guess("columns", {"columns": names})] if fits else []


def _is_number(cell: bytes) -> bool:
    return cell.strip(b"#+- ").replace(b".", b"", 1).isdigit()
