"""Keeps keys and passwords out of whatever is shown or logged."""

import re
from hashlib import sha256

from fieldfix.drivers.readings import Rejected

EXCERPT = 160  # characters

# Malformed input has no structure to trust, so all that follows a telltale word goes.
_LABELLED = re.compile(
    r"((?<![a-z])irk|passw(?:or)?d|secret|token|(?:api|app|nwk|network|private|_s)_?s?key).*",
    re.IGNORECASE | re.DOTALL,
)
# A key may also have lost its label: 128 bits in hex, or most of them, or in base64.
_BARE = re.compile(r"[0-9a-f]{17,}|[a-z0-9+/]{16,}==", re.IGNORECASE)
_PHONE_KEY = re.compile(r"(?<![a-z])irk[:_].*", re.IGNORECASE)


def shown(data: bytes, length: int = EXCERPT) -> str:
    """The start of some input as printable text with no secret in it."""
    text = data[: length + 64].decode(errors="backslashreplace")  # sees a key that `length` cuts
    text = _BARE.sub("…", _LABELLED.sub("…", text))[:length]
    return text if text.isprintable() else repr(text)[1:-1].replace("\\\\", "\\")[:length]


def rejected(cause: str, data: bytes) -> Rejected:
    return Rejected(shown(cause.encode(errors="replace")), shown(data))


def pseudonym(name: str) -> str:
    """ESPresense names an enrolled phone by its private key; a digest stands in for that."""
    return _PHONE_KEY.sub(lambda key: "phone-" + sha256(key[0].encode()).hexdigest()[:8], name)
