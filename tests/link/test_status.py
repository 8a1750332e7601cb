import json
import re

from fieldfix.drivers.readings import Rejected
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.site import edit_site
from fieldfix.runtime.updates import Event, Events, FieldState, LinkState, SensorState, SourceState
from tests.link.samples import node, snapshot
from tests.rig import eventually, is_listening

SOURCE = SourceState(
    name="/dev/ttyACM0",
    connected=False,
    detail="unplugged",
    received=1111,
    logged=1000,
    duplicate=100,
    rejected=7,
    dropped=3,
    queued=1,
    recent_rejects=[Rejected("not JSON", "boot v1.2")],
)
BUSY = snapshot(
    nodes={
        "T1": node(values={"temperature": SensorState(31.5, "degC", 1.0, 15.0, "wild")}),
        "[red]T2\x1b[2J": node(None, status="lost", reason="2 of 3 anchors heard"),
    },
    links=[LinkState("T1", "A0", 5.0, 3.0, 0.1, "outlier", False)],
    fields={"temperature": FieldState("degC", True, 0, None, "no sensor has a position")},
    sources=[SOURCE],
    ignored={"retained": 4},
)


def test_status_shows_every_count_and_reason_as_plain_text(host, run_cli):
    host.updates[1:] = [BUSY, Events([Event(1, 0.0, "alarm", "log", "the disk is full")])]
    text = " ".join(run_cli("status", host.url()).output.split())
    for expected in [
        "quay: 1 of 2 nodes placed, 1 of 1 links flagged",
        "received logged duplicate rejected dropped queued",
        "/dev/ttyACM0 DOWN never 0.0 1111 1000 100 7 3 1 unplugged",
        "not JSON: boot v1.2",
        "T1 fixed 1.00, 2.00 0.10 m 0.2 s temperature 31.5 degC (wild)",
        "[red]T2?[2J lost",
        "2 of 3 anchors heard",
        "no sensor has a position",
        "(retained): 4",
        "ALARM: the disk is full",
    ]:
        assert expected in text


def test_status_as_json_by_way_of_the_environment(secure, run_cli, monkeypatch):
    secure.updates[1] = BUSY
    monkeypatch.setenv("FIELDFIX_URL", secure.url("viewer"))
    status = json.loads(run_cli("status", "--json").output)
    assert status["nodes"]["T1"]["position"] == [1.0, 2.0]
    assert status["sources"][0]["connected"] is False
    assert status["links"][0]["flag"] == "outlier"


def test_status_of_a_site_file(host, run_cli, tmp_path):
    site = tmp_path / "site.toml"
    assert "site.toml: No such file" in run_cli("status", site).output
    site.write_text(f'[server]\nlisten = "{host.address().authority}"\n')
    assert run_cli("status", site).output.startswith("quay: 0 of 0 nodes")


def test_a_real_gateway_behind_tls_keeps_its_tokens_out_of_its_output_and_log(gateway, run_cli):
    running = gateway()
    printed = run_cli("init", running.site, "--remote", "--host", "127.0.0.1").output
    operator, viewer = re.findall(r"wss://\S+", printed)
    edit_site(running.site, {"server": {"listen": f"127.0.0.1:{running.port}"}})
    running.launch()
    eventually(lambda: is_listening(running.port))
    for target in operator, viewer, running.site:
        assert "4 of 4 nodes placed" in run_cli("status", target).output
    assert "give its connection string" in run_cli("status", running.url).output
    assert running.stop() == 0
    written = running.output + repr(list(read_log(running.log)))
    assert Address.parse(operator).token not in written
    assert "Traceback" not in written
