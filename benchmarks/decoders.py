"""Readings a second through each decoder: from a pseudo-terminal, or as MQTT payloads in memory.

The pseudo-terminal is written by another process and read by the gateway's serial transport.
"""

import os
import subprocess
import tempfile
import time
import tty
from contextlib import closing

from benchmarks.measure import table
from fieldfix.drivers.decoders import FORMATS
from fieldfix.drivers.readings import Rejected
from fieldfix.drivers.transports.serial_port import SerialTransport
from tests.devices.samples import SAMPLES, opened

READINGS = 100_000


def from_terminal(format):
    sample = SAMPLES[format]
    traffic = sample.data * (READINGS // len(sample.readings))
    decoder = opened(format, **sample.options)
    far, near = os.openpty()
    tty.setraw(near)
    with (
        tempfile.TemporaryFile() as file,
        closing(SerialTransport(os.ttyname(near), 115200)) as port,
    ):
        file.write(traffic)
        file.seek(0)
        began, left, count = time.perf_counter(), len(traffic), 0
        with subprocess.Popen(["cat"], stdin=file, stdout=far):
            while left:
                for packet in port.read(0.2):
                    left -= len(packet.data)
                    count += good(decoder.feed(packet.data))
                decoder.poll(0.2)
        seconds = time.perf_counter() - began
    os.close(far)
    os.close(near)
    return count / seconds


def from_messages(format):
    sample = SAMPLES[format]
    decoder = opened(format, **sample.options)
    began = time.perf_counter()
    repeats = READINGS // len(sample.readings)
    count = sum(good(decoder.message(sample.topic, sample.data)) for _ in range(repeats))
    return count / (time.perf_counter() - began)


def good(decoded):
    return sum(type(each) is not Rejected for each in decoded)


def main():
    rows = (
        (name, "pseudo-terminal", from_terminal(name))
        if each.baud
        else (name, "payloads in memory", from_messages(name))
        for name, each in FORMATS.items()
    )
    table(["Format", "From", "Readings/s"], rows)


if __name__ == "__main__":
    main()
