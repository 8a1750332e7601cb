"""Brokers, ports and clocks that misbehave, against a real gateway process."""

import time
from functools import partial

import pytest

from tests.gateway.checks import books, locates, logged_numbers, numbered, told
from tests.rig import eventually, mqtt_source, serial_source, sweep

STEPPING_CLOCK = """
import time, pathlib
real, step = time.time, pathlib.Path({step!r})
time.time = lambda: real() + float(step.readlink().name)
"""
BROKEN_DECODER = """
from fieldfix.drivers.decoders.native_json import JsonDecoder
unpack = JsonDecoder.unpack
JsonDecoder.unpack = lambda self, topic, data: 1 / 0 if data == b"!" else unpack(self, topic, data)
"""


def test_the_books_balance(gateway, broker):
    broker.publish("ranges", sweep("old", (1, 1)), retain=True)
    running = gateway(mqtt_source(broker), prelude=BROKEN_DECODER).start()
    junk = ["junk", "!", b"\xff", "[" * 10_000, bytes(2**20 + 1)]
    broker.publish("ranges", *numbered([1, 2, 2, 3, 1], boot=7), *junk, *numbered([4, 4]))
    eventually(lambda: books(running).logged == 9)
    state, shown = books(running), running.snapshot()
    assert (state.received, state.duplicate, state.rejected, state.dropped) == (16, 2, 5, 0)
    assert len(state.recent_rejects) == 5
    assert logged_numbers(running) == [1, 2, 3, 4, 4]  # a counter alone identifies nothing
    assert shown.ignored["retained"] == 4
    assert "old" not in shown.nodes


def test_a_broker_that_is_absent_or_restarts_is_survived(gateway, broker):
    broker.stop()
    running = gateway(mqtt_source(broker)).start(connected=False)
    assert told(running, "source", "cannot reach the broker").level == "warning"
    for tag in ("first", "second"):
        assert not books(running).connected
        broker.start()
        locates(running, partial(broker.publish, "ranges"), tag)
        broker.stop()
        eventually(lambda: not books(running).connected)


def test_backlog_is_logged_and_moves_nothing(gateway, broker):
    running = gateway(mqtt_source(broker)).start()
    running.stop()
    broker.publish("ranges", *sweep("gone", (3, 3)) * 299)
    broker.publish(
        "ranges", *({**each, "time": time.time() - 3600} for each in sweep("gone", (3, 3)))
    )
    broker.publish("ranges", {"node": "buoy", "quantity": "depth", "value": 2, "time": time.time()})
    running.start()
    eventually(lambda: running.snapshot().ignored.get("backlog") == 1200)
    locates(running, partial(broker.publish, "ranges"), "here")
    told(running, "source", "max_queued_messages")
    assert "gone" not in running.snapshot().nodes
    assert running.snapshot().nodes["buoy"].values["depth"].value == 2
    eventually(lambda: len(logged_numbers(running, "gone")) == 1200)


def test_two_default_gateways_share_a_broker(gateway, broker):
    both = [gateway(mqtt_source(broker), name=name).start() for name in "ab"]
    broker.publish("ranges", *numbered(range(1, 51)))
    for running in both:
        eventually(lambda running=running: books(running).logged == 50)
        assert [event.level for event in running.events("source")] == ["info"]


def test_an_unplugged_port_is_reopened_and_half_a_line_forgotten(gateway, device):
    device.unplug()
    running = gateway(serial_source(device)).start(connected=False)
    told(running, "source", "no such port")
    device.plug()
    eventually(lambda: books(running).connected)
    device.write(b'{"a": "T", "b": "A0", "range": 12')
    time.sleep(0.5)  # longer than a read waits
    device.write(b'3}\n{"a": "T", "b": "A0", "range": 4')
    eventually(lambda: books(running).logged == 1)
    device.unplug()
    told(running, "source", "the port was lost")
    device.plug()
    eventually(lambda: books(running).connected)
    device.write(b"5}\n")
    locates(running, device.send, "after")
    assert logged_numbers(running) == [123]


def test_a_source_that_stays_down_is_an_alarm(gateway, device):
    prelude = "from fieldfix.runtime.gateway import connection; connection.OUTAGE = 1"
    running = gateway(serial_source(device), prelude=prelude).start()
    device.unplug()
    assert told(running, "source", "down for over 1 s").level == "alarm"


def test_a_modem_keeps_a_named_nodes_sound_speed_across_a_replug(gateway, broker, device):
    modem = serial_source(device, "nm3") + 'options = {sound_speed_from = "ctd"}'
    running = gateway(modem, mqtt_source(broker), '[nodes.ctd]\naliases = ["0451"]').start()
    for node, speed in [("0451", 1440), ("other", 1600)]:
        broker.publish("ranges", {"node": node, "quantity": "sound_speed", "value": speed})
    eventually(lambda: books(running, 1).logged == 2)
    device.unplug()
    eventually(lambda: not books(running).connected)
    device.plug()
    eventually(lambda: books(running).connected)
    device.send("#R007T03200")  # a tenth of a second
    eventually(lambda: books(running).logged == 1)
    assert running.readings()[-1].range == pytest.approx(144)


def test_a_silent_port_is_reported_until_it_speaks(gateway, device):
    running = gateway(serial_source(device) + "timeout = 0.5").start()
    told(running, "source", "silent for over 0.5 s")
    assert "silent" in books(running).detail
    eventually(lambda: device.send(*numbered([1])) or books(running).detail == "")


def test_clock_steps_and_a_wrong_device_clock_leave_the_timeline_alone(gateway, device, tmp_path):
    def set_clock(offset):
        (tmp_path / "draft").symlink_to(str(offset))
        (tmp_path / "draft").replace(tmp_path / "step")

    def send_from_2096(*records):
        device.send(*({**record, "time": 4e9 + time.monotonic()} for record in records))

    set_clock(0)
    prelude = STEPPING_CLOCK.format(step=str(tmp_path / "step"))
    running = gateway(serial_source(device), prelude=prelude).start()
    for offset, words in [(86_400, "forward by 86,400 s"), (-3600, "back by 90,000 s")]:
        set_clock(offset)
        told(running, "clock", words)
        locates(running, send_from_2096, f"T{offset}")
    running.stop()
    running.start()  # an hour behind its own log
    locates(running, device.send, "restarted")
    running.stop()
    times = [arrival.time for arrival in running.arrivals()]
    assert times == sorted(times)
    assert abs(times[-1] - time.time()) < 120
    assert max(arrival.utc for arrival in running.arrivals()) > time.time() + 86_000


def test_a_source_past_the_rate_limit_is_slowed_and_loses_nothing(gateway, device):
    prelude = "from fieldfix.runtime.gateway import intake; intake.MAX_RATE = 200"
    running = gateway(serial_source(device), prelude=prelude).start()
    device.send(*numbered(range(1, 701)))
    told(running, "overload", "limit of 200 readings a second")
    eventually(lambda: books(running).logged == 700)
