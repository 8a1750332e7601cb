"""A history on a grid, from a few sensors that may move.

Each step is a draw from a Gaussian process that passes through that step's readings (conditional
simulation). Plain interpolation would teach the planner that nothing happens between the sensors.
"""

from dataclasses import replace

import numpy as np

from fieldfix.drivers.files.series.base import History
from fieldfix.runtime.history import Progress
from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.fields import prior_model

MAX_STEPS = 1_500
LEAST_SENSORS = 3


def infill(history: History, grid: Floats, progress: Progress) -> History:
    assert history.coords is not None
    shape = (*history.values.shape, 2)
    tracks = np.broadcast_to(history.coords, shape) if history.tracks is None else history.tracks
    known = np.isfinite(history.values) & np.isfinite(tracks).all(axis=2)
    counts = known.sum(axis=1)
    steps = np.flatnonzero(counts >= max(LEAST_SENSORS, np.median(counts) / 2))
    if not len(steps):
        raise ValueError(f"a map needs {LEAST_SENSORS} nodes with a position and a value at once")
    steps = steps[:: 1 + (len(steps) - 1) // MAX_STEPS]
    readings = np.where(known, history.values, np.nan)[steps]
    levels = np.nanmedian(readings, axis=1)
    readings -= levels[:, None]
    typical = np.argsort(np.nanstd(readings, axis=1))[2 * len(steps) // 3]
    seen = known[steps[typical]]
    prior = prior_model(
        grid, tracks[steps[typical], seen], readings[typical, seen], geographic=history.geographic
    )
    random = np.random.default_rng(0)
    values = np.empty((len(steps), len(grid)), np.float32)
    for row, step in enumerate(steps):
        progress(row / len(steps), "Filling in between the sensors")
        used = known[step] & prior.covers(tracks[step])
        at = tracks[step, used]
        draw = prior.mean + prior.modes @ random.standard_normal(prior.modes.shape[1], np.float32)
        drawn = prior.grid.stencil(at).blend(draw) + random.normal(0, prior.noise**0.5, len(at))
        measured, echo = prior.reconstruct([readings[row, used], drawn], at).values
        values[row] = levels[row] + measured + draw - echo if len(at) else np.nan
    times = None if history.times is None else history.times[steps]
    return replace(history, values=values, times=times, coords=grid, names=None, tracks=None)
