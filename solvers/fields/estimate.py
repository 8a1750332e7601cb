"""A field reconstructed from readings."""

from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fieldfix.solvers.arrays import Flags, Floats, Singles
from fieldfix.solvers.fields.posterior import Posterior
from fieldfix.solvers.fields.screening import ABSURD, Screening, alike, date_is_wrong, plainly_sound
from fieldfix.solvers.fields.stuck import stuck_readings

_Kind = TypeVar("_Kind", bound=np.generic)


class _Verdict(NamedTuple):
    screening: Screening
    baseline: Floats  # what the surprises are measured from
    phases: Floats  # (time, 0) if there are no dates, or they are ignored
    stuck: Flags


class Estimate:
    """The field, (site,) or (time, site), and a verdict on each reading, shaped like the readings.

    Missing, wild and stuck readings do not shape the field. Sites with no history are NaN.
    Each part is worked out when first asked for.
    """

    def __init__(self, posterior: Posterior, readings: Floats, phases: Floats, reused: bool):
        """`phases` are the amplitudes of the cycle's modes, (time, 0) when there are no dates."""
        self._posterior, self._readings, self._phases = posterior, readings, phases
        self._reused = reused and not phases.size

    @cached_property
    def values(self) -> Singles:
        posterior, readings = self._posterior, self._readings
        if self._reused and readings.ndim == 1:
            surprises = readings - posterior.sensors.mean
            if plainly_sound(posterior, surprises):
                return self._finished(surprises.astype(np.float32).dot(posterior.gain))
        screening, _, phases, _ = self._verdict
        pulls = screening.tempered_pulls()
        if self._reused and screening.posterior is posterior:
            # This puts its prediction in place of each unused reading, so one gain serves always.
            field = (pulls @ posterior.covariance).astype(np.float32) @ posterior.gain
        else:
            field = screening.posterior.field(pulls, phases)
        return self._finished(self._shaped(field))

    @cached_property
    def std(self) -> Singles:
        """The standard deviation of each value's error, wider when the readings are unusual."""
        screening, mean = self._verdict.screening, self._posterior.model.mean
        std = np.empty((len(screening.used), len(mean)), np.float32)
        for steps in alike(screening.used):
            std[steps] = np.sqrt(screening.posterior.variance(screening.used[steps[0]]))
        std *= np.sqrt(np.maximum(screening.unrest, screening.novelty))[:, None]
        std[:, np.isnan(mean)] = np.nan
        return self._shaped(std)

    @cached_property
    def outliers(self) -> Flags:
        """Set aside: far from what the other sensors predict, or stuck."""
        return ~np.isnan(self._readings) & ~self._shaped(self._verdict.screening.used)

    @property
    def stuck(self) -> Flags:
        """One of a run of equal values, while the other sensors saw a change."""
        return self._shaped(self._verdict.stuck)

    @cached_property
    def expected(self) -> Floats:
        """Each reading as the other sensors predict it."""
        return self._shaped(self._verdict.baseline + self._verdict.screening.expected)

    @property
    def expected_std(self) -> Floats:
        return self._shaped(self._verdict.screening.std)

    @property
    def date_ignored(self) -> bool:
        """Whether the readings belie the season or hour given, as under a wrong clock."""
        return self._verdict.phases.size < self._phases.size

    @cached_property
    def _verdict(self) -> _Verdict:
        posterior, phases = self._posterior, self._phases
        series, sensors = np.atleast_2d(self._readings), posterior.sensors
        baseline = sensors.mean + phases @ posterior.cycle[:, : phases.shape[1]].T
        usable = np.abs(series) < ABSURD
        surprises = np.where(usable, series - baseline, 0)
        if phases.size:
            plain = np.where(usable, series - sensors.mean, 0)
            undated = Screening(posterior.undated(), plain, usable)
            if date_is_wrong(posterior, surprises, undated):
                posterior, baseline, surprises = undated.posterior, sensors.mean, plain
                phases = phases[:, :0]
        screening = Screening(posterior, surprises, usable)
        stuck = np.zeros(series.shape, bool)
        if len(series) > 1:
            stuck = stuck_readings(series, baseline + screening.expected, screening.std)
        if stuck.any():
            screening = Screening(posterior, surprises, usable & ~stuck)
        if extra := screening.unstated_noise():
            screening = Screening(posterior.noisier(extra), surprises, usable & ~stuck)
        return _Verdict(screening, baseline, phases, stuck)

    def _finished(self, departures: Singles) -> Singles:
        departures += self._posterior.model.mean
        return departures

    def _shaped(self, series: NDArray[_Kind]) -> NDArray[_Kind]:
        """Without the axis of time, if the readings had none."""
        return series.reshape(*self._readings.shape[:-1], series.shape[1])
