"""Timing, memory and tables, for all benchmarks."""

import os
import subprocess
import sys
import time
from pathlib import Path

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FIELDFIX = [sys.executable, "-m", "fieldfix"]


def timed(function, *args, **kwargs):
    """The function's result and the seconds it took."""
    began = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - began


def peak_mib(pid="self"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def command(*arguments):
    """Seconds from process start to exit, and peak MiB, of one fieldfix command."""
    began = time.perf_counter()
    process = subprocess.Popen([*FIELDFIX, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def table(header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(_cell, row)), "|", flush=True)
    print()


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
