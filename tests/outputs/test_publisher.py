import json
import re
import signal
import subprocess
import sys
from itertools import pairwise
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec.structs import replace

from fieldfix.drivers.readings import Rejected
from fieldfix.runtime.layout import Layout, Node, Place
from fieldfix.runtime.outputs import events, home_assistant, publisher
from fieldfix.runtime.outputs.messages import NodeReport, Topics, level
from fieldfix.runtime.outputs.publisher import Publisher
from fieldfix.runtime.site import Publish
from fieldfix.runtime.updates import Event, Events, SensorState, Setup, SourceState
from tests.link.samples import node, snapshot
from tests.rig import Broker, eventually

LOCAL = Setup(Layout(), {}, False, 2, True, False, [])
ON_EARTH = replace(LOCAL, layout=Layout(site=Place(origin=(-5.0, 50.0))))
WARM = {"temperature": SensorState(15.5, "degC", 0.1, None, "good")}


class Feed:
    """Calls the publisher as a gateway does, on a clock of the test's own."""

    def __init__(self, publisher, broker):
        self.publisher, self.now = publisher, 0.0
        self.setup, self.nodes, self.events, self.sources = LOCAL, {}, [], []
        self.heard = broker.subscribe("#")

    def step(self):
        self.now += 0.25
        state = snapshot(self.now, self.nodes, utc=1e9 + self.now, sources=self.sources)
        self.publisher.publish([self.setup, state, Events(self.events)])

    def on(self, pattern):
        return [json.loads(m.payload) for m in self.heard if re.fullmatch(pattern, m.topic)]

    def until(self, pattern, count=1):
        eventually(lambda: self.step() or len(self.on(pattern)) >= count)
        return self.on(pattern)

    def note(self, kind, level="info"):
        event = Event(len(self.events) + 1, self.now, level, kind, "text", ("T1",), "dock")
        self.events = [*self.events, event]


@pytest.fixture
def start(broker, tmp_path, cleanup, monkeypatch):
    def start(**settings):
        feed = Feed(Publisher(Publish(mqtt=broker.url, **settings), tmp_path, "quay"), broker)
        monkeypatch.setattr(publisher, "monotonic", lambda: feed.now)
        cleanup.enter_context(feed.publisher)
        return feed

    return start


def retained(broker):
    heard = broker.subscribe("#")
    broker.publish("end", "end")
    eventually(lambda: any(message.topic == "end" for message in heard))
    return {message.topic: message.payload for message in heard if message.retain}


def test_each_node_has_a_topic_and_is_sent_no_more_often_than_the_interval(start):
    feed = start(interval=2.0)

    def move():
        feed.nodes = {"T1": node((feed.now, 2.0), values=WARM, zones=["dock"])}
        feed.step()
        return len(feed.on("fieldfix/quay/nodes/T1")) >= 4

    eventually(move)
    reports = feed.on("fieldfix/quay/nodes/T1")
    assert all(later["time"] - sooner["time"] >= 2.0 for sooner, later in pairwise(reports))
    assert reports[0].items() >= {"y": 2.0, "z": None, "lat": None, "zones": ["dock"]}.items()
    assert reports[0]["values"] == {"temperature": {"value": 15.5, "unit": "degC", "flag": "good"}}
    assert not feed.on(".*/geojson")


def test_a_node_that_does_not_change_is_sent_only_as_a_heartbeat(start, monkeypatch):
    monkeypatch.setattr(publisher, "HEARTBEAT", 5.0)
    feed = start()
    feed.nodes = {"A0": node(basis="anchor")}
    first, second, *_ = feed.until(".*/nodes/A0", 2)
    assert second["time"] - first["time"] >= 5.0


def test_many_nodes_take_turns_within_the_overall_rate(start, monkeypatch):
    monkeypatch.setattr(publisher, "NODE_RATE", 20)
    feed = start()
    feed.nodes = {f"T{n}": node() for n in range(100)}
    reports = feed.until(".*/nodes/.*", 100)
    assert {report["node"] for report in reports} == set(feed.nodes)
    assert reports[-1]["time"] - reports[0]["time"] >= 4.0


def test_a_site_on_earth_gives_geojson(start):
    feed = start(prefix="port/east/")
    feed.setup = ON_EARTH
    feed.nodes = {"T1": node(lonlat=(355.0, 50.1)), "T2": node(None, status="lost")}
    (feature,) = feed.until("port/east/geojson")[0]["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [-5.0, 50.1]}
    assert feature["properties"]["node"] == "T1"


def test_the_summary_gives_counts_but_no_raw_input(start):
    feed = start()
    rejects = [Rejected("bad", "raw")]
    feed.sources = [SourceState(name="s", connected=True, rejected=1, recent_rejects=rejects)]
    summary = feed.until(".*/summary")[0]
    assert summary["sources"][0]["rejected"] == 1
    assert "raw" not in json.dumps(summary)


def test_new_events_are_sent_once_and_old_ones_only_if_they_are_open_alarms(start):
    feed = start()
    feed.note("enter")
    feed.note("log", "alarm")
    feed.step()
    for kind in "leave", "plan", "outlier":
        feed.note(kind)
    feed.until(".*/events/outlier")
    feed.note("enter")
    (enter,) = feed.until(".*/events/enter")
    assert [event["id"] for event in feed.on(".*/events/.*")] == [2, 3, 4, 5, 6]
    assert (enter["nodes"], enter["subject"]) == (["T1"], "dock")
    assert enter["time"] == 1e9 + feed.events[-1].time


def test_a_storm_of_outliers_is_bounded_and_holds_up_no_other_event():
    queue = events.EventQueue()
    queue.add([])
    storm = [Event(n, 0.0, "info", "outlier", "") for n in range(1, 5001)]
    queue.add([*storm, Event(5001, 0.0, "info", "enter", "")])
    assert [event.id for event in queue.due(0.0)] == [5001, *range(4001, 4011)]
    assert len(list(queue.due(0.5))) == 5
    assert queue.dropped == 4000


def test_events_wait_out_a_broker_that_is_absent(start, broker):
    feed = start()
    feed.until(".*/summary")
    feed.publisher._client.reconnect_delay_set(4, 4)  # the listener must be back first
    broker.stop()
    assert "cannot reach" in eventually(lambda: feed.publisher.problem)
    feed.note("plan")
    feed.step()
    broker.start()
    feed.heard = broker.subscribe("#")
    assert feed.until(".*/events/plan")[0]["id"] == 1
    assert not feed.publisher.problem


def test_nothing_piles_up_for_a_broker_that_has_stopped_reading(start, broker, cleanup):
    feed = start(interval=0.1)
    feed.until(".*/summary")
    broker.process.send_signal(signal.SIGSTOP)
    cleanup.callback(broker.process.send_signal, signal.SIGCONT)
    for step in range(200):
        feed.nodes = {f"T{n}": node((step, 0), reason="x" * 10_000) for n in range(100)}
        feed.step()
    assert len(feed.publisher._client._out_packet) <= 101


def test_only_the_status_is_retained_and_it_says_offline_after_an_exit(broker, tmp_path):
    settings = Publish(mqtt=broker.url, home_assistant=True)
    with Publisher(settings, tmp_path, "a/b") as running:
        feed = Feed(running, broker)
        feed.setup, feed.nodes = ON_EARTH, {"../#": node(values=WARM, lonlat=(1.0, 2.0))}
        feed.until("fieldfix/a%2Fb/nodes/..%2F%23")
        assert retained(broker) == {"fieldfix/a%2Fb/status": b"online"}
    assert retained(broker) == {"fieldfix/a%2Fb/status": b"offline"}


def test_the_last_will_says_offline_after_a_kill(broker, cleanup):
    heard = broker.subscribe("fieldfix/quay/status")
    script = (
        "import pathlib, time\n"
        "from fieldfix.runtime.outputs.publisher import Publish, Publisher\n"
        f"with Publisher(Publish(mqtt={broker.url!r}), pathlib.Path(), 'quay'): time.sleep(600)"
    )
    process = cleanup.enter_context(subprocess.Popen([sys.executable, "-c", script]))
    cleanup.callback(process.kill)
    eventually(lambda: heard)
    process.kill()
    eventually(lambda: [message.payload for message in heard] == [b"online", b"offline"])


def test_a_refused_login_is_reported(tmp_path, cleanup):
    broker = Broker(tmp_path, "allow_anonymous false")
    cleanup.callback(broker.close)
    with Publisher(Publish(mqtt=broker.url), tmp_path, "quay") as running:
        assert "refused the connection" in eventually(lambda: running.problem)


@pytest.mark.parametrize("prefix", ["a/#", "a/+/b", "$SYS", "/", "a\0"])
def test_a_prefix_with_wildcards_is_refused(prefix, tmp_path):
    with pytest.raises(ValueError, match=r"publish\.prefix"):
        Publisher(Publish(mqtt="mqtt://127.0.0.1:1", prefix=prefix), tmp_path, "quay")


@given(st.text(min_size=1) | st.text("/+#%$\0\uffff2F", min_size=1))
def test_no_name_escapes_its_topic_level(name):
    assert level(name).isprintable()
    assert not set("/+#") & set(level(name))
    assert unquote(level(name)) == name


def render(config, report):
    template = config.get("value_template") or config["json_attributes_template"]
    return ImmutableSandboxedEnvironment().from_string(template).render(value_json=report)


def test_home_assistant_finds_a_tracker_and_sensors_that_read_the_nodes_topic(start, broker):
    feed = start(home_assistant=True)
    hostile = "x\"') %}{{ 1 / 0 }}\\"
    values = WARM | {hostile: SensorState(3.0, "", 0.1, None, "unused")}
    feed.nodes = {"T 1": node(values=values, zones=["dock"], lonlat=(-5.0, 50.0))}
    report = feed.until(".*/nodes/T 1", 2)[0]
    configs = feed.on(r"homeassistant/(sensor|device_tracker)/[a-zA-Z0-9_-]+/config")
    shown = {config["name"]: render(config, report) for config in configs}
    assert json.loads(shown.pop(None)) == {"latitude": 50, "longitude": -5, "gps_accuracy": 0.1}
    assert shown == {
        "Status": "fixed",
        "Zone": "dock",
        "X": "1.0",
        "Y": "2.0",
        "temperature": "15.5",
        hostile: "3.0",
    }
    assert len({config["unique_id"] for config in configs}) == len(configs) == 7
    for config in configs:
        topic = config.get("state_topic") or config["json_attributes_topic"]
        assert topic == "fieldfix/quay/nodes/T 1"
        assert config["availability_topic"] == "fieldfix/quay/status"

    report["values"]["temperature"]["flag"] = "wild"
    report |= {"status": "lost", "x": None, "lat": None, "zones": []}
    shown = {config["name"]: render(config, report) for config in configs}
    assert shown["X"] == shown["Zone"] == shown["temperature"] == "None"
    assert json.loads(shown[None]) == {"in_zones": []}

    broker.publish("homeassistant/status", "online")
    assert feed.until("homeassistant/.*/config", 14)[7:] == configs


def test_home_assistant_hears_of_only_so_many_strangers():
    discovery = home_assistant.Discovery(Topics("p"), 180)

    def announced(name):
        return discovery.announcements(NodeReport.of(name, node(), None, False), {"ours": Node()})

    assert sum(bool(announced(f"phone {n}")) for n in range(300)) == home_assistant.MAX_UNNAMED
    assert announced("ours")
