"""Readings, edits and silences in any order: no solver fails, and checkpoints go on exactly."""

import math

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from fieldfix.drivers.readings import Position, Range, Signal, Value
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Restarted, Tick
from fieldfix.runtime.view import View
from tests.engine.conftest import Bench
from tests.rig import ANCHORS

SPOTS = ANCHORS | {"T1": (4.0, 5.0), "T2": (12.0, 9.0), "T3": (15.0, 3.0), "0E15": (7.0, 11.0)}
SQUARE = [(1, 1), (9, 1), (9, 9), (1, 9)]

names = st.sampled_from(list(SPOTS))
points = st.sampled_from([*SPOTS.values(), (0.0, 0.0, 0.0), (3.0, 4.0, 2.0), (1e6, -1e6)])
lonlats = st.sampled_from([(5.0, 52.0), (5.0001, 52.0001), (179.99, -10.0), (-170.0, 90.0)])
stamps = st.none() | st.sampled_from([0.0, 7.0, 1.7e9])
readings = st.one_of(
    st.builds(Range, names, names, st.sampled_from([-0.1, 0.0, 7.0, 1e7]), time=stamps),
    st.builds(Signal, names, names, st.sampled_from([-90.0, -60.0, 0.0])),
    st.builds(Position, names, points, std=st.sampled_from([None, 0.5]), anchor=st.booleans()),
    st.builds(Position, names, lonlat=lonlats, time=stamps),
    st.builds(
        Value,
        names,
        st.sampled_from(["temperature", "depth"]),
        st.sampled_from([0.0, 12.0, 1e9]),
        st.sampled_from([None, "degC", "K", "m"]),
        time=stamps,
    ),
)
tables = st.one_of(
    st.tuples(st.just(name), st.sampled_from(choices))
    for name, choices in {
        "anchors": [
            {},
            ANCHORS,
            {name: (*at, 2.0) for name, at in ANCHORS.items()},
            {"A0": (1, 0), "A1": (20, 0), "T1": (4, 5)},
        ],
        "nodes": [
            {},
            {"T1": {"aliases": ["0E15"], "height": 1}},
            {"mast": {"aliases": ["A3", "T3"], "offset": 0.1}},
            {"T2": {"position": (0, 0)}, "T3": {"position": (15, 3, 1), "std": 0.2}},
            {"T2": {"lonlat": (5, 52)}},
        ],
        "site": [
            {},
            {"origin": (5, 52), "bearing": 30},
            {"frame": "geographic"},
            {"allow": ["T*"], "outline": SQUARE},
            {"tag_height": 1, "side": "below", "speed": 1},
        ],
        "fields": [{}, {"temperature": {}}, {"temperature": {"unit": "K"}, "depth": {}}],
        "zones": [{}, {"dock": {"polygon": SQUARE}}],
        "exclude": [{}, {"links": [("A0", "T1")], "sensors": [("T1", "temperature")]}],
        "targets": [{}, {"T1": (4, 5), "T2": (1, 1)}],
    }.items()
)


class TwinBench(Bench):
    """Gives each input also to an engine that was restored from an earlier checkpoint."""

    twin = None

    def apply(self, item):
        super().apply(item)
        if self.twin:
            self.twin.apply(item)


class Site(RuleBasedStateMachine):
    @initialize(tables=st.lists(tables, max_size=4))
    def start(self, tables):
        self.tables = {"anchors": ANCHORS, "fields": {"temperature": {}}}
        self.bench = TwinBench(**self.tables)
        for table in tables:
            self.edit(table)
        self.restore()

    @rule(table=tables)
    def edit(self, table):
        try:
            self.bench.configure("edit", **self.tables | dict([table]))
        except msgspec.ValidationError:
            return
        self.tables |= dict([table])

    @rule(some=st.lists(readings, min_size=1, max_size=4), then=st.sampled_from([0.0, 0.1]))
    def send(self, some, then):
        self.bench.send(*some, then=then)

    @rule(tags=st.sets(names, min_size=1, max_size=3))
    def measure(self, tags):
        pairs = [(tag, other) for tag in sorted(tags) for other in SPOTS if other != tag]
        sweep = [Range(a, b, math.dist(SPOTS[a], SPOTS[b])) for a, b in pairs]
        values = [Value(tag, "temperature", 10 + SPOTS[tag][0] / 9) for tag in sorted(tags)]
        for _ in range(3):
            self.bench.send(*sweep, *values, then=0.4)

    @rule(seconds=st.sampled_from([1, 40, 3_600, 400_000]))
    def wait(self, seconds):
        self.bench.wait(seconds)

    @rule()
    def solve_afresh(self):
        self.bench.apply(Restarted(self.bench.time))

    @rule(downtime=st.sampled_from([0, 3_600]))
    def restore(self, downtime=0):
        self.bench.twin = Engine(self.bench.engine.store)
        self.bench.twin.restore(self.bench.engine.checkpoint())
        self.bench.time += downtime
        if downtime:
            self.bench.apply(Tick(self.bench.time))

    @invariant()
    def the_twins_agree(self):
        bench = self.bench
        assert not bench.events("solver")
        assert bench.twin.checkpoint() == bench.engine.checkpoint()
        shown = [View(engine).updates([], bench.time) for engine in (bench.engine, bench.twin)]
        assert msgspec.json.encode(shown[0]) == msgspec.json.encode(shown[1])


Site.TestCase.settings = settings(stateful_step_count=10)
TestAnyOrder = pytest.mark.filterwarnings("error")(Site.TestCase)
