"""The gateway's start, size, intake rate, latency and idle load, held to one core.

`--endurance` adds five million readings with node ids that keep changing, which takes minutes.
"""

import argparse
import json
import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

import fieldfix
from benchmarks.measure import peak_mib, table
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.models import save_model
from fieldfix.runtime.updates import Snapshot
from tests.rig import Broker, Device, Gateway, mqtt_source, serial_source, sweep

ONE_CORE = f"import os; os.sched_setaffinity(0, [{max(os.sched_getaffinity(0))}])"
MESSAGES = 60_000
BARE_SUBSCRIBER = f"""{ONE_CORE}
import itertools, sys
from paho.mqtt.client import CallbackAPIVersion, Client
client, counter = Client(CallbackAPIVersion.VERSION2), itertools.count(1)
client.on_subscribe = lambda *_: print(flush=True)
client.on_message = lambda *_: next(counter) == {MESSAGES} and print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("ranges", 1)
client.loop_forever()
"""


@contextmanager
def running(folder, *tables, **options):
    with closing(Gateway(folder, *tables, prelude=ONE_CORE, **options)) as gateway:
        yield gateway.start()


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def resident_mib(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def tag_ranges(count, rng):
    """Ten still tags with noisy ranges, as JSON."""
    places = rng.uniform(2, 13, (10, 2))
    exact = [each for n, at in enumerate(places) for each in sweep(f"T{n}", at)]
    return [
        json.dumps({**each, "range": round(each["range"] + noise, 3)}).encode()
        for each, noise in zip(exact * (count // 40), rng.normal(0, 0.05, count), strict=True)
    ]


class Flood:
    """Publishes short QoS 1 messages as raw MQTT, since paho is slower than the subscribers."""

    def __init__(self, broker):
        self._socket = socket.create_connection(("127.0.0.1", broker.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        Thread(target=self._discard_answers, daemon=True).start()

    @staticmethod
    def pack(payloads):
        return b"".join(
            struct.pack("!BBH6sH", 0x32, 10 + len(payload), 6, b"ranges", n % 65_535 + 1) + payload
            for n, payload in enumerate(payloads)
        )

    def send(self, packed):
        self._socket.sendall(packed)

    def _discard_answers(self):
        while self._socket.recv(2**16):
            pass


def until_received(client, count):
    while client.receive_next(Snapshot, 60).sources[0].received < count:
        pass


def measured(process, count, work):
    """Readings a second, and the process's CPU microseconds for each."""
    began, used = time.perf_counter(), cpu_seconds(process)
    work()
    return count / (time.perf_counter() - began), (cpu_seconds(process) - used) / count * 1e6


def bare_intake(broker, packed):
    command = [sys.executable, "-c", BARE_SUBSCRIBER, str(broker.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            flood = Flood(broker)
            return measured(
                process, MESSAGES, lambda: (flood.send(packed), process.stdout.readline())
            )
        finally:
            process.kill()


def gateway_intake(folder, source, send, count):
    with running(folder, source) as gateway, LinkClient(gateway.url, [Snapshot]) as client:
        return measured(gateway.process, count, lambda: (send(), until_received(client, count)))


def intake(folder, rng):
    packed = Flood.pack(tag_ranges(MESSAGES, rng))
    with closing(Broker(folder)) as broker:
        bare, cost = bare_intake(broker, packed)
        yield "MQTT QoS 1, bare paho subscriber", bare, cost, ""
        flood = Flood(broker)
        rate, cost = gateway_intake(
            folder / "mqtt", mqtt_source(broker), lambda: flood.send(packed), MESSAGES
        )
        yield "MQTT QoS 1, logged and solved", rate, cost, f"{rate / bare:.0%} (target 70%)"
    lines = b"\n".join([*tag_ranges(5 * MESSAGES, rng), b""])
    with closing(Device(folder / "port")) as device:
        rate, cost = gateway_intake(
            folder / "serial", serial_source(device), lambda: device.write(lines), 5 * MESSAGES
        )
        yield "serial, logged and solved", rate, cost, ""


def field_at(points, moment):
    """Temperature made of travelling waves."""
    waves = np.random.default_rng(0).normal(size=(40, 3)) * [0.03, 0.03, 1]
    return 12 + np.sin(points @ waves[:, :2].T + moment * waves[:, 2]).sum(axis=1) / 4


def large_site(folder, rng):
    """100 moving nodes that range to their neighbours twice a second, under a large field."""
    grid = np.mgrid[:220, :200].reshape(2, -1).T.astype(float)
    history = np.array([field_at(grid, moment) for moment in range(120)], np.float32)
    history += rng.normal(0, 0.02, history.shape)
    save_model(fieldfix.plan(history, 100, coords=grid), folder / "field.npz")
    anchors = {
        f"A{n}": (x, y) for n, (x, y) in enumerate(grid[[0, 199, -200, -1, 22_100]].tolist())
    }
    names = [*anchors, *(f"N{n}" for n in range(100))]
    start = np.vstack([list(anchors.values()), rng.uniform(5, 195, (100, 2))])
    velocity = np.vstack([np.zeros((5, 2)), rng.normal(0, 0.1, (100, 2))])

    def readings(moment):
        points = start + velocity * moment
        distance = np.linalg.norm(points[:, None] - points, axis=2)
        noisy = distance + rng.normal(0, 0.1, distance.shape)
        links = np.argwhere(np.triu(distance < 70, 1))
        ranges = [{"a": names[a], "b": names[b], "range": noisy[a, b]} for a, b in links]
        values = zip(names[5:], field_at(points[5:], moment / 100), strict=True)
        return ranges + [{"node": n, "quantity": "temperature", "value": v} for n, v in values]

    tables = '[fields.temperature]\nmodel = "../field.npz"'
    with closing(Broker(folder)) as broker:
        sweeps = [json.dumps(readings(n / 2)) for n in range(40)]
        with running(folder / "large", mqtt_source(broker), tables, anchors=anchors) as gateway:
            delays = latencies(gateway, broker, sweeps, rng)
            snapshot = gateway.snapshot()
            assert sum(node.status == "fixed" for node in snapshot.nodes.values()) >= 100
            assert snapshot.fields["temperature"].sensors >= 90
            yield "peak memory, MiB", peak_mib(gateway.process.pid), "under 120"
            yield "reading to viewer, median, ms", np.median(delays) * 1000, ""
            yield "reading to viewer, 99th percentile, ms", np.quantile(delays, 0.99) * 1000, "130"
            gateway.kill()
            yield "ready after kill -9, s", seconds_to_ready(gateway), "under 1.5"
            gateway.stop()
            yield "ready after SIGTERM, s", seconds_to_ready(gateway), "under 1.5"
            time.sleep(15)  # ticks thin out as the silence grows
            _, micros = measured(gateway.process, 1, lambda: time.sleep(10))
            yield "CPU when idle, %", micros / 1e6 / 10 * 100, "under 1"


def latencies(gateway, broker, sweeps, rng):
    """From publishing a numbered reading to a viewer's first snapshot that shows it."""
    publisher, sent, seen = broker.client(), [], []

    def play():
        for index, payload in enumerate(sweeps):
            publisher.publish("ranges", payload, 1)
            for pause in rng.dirichlet(np.ones(20)) / 2:
                time.sleep(pause)
                if index >= 6:  # past the cold solve
                    probe = {"node": "N0", "quantity": "probe", "value": len(sent)}
                    sent.append(time.perf_counter())
                    publisher.publish("ranges", json.dumps(probe), 1)

    with LinkClient(gateway.url) as client:
        player = Thread(target=play)
        player.start()
        while player.is_alive() or len(seen) < len(sent):
            node = client.receive_next(Snapshot).nodes.get("N0")
            if node and "probe" in node.values:
                seen += [time.perf_counter()] * (int(node.values["probe"].value) + 1 - len(seen))
    return np.subtract(seen, sent)


def seconds_to_ready(gateway):
    path = str(gateway.folder / f"notify-{time.monotonic_ns()}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path)
        systemd.settimeout(60)
        gateway.env, began = {"NOTIFY_SOCKET": path}, time.perf_counter()
        gateway.launch()
        while systemd.recv(100) != b"READY=1":
            pass
        return time.perf_counter() - began


def endurance(folder, rng):
    """Each tag lives for 100 readings, and each reading has an id to remember."""
    with (
        closing(Device(folder / "endless")) as device,
        running(folder / "endurance", serial_source(device)) as gateway,
    ):
        began = time.perf_counter()
        for block in range(1, 501):
            places = {f"T{block}-{n}": rng.uniform(2, 13, 2) for n in range(100)}
            once = [each for tag, at in places.items() for each in sweep(tag, at)]
            device.send(*({**each, "boot": 1, "seq": n} for n in range(25) for each in once))
            time.sleep(max(began + block / 2 - time.perf_counter(), 0))  # 20,000 a second
            if block % 50 == 0:
                memory, snapshot = resident_mib(gateway.process), gateway.snapshot()
                skipped = sum(snapshot.ignored.values())
                yield f"{block * 10_000:,}", memory, len(snapshot.nodes), f"{skipped:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endurance", action="store_true")
    arguments, rng = parser.parse_args(), np.random.default_rng(1)
    with TemporaryDirectory() as name:
        folder = Path(name)
        table(["Intake", "Readings a second", "CPU µs each", "Against paho"], intake(folder, rng))
        table(["100 nodes, 44,000 sites", "Measured", "Target"], large_site(folder, rng))
        if arguments.endurance:
            table(["Readings", "Resident MiB", "Nodes", "Not solved"], endurance(folder, rng))


if __name__ == "__main__":
    main()
