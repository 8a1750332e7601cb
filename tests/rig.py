"""Real parts for tests: Mosquitto, a pseudo-terminal device, and gateway processes."""

import json
import math
import os
import shutil
import socket
import subprocess
import sys
import time
import tty
from contextlib import ExitStack, closing

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from fieldfix.runtime.inputs import Arrival
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.updates import Events, Snapshot

ANCHORS = {"A0": (0.0, 0.0), "A1": (20.0, 0.0), "A2": (20.0, 15.0), "A3": (0.0, 15.0)}
PATIENCE = 60  # seconds; generous, for a loaded machine


def eventually(condition, seconds=PATIENCE):
    """The first true value that `condition()` gives. Fails the test if none comes."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sweep(tag, position, anchors=ANCHORS):
    """Exact ranges from a tag to each anchor, as native JSON records."""
    return [{"a": tag, "b": name, "range": math.dist(position, at)} for name, at in anchors.items()]


def encoded(payload):
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()


class Broker:
    """Mosquitto on a free loopback port. `settings` are further lines of its configuration."""

    def __init__(self, folder, settings="allow_anonymous true\nmax_queued_messages 100000"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._configuration = folder / f"mosquitto-{self.port}.conf"
        self._configuration.write_text(
            # Started by root, it would otherwise become a user who cannot read the folder.
            f"user root\nlog_dest none\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n"
            f"{settings}\n"
        )
        self._clients = []
        self._publisher = None
        self.start()

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self.process = subprocess.Popen(
            [program, "-c", self._configuration], stderr=subprocess.DEVNULL
        )
        eventually(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, "Mosquitto did not start"

    def stop(self):
        """A broker with persistence saves its sessions as it stops."""
        self.process.terminate()
        self.process.wait()
        self._publisher = None

    def client(self):
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(0)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        eventually(client.is_connected)
        return client

    def publish(self, topic, *payloads, qos=1, retain=False):
        """Returns once the broker has them all. A payload is bytes, text, or made into JSON."""
        self._publisher = self._publisher or self.client()
        for sent in [self._publisher.publish(topic, encoded(p), qos, retain) for p in payloads]:
            sent.wait_for_publish(PATIENCE)

    def subscribe(self, topic):
        """A list that fills with paho's messages from now on."""
        client, messages, granted = self.client(), [], []
        client.on_message = lambda _client, _userdata, message: messages.append(message)
        client.on_subscribe = lambda *_: granted.append(True)
        client.subscribe(topic, 1)
        eventually(lambda: granted)
        return messages

    def close(self):
        for client in self._clients:
            client.disconnect()
        self.stop()


class Device:
    """The far end of a serial port. `port` is a link that outlives unplugging, as udev's do."""

    def __init__(self, port):
        self.port = port
        self.plug()

    def plug(self):
        self._far, self._near = os.openpty()
        tty.setraw(self._near)
        self.port.symlink_to(os.ttyname(self._near))

    def unplug(self):
        self.port.unlink()
        os.close(self._far)
        os.close(self._near)

    def write(self, data):
        while data:
            data = data[os.write(self._far, data) :]

    def send(self, *lines):
        """A line is bytes, text, or made into JSON."""
        self.write(b"".join(encoded(line) + b"\r\n" for line in lines))

    def read(self):
        """What the port has been sent since the last call."""
        os.set_blocking(self._far, False)
        try:
            return os.read(self._far, 2**16)
        except BlockingIOError:
            return b""
        finally:
            os.set_blocking(self._far, True)

    def close(self):
        if self.port.is_symlink():
            self.unplug()


def serial_source(device, format="json"):
    return f'[[sources]]\nserial = "{device.port}"\nformat = "{format}"\n'


def mqtt_source(broker, topic="ranges", format="json"):
    return f'[[sources]]\nmqtt = "{broker.url}"\ntopic = "{topic}"\nformat = "{format}"\n'


class Gateway:
    """`fieldfix run` on a site file made of `tables`, the anchors and a free port.

    `prelude` is Python that the process runs first, to inject a fault.
    """

    def __init__(self, folder, *tables, anchors=ANCHORS, prelude="", env=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.site, self.log = folder, folder / "site.toml", folder / "log"
        self.port = free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.prelude, self.env, self.process = prelude, env or {}, None
        surveyed = "".join(f'"{name}" = {list(at)}\n' for name, at in anchors.items())
        server = f'[server]\nlisten = "127.0.0.1:{self.port}"\n'
        self.site.write_text("\n".join([*tables, f"[anchors]\n{surveyed}", server]))

    def launch(self):
        code = f"{self.prelude}\nfrom fieldfix.cli import main\nmain()"
        with (self.folder / "output.txt").open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code, "run", self.site],
                stdout=output,
                stderr=output,
                env=os.environ | self.env,
            )

    def start(self, connected=True):
        """Returns once it serves viewers and, by default, every source is connected."""
        self.launch()
        eventually(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.output
        eventually(lambda: not connected or all(s.connected for s in self.snapshot().sources))
        return self

    def snapshot(self):
        with LinkClient(self.url, [Snapshot], PATIENCE) as client:
            return client.receive_next(Snapshot, PATIENCE)

    def events(self, kind=None):
        with LinkClient(self.url, [Events], PATIENCE) as client:
            events = client.receive_next(Events, PATIENCE).events
        return [event for event in events if kind in (None, event.kind)]

    def ask(self, command):
        with LinkClient(self.url, [], PATIENCE) as client:
            return client.ask(command)

    def position(self, node):
        state = self.snapshot().nodes.get(node)
        return state and state.position

    def arrivals(self):
        return [record for record in read_log(self.log) if isinstance(record, Arrival)]

    def readings(self):
        return [reading for arrival in self.arrivals() for reading in arrival.readings]

    @property
    def output(self):
        return (self.folder / "output.txt").read_text()

    def stop(self):
        """SIGTERM; gives the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def close(self):
        """kill -9."""
        if self.process:
            self.process.kill()
            self.process.wait()

    kill = close


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, cleanup):
    return cleanup.enter_context(closing(Broker(tmp_path)))


@pytest.fixture
def device(tmp_path, cleanup):
    return cleanup.enter_context(closing(Device(tmp_path / "port")))


@pytest.fixture
def gateway(tmp_path, cleanup):
    """Makes a Gateway, in a folder of its own: `gateway(serial_source(device)).start()`."""

    def make(*tables, name="gateway", **options):
        return cleanup.enter_context(closing(Gateway(tmp_path / name, *tables, **options)))

    return make
