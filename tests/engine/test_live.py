"""A replay of the gateway's log gives what the gateway showed live."""

import csv
import time
from itertools import groupby
from threading import Thread

import msgspec
import pytest

from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.readings import read_readings
from fieldfix.runtime.inputs import Tick
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.updates import Snapshot
from tests.engine.conftest import ranges
from tests.rig import ANCHORS, PATIENCE, eventually, mqtt_source, serial_source


@pytest.fixture(params=["simulated", "inrol_3d"])
def walk(request):
    """Anchors, and six seconds of ranges from a moving tag."""
    if request.param == "simulated":
        times = [step / 20 for step in range(120)]
        sweeps = [(t, ranges("tag", (3 + t / 2, 5))) for t in times]
        return ANCHORS, [msgspec.structs.replace(r, time=t) for t, some in sweeps for r in some]
    case = request.getfixturevalue("shared") / "data/ranges" / request.param
    readings = [each for each in read_readings(case / "ranges.csv") if 40 < each.time < 46]
    return read_nodes(case / "anchors.csv").positions, readings


@pytest.mark.parametrize("transport", ["serial", "mqtt"])
def test_replay_equals_live(walk, transport, gateway, device, broker, run_cli, tmp_path):
    anchors, readings = walk
    source = serial_source(device) if transport == "serial" else mqtt_source(broker)
    site = gateway(source, anchors=anchors).start()

    def play():
        began = time.monotonic() - readings[0].time
        for moment, group in groupby(readings, lambda reading: reading.time):
            time.sleep(max(began + moment - time.monotonic(), 0))
            lines = [{"a": r.a, "b": r.b, "range": r.range, "time": r.time} for r in group]
            device.send(*lines) if transport == "serial" else broker.publish("ranges", *lines)

    live, sender = [], Thread(target=play)
    with LinkClient(site.url, [Snapshot]) as client:
        sender.start()
        while sender.is_alive():
            snapshot = client.receive_next(Snapshot, PATIENCE)
            if (tag := snapshot.nodes.get("tag")) and tag.position:
                live.append((snapshot.time, tag.position[:2]))
    eventually(lambda: len(site.readings()) == len(readings))
    assert site.stop() == 0

    run_cli("replay", site.log, "-o", tmp_path / "track.csv")
    with (tmp_path / "track.csv").open() as file:
        replayed = {float(row["time"]): row for row in csv.DictReader(file) if row["x"]}
    ticks = [record.time for record in read_log(site.log) if isinstance(record, Tick)]
    compared = set()
    for shown_at, position in live:
        row = replayed.get(round(max(tick for tick in ticks if tick <= shown_at), 6))
        if row:  # a tick that brought no reading writes no row
            assert (float(row["x"]), float(row["y"])) == pytest.approx(position, abs=1e-5)
            compared.add(position)
    assert len(compared) > 10
