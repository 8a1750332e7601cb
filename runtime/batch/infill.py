"""A history on a grid, from a few sensors that may move.

Each step is a draw from a Gaussian process that passes through that step's readings (conditional
simulation). Plain interpolation would teach the planner that nothing happens between the sensors.
"""

from dataclasses import replace

import numpy as np

from fieldfix.drivers.files.series.base import History
from fieldfix.runtime.history import Progress
from fieldfix.solvers.arrays import Floats, Singles
from fieldfix.solvers.fields import FieldModel, prior_model

MAX_STEPS = 1_500
LEAST_SENSORS = LEAST_STEPS = 3


def infill(history: History, grid: Floats, progress: Progress) -> History:
    shape = (*history.values.shape, 2)
    tracks = history.tracks
    tracks = np.broadcast_to(np.asarray(history.coords), shape) if tracks is None else tracks
    known = np.isfinite(history.values) & np.isfinite(tracks).all(axis=2)
    counts = known.sum(axis=1)
    steps = np.flatnonzero(counts >= max(LEAST_SENSORS, np.median(counts) / 2))
    if len(steps) < LEAST_STEPS:
        raise ValueError(
            f"a map needs {LEAST_STEPS} times at which {LEAST_SENSORS} nodes had a position and a"
            f" value, and the history has {len(steps)}"
        )
    steps = steps[:: 1 + (len(steps) - 1) // MAX_STEPS]
    readings, tracks = np.where(known, history.values, np.nan)[steps], tracks[steps]
    levels = np.nanmedian(readings, axis=1)
    readings -= levels[:, None]
    typical = np.argsort(np.nanstd(readings, axis=1))[2 * len(steps) // 3]
    prior = prior_model(grid, tracks[typical], readings[typical], geographic=history.geographic)

    random = np.random.default_rng(0)
    seen, values = np.empty((2, len(steps), len(grid)), np.float32)
    for row, (measured, at) in enumerate(zip(readings, tracks, strict=True)):
        progress(row / len(steps), "Filling in between the sensors")
        used = np.isfinite(measured) & prior.covers(at)
        drawn = prior.mean + _draw(prior, random)
        sampled = prior.grid.stencil(at[used]).blend(drawn)
        sampled += random.normal(0, prior.noise**0.5, len(sampled))
        field, echo = prior.reconstruct([measured[used], sampled], at[used]).values
        seen[row] = levels[row] + field
        values[row] = seen[row] + drawn - echo
    novelty = _novelty(seen)
    for step in values:
        step += novelty * _draw(prior, random)
    times = None if history.times is None else history.times[steps]
    memory = _memory(seen, times) if times is not None and history.dated else None
    return replace(
        history, values=values, times=times, coords=grid, names=None, tracks=None, memory=memory
    )


def _draw(prior: FieldModel, random: np.random.Generator) -> Singles:
    field: Singles = prior.modes @ random.standard_normal(len(prior.modes.T), np.float32)
    return field


def _novelty(field: Singles) -> float:
    """How much of a fresh draw to add, from 0 to 1, for what a short record has not yet shown.

    The more its two halves differ, the fewer independent states it holds.
    """
    first, second = (half.mean(axis=0) for half in np.array_split(field, 2))
    change = float(np.mean((first - second) ** 2) / (2 * field.var(axis=0).mean() + 1e-30))
    return min(1.0, float(np.sqrt(change)))


def _memory(field: Singles, times: Floats) -> float:
    """Seconds until the field's correlation with itself falls to 1/e; the draws would hide it."""
    faded = 2 * (1 - 1 / np.e) * field.var(axis=0).mean()
    lag = 1
    while 3 * lag < len(field) and np.mean((field[lag:] - field[:-lag]) ** 2) < faded:
        lag += 1 + lag // 3
    return float(np.median(times[lag:] - times[:-lag]))
