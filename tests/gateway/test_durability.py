"""Kills, power cuts and full disks, against a real gateway process."""

import itertools
import os
import random
import resource
import time
from contextlib import closing
from functools import partial
from threading import Event, Thread

import pytest

from fieldfix.runtime.commands import Edit
from fieldfix.runtime.inputs import Checkpoint, Configure
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.log.segment import is_finished, segment_paths
from tests.gateway.checks import books, locates, logged_numbers, numbered, replayed, told
from tests.rig import PATIENCE, Broker, encoded, eventually, mqtt_source, serial_source

NOTING_SYNCS = """
import os
fsync, notes = os.fsync, os.open({notes!r}, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
def noting(descriptor):
    file = os.fstat(descriptor)
    fsync(descriptor)
    os.write(notes, b"%d %d " % (file.st_ino, file.st_size))
os.fsync = noting
"""
STUCK_DISK = """
import os, time
def stuck(descriptor, fsync=os.fsync):
    while os.path.exists({flag!r}):
        time.sleep(0.01)
    fsync(descriptor)
os.fsync = stuck
"""


class PowerSupply:
    """A cut kills the gateway, and takes from its log whatever it had not synced."""

    def __init__(self, folder):
        self._notes = folder / "syncs"
        self.prelude = NOTING_SYNCS.format(notes=str(self._notes))

    def cut(self, gateway):
        gateway.kill()
        numbers = list(map(int, self._notes.read_text().split()))
        synced = dict(zip(numbers[::2], numbers[1::2], strict=True))
        for path in segment_paths(gateway.log):
            file = path.stat()
            os.truncate(path, min(file.st_size, synced.get(file.st_ino, 0)))


def limit_files(gateway, size):
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_nothing_is_acknowledged_before_it_is_synced(gateway, broker, tmp_path):
    power, flag = PowerSupply(tmp_path), tmp_path / "stuck"
    prelude = power.prelude + STUCK_DISK.format(flag=str(flag))
    running = gateway(mqtt_source(broker), prelude=prelude).start()
    flag.touch()
    broker.publish("ranges", *numbered(range(1, 6)))
    eventually(lambda: books(running).queued)
    time.sleep(1.5)  # time enough to acknowledge too soon
    power.cut(running)
    assert logged_numbers(running) == []
    flag.unlink()
    running.start()
    eventually(lambda: logged_numbers(running) == [1, 2, 3, 4, 5])


def test_a_lone_serial_reading_is_synced_with_no_more_input(gateway, device, tmp_path):
    power = PowerSupply(tmp_path)
    running = gateway(serial_source(device), prelude=power.prelude).start()
    device.send(*numbered([7]))
    eventually(lambda: books(running).logged == 1)
    power.cut(running)
    assert logged_numbers(running) == [7]


def test_duplicates_are_known_across_a_restart(gateway, broker):
    running = gateway(mqtt_source(broker)).start()
    broker.publish("ranges", *numbered([1, 2], boot=1))
    eventually(lambda: books(running).logged == 2)
    running.kill()
    running.start()
    broker.publish("ranges", *numbered([2, 3], boot=1), *numbered([1], boot=2))
    eventually(lambda: books(running).logged == 2)
    assert logged_numbers(running) == [1, 2, 3, 1]


def test_edits_and_positions_are_back_after_a_kill(gateway, device):
    running = gateway(serial_source(device)).start()
    locates(running, device.send, "T")
    patch = {"targets": {"T": [9, 9]}, "exclude": {"links": [["T", "A3"]]}}
    running.ask(Edit({**patch, "nodes": {"U": {"offset": 0.25}}}))
    running.kill()
    with segment_paths(running.log)[-1].open("ab") as segment:
        segment.write(bytes(100))
    assert running.start().position("T") == pytest.approx((4, 6), abs=0.05)
    told(running, "log", "was damaged and is repaired")
    first, second = segment_paths(running.log)
    assert is_finished(first)
    layout = next(read_log(second)).layout
    assert (layout.exclude.links, layout.nodes["U"].offset) == ([("T", "A3")], 0.25)
    assert layout.targets == {"T": (9, 9)}


def test_a_full_disk_raises_an_alarm_while_solving_goes_on(gateway, broker, device):
    running = gateway(mqtt_source(broker), serial_source(device)).start()
    limit_files(running, 1)
    broker.publish("ranges", *numbered(range(1, 1501), boot=1))  # more than the broker's window
    assert told(running, "log", "cannot be written").level == "alarm"
    locates(running, partial(broker.publish, "ranges"), "radio")
    locates(running, device.send, "wired")
    assert books(running, 1).dropped >= 4
    assert books(running, 0).logged == books(running, 1).logged == 0

    limit_files(running, resource.RLIM_INFINITY)
    told(running, "log", "being written again")
    eventually(lambda: logged_numbers(running) == list(range(1, 1501)))  # the broker kept them
    assert running.stop() == 0
    assert list(replayed(running.log))[-1].nodes.keys() >= {"wired"}  # from the checkpoint


def test_segments_rotate_and_are_deleted_only_under_a_limit(gateway, device):
    small = "from fieldfix.runtime.log import writer; writer.SEGMENT_RECORDS = 10"
    running = gateway(serial_source(device), "[log]", prelude=small).start()
    sent = itertools.count(1)
    eventually(lambda: device.send(*numbered([next(sent)])) or len(segment_paths(running.log)) > 5)
    total = next(sent)
    eventually(lambda: books(running).logged == total - 1)
    running.stop()
    assert logged_numbers(running) == list(range(1, total))
    paths = segment_paths(running.log)
    for path in paths:
        assert [type(record) for record in read_log(path)][:2] == [Configure, Checkpoint]

    running.site.write_text(running.site.read_text().replace("[log]", "[log]\nkeep_mb = 0.05"))
    running.start()
    assert (paths[0].exists(), paths[-1].exists()) == (False, True)


@pytest.mark.timeout(600)
def test_every_acknowledged_reading_survives_sixty_faults(gateway, device, tmp_path, cleanup):
    settings = "allow_anonymous true\nmax_queued_messages 100000\npersistence true"
    broker = Broker(tmp_path, f"{settings}\npersistence_location {tmp_path}/")
    cleanup.enter_context(closing(broker))
    power, rng = PowerSupply(tmp_path), random.Random(7)
    running = gateway(mqtt_source(broker), serial_source(device), prelude=power.prelude).start()
    publisher, sent, wired, done = broker.client(), [], [], Event()

    def publish():
        while not done.wait(0.01):
            (record,) = numbered([len(sent) + 1], boot=1)
            sent.append(publisher.publish("ranges", encoded(record), qos=1))  # paho retries

    def restart(end):
        end()
        if rng.random() < 0.3:  # and once more, somewhere in the start or the repair
            running.launch()
            time.sleep(rng.uniform(0.2, 0.8))
            power.cut(running)
        running.start(connected=False)

    def restart_broker():
        eventually(publisher.is_connected)
        broker.stop()
        broker.start()

    def replug():
        device.unplug()
        eventually(lambda: not books(running, 1).connected)
        device.plug()
        before = eventually(lambda: (state := books(running, 1)).connected and state).logged
        wired.append(len(wired) + 1)
        device.send(*numbered(wired[-1:], "wired"))
        eventually(lambda: books(running, 1).logged > before)

    endings = [running.kill] * 14 + [partial(power.cut, running)] * 16 + [running.stop] * 6
    faults = [partial(restart, end) for end in endings] + [restart_broker, replug] * 12
    rng.shuffle(faults)
    sender = Thread(target=publish)
    sender.start()
    cleanup.callback(done.set)
    for fault in faults:
        time.sleep(rng.uniform(0, 0.7))
        fault()
    done.set()
    sender.join(PATIENCE)

    everything = set(range(1, len(sent) + 1))
    eventually(lambda: not everything - set(logged_numbers(running)))
    assert running.stop() == 0
    assert len(logged_numbers(running)) == len(everything) > 500
    assert logged_numbers(running, "wired") == wired
    assert all(map(is_finished, segment_paths(running.log)))
    assert "Traceback" not in running.output
