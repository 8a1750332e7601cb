"""paho with a shorter path for incoming messages. This module alone touches its private parts.

For each message paho makes four system calls and, under MQTT 5, builds a table of every known
property. That costs several times as much as decoding, logging and solving the reading.
"""

import struct
from collections.abc import Callable, Iterable
from io import BytesIO

from paho.mqtt.client import PUBACK, Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import VariableByteIntegers

MAX_PACKET = 4 * 2**20  # bytes; the rest of a longer message is read, but not kept

_QOS, _RETAIN = 0b110, 0b001  # in a packet's first byte
_acknowledgement = struct.Struct("!BBH").pack
_length: Callable[[bytearray], tuple[int, int]] = VariableByteIntegers.decode  # and its own size


class BulkClient(Client):
    """For one connection, at QoS 0 or 1. `deliver` takes the place of `on_message`."""

    deliver: Callable[[str, bytes, bool, int], None]  # topic, payload, retained, and id or 0
    _unread = BytesIO()
    _filled = 0

    @property
    def buffered(self) -> bool:
        """Whether input is waiting that the socket no longer shows."""
        return self._unread.tell() < self._filled

    def acknowledge(self, ids: Iterable[int]) -> None:
        if packets := b"".join([_acknowledgement(PUBACK, 2, mid) for mid in ids]):
            self._packet_queue(PUBACK, packets, 0, 1)

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._unread.read(bufsize):
            return data
        del self._in_packet["packet"][MAX_PACKET:]
        data = super()._sock_recv(2**16)  # more than a TLS record, so TLS holds nothing back
        self._unread, self._filled = BytesIO(data), len(data)
        return self._unread.read(bufsize)

    def _handle_publish(self) -> MQTTErrorCode:
        flags, body = self._in_packet["command"], self._in_packet["packet"]
        at = 2 + int.from_bytes(body[:2])
        topic, mid = body[2:at].decode(errors="replace"), 0
        if flags & _QOS:
            mid, at = int.from_bytes(body[at : at + 2]), at + 2
        if self._protocol == MQTTv5:
            at += sum(_length(body[at : at + 4]))  # skips the properties
        self.deliver(topic, bytes(body[at:]), bool(flags & _RETAIN), mid)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
