"""Accuracy on a measured history that `fieldfix plan` reads, against PySensors.

The first 60% of the steps train and the rest test. Answering with the mean scores an error of 1.
PySensors gets each site's mean in any gap, and "tuned" is its best setting on the test steps.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pysensors

from benchmarks.measure import table
from fieldfix import plan
from fieldfix.drivers.files.series.base import Selection
from fieldfix.runtime.history import read_history


def rms(values):
    return float(np.sqrt(np.nanmean(values**2)))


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
        estimate = model.reconstruct(future[:, model.sites])
        within = (np.abs(estimate.values - future) <= 2 * estimate.std)[np.isfinite(future)]
        peer = [rms(field - future) / scale for field in with_pysensors(past, future, count)]
        before, after = np.split(history.times, [split]) if history.dated else (None, None)
        ours = error(model), error(plan(past, count, times=before), after)
        harmed = (error(plan(damaged(*shares), count)) for shares in [(0.4, 0), (0.2, 0.05)])
        yield count, *ours, peer[0], min(peer), *harmed, f"{within.mean():.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", nargs="+", type=Path)
    parser.add_argument("--sensors", nargs="+", type=int, default=[10])
    arguments = parser.parse_args()
    header = ["Sensors", "Error", "With dates", "PySensors", "PySensors tuned", "40% gaps"]
    table(
        [*header, "20% gaps, 5% spikes", "Within 2 std"],
        rows(read_history(arguments.history, Selection()), arguments.sensors),
    )
