"""Takes inputs in order and keeps the state of the site. It owns no thread, socket or clock."""

import logging
from typing import TYPE_CHECKING

import msgspec

from fieldfix.drivers.readings import Position, Reading, Value
from fieldfix.drivers.units import convert, converts
from fieldfix.runtime import inputs
from fieldfix.runtime.engine.links import Links
from fieldfix.runtime.engine.mapping import Mapper, MapState
from fieldfix.runtime.engine.positions import Positions, new_tracker
from fieldfix.runtime.engine.roster import Member
from fieldfix.runtime.engine.sensors import Judged
from fieldfix.runtime.engine.series import Recorder
from fieldfix.runtime.engine.state import State, decode, encode
from fieldfix.runtime.engine.statements import adopt
from fieldfix.runtime.engine.zones import Zones
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Input, Tick
from fieldfix.runtime.site import difference
from fieldfix.runtime.store import Store
from fieldfix.runtime.survey import Survey

if TYPE_CHECKING:
    from fieldfix.solvers.fields import FieldModel

EPOCH_S = 0.08  # the longest that a reading waits to be solved
LATE_S = 10.0  # an older range or position moves nothing
FIELD_S = 1.0  # between two maps, at the least
AGEING_S = 30.0  # and at the most, since old readings count for less
TIDY_S = 2.0
KEPT_EDITS = 50

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, store: Store, defer: bool = False, recorder: Recorder | None = None) -> None:
        """With `defer`, large cold solves wait in `positions.job` for a Solved input."""
        self.store = store
        self.recorder = recorder or Recorder()
        self.state = State(defer)
        self.judged: list[Judged] = []  # the values that the latest tick closed the book on
        self._tracker = new_tracker(2, defer)
        self._models: dict[str, tuple[FieldModel, Frame] | str] = {}  # by hash
        self._build()

    @property
    def time(self) -> float:
        return self.state.time

    @property
    def configuration(self) -> Configure:
        """An input that changes nothing now, but gives a blank engine these settings."""
        return msgspec.structs.replace(self.state.configuration, time=self.time, change="load")

    @property
    def due(self) -> float | None:
        """When the next Tick matters. In a silence they thin out, so a long gap costs little."""
        state = self.state
        if state.waiting:
            return state.waiting[0].time + EPOCH_S
        if state.arrived is None:
            return None
        if state.sensors.dirty:
            return max(state.refreshed + FIELD_S, state.ticked + EPOCH_S)
        return state.ticked + max(1.0, (state.ticked - state.arrived) / 4)

    @property
    def faults(self) -> list[str]:
        """Why each field that cannot work cannot."""
        return [f"fields.{name}: {each.fault}" for name, each in self.mappers.items() if each.fault]

    def faults_with(self, configuration: Configure) -> list[str]:
        """The faults that there would be with these settings. It changes nothing."""
        trial = Engine(self.store)
        trial.state.heard_anchors = self.state.heard_anchors
        trial.state.first_lonlat = self.state.first_lonlat
        trial.state.configuration, trial._models = configuration, self._models
        trial._build()
        return trial.faults

    def unit(self, quantity: str) -> str:
        """Of a field."""
        return self.state.sensors.unit(quantity, self.survey)

    def apply(self, item: Input) -> None:
        """A fault in a solver becomes an alarm, and solving starts afresh."""
        state = self.state
        state.time = state.journal.time = max(state.time, item.time)
        if type(item) is Arrival:
            self._arrive(item)
            return
        try:
            self._apply(item)
        except Exception as error:  # noqa: BLE001, as the gateway must outlive any solver
            self._alarm(error)
            self._start_afresh()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.time, encode(self.state, self._tracker.state))

    def restore(self, checkpoint: Checkpoint) -> None:
        """Raises ValueError, and changes nothing, if the checkpoint cannot be read."""
        self.state, self._tracker.state = decode(checkpoint.state)
        self._build()

    def _arrive(self, arrival: Arrival) -> None:
        state = self.state
        if arrival.utc is not None:
            state.utc_offset = arrival.utc - arrival.time
        if arrival.skipped:
            # Where an anchor stands stays true, however old the message.
            anchors: list[Reading] = [
                r for r in arrival.readings if type(r) is Position and r.anchor
            ]
            if count := len(arrival.readings) - len(anchors):
                state.journal.ignore(arrival.skipped, count)
            arrival = msgspec.structs.replace(arrival, readings=anchors)
        if arrival.readings:
            state.waiting.append(arrival)
            state.arrived = state.time

    def _apply(self, item: Input) -> None:
        state = self.state
        match item:
            case Tick():
                self._tick(state.time)
            case Configure():
                self._configure(item)
            case inputs.Notice():
                state.journal.note(item.level, item.kind, item.text)
            case inputs.Acknowledged():
                state.journal.acknowledge(item.event)
            case inputs.Restarted():
                self.positions.restart()
            case inputs.Solved():
                self.positions.seed(item.positions)
            case inputs.Proposed():
                state.proposal = item.proposal

    def _tick(self, now: float) -> None:
        state = self.state
        arrivals, state.waiting, state.ticked, self.judged = state.waiting, [], now, []
        self._survey_from(arrivals)
        for arrival in arrivals:
            for reading in arrival.readings:
                time = arrival.time
                if reading.time is not None and reading.time != time:
                    time = state.clocks.place(reading, reading.time, arrival)
                if isinstance(reading, Value):
                    self._take_value(reading, time, arrival.utc)
                elif arrival.time - time > LATE_S:
                    state.journal.ignore("late")
                elif not isinstance(reading, Position):
                    self.links.take(reading, time)
                elif not reading.anchor and (member := self._hear(reading.node)):
                    self.positions.take_report(member, reading, time)
        self.positions.update(now, self.links, self.recorder)
        places = state.positions.places
        state.sensors.place(now, places)
        state.paths.update(now, places)
        self.zones.update(now, places)
        if state.tidied is None:
            state.tidied = state.roster.counted = now
        elif now - state.tidied >= TIDY_S:
            self._tidy(now)
        ageing = max(AGEING_S, 3 * (state.refreshed - (state.arrived or 0.0)))
        if now >= state.refreshed + (FIELD_S if state.sensors.dirty else ageing):
            self._refresh_fields(now)

    def _refresh_fields(self, now: float) -> None:
        state = self.state
        state.refreshed = now
        others = sorted(state.sensors.by_quantity.keys() - self.mappers.keys())
        for quantity, mapper in self.mappers.items():
            sensors = state.sensors.by_quantity.get(quantity, {})
            try:
                if state.sensors.dirty or not mapper.age(now):
                    mapper.refresh(now, sensors, self.unit(quantity), state.positions.anchored)
                if others and not sensors and not mapper.fault:  # perhaps it is spelled otherwise
                    mapper.state.reason = f"no fresh readings, only of {', '.join(others[:8])}"
            except Exception as error:  # noqa: BLE001, as positions must outlive a field
                self._alarm(error)
                state.maps[quantity] = MapState(reason="its solver failed")
                self._build()
        self.judged = state.sensors.record(self.survey, self.recorder)

    def _alarm(self, error: Exception) -> None:
        journal = self.state.journal
        if not journal.told("solver", 60):
            log.error("a solver failed", exc_info=error)
            text = f"a solver failed and starts afresh: {type(error).__name__}: {error}"
            journal.note("alarm", "solver", text)

    def _hear(self, device_id: str) -> Member | None:
        member = self.state.roster.admit(device_id, self.survey, self.state.journal)
        if member:
            member.heard = self.time
            member.count += 1
        return member

    def _take_value(self, reading: Value, time: float, utc: float | None) -> None:
        state, member = self.state, self._hear(reading.node)
        if not member:
            return
        sensor = state.sensors.take(
            member.name, reading, time, utc, state.roster, self.survey, state.journal
        )
        if sensor and reading.quantity == "depth" and converts(unit := sensor.unit or "m", "m"):
            self.positions.take_depth(member, convert(sensor.value, unit, "m"))

    def _survey_from(self, arrivals: list[Arrival]) -> None:
        frames = [entry[1] for entry in self._models.values() if isinstance(entry, tuple)]
        stated = (r for each in arrivals for r in each.readings if type(r) is Position)
        if sum(adopt(reading, self.state, self.survey, frames) for reading in stated):
            self._resurvey()

    def _tidy(self, now: float) -> None:
        state = self.state
        state.tidied = now
        state.roster.update_rates(now)
        self._forget(state.roster.silent(self.survey, now, state.sensors.names()))
        state.targets.update(state.positions.places, self.survey, state.journal)
        state.clocks.prune({*state.roster.members, *self.survey.names, *state.sensors.by_quantity})
        if state.utc_offset is not None:
            state.clocks.report(state.utc_offset, state.journal)

    def _forget(self, members: list[Member]) -> None:
        state = self.state
        self.positions.forget(members)
        for member in members:
            state.roster.remove(member)
            state.positions.places.pop(member.name, None)
            state.positions.lost.pop(member.name, None)
        self.links.prune(self.time)
        state.sensors.prune(self.time, state.roster, state.journal)

    def _configure(self, new: Configure) -> None:
        state, old = self.state, self.state.configuration
        if (new.layout, new.files) == (old.layout, old.files):
            return
        if new.change == "edit":
            back = difference(msgspec.to_builtins(new.layout), msgspec.to_builtins(old.layout))
            state.undo = [*state.undo[1 - KEPT_EDITS :], back]
            if changed := [name for name in back if name != "targets"]:
                state.journal.note("info", "edit", f"edited: {', '.join(sorted(changed))}")
        else:  # an undo must never take back what someone typed into the file
            state.undo = state.undo[:-1] if new.change == "undo" else []
        state.targets.change(old.layout.targets, new.layout.targets, state.proposal, state.journal)
        if new.layout.keep_outs != old.layout.keep_outs:  # the proposal may break the new rule
            state.proposal = None
        for quantity, field in state.maps.items():
            if _model_hash(new, quantity) != _model_hash(old, quantity):
                state.maps[quantity], state.proposal = MapState(), None
            if new.layout.targets != old.layout.targets:
                field.best, field.suggestion = [], ""
            if new.layout.site.outline != old.layout.site.outline:
                field.prior = field.sample = None
        state.configuration = new
        self._resurvey()

    def _resurvey(self) -> None:
        state, old, was_anchored = self.state, self.survey, self.state.positions.anchored
        self._build()
        new = self.survey
        reframed = not new.frame.agrees(old.frame)
        if reframed:
            self.positions.reframe()
            state.paths.points, state.proposal = {}, None
        new_plane = new.frame.geographic and new.frame != old.frame
        if reframed or new_plane or new.dim != old.dim or (old.anchors and not new.anchors):
            self._start_afresh()
        self._forget(state.roster.configure(new, self.time))
        self.positions.configure()
        self.positions.show_stated()
        newly_anchored = state.positions.anchored and not was_anchored
        state.sensors.restate(state.positions.places, reframed or newly_anchored)

    def _start_afresh(self) -> None:
        state = self.state
        self._tracker = new_tracker(self.survey.dim, state.defer)
        state.maps, state.positions.solving, state.sensors.dirty = {}, False, False
        self._build()
        state.roster.configure(self.survey, self.time)
        self.positions.configure()

    def _build(self) -> None:
        """Make the parts that work on the state. This alters nothing that a checkpoint holds."""
        state, configuration = self.state, self.state.configuration
        hashes = {name: _model_hash(configuration, name) for name in configuration.layout.fields}
        self._models = {h: self._models.get(h) or self._load(h) for h in hashes.values() if h}
        learned = {name: self._models[digest] for name, digest in hashes.items() if digest}
        models = {name: entry[0] for name, entry in learned.items() if isinstance(entry, tuple)}
        survey = Survey(configuration.layout, state.heard_anchors, state.first_lonlat, models)
        roster, journal = state.roster, state.journal
        state.maps = {name: state.maps.get(name) or MapState() for name in hashes}
        self.survey = survey
        self.links = Links(state.links, roster, survey, journal)
        self.positions = Positions(state.positions, self._tracker, roster, survey, journal)
        self.zones = Zones(state.zones, survey, journal)
        self.mappers = {
            name: Mapper(name, each, learned.get(name), survey, journal)
            for name, each in state.maps.items()
        }

    def _load(self, digest: str) -> "tuple[FieldModel, Frame] | str":
        from fieldfix.runtime.models import load_framed

        try:
            return load_framed(self.store.path(digest))
        except (OSError, ValueError) as error:
            return f"its model cannot be read: {error}"


def _model_hash(configuration: Configure, quantity: str) -> str | None:
    field = configuration.layout.fields.get(quantity)
    return configuration.files.get(field.model) if field and field.model else None
