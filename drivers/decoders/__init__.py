"""One decoder for each wire format. Only the chosen format's module is imported."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from fieldfix.drivers.decoders.base import Decoder


class Format(NamedTuple):
    title: str
    decoder: str  # "module.Class" in this package
    baud: int | None = None  # None where the format does not come over a serial port
    topic: str | None = None  # None where there is no usual MQTT topic


FORMATS = {
    "json": Format("fieldfix's own JSON", "native_json.JsonDecoder", 115200),
    "csv": Format("fieldfix's own CSV", "native_csv.CsvDecoder", 115200),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise ValueError(f"unknown format {name!r}; {_suggestion(name, FORMATS)}")
    return FORMATS[name]


def make_decoder(format: str, options: Mapping[str, Any]) -> Decoder:
    """A new decoder for one connection. `options` is the source's `[sources.options]` table."""
    module, _, name = find_format(format).decoder.partition(".")
    decoder: type[Decoder] = getattr(import_module(f"{__name__}.{module}"), name)
    known = decoder.Options.__struct_fields__
    for key in options:
        if key not in known:
            raise ValueError(f"format {format!r} has no option {key!r}; {_suggestion(key, known)}")
    try:
        return decoder(msgspec.convert(options, decoder.Options))
    except ValueError as error:
        raise ValueError(f"options of format {format!r}: {error}".replace("$.", "")) from None


def _suggestion(word: str, choices: Iterable[str]) -> str:
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"the choices are {', '.join(choices)}" if choices else "it takes none"
