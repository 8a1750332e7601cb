"""NMEA 0183 framing, for instruments and for the Micromodem."""

import re
from collections.abc import Container

import pynmea2

MAX_SENTENCE = 1024  # the standard says 82, which many devices exceed

_ADDRESS = re.compile(rb"[$!][A-Z0-9]{4,6}[,*]")


class SentenceReader:
    def __init__(self, kinds: Container[str]) -> None:
        self._kinds = kinds
        self._summed: set[str] = set()

    def read(self, line: bytes) -> tuple[str, list[str]]:
        """The type and fields of the line's last sentence; no fields if the type is not wanted.

        Some instruments send no checksum. Once a type has come with one, it is required.
        """
        line = line[max(line.rfind(b"$"), 0) :]
        if len(line) > MAX_SENTENCE or not _ADDRESS.match(line):
            raise ValueError("not an NMEA sentence")
        kind = line[3:6].decode()
        if kind not in self._kinds or line[1:2] == b"P":  # P starts a maker's own sentence
            return "", []
        try:
            sentence = pynmea2.parse(line.decode("latin-1"), check=kind in self._summed)
        except pynmea2.ChecksumError:
            raise ValueError("an NMEA checksum is wrong or missing") from None
        except pynmea2.ParseError:
            raise ValueError("an NMEA sentence is cut or spliced") from None
        if b"*" in line:
            self._summed.add(kind)
        return kind, sentence.data


def sentence(body: str) -> bytes:
    return f"${body}*{pynmea2.NMEASentence.checksum(body):02X}\r\n".encode()
