import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fieldfix.drivers.readings import Value
from fieldfix.runtime.engine.clocks import Clock
from fieldfix.runtime.inputs import Arrival, Tick
from tests.engine.conftest import Bench, ranges
from tests.rig import ANCHORS

HERE, THERE = (6.0, 4.0), (6.5, 4.0)


def stamped(position, time):
    return [replace(reading, time=time) for reading in ranges("T", position)]


@pytest.mark.parametrize(
    "clock",
    [
        lambda t: t + 1e9,
        lambda t: t - 1e6,
        lambda t: 1000 * t,
        lambda t: 7.0,
        lambda t: float(int(t)),
        lambda t: 0.999 * t,
        lambda t: t + 3600 * (t > 5),
        lambda t: t - 3600 * (t > 5),
        lambda t: t + 1e6 * (4.95 < t < 5.05),
    ],
    ids=["ahead", "behind", "ms", "stopped", "coarse", "slow", "step on", "step back", "glitch"],
)
def test_a_wrong_device_clock_neither_moves_the_timeline_nor_stops_tracking(clock):
    bench = Bench(anchors=ANCHORS)
    for step in range(200):
        bench.send(*stamped(HERE if step < 140 else THERE, clock(bench.time)))
    assert bench.engine.time <= 20
    assert bench.node("T").position == pytest.approx(THERE, abs=0.05)
    assert bench.snapshot.ignored.get("late", 0) < 4 * 70


def test_backlog_is_counted_and_moves_nothing():
    bench = Bench(anchors=ANCHORS)
    for _ in range(10):
        bench.send(*stamped(HERE, 500 + bench.time)[1:])
    bench.wait(600)
    for second in range(500):
        bench.send(*stamped(THERE, 502.0 + second), then=0.02)
    bench.send(*ranges("T", THERE), skipped="backlog")
    assert not any(
        node.position for node in bench.snapshot.nodes.values() if node.basis != "anchor"
    )
    assert bench.snapshot.ignored == {"late": 2000, "backlog": 4}


def test_an_older_value_does_not_replace_a_newer_one():
    bench = Bench()
    bench.send(Value("B", "temperature", 11.0, time=100.0))
    bench.send(Value("B", "temperature", 10.0, time=40.0))
    assert bench.node("B").values["temperature"].value == 11


@given(st.lists(st.tuples(st.floats(-1e12, 1e12), st.floats(0, 100)), max_size=30))
def test_no_reading_is_placed_in_the_future(steps):
    clock, arrival = Clock(0.0, 0.0, 0.0), 0.0
    for stamp, wait in steps:
        arrival += wait
        assert clock.place(stamp, arrival) <= arrival


def test_the_timeline_never_goes_back():
    bench = Bench(anchors=ANCHORS)
    bench.hold("T", HERE)
    before = bench.engine.time
    bench.apply(Arrival(-50.0, None, "test", ranges("T", HERE)))
    bench.apply(Tick(-40.0))
    assert bench.engine.time == before
    assert np.isfinite(bench.node("T").position).all()


def test_a_year_of_silence_takes_few_ticks():
    bench = Bench(anchors=ANCHORS)
    bench.send(*ranges("T", HERE), then=3e7)
    assert len(bench.inputs) < 100


@pytest.mark.parametrize(
    ("start", "events"),
    [
        (1.8e9, []),
        (40.0, []),
        (1.8e9 + 7200, ["the clock of T on test is 7,200 s ahead of the gateway's"]),
    ],
)
def test_a_wrong_date_is_reported_once(start, events):
    bench = Bench(anchors=ANCHORS)
    for _ in range(80):
        bench.send(*stamped(HERE, start + bench.time), utc=1.8e9 + bench.time)
    assert bench.events("clock") == events
