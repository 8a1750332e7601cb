"""Replay and export from process start, and seeking, on simulated logs and CSV files.

With --day, also a day-long log. With --case FOLDER, also that folder's ranges.csv and anchors.csv.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import command, table, timed
from fieldfix.drivers.files.output import write_csv
from fieldfix.drivers.readings import Range
from fieldfix.runtime.commands import Seek
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.gateway.run import CHECKPOINT_TICKS
from fieldfix.runtime.inputs import Arrival, Configure, Tick
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.log.writer import write_log
from fieldfix.runtime.player import Player
from fieldfix.runtime.recording import Recording
from fieldfix.runtime.replay import ticked
from fieldfix.runtime.simulator.harbour import Harbour
from fieldfix.runtime.simulator.site import write_demo_site
from fieldfix.runtime.site import load_site
from fieldfix.runtime.store import Store

ANCHORS = {"A0": (0, 0), "A1": (40, 0), "A2": (40, 30), "A3": (0, 30)}


def tags(count, seconds, rate):
    """Tags on slow loops among four anchors, with 10 cm of noise and 2% outliers."""
    rng = np.random.default_rng(count)
    phases, paces = rng.uniform(0, 7, (count, 2)), rng.uniform(0.03, 0.08, (count, 2))
    ends = [(f"T{tag}", anchor) for tag in range(count) for anchor in ANCHORS]
    for time in np.arange(0, seconds, 1 / rate).tolist():
        at = (20, 15) + (15, 11) * np.sin(phases + paces * time)
        ranges = np.linalg.norm(at[:, None] - list(ANCHORS.values()), axis=2).ravel()
        ranges += rng.normal(0, 0.1, len(ends)) + 5 * (rng.random(len(ends)) < 0.02)
        readings = [Range(*pair, r) for pair, r in zip(ends, ranges.round(3).tolist(), strict=True)]
        yield Arrival(time, None, "simulated", readings)


def record(folder, layout, arrivals):
    """Write the log that a gateway would."""
    engine = Engine(Store(folder / "log"), defer=True)
    files = {path: engine.store.add(folder / path) for path in layout.paths}

    def records():
        engine.apply(Configure(0.0, layout, files))
        yield engine.configuration
        ticks = 0
        for item in ticked(engine, arrivals):
            engine.apply(item)
            yield item
            if isinstance(item, Tick) and (ticks := ticks + 1) % CHECKPOINT_TICKS == 0:
                yield engine.checkpoint()

    write_log(folder / "log", records())
    return folder / "log"


def tag_log(folder, count, seconds, rate):
    return record(folder, Layout(anchors=ANCHORS), tags(count, seconds, rate))


def harbour_log(folder, buoys, seconds):
    layout = load_site(write_demo_site(folder, buoys=buoys)).layout
    sweeps = Harbour(1, buoys).sweeps(seconds)
    return record(folder, layout, (Arrival(s.time, None, "simulated", s.readings) for s in sweeps))


def tag_csv(folder, count, seconds, rate):
    write_csv(folder / "anchors.csv", ["node", "x", "y"], [(n, *at) for n, at in ANCHORS.items()])
    rows = ((a.time, r.a, r.b, r.range) for a in tags(count, seconds, rate) for r in a.readings)
    write_csv(folder / "ranges.csv", ["time", "a", "b", "range"], rows)
    return folder / "ranges.csv"


def slowest_seek(recording):
    player = Player(recording)
    if recording.settings:  # a CSV file has no checkpoints until it has been scanned
        player.scan.advance(np.inf)

    def seek(time):
        player.handle(Seek(time))
        player.catch_up(np.inf)
        player.updates()

    times = np.random.default_rng(0).uniform(recording.start, recording.end, 8).tolist()
    return max(timed(seek, time)[1] for time in times)


def measure(name, make, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        path, output = make(Path(scratch), *arguments), Path(scratch, "out.csv")
        anchors = None if path.is_dir() else path.with_name("anchors.csv")
        options = ["--anchors", anchors] if anchors else []
        seconds, memory = command("replay", path, *options, "-o", output)
        export = "" if anchors else command("export", path, "-o", output)[0]
        recording = Recording(path, anchors=anchors)
        pace = (recording.end - recording.start) / seconds
        return name, seconds, pace, memory, export, slowest_seek(recording)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--day", action="store_true")
    parser.add_argument("--case", type=Path)
    options = parser.parse_args()
    cases = [
        ("CSV, 1 tag at 10 Hz, 1 min", tag_csv, 1, 60, 10),
        ("CSV, 1 tag at 10 Hz, 10 min", tag_csv, 1, 600, 10),
        ("log, 20 tags at 10 Hz, 1 min", tag_log, 20, 60, 10),
        ("log, 200 tags at 10 Hz, 1 min", tag_log, 200, 60, 10),
        ("log, 25 buoys and a field, 10 min", harbour_log, 25, 600),
        ("log, 250 buoys and a field, 1 min", harbour_log, 250, 60),
    ]
    if options.day:
        cases += [("log, 10 tags at 1 Hz, 24 h", tag_log, 10, 86_400, 1)]
    if options.case:
        cases += [(f"CSV, {options.case.name}", lambda _: options.case / "ranges.csv")]
    header = "Input", "Replay, s", "x real time", "Peak MiB", "Export, s", "Slowest seek, s"
    table(header, (measure(*case) for case in cases))


if __name__ == "__main__":
    main()
