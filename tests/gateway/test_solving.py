"""What is shown live, under stress, and what a replay of the log shows."""

import math
import random
import socket
import time

import pytest

from fieldfix.runtime.commands import Edit, UploadBackground
from fieldfix.runtime.inputs import Checkpoint, Configure
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.fetch import fetch_log
from fieldfix.runtime.log.reader import log_span, read_log
from fieldfix.runtime.log.segment import segment_paths
from fieldfix.runtime.updates import Snapshot
from tests.gateway.checks import books, locates, positions, replayed, told
from tests.rig import PATIENCE, eventually, serial_source, sweep

SMALL_SEGMENTS = """
from fieldfix.runtime.log import writer
writer.SEGMENT_RECORDS = 20
"""
STUCK_SOLVER = """
import os, time
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.gateway import recorder
recorder.MAX_UNSOLVED = 100
def tick(self, now, real=Engine._tick):
    while os.path.exists({flag!r}):
        open({flag!r} + ".felt", "w").close()
        time.sleep(0.01)
    real(self, now)
Engine._tick = tick
"""
FAILING_SOLVER = """
from fieldfix.runtime.engine import Engine
def tick(self, now, real=Engine._tick, faults=[1]):
    real(self, now)
    if faults:
        faults.pop() / 0
Engine._tick = tick
"""


def walk(device, client, steps):
    """A noisy tag goes round a circle. Gives the positions in each snapshot that the viewer got."""
    rng, shown = random.Random(steps), []
    for step in range(steps):
        time.sleep(0.05)
        exact = sweep("T", (10 + 3 * math.cos(step / 40), 7 + 3 * math.sin(step / 40)))
        device.send(*({**each, "range": rng.gauss(each["range"], 0.05)} for each in exact))
        shown.append(positions(client.receive_next(Snapshot, PATIENCE)))
    return [each for each in shown if each.get("T")]


def assert_replay_shows(folder, live):
    replay = [positions(each) for each in replayed(folder)]
    assert len({each["T"] for each in live}) > 3
    assert [each for each in live if each not in replay] == []


def test_a_replay_equals_live_across_segments_edits_and_restarts(gateway, device):
    running, live = gateway(serial_source(device), prelude=SMALL_SEGMENTS), []
    for offset in (0.1, 0.2):
        with LinkClient(running.start().url) as client:
            live += walk(device, client, 20)
            running.ask(Edit({"nodes": {"T": {"offset": offset}}}))
            live += walk(device, client, 10)
        running.stop()
    assert len(segment_paths(running.log)) > 3
    assert_replay_shows(running.log, live)


def test_under_overload_the_log_stays_whole_and_replays_as_shown(gateway, device, tmp_path):
    flag = tmp_path / "stuck"
    running = gateway(serial_source(device), prelude=STUCK_SOLVER.format(flag=str(flag))).start()
    flag.touch()
    device.send(*sweep("flood", (1, 1)))
    eventually(flag.with_suffix(".felt").exists)
    device.send(*sweep("flood", (1, 1)) * 500)
    eventually(lambda: len(running.readings()) == 2004)  # on disk, while the solver is stuck
    flag.unlink()
    told(running, "overload", "cannot keep up")
    with LinkClient(running.url) as client:
        live = walk(device, client, 15)
    skipped = running.snapshot().ignored["overload"]
    running.stop()
    assert 1500 < skipped < 2000
    assert list(replayed(running.log))[-1].ignored["overload"] == skipped
    assert_replay_shows(running.log, live)


def test_a_solver_fault_is_an_alarm_and_solving_goes_on(gateway, device):
    running = gateway(serial_source(device), prelude=FAILING_SOLVER).start()
    locates(running, device.send, "T")
    assert told(running, "solver", "ZeroDivisionError").level == "alarm"


def test_a_stalled_viewer_holds_up_nothing(gateway, device):
    running = gateway(serial_source(device)).start()
    crowd = [each for n in range(300) for each in sweep(f"crowd {n}", (1 + n / 20, 3))]
    with LinkClient(running.url) as stalled:
        stalled._connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        for n in range(10):
            device.send(*crowd)
            locates(running, device.send, f"T{n}")
        eventually(lambda: books(running).queued == 0)
        assert running.stop() == 0


def test_a_fetched_log_replays_like_the_original(gateway, device, tmp_path):
    running = gateway(serial_source(device), prelude=SMALL_SEGMENTS).start()
    running.ask(UploadBackground(b"\x89PNG\r\n\x1a\n" + bytes(50)))
    with LinkClient(running.url) as client:
        walk(device, client, 25)
        start = running.snapshot().time
        walk(device, client, 25)
        end = running.snapshot().time
        walk(device, client, 5)
        fetch_log(client, start, end, tmp_path / "part")
        fetch_log(client, -math.inf, math.inf, tmp_path / "all")
        with pytest.raises(ValueError, match="nothing between those times"):
            fetch_log(client, 0, 1, tmp_path / "none")
    running.stop()

    original, whole = list(read_log(running.log)), list(read_log(tmp_path / "all"))
    assert whole == original[: len(whole)]
    assert whole[-1].time > end
    first, last = log_span(tmp_path / "part")
    assert original[0].time < first <= start < last <= end
    settings, checkpoint, *_ = read_log(tmp_path / "part")
    assert (type(settings), type(checkpoint)) == (Configure, Checkpoint)
    (picture,) = settings.files.values()
    assert (tmp_path / "part" / "store" / picture).read_bytes().startswith(b"\x89PNG")
    expected = [each for each in replayed(running.log) if first < each.time <= last]
    assert list(replayed(tmp_path / "part")) == expected
