"""Planning and reconstruction against PySensors on one thread: time, memory and error.

Each plan runs in a process of its own, whose peak memory includes the float64 history. Error is
over the field's departure from its mean. PySensors takes no gaps, so it gets the history whole.
"""

import multiprocessing
import warnings

import numpy as np

from benchmarks.measure import peak_mib, table, timed


def scattered_gaps(history):
    rng = np.random.default_rng(1)
    for rows in np.array_split(history, 20):
        rows[rng.random(rows.shape) < 0.2] = np.nan


def outages(history):
    length = len(history) // 5
    starts = np.random.default_rng(1).integers(len(history) - length, size=history.shape[1])
    for series, start in zip(history.T, starts, strict=True):
        series[start : start + length] = np.nan


CASES = [  # name, steps, sites, sensors, damage
    ("small", 150, 1_000, 10, None),
    ("usual", 500, 10_000, 25, None),
    ("the paper's", 1_040, 44_219, 50, None),
    ("the paper's, 20% gaps", 1_040, 44_219, 50, scattered_gaps),
    ("the paper's, 20% in outages", 1_040, 44_219, 50, outages),
    ("short and wide", 30, 400_000, 20, None),
    ("long, few stations", 100_000, 40, 8, None),
]


def field(steps, sites):
    """A history and 50 later frames, from 150 ever weaker waves and some noise."""
    rng = np.random.default_rng(0)
    orders = np.arange(1, 151)[:, None]
    amplitudes = rng.normal(size=(steps + 50, len(orders))) / orders.T
    phases = rng.uniform(0, 2 * np.pi, orders.shape)
    values = np.empty((steps + 50, sites))
    for part in np.array_split(np.arange(sites), 20):
        waves = np.cos(np.pi * orders * part / sites + phases)
        values[:, part] = rng.normal(amplitudes @ waves, 0.03)
    return np.split(values, [steps])


def with_fieldfix(history, sensors, damage):
    from fieldfix import plan

    if damage:
        damage(history)
    model, seconds = timed(plan, history, sensors)
    return seconds, model.sites, lambda readings: model.reconstruct(readings).values


def with_pysensors(history, sensors, damage):
    import pysensors

    warnings.simplefilter("ignore")
    model = pysensors.SSPOR(basis=pysensors.basis.SVD(sensors), n_sensors=sensors)
    seconds = timed(model.fit, history, quiet=True)[1]

    def predict(readings):
        return model.predict(readings[None], method="unregularized")[0]

    return seconds, model.get_selected_sensors(), predict


def trial(planner, steps, sites, sensors, damage):
    history, frames = field(steps, sites)
    seconds, chosen, reconstruct = planner(history, sensors, damage)
    memory = peak_mib()
    fields, times = zip(*(timed(reconstruct, frame[chosen]) for frame in frames), strict=True)
    error = np.linalg.norm(fields - frames) / np.linalg.norm(frames)
    return seconds, float(np.median(times)) * 1e3, memory, float(error)


def rows():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, *size in CASES:
            ours, theirs = (pool.apply(trial, (p, *size)) for p in (with_fieldfix, with_pysensors))
            label = f"{name}: {size[0]:,} x {size[1]:,}, {size[2]} sensors"
            yield label, *(figure for pair in zip(ours, theirs, strict=True) for figure in pair)


if __name__ == "__main__":
    measures = ["Plan, s", "Frame, ms", "Peak, MiB", "Error"]
    table(["Steps x sites", *(name for m in measures for name in (m, "PySensors"))], rows())
