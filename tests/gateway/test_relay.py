import itertools
import shutil
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.drivers.readings import Position, Range, Value
from fieldfix.runtime.gateway import batches
from fieldfix.runtime.gateway.batches import Batch, read_batch, unpack
from fieldfix.runtime.inputs import Arrival
from tests.gateway.checks import books, locates, logged_numbers, numbered, told
from tests.rig import Device, eventually, mqtt_source, serial_source


def payload(readings, relay="hill", time=100.0, after=0.0, sent=100.0):
    arrivals = [Arrival(time, None, "port", readings)]
    batch = Batch(relay=relay, number=1, sent=sent, after=after, arrivals=arrivals)
    return msgspec.json.encode(batch)


def test_two_relays_and_a_solver_lose_and_repeat_nothing(gateway, broker, tmp_path, cleanup):
    """The broker keeps nothing across its restart, and the readings carry no ids."""
    forward = f'[relay]\nmqtt = "{broker.url}"\ntopic = "relays"'
    forgetful = "from fieldfix.runtime.gateway import relay; relay.RECENT = 500"
    devices = {
        name: cleanup.enter_context(closing(Device(tmp_path / f"{name}-port"))) for name in "ab"
    }
    relays = {
        name: gateway(serial_source(device), forward, name=name, anchors={}, prelude=forgetful)
        for name, device in devices.items()
    }
    solver, counter, sent = gateway(mqtt_source(broker, "relays")), itertools.count(1), []

    def measure(count):
        sent.extend(numbers := list(itertools.islice(counter, count)))
        for name, relay in relays.items():
            before = books(relay).logged
            devices[name].send(*numbered(numbers, name))
            eventually(lambda relay=relay, goal=before + count: books(relay).logged == goal)

    def caught_up():
        eventually(lambda: all(len(logged_numbers(solver, name)) >= len(sent) for name in relays))
        assert [logged_numbers(solver, name) for name in relays] == [sent, sent]

    for relay in relays.values():
        relay.start()
    measure(20)
    told(relays["a"], "source", "no gateway answers")
    solver.start()
    caught_up()

    broker.stop()
    measure(3000)
    relays["a"].kill()
    relays["a"].start(connected=False)
    broker.start()
    measure(50)
    caught_up()

    for end in (solver.kill, solver.stop, solver.kill):
        measure(200)
        end()
        measure(200)
        solver.start()
    caught_up()

    def each_hears_two_anchors(*ranges):
        devices["a"].send(*ranges[:2])
        devices["b"].send(*ranges[2:])

    locates(solver, each_hears_two_anchors, "T")
    assert books(solver).rejected == 0


def test_a_copied_relay_is_noticed(gateway, broker):
    forward = f'[relay]\nmqtt = "{broker.url}"\ntopic = "relays"'
    original, copy = gateway(forward, name="original").start(), gateway(forward, name="copy")
    shutil.copytree(original.log, copy.log)
    copy.start()
    gateway(mqtt_source(broker, "relays")).start()
    told(original, "source", "another relay has a copy of this log folder")


def test_the_solver_answers_with_its_mark_and_takes_no_batch_past_a_gap(gateway, broker):
    receipts = broker.subscribe("fieldfix/receipts/hill")
    solver = gateway(mqtt_source(broker, "relays")).start()
    for number, (after, time) in enumerate([(0, 10), (0, 10), (20, 30), (10, 20)], 1):
        broker.publish("relays", payload([Range("T", "A0", number)], time=time, after=after))
    eventually(lambda: len(receipts) == 4 and books(solver).logged == 2)
    assert [msgspec.json.decode(each.payload)["mark"] for each in receipts] == [10, 10, 10, 20]
    assert (books(solver).duplicate, books(solver).dropped) == (1, 1)
    assert logged_numbers(solver) == [1, 4]


def test_old_arrivals_are_backlog_and_keep_the_relays_stamp():
    readings = [Range("T", "A", 1.0), Range("T", "B", 2.0, time=5.0)]
    for sent, skipped in [(100.1, None), (160.0, "backlog")]:
        (arrival,), _ = unpack(read_batch(payload(readings, sent=sent), []), 900.0, 900.0)
        assert (arrival.skipped, arrival.time) == (skipped, 900)
        assert [reading.time for reading in arrival.readings] == [100, 5]


def test_impossible_readings_are_rejected_one_by_one():
    good = Value("T", "depth", 3.0, time=1.0)
    bad = [Range("T", "T", 1.0), Range("x" * 500, "A", 1.0), Position("T"), Position("T", (1.0,))]
    (arrival,), rejects = unpack(read_batch(payload([*bad, good]), []), 1.0, 1.0)
    assert (arrival.readings, len(rejects)) == ([good], 4)


def test_strange_batches_are_refused():
    with pytest.raises(ValueError, match="another version"):
        read_batch(payload([]).replace(b":1,", b":2,", 1), [])
    with pytest.raises(ValueError, match="relay"):
        read_batch(payload([], relay="a/#"), [])
    with pytest.raises(ValueError, match="limit of 256 relays"):
        read_batch(payload([]), range(batches.MAX_RELAYS))


@given(st.integers(0, 200), st.integers(0, 10), st.text('[]{}":,-.0e9a\\', max_size=10))
def test_a_garbled_batch_raises_only_value_error(at, removed, inserted):
    data = payload([Range("T", "A", 1.0), Position("T", (1.0, 2.0))])
    try:
        batch = read_batch(data[:at] + inserted.encode() + data[at + removed :], [])
    except ValueError:
        return
    arrivals, _ = unpack(batch, 1.0, 1.0)
    assert all(reading.time is not None for each in arrivals for reading in each.readings)
