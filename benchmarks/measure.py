"""Timing, memory and tables, for all benchmarks."""

import subprocess
import sys
import time
from pathlib import Path

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FIELDFIX = [sys.executable, "-m", "fieldfix"]

# A child inherits its parent's peak memory, so a small process has to start the command.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
    words = [sys.executable, "-S", "-c", LAUNCHER, *FIELDFIX, *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)
    seconds, kib = result.stdout.split()
    return float(seconds), int(kib) / 1024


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
