"""systemd's notification protocol, for readiness and the watchdog."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    """Does nothing unless systemd started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
