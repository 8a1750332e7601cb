import json

import pytest

from fieldfix.runtime.commands import Edit
from tests.rig import eventually, serial_source, sweep

SITE = """
[site]
name = "quay"
origin = [-5.0, 50.0]

[zones.dock]
polygon = [[2, 2], [9, 2], [9, 9], [2, 9]]
"""


def test_a_gateway_publishes_positions_and_zone_outlier_and_plan_events(gateway, device, broker):
    heard = broker.subscribe("fieldfix/quay/#")
    running = gateway(SITE, serial_source(device), f'[publish]\nmqtt = "{broker.url}"').start()
    ranges = sweep("T", (5.0, 5.0))

    def latest(topic):
        device.send(*ranges)
        found = [message for message in heard if message.topic == f"fieldfix/quay/{topic}"]
        return json.loads(found[-1].payload) if found else {}

    assert eventually(lambda: latest("events/enter"))["subject"] == "dock"
    eventually(lambda: latest("nodes/T").get("zones") == ["dock"])
    report = latest("nodes/T")
    assert (report["x"], report["y"]) == pytest.approx((5, 5), abs=0.05)
    assert report["lat"] == pytest.approx(50 + 5 / 111_229, abs=1e-6)
    eventually(lambda: len(latest("geojson").get("features", [])) == 5)

    ranges[2]["range"] += 8
    assert set(eventually(lambda: latest("events/outlier"))["nodes"]) == {"T", "A2"}
    running.ask(Edit({"targets": {"T": [15.0, 5.0]}}))
    eventually(lambda: latest("events/plan"))

    assert running.stop() == 0
    eventually(lambda: heard[-1].payload == b"offline")
