"""The seasonal and daily cycles, as harmonics of Unix time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Floats

DAY = 86_400.0
YEAR = 365.2425 * DAY
NO_CYCLE: Floats = np.empty(0)


def as_seconds(times: ArrayLike) -> Floats:
    """Unix seconds, (time,), from numbers or datetime64."""
    array = np.atleast_1d(times)
    if array.dtype.kind not in "fiu":
        array = (array.astype("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError("times must give a date or Unix seconds for every time step")
    return array.astype(float)


def harmonics(seconds: Floats, periods: Floats) -> Floats:
    """A cosine and a sine of each period, (time, 2 * period), each with variance 1."""
    phases = 2 * np.pi * seconds[:, None] / periods
    return np.asarray(np.sqrt(2) * np.hstack([np.cos(phases), np.sin(phases)]))


def delayed(loadings: Floats, periods: Floats, ages: Floats) -> Floats:
    """(m, 2 * period) loadings on the harmonics now, for readings taken `ages` seconds ago."""
    on_cosines, on_sines = np.hsplit(loadings, 2)
    turned = (on_cosines + 1j * on_sines) * np.exp(2j * np.pi * ages[:, None] / periods)
    return np.hstack([turned.real, turned.imag])


def possible_cycles(seconds: Floats) -> Iterator[Floats]:
    """The sets of periods that a history with these dates repeats and resolves."""
    span = np.ptp(seconds)
    daily, yearly = (_resolved(seconds, base) if span >= 1.9 * base else [] for base in (DAY, YEAR))
    sets = {(*daily[:days], *yearly[:years]) for days in (0, 1, 3) for years in (0, 1, 3)}
    return (np.array(periods) for periods in sorted(sets) if periods)


def _resolved(seconds: Floats, base: float) -> list[float]:
    """The first harmonics of a period, for as long as the dates tell them apart."""
    periods: list[float] = []
    for overtone in (1, 2, 3):
        waves = harmonics(seconds, np.array([*periods, base / overtone]))
        if len(seconds) < 4 * waves.shape[1] or np.linalg.eigvalsh(np.cov(waves.T))[0] < 0.2:
            break
        periods.append(base / overtone)
    return periods
