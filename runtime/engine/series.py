"""Recent readings beside their fitted values, for plots. Checkpoints leave these out."""

from collections import deque
from collections.abc import Sequence
from hashlib import blake2b
from math import inf, isnan

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.runtime.commands import Series
from fieldfix.solvers.arrays import Floats

MAX_POINTS = 2_000  # in one answer
OVERHEAD = 4  # what keeping one more block costs, in rows


def series_key(*names: str) -> float:
    """A number for a link or sensor that is the same in every run, and exact as a float."""
    return float(int.from_bytes(blake2b("\n".join(names).encode(), digest_size=6).digest()))


class Recorder:
    def __init__(self, capacity: int = 100_000) -> None:
        self.flagged = 0  # in all
        self._room = capacity
        self._blocks: deque[Floats] = deque()

    @property
    def since(self) -> float:
        return float(self._blocks[0][0, 0]) if self._blocks else inf

    def add(
        self,
        times: Sequence[float],
        keys: Sequence[float],
        measured: ArrayLike,
        residuals: ArrayLike,
        flagged: ArrayLike,
    ) -> None:
        block = np.array([times, keys, measured, residuals, flagged], float)
        self.flagged += int(np.count_nonzero(block[4]))
        self._blocks.append(block)
        self._room -= block.shape[1] + OVERHEAD
        while self._room < 0 and len(self._blocks) > 1:
            self._room += self._blocks.popleft().shape[1] + OVERHEAD

    def series(self, key: float, unit: str, since: float = -inf, until: float = inf) -> Series:
        blocks = [block for block in self._blocks if since <= block[0, 0] <= until]
        rows = np.hstack([np.empty((5, 0)), *blocks])
        rows = rows[:, rows[1] == key][:, -MAX_POINTS:]
        times, _, measured, residuals, flagged = rows[:, np.argsort(rows[0], kind="stable")]
        fitted = [None if isnan(value) else value for value in (measured - residuals).tolist()]
        return Series(times.tolist(), measured.tolist(), fitted, (flagged > 0).tolist(), unit)
