"""Where `fieldfix simulate` plays its readings: a pseudo-terminal or a broker."""

import os
import select
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fieldfix.drivers.transports.broker import Login
from fieldfix.drivers.transports.mqtt import MqttTransport
from fieldfix.runtime.simulator.harbour import PERIOD

LINES_A_MESSAGE = 200


class Outlet(NamedTuple):
    source: dict[str, str]  # the settings of a source that reads it
    send: Callable[[bytes], None]


@contextmanager
def pseudo_terminal(link: Path | None = None) -> Iterator[Outlet]:
    """Its own name changes from run to run, so a site file should name the `link` to it."""
    if os.name != "posix":
        raise ValueError("this system has no pseudo-terminals; play into a broker with --mqtt")
    import termios
    import tty

    far, near = os.openpty()

    def send(data: bytes) -> None:
        while data and select.select([], [far], [], PERIOD / 2)[1]:
            data = data[os.write(far, data) :]
        if data:  # nobody is reading, and a real device would not wait
            termios.tcflush(near, termios.TCIFLUSH)

    with ExitStack() as stack:
        stack.callback(os.close, far)
        stack.callback(os.close, near)
        tty.setraw(near)
        os.set_blocking(far, False)
        if link:
            if link.is_symlink():  # left by a run that was killed
                link.unlink()
            link.symlink_to(os.ttyname(near))
            stack.callback(link.unlink, missing_ok=True)
        yield Outlet({"serial": str(link.absolute()) if link else os.ttyname(near)}, send)


@contextmanager
def broker(url: str, login: Login, topic: str) -> Iterator[Outlet]:
    if {"+", "#"} & set(topic):
        raise ValueError("a topic to publish on cannot hold + or #")

    def send(data: bytes) -> None:
        lines = data.splitlines()
        for start in range(0, len(lines), LINES_A_MESSAGE):
            transport.publish(topic, b"\n".join(lines[start : start + LINES_A_MESSAGE]))
        while transport.read(0):  # its own messages
            pass

    with closing(MqttTransport(url, login, Path(), topic)) as transport:
        yield Outlet({"mqtt": url, "topic": topic}, send)
