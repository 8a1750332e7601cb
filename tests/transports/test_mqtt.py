import select
import socketserver
from contextlib import closing
from pathlib import Path
from socket import create_connection
from threading import Thread

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from fieldfix.drivers.transports.bulk import MAX_PACKET
from fieldfix.drivers.transports.mqtt import MqttTransport, check_filter
from fieldfix.runtime.site import Login
from tests.rig import eventually, free_port


def subscribed(url, client_id="gateway"):
    return closing(MqttTransport(url, Login(), Path(), "site/#", client_id))


def take(transport, count, acknowledging=False):
    packets = []

    def enough():
        for _ in range(20):
            packets.extend(transport.read(0.001))
            if acknowledging and transport.wants_acknowledgement():
                transport.acknowledge()
        return len(packets) >= count

    eventually(enough)
    return packets


def numbers(packets):
    return [int(packet.data) for packet in packets]


@pytest.fixture
def old_broker(broker):
    """The URL of a front for the broker that refuses MQTT 5, as an older one does."""

    class Front(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in (hello := self.request.recv(4096)):
                self.request.sendall(b"\x20\x02\x00\x01")
                return
            with create_connection(("127.0.0.1", broker.port)) as back:
                back.sendall(hello)
                other = {back: self.request, self.request: back}
                while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Front) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_only_what_was_not_acknowledged_comes_again(broker):
    with subscribed(broker.url) as transport:
        broker.publish("site/a", *range(5))
        assert {(p.topic, p.stale) for p in take(transport, 5)} == {("site/a", None)}
        transport.acknowledge()
        broker.publish("site/a", *range(5, 10))
        take(transport, 5)
    broker.publish("site/a", *range(10, 15))
    with subscribed(broker.url) as transport:
        assert numbers(take(transport, 10)) == list(range(5, 15))


def test_what_came_with_the_handshake_is_not_acknowledged_unread(broker):
    with subscribed(broker.url):
        broker.publish("site/a", 1)
    with subscribed(broker.url) as transport:
        transport.acknowledge()
    with subscribed(broker.url) as transport:
        assert numbers(take(transport, 1)) == [1]


def test_the_window_is_wider_than_the_brokers_20(broker):
    with subscribed(broker.url) as transport:
        broker.publish("site/a", *range(600))
        assert numbers(take(transport, 600)) == list(range(600))
        assert transport.wants_acknowledgement()


def test_an_older_broker_keeps_a_session_and_its_window_is_learned(broker, old_broker):
    with subscribed(old_broker) as transport:
        broker.publish("site/a", *range(20))
        take(transport, 20)
        eventually(transport.wants_acknowledgement)
        transport.acknowledge()
        broker.publish("site/a", *range(20))
        take(transport, 20)
        assert transport.wants_acknowledgement()
        transport.acknowledge()
    broker.publish("site/a", *range(100))
    with subscribed(old_broker) as transport:
        packets = take(transport, 100, acknowledging=True)
    assert (numbers(packets), {p.stale for p in packets}) == (list(range(100)), {"backlog"})


@pytest.mark.parametrize("queued", [3, 2500])
def test_backlog_is_told_from_what_follows(broker, queued):
    with subscribed(broker.url):
        pass
    broker.publish("site/a", *range(queued))
    with subscribed(broker.url) as transport:
        assert {p.stale for p in take(transport, queued, acknowledging=True)} == {"backlog"}

        def live():
            broker.publish("site/a", 0)
            return take(transport, 1, acknowledging=True)[0].stale is None

        eventually(live)


def test_a_retained_message_is_marked_on_every_subscription(broker):
    broker.publish("site/a", 1, retain=True)
    for _ in range(2):
        with subscribed(broker.url) as transport:
            assert [packet.stale for packet in take(transport, 1)] == ["retained"]
            transport.acknowledge()


def test_without_a_client_id_nothing_is_queued(broker):
    with subscribed(broker.url, None):
        pass
    broker.publish("site/a", 1)
    with subscribed(broker.url, None) as transport:
        broker.publish("site/a", 2)
        assert numbers(take(transport, 1)) == [2]


def test_properties_and_long_payloads_pass_but_an_oversized_message_is_cut(broker):
    sender, properties = (
        Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5),
        Properties(PacketTypes.PUBLISH),
    )
    properties.UserProperty = ("note", "x" * 300)
    sender.connect("127.0.0.1", broker.port)
    sender.loop_start()
    with subscribed(broker.url) as transport:
        for payload in (bytes(3 * MAX_PACKET), b"y" * 300_000, b""):
            sender.publish("site/bøye", payload, 1, properties=properties).wait_for_publish(30)
        oversized, *packets = take(transport, 3)
    sender.disconnect()
    assert len(oversized.data) == pytest.approx(MAX_PACKET, rel=0.05)
    assert [(p.topic, p.data) for p in packets] == [
        ("site/bøye", b"y" * 300_000),
        ("site/bøye", b""),
    ]


def test_an_absent_or_lost_broker_raises(broker):
    with pytest.raises(ConnectionError, match="cannot reach the broker: Connection refused"):
        subscribed(f"mqtt://127.0.0.1:{free_port()}")
    with subscribed(broker.url) as transport:
        broker.stop()
        with pytest.raises(ConnectionError, match="broker"):
            take(transport, 1)


@pytest.mark.parametrize("topic", ["", "a/#/b", "a/b#", "a+/b", "a\0"])
def test_a_malformed_topic_is_refused(topic):
    with pytest.raises(ValueError, match="no MQTT topic"):
        check_filter(topic)
