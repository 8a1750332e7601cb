"""From a cleaned history to a model: its cycle, its modes, its drift and how long it remembers."""

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices, Singles
from fieldfix.solvers.fields.cleaning import LowRank
from fieldfix.solvers.fields.cycle import NO_CYCLE, possible_cycles
from fieldfix.solvers.fields.model import DEFAULT_MEMORY, FieldModel
from fieldfix.solvers.fields.validation import Gaussian, Trial, regressors


class Lesson:
    """What a history teaches, with the cycle that does best on held-out time."""

    def __init__(
        self,
        history: LowRank,
        seconds: Floats | None,
        areas: Floats,
        allowed: Indices,
        count: int,
        cyclic: bool,
    ) -> None:
        self.history, self._seconds, self._allowed = history, seconds, allowed
        self._areas = areas
        cycles = [NO_CYCLE, *([] if seconds is None else possible_cycles(seconds))]
        self.periods, self._cycle_miss = NO_CYCLE, None
        if len(cycles) > 1:
            errors = np.array([self._trial(periods, count).errors for periods in cycles])
            self.periods = cycles[int(errors[:, -1].argmin())] if cyclic else NO_CYCLE
            if errors[:, 0].argmin():
                self._cycle_miss = float(errors[:, 0].min() + areas @ history.residual)

    def trial(self, count: int) -> Trial:
        return self._trial(self.periods, count)

    def model(self) -> FieldModel:
        """The model as yet without sites, labels or calibration."""
        history, design = self.history, self._design(self.periods)
        fit = Gaussian.fit(history.scores, design)
        patterns, offset, cycle = history.patterns, fit.coefficients[0], fit.coefficients[1:]
        residual = fit.residual(history)
        anomalies = history.scores - np.dot(design, fit.coefficients)
        modes = patterns @ np.hstack([cycle.T, fit.root]).astype(np.float32)
        if drift := _drift(anomalies, self._areas.astype(np.float32) @ patterns):
            modes = np.insert(modes, len(cycle), drift * np.isfinite(history.mean), axis=1)
        return FieldModel(
            mean=history.mean + patterns @ offset.astype(np.float32),
            modes=modes,
            residual=residual.astype(np.float32),
            unforeseen=np.zeros(len(residual), np.float32),
            sites=np.empty(0, np.intp),
            periods=self.periods,
            memory=self._memory(anomalies),
            cycle_error=self._cycle_miss and (self._cycle_miss + drift**2) ** 0.5,
        )

    def _design(self, periods: Floats) -> Floats:
        return regressors(len(self.history.scores), self._seconds, periods)

    def _trial(self, periods: Floats, count: int) -> Trial:
        return Trial(self.history, self._design(periods), self._allowed, count)

    def _memory(self, anomalies: Floats) -> float:
        """Seconds in which anomalies fade by 1/e, from their change over one usual step."""
        if self._seconds is None or not (gaps := np.diff(self._seconds)).any():
            return DEFAULT_MEMORY
        step = np.quantile(gaps[gaps > 0], 0.5, method="lower")
        changes = np.diff(anomalies, axis=0)[(gaps > 0) & (gaps <= 1.5 * step)]
        correlation = 1 - np.mean(changes**2) / (2 * np.mean(anomalies**2) + 1e-300)
        return float(-step / np.log(np.clip(correlation, 0.05, 1 - 1e-6)))


def _drift(anomalies: Floats, levels: Singles) -> float:
    """How far the level of the whole field may yet move, if the history shows a lasting trend.

    `levels` are the patterns' means over the area. A trend seldom keeps its pattern, so the model
    allows for it with a flat mode. It lasts as far as both halves of the history agree on it.
    """
    if len(anomalies) < 8:
        return 0.0
    whole, early, late = map(_slopes, (anomalies, *np.array_split(anomalies, 2)))
    steps, steepness = len(anomalies), whole @ whole + 1e-300
    chance = 12 * np.vdot(anomalies, anomalies) / steps**4  # the steepness of mere noise
    agreement = float(early @ late / steepness)  # far above 1 if each half is a swing of a cycle
    lasting = max(min(agreement, 1 / max(agreement, 1) - 4 * chance / steepness), 0)
    return float(1.25 * steps * abs(levels @ whole) * np.sqrt(lasting))


def _slopes(series: Floats) -> Floats:
    """The change in each column over one step, by least squares."""
    steps = np.arange(len(series)) - (len(series) - 1) / 2
    return np.asarray(steps @ series / (steps @ steps))
