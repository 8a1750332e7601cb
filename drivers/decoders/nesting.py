"""The limit on how deeply JSON may nest."""

import re
from itertools import accumulate

MAX_DEPTH = 32

_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++', re.DOTALL)


def shallow(document: bytes) -> bytes:
    """The same JSON text, or ValueError if it nests past the limit."""
    if document.count(b"{") + document.count(b"[") > MAX_DEPTH:
        brackets = _ALL_BUT_BRACKETS.sub(b"", document)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_DEPTH for depth in depths):
            raise ValueError(f"JSON is nested more than {MAX_DEPTH} deep")
    return document
