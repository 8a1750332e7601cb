"""A field reconstructed from readings."""

from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Singles
from fieldfix.solvers.fields.posterior import Posterior
from fieldfix.solvers.fields.screening import Screening, alike, date_is_wrong
from fieldfix.solvers.fields.stuck import stuck_readings


class Estimate:
    """The field, (site,) or (time, site), and a verdict on each reading, shaped like the readings.

    Missing, wild and stuck readings do not shape the field. Sites with no history are NaN.
    """

    outliers: Flags  # set aside: far from what the other sensors predict, or stuck
    stuck: Flags  # one of a run of equal values, while the other sensors saw a change
    expected: Floats  # each reading as the other sensors predict it
    expected_std: Floats
    date_ignored: bool  # the readings belie the season or hour given, as under a wrong clock

    def __init__(self, posterior: Posterior, readings: Floats, phases: Floats, reused: bool):
        """`phases` are the amplitudes of the cycle's modes, (time, 0) when there are no dates."""
        self._shape = readings.shape[:-1]
        series, sensors = np.atleast_2d(readings), posterior.sensors
        baseline = sensors.mean + phases @ posterior.cycle[:, : phases.shape[1]].T
        usable = np.abs(series) < 1e30
        surprises = np.where(usable, series - baseline, 0)
        self.date_ignored = False
        if phases.size:
            plain = np.where(usable, series - sensors.mean, 0)
            undated = Screening(posterior.undated(), plain, usable)
            if date_is_wrong(posterior, surprises, undated):
                self.date_ignored, phases = True, phases[:, :0]
                posterior, baseline, surprises = undated.posterior, sensors.mean, plain
        screening = Screening(posterior, surprises, usable)
        stuck = np.zeros(series.shape, bool)
        if len(series) > 1:
            stuck = stuck_readings(series, baseline + screening.expected, screening.std)
        if stuck.any():
            screening = Screening(posterior, surprises, usable & ~stuck)
        if extra := screening.unstated_noise():
            screening = Screening(posterior.noisier(extra), surprises, usable & ~stuck)
        self._screening, self._phases = screening, phases
        self._reused = reused and not extra and not phases.size
        self.outliers = (~np.isnan(series) & ~screening.used).reshape(readings.shape)
        self.stuck = stuck.reshape(readings.shape)
        self.expected = (baseline + screening.expected).reshape(readings.shape)
        self.expected_std = screening.std.reshape(readings.shape)

    @cached_property
    def values(self) -> Singles:
        posterior, pulls = self._screening.posterior, self._screening.pulls
        if self._reused:
            # This puts its prediction in place of each unused reading, so one gain serves always.
            field = (pulls @ posterior.covariance).astype(np.float32) @ posterior.gain
        else:
            field = posterior.field(pulls, self._phases)
        field += posterior.model.mean
        return field.reshape(*self._shape, field.shape[1])

    @cached_property
    def std(self) -> Singles:
        """The standard deviation of each value's error, wider when the readings fit badly."""
        posterior, used = self._screening.posterior, self._screening.used
        mean = posterior.model.mean
        std = np.empty((len(used), len(mean)), np.float32)
        for steps in alike(used):
            std[steps] = np.sqrt(posterior.variance(used[steps[0]]))
        std *= np.sqrt(self._screening.unrest)[:, None]
        std[:, np.isnan(mean)] = np.nan
        return std.reshape(*self._shape, len(mean))
