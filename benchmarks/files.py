"""Reading tables, and each command on files from process start, on made-up inputs.

python -m benchmarks.files          small, usual and tenfold inputs
python -m benchmarks.files --paper  also plan 44,219 sites x 1,040 weeks, from .npz and NetCDF
"""

import sys
import tempfile
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.measure import command, table, timed
from fieldfix.drivers.files.fields import Layer, write_fields
from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.output import write_csv
from fieldfix.drivers.files.readings import read_readings
from fieldfix.drivers.readings import Range
from fieldfix.runtime.inputs import Arrival
from fieldfix.runtime.log.writer import write_log

WEEK = 7 * 86_400
ANCHORS = np.array([(0, 0), (30, 0), (30, 20), (0, 20)], float)


def tables(rng, count=1_000_000):
    start = datetime(2024, 3, 15)
    dates = [start + timedelta(milliseconds=100 * step) for step in range(count // 4)]
    spellings = {
        "clean": (lambda date: f"{(date - start).total_seconds():.1f}", ",", ".", "utf-8"),
        "ISO times": (datetime.isoformat, ",", ".", "utf-8"),
        "UTF-16, day-first dates, decimal commas": (
            lambda date: f"{date:%d/%m/%Y %H:%M:%S.%f}",
            ";",
            ",",
            "utf-16",
        ),
    }
    for name, (spell, separator, mark, encoding) in spellings.items():
        times, ranges = list(map(spell, dates)), rng.uniform(1, 30, count).round(3).tolist()
        lines = (f"{times[k // 4]}|T{k // 4 % 50}|A{k % 4}|{r}\n" for k, r in enumerate(ranges))
        text = "time|a|b|range\n" + "".join(lines)
        Path("table.csv").write_text(text.replace("|", separator).replace(".", mark), encoding)
        readings, seconds = timed(read_readings, Path("table.csv"))
        yield name, f"{len(readings):,}", seconds


def locate(rng, nodes):
    """Each node ranges to about 15 neighbours."""
    from scipy.spatial import KDTree

    points = rng.uniform(0, 10 * nodes**0.5, (nodes, 2))
    a, b = KDTree(points).query_pairs(25, output_type="ndarray").T
    ranges = np.linalg.norm(points[a] - points[b], axis=1) + rng.normal(0, 0.05, len(a))
    write_csv(Path("r.csv"), ["a", "b", "range"], zip(a, b, ranges.round(3), strict=True))
    anchors = enumerate(points[: max(4, nodes // 25)].tolist())
    write_csv(Path("a.csv"), ["node", "x", "y"], [(node, *at) for node, at in anchors])
    return f"{nodes:,} nodes", "r.csv --anchors a.csv -o out.csv"


def walk(rng, epochs):
    """A tag that circles among four anchors, ten times a second."""
    for epoch in range(epochs):
        tag = 15 + 12 * np.cos(epoch / 16), 10 + 8 * np.sin(epoch / 11)
        ranges = np.linalg.norm(ANCHORS - tag, axis=1) + 0.3 + rng.normal(0, 0.05, 4)
        yield epoch / 10, [Range("T", f"A{k}", r) for k, r in enumerate(ranges.round(3).tolist())]


def calibrate(rng, count):
    rows = ((t, r.a, r.b, r.range) for t, ranges in walk(rng, count // 4) for r in ranges)
    write_csv(Path("r.csv"), ["time", "a", "b", "range"], rows)
    write_csv(Path("a.csv"), ["node", "x", "y"], [(f"A{k}", *at) for k, at in enumerate(ANCHORS)])
    return f"{count:,} ranges", "r.csv --anchors a.csv"


def export(rng, count):
    arrivals = (Arrival(t, None, "radio", ranges) for t, ranges in walk(rng, count // 4))
    write_log(Path(f"log{count}"), arrivals)
    return f"{count:,} readings", f"log{count} -o out.csv"


def ocean(rng, sites, steps, suffix=".nc"):
    """Write a history of waves with red spectra, and noise."""
    width = int((2 * sites) ** 0.5)
    row, column = np.divmod(np.arange(sites), width)
    coords = np.column_stack([column, row - row.max() / 2]) * 300 / width
    waves = np.sin(coords @ rng.normal(0, 0.05, (2, 60)) + rng.uniform(0, 6, 60))
    modes = (waves / np.arange(1, 61)).T.astype("f4")
    frames = (
        15 + rng.standard_normal(60, "f4") @ modes + 0.02 * rng.standard_normal(sites, "f4")
        for _ in range(steps)
    )
    times, path = 1e9 + WEEK * np.arange(steps), Path("history").with_suffix(suffix)
    if suffix == ".npz":
        np.savez(
            path, values=np.array(list(frames)), lon=coords[:, 0], lat=coords[:, 1], time=times
        )
        return path
    with write_fields(path, {"sst": Layer(coords, True, "degC")}) as write:
        for time, frame in zip(times, frames, strict=True):
            write(time, {"sst": (frame, np.zeros(sites))})
    return path


def plan(rng, sites, steps=300, suffix=".nc", sensors=25):
    path = ocean(rng, sites, steps, suffix)
    return f"{sites:,} sites x {steps:,} steps, {suffix}", f"{path} -n {sensors} -o model.npz"


def reconstruct(rng, frames):
    if not Path("small.npz").exists():
        command("plan", ocean(rng, 3_000, 300), "-n", 25, "-o", "small.npz")
    nodes = read_nodes(Path("small.sites.csv")).positions
    rows = (
        (1e9 + WEEK * k, n, round(rng.normal(15, 0.02), 3)) for k in range(frames) for n in nodes
    )
    write_csv(Path("r.csv"), ["time", "node", "value"], rows)
    return f"{frames:,} frames of 3,000 sites", "small.npz r.csv -o field.nc"


def commands(rng, paper):
    cases = [
        (prepare, size)
        for prepare, sizes in {
            locate: (20, 200, 2_000),
            calibrate: (400, 10_000, 100_000),
            export: (400, 30_000, 300_000),
            plan: (100, 3_000, 30_000),
            reconstruct: (1, 500, 5_000),
        }.items()
        for size in sizes
    ]
    cases += [(plan, 44_219, 1_040, suffix, 50) for suffix in (".npz", ".nc") if paper]
    for prepare, *sizes in cases:
        label, arguments = prepare(rng, *sizes)
        yield prepare.__name__, label, *command(prepare.__name__, *arguments.split())


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table(["Command", "Input", "Seconds", "Peak MiB"], commands(rng, "--paper" in sys.argv))
        table(["Table", "Rows", "Seconds"], tables(rng))


if __name__ == "__main__":
    main()
