"""Publishing a gateway's results. Only the availability topic is retained."""

import hashlib
import math
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from time import monotonic
from typing import Self

import msgspec
from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from fieldfix.drivers.transports.broker import make_client, parse_address
from fieldfix.runtime.outputs import home_assistant, messages
from fieldfix.runtime.outputs.events import Allowance, EventQueue
from fieldfix.runtime.outputs.messages import NodeReport, Topics
from fieldfix.runtime.site import Publish, Source
from fieldfix.runtime.updates import Events, Setup, Snapshot, Update

HEARTBEAT = 60.0  # seconds after which an unchanged node is sent again
NODE_RATE = 1_000  # messages a second, over all nodes
MAX_PAYLOAD = 1_900_000  # Mosquitto drops a client that sends over 2 MB


@dataclass
class _Last:
    checked: float = -math.inf
    sent: float = -math.inf
    report: NodeReport | None = None


class Publisher:
    """A context manager. Call `publish` several times a second; it never waits for the broker.

    Bad settings raise ValueError or OSError when it is made, which opens nothing.
    """

    def __init__(
        self, settings: Publish, folder: Path, site_name: str, sources: Iterable[Source] = ()
    ) -> None:
        prefix = settings.prefix or f"fieldfix/{messages.level(site_name)}"
        self._topics = Topics(prefix.rstrip("/"))
        self._interval = settings.interval
        self._discovery = None
        if settings.home_assistant:
            expire_after = 3 * max(HEARTBEAT, settings.interval)
            self._discovery = home_assistant.Discovery(self._topics, expire_after)
        # With a fixed id, the will of a dead connection comes before the next "online".
        identity = f"{socket.gethostname()} {folder.resolve()} {prefix}".encode()
        client_id = f"fieldfixout{hashlib.sha256(identity).hexdigest()[:12]}"
        try:
            self._broker = parse_address(settings.mqtt)
            self._client = make_client(settings.mqtt, settings, folder, client_id)
        except ValueError as error:
            raise ValueError(f"publish: {error}") from None
        if any(map(self._is_heard_by, sources)):
            raise ValueError(
                f"publish: a source's topic covers {self._topics.prefix}/nodes, so the gateway"
                " would take its own positions for readings; narrow it, or set another prefix"
            )

        self.problem = ""  # why nothing is being published
        self._connected = False
        self._afresh = Event()  # someone new may be listening, so send everything again
        self._setup: Setup | None = None
        self._snapshot: Snapshot | None = None
        self._events = EventQueue()
        self._nodes: dict[str, _Last] = {}
        self._allowance = Allowance(NODE_RATE)
        self._overview_due = -math.inf

    def _is_heard_by(self, source: Source) -> bool:
        covers = topic_matches_sub(source.topic or "", self._topics.node("any node"))
        return covers and str(parse_address(source.mqtt or "")) == str(self._broker)

    def __enter__(self) -> Self:
        client = self._client
        client.will_set(self._topics.status, "offline", qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_loss
        client.on_disconnect = self._on_loss
        client.on_message = self._on_birth
        client.loop_start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._connected:
            self._send_events(monotonic())
            farewell = self._client.publish(self._topics.status, "offline", qos=1, retain=True)
            with suppress(RuntimeError, ValueError):
                farewell.wait_for_publish(2)
                if farewell.is_published():  # otherwise the will says it
                    self._client.disconnect()
        stopping = Thread(target=self._client.loop_stop, daemon=True)
        stopping.start()
        stopping.join(1)  # a broker that hangs must not hold up the exit

    def publish(self, updates: Iterable[Update]) -> None:
        for update in updates:
            match update:
                case Setup():
                    self._setup = update
                case Snapshot():
                    self._snapshot = update
                case Events(events):
                    self._events.add(events)
        # paho would queue without limit for a broker that has stopped reading.
        if not (self._connected and self._setup and self._snapshot) or self._client.want_write():
            return
        if self._afresh.is_set():
            self._afresh.clear()
            self._nodes = {name: _Last(last.checked) for name, last in self._nodes.items()}
            if self._discovery:
                self._discovery.forget()
        now = monotonic()
        self._send_events(now)
        self._send_nodes(self._setup, self._snapshot, now)
        self._send_overview(self._setup, self._snapshot, now)

    def _send_events(self, now: float) -> None:
        if not self._snapshot:
            return
        for event in self._events.due(now):
            payload = msgspec.json.encode(messages.event_report(event, self._snapshot))
            sent = self._client.publish(self._topics.event(event.kind), payload, qos=1)
            self._events.dropped += sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE

    def _send_nodes(self, setup: Setup, snapshot: Snapshot, now: float) -> None:
        """Those that have waited longest go first."""
        self._nodes = {name: self._nodes.get(name) or _Last() for name in snapshot.nodes}
        for name, last in sorted(self._nodes.items(), key=lambda item: item[1].checked):
            if now - last.checked < self._interval or not self._allowance.left(now):
                return
            report = NodeReport.of(name, snapshot.nodes[name], snapshot.utc, setup.geographic)
            last.checked = now
            if last.report and report.repeats(last.report) and now - last.sent < HEARTBEAT:
                continue
            discovery = self._discovery
            news = discovery.announcements(report, setup.layout.nodes) if discovery else []
            for topic, content in [*news, (self._topics.node(name), report)]:
                self._send(topic, content)
                self._allowance.spend()
            # Home Assistant subscribes only after an announcement, so send the state once more.
            last.sent, last.report = now, None if news else report

    def _send_overview(self, setup: Setup, snapshot: Snapshot, now: float) -> None:
        if now < self._overview_due:
            return
        self._overview_due = now + max(self._interval, len(snapshot.nodes) / NODE_RATE)
        self._send(self._topics.summary, messages.summary(snapshot, self._events.dropped))
        if setup.geographic or setup.layout.site.origin:
            self._send(self._topics.geojson, messages.feature_collection(snapshot.nodes.items()))

    def _send(self, topic: str, content: object) -> None:
        if len(payload := msgspec.json.encode(content)) <= MAX_PAYLOAD:
            self._client.publish(topic, payload)

    def _on_connect(
        self, client: Client, _userdata: object, _flags: object, reason: ReasonCode, *_: object
    ) -> None:
        if reason.is_failure:
            self.problem = f"{self._broker} refused the connection: {reason}"
            return
        if self._discovery:
            client.subscribe(home_assistant.BIRTH)
        client.publish(self._topics.status, "online", qos=1, retain=True)
        self._afresh.set()
        self._connected, self.problem = True, ""

    def _on_loss(self, *_: object) -> None:
        self._connected = False
        self.problem = self.problem or f"cannot reach {self._broker}"

    def _on_birth(self, _client: Client, _userdata: object, message: MQTTMessage) -> None:
        if message.payload == b"online":
            self._afresh.set()
