"""Sensors that repeat one value while the field moves on."""

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Singles

_SHORTEST_RUN = 8


def is_stuck(readings: ArrayLike, expected: ArrayLike, expected_std: ArrayLike) -> Flags:
    """Whether each sensor's latest reading is stuck, (m,), from NaN-padded (recent, m) windows."""
    window = np.asarray(readings, dtype=float)
    if not len(window):
        return np.zeros(window.shape[1], bool)
    stuck = stuck_readings(window, np.asarray(expected, float), np.asarray(expected_std, float))
    latest = len(window) - 1 - np.isfinite(window)[::-1].argmax(axis=0)
    return np.asarray(stuck[latest, np.arange(window.shape[1])])


def stuck_readings(readings: Floats, expected: Floats, expected_std: Floats) -> Flags:
    """Flag, in (time, m), each run of equal readings over which the other sensors saw a change.

    The change must be 4 standard deviations for the shortest run, and little over 1 for a long one.
    """
    stuck = np.zeros(readings.shape, bool)
    sensors, steps = np.nonzero(np.isfinite(readings).T)
    if len(steps) < _SHORTEST_RUN:
        return stuck
    values, foreseen = readings[steps, sensors], expected[steps, sensors]
    starts = np.flatnonzero(np.r_[True, (np.diff(values) != 0) | (np.diff(sensors) != 0)])
    lengths = np.diff(starts, append=len(values))
    change = np.fmax.reduceat(foreseen, starts) - np.fmin.reduceat(foreseen, starts)
    doubt = np.fmin.reduceat(expected_std[steps, sensors], starts)
    frozen = (lengths >= _SHORTEST_RUN) & (change > doubt * (1 + 3 * _SHORTEST_RUN / lengths))
    stuck[steps, sensors] = np.repeat(frozen, lengths)
    return stuck


def blank_stuck_runs(history: Singles) -> None:
    """Set to NaN, in (time, site), each run of equal values too long to be the site's habit.

    A smooth rest at the site's lowest or highest value is real: ice, a dry spell, the night.
    """
    repeats = history[1:] == history[:-1]
    if not repeats.any():
        return
    suspects = np.flatnonzero(repeats.sum(axis=0) >= _SHORTEST_RUN - 1)
    if not len(suspects):
        return
    series = np.ascontiguousarray(history[:, suspects].T)
    steps = np.abs(np.diff(series, prepend=np.float32(np.nan)))
    starts = np.flatnonzero(steps != 0)
    lengths, site = np.diff(starts, append=series.size), starts // len(history)
    values, jumps = series.ravel()[starts], np.nan_to_num(steps.ravel()[starts])
    runs = np.maximum(np.bincount(site, np.isfinite(values)), 1)
    habit = (np.bincount(site, lengths > 1) / runs)[site]
    jumped = jumps > 5 * (np.bincount(site, jumps) / runs)[site]
    lowest, highest = np.fmin.reduce(series, axis=1), np.fmax.reduce(series, axis=1)
    resting = (values == lowest[site]) | (values == highest[site])
    resting &= ~jumped & ~np.roll(jumped, -1)
    resting |= runs[site] < _SHORTEST_RUN  # a site that hardly ever changes
    frozen = (lengths >= _SHORTEST_RUN) & (habit ** (lengths - 1) < 1e-6) & ~resting
    series.ravel()[np.repeat(frozen, lengths)] = np.nan
    history[:, suspects] = series.T
