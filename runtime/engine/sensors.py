"""Each node's latest value of each quantity, tied to where the node was when it measured."""

from collections.abc import Mapping
from math import nan
from typing import Literal, NamedTuple

from msgspec import Struct

from fieldfix.drivers import units
from fieldfix.drivers.files.times import DATED_FROM
from fieldfix.drivers.readings import Value
from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.engine.roster import Pace, Roster
from fieldfix.runtime.engine.series import Recorder, series_key
from fieldfix.runtime.survey import Survey

MAX_QUANTITIES = 200
PLACING_S = 10.0  # a moving node's position stands for a value this much older
SILENT_INTERVALS, SILENT_S = 10, 120.0  # a sensor is gone after the longer of these


class Sensor(Struct, array_like=True):
    pace: Pace
    value: float = 0.0  # in the field's unit, less the sensor's offset
    unit: str = ""
    date: float | None = None  # of the value, for seasonal and daily cycles
    place: Place | None = None
    unjudged: list[tuple[float, float | None, float]] = []  # time, date and value
    flag: Literal["good", "wild", "stuck", "excluded", "unused"] = "good"
    reason: str = ""
    expected: float | None = None
    recent: list[tuple[float, float, float]] = []  # value, expected, and the std of that
    told: float | None = None  # when an event last named it


class Judged(NamedTuple):
    time: float
    date: float | None
    node: str
    quantity: str
    value: float
    unit: str
    place: Place | None
    expected: float | None
    flag: str


class Sensors(Struct):
    by_quantity: dict[str, dict[str, Sensor]] = {}
    unplaced: list[tuple[str, str]] = []  # quantity and node
    dirty: bool = False  # the fields are out of date
    first_units: dict[str, str] = {}  # by quantity, for fields that are given no unit

    def unit(self, quantity: str, survey: Survey) -> str:
        """The one that a field is in; empty if that is unknown, or there is no such field."""
        if quantity not in survey.units:
            return ""
        return survey.units[quantity] or self.first_units.get(quantity, "")

    def take(
        self,
        name: str,
        reading: Value,
        time: float,
        utc: float | None,
        roster: Roster,
        survey: Survey,
        journal: Journal,
    ) -> Sensor | None:
        """The sensor, if the reading is now its value."""
        quantity = reading.quantity
        if quantity not in self.by_quantity and len(self.by_quantity) >= MAX_QUANTITIES:
            journal.ignore(f"over {MAX_QUANTITIES} quantities")
            return None
        sensors = self.by_quantity.setdefault(quantity, {})
        if name not in sensors:
            sensors[name] = Sensor(roster.pace(name, quantity, time))
        sensor = sensors[name]
        if time < sensor.pace.time:
            journal.ignore("late")
            return None
        sensor.pace.mark(time)
        if reading.unit and quantity not in self.first_units:
            self.first_units[quantity] = units.canonical(reading.unit)
        sensor.value, sensor.unit = _corrected(name, reading, self.unit(quantity, survey), survey)
        sensor.date = reading.time if reading.time and reading.time > DATED_FROM else utc
        sensor.place = None
        sensor.unjudged.append((time, sensor.date, sensor.value))
        self.unplaced.append((quantity, name))
        self.dirty = True
        return sensor

    def place(self, now: float, places: Mapping[str, Place]) -> None:
        """Tie new values to their nodes' positions. One may wait a little for a first fix."""
        waiting = []
        for quantity, name in dict.fromkeys(self.unplaced):
            sensor, place = self.by_quantity.get(quantity, {}).get(name), places.get(name)
            if not sensor or not place or (place.moves and now - sensor.pace.time > PLACING_S):
                continue
            if place.position:
                sensor.place, self.dirty = place, True
            else:
                waiting.append((quantity, name))
        self.unplaced = waiting

    def restate(self, places: Mapping[str, Place], reframed: bool) -> None:
        """A node that does not move measured wherever it is now said to be.

        Where the others measured is no longer known once the site is `reframed`.
        """
        for sensors in self.by_quantity.values():
            for name, sensor in sensors.items():
                if name in places and not places[name].moves:
                    sensor.place = places[name]
                elif reframed:
                    sensor.place = None
                self.dirty = True

    def record(self, survey: Survey, recorder: Recorder) -> list[Judged]:
        """Close the book on the values since the last call. Only each latest one was checked."""
        judged = []
        for quantity, sensors in self.by_quantity.items():
            for name, s in sensors.items():
                if quantity not in survey.units:  # its field may just have been deleted
                    s.flag, s.reason, s.expected = "good", "", None
                flags = ["unchecked"] * len(s.unjudged)
                if flags and quantity in survey.units:
                    flags[-1] = s.flag
                judged += [
                    Judged(time, date, name, quantity, value, s.unit, s.place, s.expected, flag)
                    for (time, date, value), flag in zip(s.unjudged, flags, strict=True)
                ]
                s.unjudged = []
        if judged:
            recorder.add(
                [row.time for row in judged],
                [sensor_key(row.node, row.quantity) for row in judged],
                [row.value for row in judged],
                [nan if row.expected is None else row.value - row.expected for row in judged],
                [row.flag in ("wild", "stuck") for row in judged],
            )
        self.dirty = False
        return judged

    def prune(self, now: float, roster: Roster, journal: Journal) -> None:
        for quantity, sensors in list(self.by_quantity.items()):
            for name, sensor in list(sensors.items()):
                silent = not sensor.unjudged and sensor.pace.overdue(
                    now, SILENT_INTERVALS, SILENT_S
                )
                if silent:
                    text = f"{name} has stopped reporting {quantity}"
                    journal.note("warning", "sensor", text, name, subject=quantity)
                if silent or name not in roster.members:
                    roster.keep_pace(name, quantity, sensors.pop(name).pace)
                    self.dirty = True
            if not sensors:
                del self.by_quantity[quantity]
                self.first_units.pop(quantity, None)

    def names(self) -> set[str]:
        return {name for sensors in self.by_quantity.values() for name in sensors}


def sensor_key(node: str, quantity: str) -> float:
    return series_key("value", node, quantity)


def _corrected(name: str, reading: Value, wanted: str, survey: Survey) -> tuple[float, str]:
    """A reading that states no unit is in the site file's unit, else in the `wanted` one."""
    field = survey.layout.fields.get(reading.quantity)
    value, unit = reading.value, units.canonical(reading.unit or (field and field.unit) or wanted)
    if wanted and unit != wanted and units.converts(unit, wanted):
        value, unit = units.convert(value, unit, wanted), wanted
    own = survey.node(name).sensors.get(reading.quantity)
    return value - own.offset if own else value, unit
