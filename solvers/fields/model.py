"""A field as a Gaussian: a mean, a cycle, shared modes, and a residual at each site."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices, Singles
from fieldfix.solvers.fields import sensors
from fieldfix.solvers.fields.blocks import weighted_gram
from fieldfix.solvers.fields.cycle import NO_CYCLE, as_seconds, harmonics
from fieldfix.solvers.fields.estimate import Estimate
from fieldfix.solvers.fields.grid import Lattice, Scatter, area_shares, as_positions, grid_of
from fieldfix.solvers.fields.posterior import Posterior

DEFAULT_MEMORY = 3600.0  # seconds, where no dated history says how fast the field changes


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """RMS error over the field, in its unit, against the number of sensors."""

    sensors: Indices
    errors: Floats


@dataclass(frozen=True, eq=False)
class FieldModel:
    """field = mean + modes . amplitudes + residual, with independent amplitudes of variance 1.

    The first modes, two for each of `periods`, are the cycle: a date fixes their amplitudes.
    If the next one is flat, it is the drift.
    """

    mean: Singles  # (site,); NaN at a site with no history
    modes: Singles  # (site, mode)
    residual: Singles  # (site,) variance that no mode carries
    unforeseen: Singles  # (site,) further error variance, met on held-out time steps
    sites: Indices  # the planned sensor sites, those to keep first and then by usefulness
    coords: Floats | None = None  # (site, 2): x and y in metres, or longitude and latitude
    geographic: bool = False
    quantity: str = ""
    unit: str = ""
    learned: bool = True  # False for an interpolation made without history
    periods: Floats = field(default_factory=NO_CYCLE.copy)  # of the cycle's harmonics, in seconds
    memory: float = DEFAULT_MEMORY  # seconds in which a departure from the baseline fades by 1/e
    noise: float = 0.0  # variance of a reading whose accuracy is not stated
    overconfidence: float = 1.0  # variance of held-out readings about their prediction, as a ratio
    held_out: ErrorCurve | None = None  # starts at 0 sensors; None without history
    cycle_error: float | None = None  # held-out error of the cycle alone, if the dates show one

    @property
    def skill(self) -> float | None:
        """The share of the error of the cycle (or of the mean) alone that the sensors remove."""
        if self.held_out is None:
            return None
        return 1 - self.expected_error() / (self.cycle_error or float(self.held_out.errors[0]))

    def baseline(self, time: ArrayLike | None = None) -> Singles:
        """(site,) field to expect with no readings: the cycle at that time, or else the mean."""
        if time is None:
            return self.mean
        phases = harmonics(as_seconds(time), self.periods)[0].astype(np.float32)
        return np.asarray(self.mean + self.modes[:, : self.cycle_modes] @ phases)

    def covers(self, at: ArrayLike) -> Flags:
        """Whether each of the (m, 2) positions is on the grid, and not on land."""
        return self.grid.stencil(as_positions(at, "at")).covered

    def expected_error(self, at: ArrayLike | None = None) -> float:
        """RMS error over the field with sensors at (m, 2) positions, or at the planned sites.

        A sensor off the grid counts for nothing. Readings are taken to be fresh and dated.
        """
        return float(self.expected_errors(at)[-1])

    def expected_errors(self, at: ArrayLike | None = None) -> Floats:
        """(m + 1,) expected error with the first 0, 1, ... m of those sensors."""
        return np.sqrt(Posterior(self, self._sensors(at), dated=True).mean_square_errors())

    def reconstruct(
        self,
        readings: ArrayLike,
        at: ArrayLike | None = None,
        times: ArrayLike | None = None,
        *,
        position_covariance: ArrayLike | None = None,
        ages: ArrayLike | None = None,
        accuracy: ArrayLike | None = None,
    ) -> Estimate:
        """The field from (m,) or (time, m) readings, NaN where missing.

        at: (m, 2) positions of the sensors, if not the planned sites.
        times: one for each step, as Unix seconds or datetime64; they fix the cycle's phase.
        position_covariance: (m, 2, 2), east and north, in square metres.
        ages: (m,) seconds since each reading was taken.
        accuracy: (m,) standard deviation of each sensor, NaN where unstated.

        Costs O(m^3), then O(site * mode) a step for the values and m times that for their std.
        """
        values = np.array(readings, dtype=float)
        phases = self._phases(times, len(values) if values.ndim == 2 else 1)
        usual = at is None and position_covariance is None and ages is None and accuracy is None
        if usual and not phases.size:
            posterior = self._planned
        else:
            seen = self._sensors(at, position_covariance)
            count = len(seen.mean)
            ages, accuracy = _each(ages, count, "ages"), _each(accuracy, count, "accuracy")
            ages = None if ages is None else np.nan_to_num(ages)
            posterior = Posterior(self, seen, bool(phases.size), ages, accuracy)
        self._check(values, posterior.sensors, at)
        return Estimate(posterior, values, phases, usual and len(self.sites) < self.modes.shape[1])

    @property
    def cycle_modes(self) -> int:
        return 2 * len(self.periods)

    @cached_property
    def grid(self) -> Lattice | Scatter:
        if self.coords is None:
            raise ValueError("this model was planned without coords, so it knows no positions")
        return grid_of(self.coords, np.isfinite(self.mean), self.geographic)

    @cached_property
    def areas(self) -> Floats:
        """Each site's share of the field."""
        return area_shares(None if self.coords is None else self.grid, np.isfinite(self.mean))

    @cached_property
    def gram(self) -> Floats:
        """(mode, mode): the mean over the field of each product of two modes."""
        return weighted_gram(self.modes, self.areas)

    @cached_property
    def spread(self) -> float:
        """RMS departure of the field from its mean."""
        return float(np.sqrt(self.gram.trace() + self.areas @ self.residual))

    @cached_property
    def drift(self) -> float:
        """The std of a shift in the whole field's level, after a trend or a short history."""
        first = self.modes[np.isfinite(self.mean), self.cycle_modes : self.cycle_modes + 1]
        return float(abs(first[0, 0])) if self.learned and first.size and not np.ptp(first) else 0.0

    @cached_property
    def overall_variance(self) -> float:
        """Variance of a value from an unknown place and time."""
        return float(np.nanvar(self.mean)) + self.spread**2

    @cached_property
    def _planned(self) -> Posterior:
        return Posterior(self, self._sensors(None), dated=False)

    def _phases(self, times: ArrayLike | None, steps: int) -> Floats:
        if times is None:
            return np.empty((steps, 0))
        seconds = as_seconds(times)
        if len(seconds) != steps:
            raise ValueError(f"got {len(seconds)} times for {steps} steps of readings")
        return harmonics(seconds, self.periods)

    def _sensors(
        self, at: ArrayLike | None, covariance: ArrayLike | None = None
    ) -> sensors.Sensors:
        if at is None:
            if covariance is not None:
                raise ValueError("position_covariance needs the positions too, as at")
            return sensors.at_sites(self, self.sites)
        positions = as_positions(at, "at")
        if covariance is None or not len(positions):
            return sensors.at_positions(self, positions)
        ellipses = np.asarray(covariance, dtype=float)
        if ellipses.shape != (len(positions), 2, 2):
            raise ValueError(f"position_covariance must have the shape ({len(positions)}, 2, 2)")
        return sensors.at_uncertain_positions(self, positions, ellipses)

    def _check(self, readings: Floats, seen: sensors.Sensors, at: ArrayLike | None) -> None:
        count = len(seen.mean)
        if readings.ndim not in (1, 2) or readings.shape[-1] != count:
            raise ValueError(
                f"readings must have the shape ({count},) or (time, {count}), one for each sensor,"
                f" not {readings.shape}"
            )
        if at is not None and not seen.stencil.covered.all():
            number = int(seen.stencil.covered.argmin())
            x, y = np.asarray(at, dtype=float)[number]
            raise ValueError(f"sensor {number} at ({x:g}, {y:g}) is off the grid, or on land")
        # Another unit puts most readings far from the history, in spreads and in proportion.
        departures = np.abs(readings - seen.mean)
        strange = departures > max(8 * self.spread, 2.5 * self.overall_variance**0.5)
        if not (self.learned and np.count_nonzero(strange)):
            return
        strange &= departures > 0.45 * np.maximum(np.abs(readings), np.abs(seen.mean))
        if strange.sum() > max(1, 0.7 * np.isfinite(readings).sum()):
            usual = f"{np.median(seen.mean):.4g} {self.unit}".strip()
            raise ValueError(
                f"readings of {self.quantity or 'the field'} lie around"
                f" {np.median(readings[strange]):.4g}, but the model expects around {usual}:"
                " are they in another unit?"
            )


def _each(values: ArrayLike | None, count: int, name: str) -> Floats | None:
    """One number for each sensor, none of them negative."""
    if values is None:
        return None
    array = np.asarray(values, dtype=float)
    if array.shape not in ((), (count,)) or (array < 0).any() or np.isinf(array).any():
        raise ValueError(f"{name} must be {count} finite numbers, none of them negative")
    return np.broadcast_to(array, count)
