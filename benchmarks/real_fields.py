"""Accuracy on a measured history that `fieldfix plan` reads, against PySensors.

The first 60% of the steps train and the rest test. Answering with the mean scores an error of 1.
PySensors gets each site's mean in any gap, and "tuned" is its best setting on the test steps.
With --steps, short windows of the history train instead, and 0 steps means no history at all.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pysensors

from benchmarks.measure import table
from fieldfix import plan
from fieldfix.drivers.files.series.base import Selection
from fieldfix.runtime.history import read_history
from fieldfix.solvers.fields import prior_model, space_filling


def rms(values):
    return float(np.sqrt(np.nanmean(values**2)))


def coverage(estimate, truth):
    """The share of the truth within 2 std, give or take rounding."""
    return (np.abs(estimate.values - truth) <= 2 * estimate.std + 1e-6)[np.isfinite(truth)].mean()


def with_pysensors(past, future, sensors):
    """Fields from its default settings, and then from others on departures from the mean."""
    warnings.simplefilter("ignore")
    mean = np.nanmean(past, axis=0)
    past, future = np.nan_to_num(past - mean), np.nan_to_num(future - mean)
    default = pysensors.SSPOR(n_sensors=sensors).fit(past + mean, quiet=True, seed=0)
    yield default.predict((future + mean)[:, default.get_selected_sensors()])
    for modes in sorted({min(sensors * k // 2, min(past.shape) - 1) for k in (1, 2, 4, 8)}):
        basis = pysensors.basis.SVD(modes, random_state=0)
        model = pysensors.SSPOR(basis=basis, n_sensors=sensors).fit(past, quiet=True, seed=0)
        readings = future[:, model.get_selected_sensors()]
        yield mean + model.predict(readings, method="unregularized")
        for noise in (0.03, 0.1, 0.3):
            yield mean + model.predict(readings, prior="decreasing", noise=noise * rms(past))


def rows(history, counts):
    split = int(0.6 * len(history.values))
    past, future = np.split(history.values.astype(float), [split])
    scale, rng = rms(future - np.nanmean(past, axis=0)), np.random.default_rng(0)

    def error(model, times=None):
        return rms(model.reconstruct(future[:, model.sites], times=times).values - future) / scale

    def damaged(gaps, spikes):
        sizes = rng.choice([-1, 1], past.shape) * rng.uniform(5, 15, past.shape) * scale
        spiked = past + sizes * (rng.random(past.shape) < spikes)
        return np.where(rng.random(past.shape) < gaps, np.nan, spiked)

    for count in counts:
        model = plan(past, count)
        within = coverage(model.reconstruct(future[:, model.sites]), future)
        peer = [rms(field - future) / scale for field in with_pysensors(past, future, count)]
        before, after = np.split(history.times, [split]) if history.dated else (None, None)
        ours = error(model), error(plan(past, count, times=before), after)
        harmed = (error(plan(damaged(*shares), count)) for shares in [(0.4, 0), (0.2, 0.05)])
        yield count, *ours, peer[0], min(peer), *harmed, f"{within:.0%}"


def short_trial(history, start, steps, count):
    """Plan on some steps, and meet the next 24, as they are and with one wild reading each."""
    past, future = np.split(history.values[start : start + steps + 24], [steps])
    model = plan(past, count, coords=history.coords, geographic=history.geographic)
    readings = future[:, model.sites]
    estimate = model.reconstruct(readings)
    wild = (np.arange(count) == np.arange(len(future))[:, None] % count) & np.isfinite(readings)
    sizes = (8 * np.nanstd(values[:, model.sites], axis=0) for values in (history.values, past))
    caught = (model.reconstruct(readings + wild * size).outliers[wild].mean() for size in sizes)
    return coverage(estimate, future), estimate.outliers.mean(), *caught


def first_trial(history, step, count):
    """Interpolate one step from space-filling sites, and judge it at the other sites."""
    known = np.isfinite(history.values[step])
    coords, field = history.coords[known], history.values[step, known]
    sites = space_filling(coords, count, geographic=history.geographic)
    model = prior_model(coords, coords[sites], field[sites], geographic=history.geographic)
    estimate = model.reconstruct(field[sites], at=coords[sites])
    field[sites] = np.nan
    return coverage(estimate, field), estimate.outliers.mean()


def short_rows(history, lengths, counts):
    for steps, count in product(lengths, counts):
        starts = np.linspace(0, len(history.values) - steps - 24, 16).astype(int)
        trials = [
            short_trial(history, start, steps, count)
            if steps
            else first_trial(history, start, count)
            for start in starts
        ]
        yield steps, count, *(f"{share:.1%}" for share in np.mean(trials, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", nargs="+", type=Path)
    parser.add_argument("--sensors", nargs="+", type=int, default=[10])
    parser.add_argument("--steps", nargs="+", type=int)
    arguments = parser.parse_args()
    measured = read_history(arguments.history, Selection())
    if arguments.steps:
        header = [
            "Steps",
            "Sensors",
            "Within 2 std",
            "Sound flagged",
            "Wild flagged",
            "Mild flagged",
        ]
        table(header, short_rows(measured, arguments.steps, arguments.sensors))
    else:
        header = ["Sensors", "Error", "With dates", "PySensors", "PySensors tuned", "40% gaps"]
        table([*header, "20% gaps, 5% spikes", "Within 2 std"], rows(measured, arguments.sensors))
