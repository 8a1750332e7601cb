"""One quantity's field, from its sensors at the positions where they measured."""

from collections.abc import Mapping
from functools import cached_property
from math import inf, isfinite, nan
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.prior import Prior
from fieldfix.runtime.engine.sensors import Sensor
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.survey import Survey
from fieldfix.solvers.arrays import Floats

if TYPE_CHECKING:
    from fieldfix.solvers.fields import Estimate, FieldModel

XY = tuple[float, ...]

WINDOW = 30  # readings that show whether a sensor is stuck
QUIET_S = 60.0  # between two events about one sensor
DATE_QUIET_S = 86_400.0  # and two about a wrong date
SCORE_S = 5.0
WORSE = 1.25  # an expected error this far above the best layout's makes a replan worth a look


class Sample(Struct):
    """What a map is made from. Positions are in the model's frame."""

    time: float
    date: float | None  # at that time, by the clocks that dated the values
    values: list[float]
    at: list[XY]
    covariance: list[list[list[float]]]
    ages: list[float]
    accuracy: list[float]


class MapState(Struct):
    sample: Sample | None = None
    prior: Prior | None = None  # stands in for a model
    reason: str = "no readings yet"  # why there is no map
    expected_error: float | None = None
    scored: float = -inf
    best: list[XY] = []  # the best layout since the model or the plan changed
    suggestion: str = ""


class Mapper:
    def __init__(
        self,
        quantity: str,
        state: MapState,
        learned: "tuple[FieldModel, Frame] | str | None",
        survey: Survey,
        journal: Journal,
    ) -> None:
        """`learned` is the model with its frame, or why it cannot be used, or None for no model."""
        self.quantity, self.state = quantity, state
        self.fault = learned if isinstance(learned, str) else ""
        self._learned = learned[0] if isinstance(learned, tuple) else None
        self.frame = learned[1] if isinstance(learned, tuple) else survey.frame
        self._survey, self._journal = survey, journal
        if not self.frame.joins(survey.frame):
            self.fault = (
                "its model is in longitude and latitude, so the site needs an origin"
                if self.frame.geographic
                else "its model is in metres with no origin, but the site is geographic"
            )
        if self.fault:
            state.sample, state.reason = None, self.fault

    @cached_property
    def model(self) -> "FieldModel | None":
        if prior := self.state.prior:
            return prior.model(self.quantity, self._survey, self.frame)
        return self._learned

    @cached_property
    def estimate(self) -> "Estimate | None":
        sample = self.state.sample
        if not sample or not self.model:
            return None
        return self.model.reconstruct(
            np.array(sample.values),
            np.array(sample.at),
            sample.date,
            position_covariance=np.array(sample.covariance),
            ages=np.array(sample.ages),
            accuracy=np.array(sample.accuracy),
        )

    def age(self, now: float) -> bool:
        """Where nothing but the time has changed, that will do in place of `refresh`."""
        state, sample = self.state, self.state.sample
        if not sample or state.scored < sample.time:
            return False
        elapsed = now - sample.time
        ages, date = [age + elapsed for age in sample.ages], sample.date and sample.date + elapsed
        state.sample, state.scored = replace(sample, time=now, date=date, ages=ages), now
        self.__dict__.pop("estimate", None)
        return True

    def refresh(self, now: float, sensors: Mapping[str, Sensor], unit: str, anchored: bool) -> None:
        state = self.state
        state.sample = None
        self.__dict__.pop("estimate", None)
        usable = {name: s for name, s in sensors.items() if self._admit(name, s, unit, anchored)}
        at = self._in_model_frame(usable)
        if usable and not self._learned:
            self._refit(now, at, usable)
        if usable and self.model:
            covered = self.model.covers(at)
            for name in np.array(list(usable), object)[~covered]:
                _set_aside(usable.pop(name), "it is outside the field, or on land")
            at = at[covered]
        if not usable:
            causes = (f"{name}: {sensor.reason}" for name, sensor in sensors.items())
            state.reason = self.fault or next(causes, "no fresh readings")
            state.expected_error = None
            return
        state.sample = self._sample(now, usable, at)
        try:
            estimate = self.estimate
        except ValueError as error:  # such as readings in another unit
            if state.reason != str(error):
                self._journal.note("warning", "sensor", str(error), subject=self.quantity)
            state.sample, state.reason, state.expected_error = None, str(error), None
            return
        assert estimate
        state.reason = ""
        if estimate.date_ignored and not self._journal.told("clock", DATE_QUIET_S, self.quantity):
            text = f"the {self.quantity} readings do not fit their date, so the map ignores it"
            self._journal.note(
                "warning", "clock", f"{text}; check the clocks", subject=self.quantity
            )
        self._judge(now, usable, estimate)
        if now - state.scored >= SCORE_S:
            self._score(now, at[[sensor.flag == "good" for sensor in usable.values()]])

    def _admit(self, name: str, sensor: Sensor, unit: str, anchored: bool) -> bool:
        if (name, self.quantity) in self._survey.excluded_sensors:
            sensor.flag, sensor.reason, sensor.expected = "excluded", "it is excluded", None
        elif self.fault:
            _set_aside(sensor, self.fault)
        elif unit and sensor.unit not in ("", unit):
            _set_aside(sensor, f"its readings are in {sensor.unit}, and the field is in {unit}")
        elif not sensor.place:
            _set_aside(sensor, "it had no position when it measured")
        elif self._learned and sensor.place.basis == "solved" and not anchored:
            _set_aside(sensor, "with no anchors, its position cannot be joined to the model")
        else:
            return True
        return False

    def _in_model_frame(self, sensors: Mapping[str, Sensor]) -> Floats:
        points = [s.place.position[:2] for s in sensors.values() if s.place and s.place.position]
        return self._survey.frame.convert(points, self.frame) if points else np.empty((0, 2))

    def _refit(self, now: float, at: Floats, sensors: Mapping[str, Sensor]) -> None:
        prior = self.state.prior
        if not prior or prior.outdated(now, at):
            trusted = np.array(
                [sensor.flag not in ("wild", "stuck") for sensor in sensors.values()]
            )
            values = np.array([sensor.value for sensor in sensors.values()])
            self.state.prior = Prior.fit(now, at, values, trusted, prior, self._survey)
            self.__dict__.pop("model", None)

    def _sample(self, now: float, sensors: Mapping[str, Sensor], at: Floats) -> Sample:
        squares = [(s.place and s.place.covariance) or (0.0, 0.0, 0.0) for s in sensors.values()]
        covariance = np.array(squares)[:, [[0, 1], [1, 2]]]
        stated = (self._survey.node(name).sensors.get(self.quantity) for name in sensors)
        dates = sorted(s.date + now - s.pace.time for s in sensors.values() if s.date is not None)
        return Sample(
            now,
            dates[len(dates) // 2] if dates else None,  # the median outvotes one wrong clock
            [sensor.value for sensor in sensors.values()],
            list(map(tuple, at.tolist())),
            self._survey.frame.convert_covariance(covariance, self.frame).tolist(),
            [now - sensor.pace.time for sensor in sensors.values()],
            [(own and own.accuracy) or nan for own in stated],
        )

    def _judge(self, now: float, sensors: Mapping[str, Sensor], estimate: "Estimate") -> None:
        from fieldfix.solvers.fields import is_stuck

        expected, stds = estimate.expected.tolist(), estimate.expected_std.tolist()
        windows = np.full((3, WINDOW, len(sensors)), nan)
        for column, sensor in enumerate(sensors.values()):
            sensor.expected = expected[column] if isfinite(expected[column]) else None
            if sensor.unjudged:
                latest = sensor.value, expected[column], stds[column]
                sensor.recent = [*sensor.recent[1 - WINDOW :], latest]
            if sensor.recent:
                windows[:, -len(sensor.recent) :, column] = np.transpose(sensor.recent)
        stuck = is_stuck(*windows)
        for (name, sensor), frozen, wild in zip(
            sensors.items(), stuck, estimate.outliers, strict=True
        ):
            sensor.flag, sensor.reason = "stuck" if frozen else "wild" if wild else "good", ""
            if sensor.flag != "good" and (sensor.told is None or now - sensor.told > QUIET_S):
                sensor.told = now
                self._tell(name, sensor)
        if stuck.any() and not stuck.all() and self.state.sample:
            values = np.where(stuck, nan, self.state.sample.values)
            self.state.sample.values = values.tolist()
            del self.estimate

    def _tell(self, name: str, sensor: Sensor) -> None:
        reading = f"{sensor.value:.4g} {sensor.unit}".rstrip()
        text = f"{name}'s {self.quantity} is stuck at {reading}"
        if sensor.flag == "wild":
            text = f"{name}'s {self.quantity} of {reading} disagrees with the other sensors"
        self._journal.note("warning", "sensor", text, name, subject=self.quantity)

    def _score(self, now: float, at: Floats) -> None:
        state, model = self.state, self.model
        if not model or not len(at):
            return
        error = state.expected_error = float(model.expected_error(at))
        best = np.reshape(state.best, (-1, 2))
        best = best[model.covers(best)] if len(best) else best
        least = float(model.expected_error(best)) if len(best) else inf
        state.scored = now
        if error <= least:
            state.best = list(map(tuple, at.tolist()))
        # Once made, a suggestion stands until half of the rise is gone.
        if error <= least * ((1 + WORSE) / 2 if state.suggestion else WORSE):
            state.suggestion = ""
            return
        text = f"drift or failures have raised the expected {self.quantity} error"
        text += f" from {least:.3g} to {error:.3g} {self._survey.units[self.quantity]}".rstrip()
        if not state.suggestion:
            self._journal.note("warning", "plan", f"{text}; try a replan", subject=self.quantity)
        state.suggestion = text


def _set_aside(sensor: Sensor, reason: str) -> None:
    sensor.flag, sensor.reason, sensor.expected = "unused", reason, None
