"""Codes such as 999.9 that stand for a missing value."""

import logging
from collections.abc import Sequence

import numpy as np

from fieldfix.drivers.files.series.base import Array

log = logging.getLogger(__name__)

_NINES = [
    sign * (10**digits - 10**-decimals)
    for sign in (1, -1)
    for digits in range(2, 10)
    for decimals in range(4)
]
CODES = np.unique(np.array([*_NINES, -127, -888, -8888, -32768, -32767, 32767, 65535, 1e10], "f4"))
HUGE = 1e19  # fill values such as 1e20 and 9.97e36
SAMPLE = 200_000


def drop_sentinels(values: Array, source: object, also: Sequence[float] = ()) -> None:
    """Set them to NaN, in an array of single precision.

    999.9 hPa and 99.9 % are real, so a code counts only if it lies far from the other values, or
    apart from them and often, or is far more common than its neighbours.
    """
    if not values.size:
        return
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if low <= -HUGE or high >= HUGE:
        values[np.abs(values) >= HUGE] = np.nan
    for code in also:
        values[values == np.float32(code)] = np.nan
    counts = {c: np.count_nonzero(values == c) for c in CODES[(low <= CODES) & (high >= CODES)]}
    if not any(counts.values()):
        return
    stride = values.size // SAMPLE | 1
    others = values.flat[::stride]
    others = others[np.isfinite(others) & ~np.isin(others, CODES)]
    for code, count in counts.items():
        if count and _is_sentinel(float(code), count / stride, others):
            values[values == code] = np.nan
            log.warning("%s: took %g to mean missing, %d times", source, code, count)


def _is_sentinel(code: float, count: float, others: Array) -> bool:
    if not len(others):
        return abs(code) >= 999 or code < 0
    low, high = np.percentile(others, [0.1, 99.9], method="nearest")
    margin = max((high - low) / 4, abs(code) / 50)
    if not low - margin <= code <= high + margin:
        return count > 5 or not low / 2 < code < 2 * high
    distinct, counts = np.unique(others, return_counts=True)
    neighbours = counts[np.argsort(np.abs(distinct - code))[:20]]
    return abs(code) >= 999 and bool(count > 5 * neighbours.max())
