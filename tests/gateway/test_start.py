import signal
import socket
import subprocess
import sys

import pytest

from fieldfix.runtime.gateway.notices import BURST, INTERVAL, Notices
from fieldfix.runtime.gateway.wiring import wire_sources
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.log.segment import is_finished, segment_paths
from fieldfix.runtime.site import parse_site
from tests.gateway.checks import told
from tests.rig import PATIENCE, Broker, mqtt_source

MQTT = '[[sources]]\nmqtt = "mqtt://127.0.0.1"\n'
SERIAL = '[[sources]]\nserial = "port"\n'
TAG = SERIAL + 'format = "dwm1001"\n'


def refusal(site):
    command = [sys.executable, "-m", "fieldfix", "run", site]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_systemd_hears_of_readiness_life_and_the_end(gateway, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path)
        systemd.settimeout(PATIENCE)
        running = gateway(env={"NOTIFY_SOCKET": path})
        running.launch()
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        running.process.send_signal(signal.SIGINT)
        assert set(iter(lambda: systemd.recv(99), b"STOPPING=1")) <= {b"WATCHDOG=1"}
    assert running.process.wait(PATIENCE) == 0
    assert is_finished(*segment_paths(running.log))


def test_two_gateways_cannot_share_a_log_folder(gateway):
    first = gateway().start()
    second = gateway(f'[log]\ndir = "{first.log}"', name="second")
    assert f"another gateway is using the log folder {first.log}" in refusal(second.site)
    assert len(segment_paths(first.log)) == 1


def test_a_site_that_cannot_work_leaves_no_segment(gateway):
    broken = gateway('[fields.temperature]\nmodel = "absent.npz"')
    assert "absent.npz" in refusal(broken.site)
    assert segment_paths(broken.log) == []


def test_a_newer_log_is_refused_and_left_alone(gateway):
    newer = gateway(prelude="from fieldfix.runtime.log import writer; writer.VERSION = 2")
    newer.start().kill()
    (path,) = segment_paths(newer.log)
    before = path.read_bytes()
    assert "needs a newer fieldfix" in refusal(newer.site)
    assert path.read_bytes() == before


def test_a_password_reaches_no_log_snapshot_or_message(gateway, tmp_path, cleanup):
    broker = Broker(tmp_path, "allow_anonymous false")
    cleanup.callback(broker.close)
    login = 'username = "pi"\npassword_env = "PASSWORD"'
    running = gateway(mqtt_source(broker) + login, env={"PASSWORD": "hunter2"})
    told(running.start(connected=False), "source", "Not authorized")
    shown = [running.snapshot(), running.events()]
    running.stop()
    assert "hunter2" not in repr([shown, running.output, list(read_log(running.log))])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MQTT, r"sources\[1\]: format 'json' has no usual topic"),
        (MQTT + 'topic = "a/#/b"', "no MQTT topic"),
        (SERIAL + 'format = "tasmota"', "read from MQTT only"),
        (SERIAL + 'format = "jsno"', "did you mean 'json'"),
        (SERIAL + 'topic = "a"', "topic is a setting of mqtt sources only"),
        (SERIAL * 2, r"sources\[2\]: an earlier source already reads port"),
        ((MQTT + 'topic = "a"\n') * 2, "give each a name"),
        (TAG + TAG.replace("port", "other"), "also called tag"),
        ('[[sources]]\nsimulate = "moon"', "no simulated site"),
        ('[relay]\nmqtt = "mqtt://127.0.0.1"\ntopic = "a/+"', r"relay: .* cannot hold \+"),
    ],
)
def test_a_source_that_can_never_work_is_refused(tmp_path, text, cause):
    path = tmp_path / "site.toml"
    with pytest.raises(ValueError, match=cause):
        wire_sources(parse_site(text, path), path)


def test_a_flood_of_notices_is_thinned_to_its_last_word():
    notices, passed = Notices(), []
    for second in range(20):
        notices.post("warning", "source", f"flap {second}", "port")
        passed += notices.due(1000.0 + second)
    notices.post("warning", "source", "another", "broker")
    passed += notices.due(1020.0) + notices.due(1000.0 + INTERVAL) + notices.due(9000.0)
    flaps = [f"flap {second}" for second in range(BURST)]
    assert [notice.text for notice in passed] == [*flaps, "another", "flap 19"]
