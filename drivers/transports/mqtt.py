"""A subscription at a broker. paho runs in the caller's thread, so no callback can die unseen."""

import math
import select
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, cast

from paho.mqtt.client import Client, ConnectFlags
from paho.mqtt.reasoncodes import ReasonCode

from fieldfix.drivers.transports.base import Packet, Stale, Transport
from fieldfix.drivers.transports.broker import WINDOW, Login, make_client
from fieldfix.drivers.transports.bulk import BulkClient

HANDSHAKE = 10.0  # seconds that a broker may take to answer
HOLD = 0.5  # seconds that an acknowledgement waits for others to share a sync with
REMEASURE = 10.0  # seconds for which a measure of the broker's window holds
SMALLEST_WINDOW = 10
BATCH = 250  # messages in one read
BATCH_BYTES = 2**20
LOST = "the connection was lost: the broker stopped, the network failed, or the client id is in use"


def check_filter(topic: str) -> None:
    *inner, last = levels = topic.split("/")
    partial = any(len(level) > 1 and {"+", "#"} & set(level) for level in levels)
    if partial or "#" in inner or not (inner or last) or "\0" in topic or len(topic) > 10_000:
        raise ValueError(f"{topic!r} is no MQTT topic: + and # fill a level, and # comes last")


def _await_hang_up(_client: Client, _userdata: object, connection: Any) -> None:
    """Closing with input unread resets the connection, and the last acknowledgements are lost."""
    deadline = monotonic() + 1
    with suppress(OSError):
        connection.settimeout(1)
        while connection.recv(2**16) and monotonic() < deadline:
            pass


class _OldBrokerError(ConnectionError):
    """It may yet speak MQTT 3.1.1."""


class MqttTransport(Transport):
    """With a `client_id` the session persists: the broker queues QoS 1 messages while the client
    is away, and sends again any that were not acknowledged. Without one it leaves no trace.
    """

    def __init__(
        self, url: str, login: Login, folder: Path, topic: str, client_id: str | None = None
    ) -> None:
        check_filter(topic)
        self._topic = topic
        self._qos = 1 if client_id else 0
        self._packets: list[Packet] = []
        self._bytes = 0
        self._ids: list[int] = []  # of those packets
        self._unacknowledged: list[int] = []  # of packets that `read` has given
        self._held_since = 0.0
        self._window, self._measured = WINDOW // 2, -math.inf
        self._backlog = False
        self._round, self._last_round = 0, SMALLEST_WINDOW  # messages of the backlog
        self._fenced = True

        def client(v5: bool) -> BulkClient:
            made = make_client(
                url,
                login,
                folder,
                client_id or "",
                persistent=self._qos > 0,
                v5=v5,
                kind=BulkClient,
            )
            return cast(BulkClient, made)

        try:
            self._connect(client(v5=True))
        except _OldBrokerError:
            self._connect(client(v5=False))

    def read(self, timeout: float) -> list[Packet]:
        if self._unacknowledged:
            timeout = min(timeout, max(self._held_since + HOLD - monotonic(), 0))
        self._pump(0 if self._packets else timeout)
        if not self._unacknowledged:
            self._held_since = monotonic()
        self._unacknowledged += self._ids
        packets, self._packets, self._ids, self._bytes = self._packets, [], [], 0
        return packets

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)

    def wants_acknowledgement(self) -> bool:
        """A broker stops sending when its window is full, and does not say how wide that is.

        So now and then, wait out the whole HOLD, and take what came as the width.
        """
        waiting, now = len(self._unacknowledged), monotonic()
        if self._backlog and self._fenced:
            return True
        if waiting and now - self._held_since >= HOLD:
            self._window, self._measured = max(waiting, SMALLEST_WINDOW), now
            return True
        known = now - self._measured < REMEASURE
        return waiting >= min(self._window if known else WINDOW, WINDOW // 2)

    def acknowledge(self) -> None:
        self._client.acknowledge(self._unacknowledged)
        self._unacknowledged.clear()
        if self._backlog and self._fenced:
            self._fenced = False
            self._client.unsubscribe("fieldfix/fence")  # only for the answer

    def close(self) -> None:
        self._client.on_socket_close = _await_hang_up
        self._client.disconnect()
        if connection := self._client.socket():
            connection.close()

    def _connect(self, client: BulkClient) -> None:
        self._client = client
        self._fault: ConnectionError | None = None
        self._accepted = self._subscribed = False
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_fence
        client.deliver = self._on_message
        client.on_disconnect = self._on_disconnect
        try:
            client.reconnect()
        except ssl.SSLCertVerificationError as error:
            cause = f"the broker's certificate is not trusted: {error.verify_message}"
            raise ConnectionError(cause) from error
        except OSError as error:
            raise ConnectionError(f"cannot reach the broker: {error.strerror or error}") from error
        try:
            # A backlog comes ahead of the answer, and the caller must start taking it.
            self._await(lambda: self._subscribed or self._full())
        except ConnectionError:
            self.close()
            raise

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = monotonic() + HANDSHAKE
        while not condition():
            if monotonic() > deadline:
                raise ConnectionError("the broker does not answer")
            self._pump(0.2)

    def _full(self) -> bool:
        return len(self._packets) >= BATCH or self._bytes >= BATCH_BYTES

    def _pump(self, timeout: float) -> None:
        client, connection = self._client, self._client.socket()
        if connection:
            writing = [connection] if client.want_write() else []
            select.select([connection], writing, [], 0 if client.buffered else timeout)
            count = -1
            while count < len(self._packets) and not self._full():
                count = len(self._packets)
                client.loop_read()
            client.loop_write()
            client.loop_misc()
        if (self._fault or not client.socket()) and not (self._packets and self._subscribed):
            raise self._fault or ConnectionError(LOST)

    def _on_connect(
        self, client: Client, _: object, flags: ConnectFlags, reason: ReasonCode, *__: object
    ) -> None:
        if reason.is_failure:
            kind = _OldBrokerError if reason == "Unsupported protocol version" else ConnectionError
            self._fault = kind(f"the broker refused the connection: {reason}")
            return
        self._accepted = True
        self._backlog, self._fenced = flags.session_present, False
        client.subscribe(self._topic, self._qos)

    def _on_subscribe(self, *arguments: Any) -> None:
        (reason,) = arguments[3]
        if reason.is_failure:
            self._fault = ConnectionError(f"the broker refused the topic {self._topic}: {reason}")
            return
        self._subscribed = True
        self._on_fence()

    def _on_fence(self, *_: object) -> None:
        """A backlog comes a window at a time, each ahead of the answer to the next request.

        It has ended with the first round that is shorter than the one before.
        """
        self._backlog &= self._round >= self._last_round
        self._round, self._last_round, self._fenced = 0, self._round, True

    def _on_message(self, topic: str, payload: bytes, retained: bool, mid: int) -> None:
        if mid:
            self._ids.append(mid)
        stale: Stale | None = "retained" if retained else None
        if self._backlog and not stale:
            stale = "backlog"
            self._round += 1
        self._bytes += len(payload)
        self._packets.append(Packet(payload, topic, stale))

    def _on_disconnect(self, *arguments: Any) -> None:
        if self._fault:
            return
        if not self._accepted:
            self._fault = _OldBrokerError(
                "the broker closed the connection; it may need TLS or a client certificate"
            )
        elif arguments[2].is_disconnect_packet_from_server:
            self._fault = ConnectionError(f"the broker ended the connection: {arguments[3]}")
