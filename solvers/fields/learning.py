"""From a cleaned history to a model: its cycle, its modes, its drift and how long it remembers."""

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.fields.cleaning import LowRank
from fieldfix.solvers.fields.cycle import NO_CYCLE, possible_cycles
from fieldfix.solvers.fields.model import DEFAULT_MEMORY, FieldModel
from fieldfix.solvers.fields.unseen import lasting_drift, unseen_share
from fieldfix.solvers.fields.validation import Gaussian, Trial, regressors, typical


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
        present, levels = np.isfinite(history.mean), self._areas.astype(np.float32) @ patterns

        # What is yet to come lies partly in the modes, partly anywhere, and most in the level.
        unseen, usual = unseen_share(anomalies), typical(residual[present])
        modes = patterns @ np.hstack([cycle.T, fit.root * (1 + unseen) ** 0.5]).astype(np.float32)
        residual += unseen * usual * present
        wander = 4 * unseen * (np.mean((anomalies @ levels) ** 2) + usual)
        if drift := float(np.sqrt(lasting_drift(anomalies, levels) ** 2 + wander)):
            modes = np.insert(modes, len(cycle), drift * present, axis=1)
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
