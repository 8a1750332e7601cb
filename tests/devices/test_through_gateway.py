"""Stand-in devices on pseudo-terminals, read by real gateway processes."""

import math

import pytest

from fieldfix.drivers.readings import Range
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.updates import Setup
from tests.devices.dwm1001 import Dwm1001
from tests.rig import PATIENCE, eventually, mqtt_source, serial_source

KEY = "5f2c9ab07d41e6883c1bd09e47a6f215"


@pytest.fixture
def dwm1001(device, gateway, animate):
    """A gateway that knows no anchors, reading a tag that demands the shell handshake."""

    def start(lines):
        tag = Dwm1001(lines)
        animate(lambda now: device.write(tag.exchange(device.read(), now)))
        return gateway(serial_source(device, "dwm1001"), anchors={}).start(), tag

    return start


def solved(running, readings):
    snapshot = running.snapshot()
    tag = snapshot.nodes.get("tag")
    ready = snapshot.sources[0].logged >= readings and tag and tag.basis == "solved"
    return ready and tag.position


def warnings(running):
    with LinkClient(running.url, [Setup], PATIENCE) as client:
        return client.receive_next(Setup, PATIENCE).warnings


def test_a_tag_is_started_solved_and_left_running_across_a_restart(dwm1001):
    corners = [(0, 0), (6, 0), (6, 4), (0, 4)]
    groups = [
        f"AN{k},00A{k},{x:.2f},{y:.2f},0.00,{math.dist((x, y), (2, 1)):.2f}"
        for k, (x, y) in enumerate(corners)
    ]
    running, tag = dwm1001([f"DIST,4,{','.join(groups)},POS,2.50,1.50,0.00,40".encode()])
    assert math.dist(eventually(lambda: solved(running, 50))[:2], (2, 1)) < 0.05
    running.stop()
    running.start()
    eventually(lambda: running.snapshot().sources[0].rate > 0)
    assert tag.stops == 0


def test_the_captured_still_tag(dwm1001, shared):
    capture = shared / "devices/captures/dwm1001_les_tag_static.txt"
    running, _ = dwm1001(capture.read_bytes().splitlines())
    assert math.dist(eventually(lambda: solved(running, 150))[:2], (1.92, 2.01)) < 0.1


def test_the_captured_corridor_raises_a_warning(dwm1001, shared):
    capture = shared / "devices/captures/dwm1001_les_tag_corridor.txt"
    running, _ = dwm1001(capture.read_bytes().splitlines())
    eventually(lambda: any("corridor" in each for each in warnings(running)))


def test_a_modem_is_polled_and_takes_its_sound_speed_from_a_broker(
    device, broker, gateway, animate
):
    options = 'options = {ping = [7], interval = 0.3, sound_speed_from = "ctd"}\n'
    running = gateway(serial_source(device, "nm3") + options, mqtt_source(broker)).start()
    animate(lambda _: device.write(b"#R007T03200\r\n" * (b"$P007" in device.read())))
    broker.publish("ranges", {"node": "ctd", "quantity": "sound_speed", "value": 1520})
    eventually(lambda: running.snapshot().sources[0].logged)
    running.stop()
    ranges = [each.range for each in running.readings() if isinstance(each, Range)]
    assert ranges == pytest.approx([152] * max(len(ranges), 1))


def test_a_phone_key_reaches_no_viewer_log_or_output(broker, gateway):
    running = gateway(mqtt_source(broker, "espresense/#", "espresense")).start()
    whole = f'{{"id":"irk:{KEY}","irk":"{KEY}","distance":3}}'
    broker.publish(f"espresense/devices/irk:{KEY}/A0", whole, whole[:-9])
    eventually(lambda: running.snapshot().sources[0].received == 2)
    seen = repr((running.snapshot(), running.events()))
    running.stop()
    assert len(running.readings()) == 1
    assert KEY[:8] not in seen + running.output + repr(running.arrivals())
