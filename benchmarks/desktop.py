"""The desktop app in a 1280 x 720 window under Xvfb, drawn in software."""

import multiprocessing
import os
import subprocess
import time
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer
from scipy.spatial import KDTree

from benchmarks.measure import table
from fieldfix.gui.app import application
from fieldfix.gui.opener import Target
from fieldfix.gui.window import Window
from fieldfix.runtime import updates
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.gateway.run import CHECKPOINT_TICKS
from fieldfix.runtime.inputs import Arrival, Configure, Tick
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.link.server import LinkServer
from fieldfix.runtime.log.writer import write_log
from fieldfix.runtime.replay import ticked
from fieldfix.runtime.simulator.harbour import BUOYS, PERIOD, Harbour
from fieldfix.runtime.simulator.site import write_demo_site
from fieldfix.runtime.site import Server, load_site
from fieldfix.runtime.store import Store

# Nodes, links, and the snapshots a second that are offered: twice what must be drawn.
SCENES = [(200, 2_000, 60), (2_000, 2_000, 30), (2_000, 10_000, 30)]
FIELD = 360, 180
HOUR = 3600
SWEEP_S = 2.0  # in the log; sparser than the demo, so that it is made and played quickly


def moving_site(nodes, links, frames=20):
    """The updates of each frame: circling nodes with trails, 5% outliers and a new field."""
    rng = np.random.default_rng(1)
    home, phase = rng.uniform((5, 5), np.subtract(FIELD, 5), (nodes, 2)), rng.uniform(0, 7, nodes)
    names = [f"N{n}" for n in range(nodes)]
    near = KDTree(home).query_pairs(
        4 * np.sqrt(np.prod(FIELD) * links) / nodes / 3, output_type="ndarray"
    )
    pairs = rng.permutation(near)[:links].tolist()
    assert len(pairs) == links
    cells = np.stack(np.meshgrid(*map(np.arange, FIELD)), axis=-1).reshape(-1, 2).astype(float)
    grid = updates.Grid("temperature", "grid", cells.tobytes())
    setup = updates.Setup(Layout(), {}, False, 2, True, False, [])
    fields = {"temperature": updates.FieldState("degC", True, nodes, 0.1, "")}
    values = {"temperature": updates.SensorState(15.0, "degC", 0.1, 15.1, "good")}
    for turn in np.arange(frames) * 2 * np.pi / frames:
        angles = turn + phase[:, None] + np.linspace(-2, 0, 30)
        paths = home[:, None] + 4 * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        state = (2.0, 0.5, 1.0), None, 1.7, 0.1, 10.0, "", values, []
        snapshot = updates.Snapshot(
            time=float(turn),
            utc=None,
            nodes={
                name: updates.NodeState("fixed", "solved", tuple(at), *state)
                for name, at in zip(names, paths[:, -1].tolist(), strict=True)
            },
            links=[
                updates.LinkState(names[a], names[b], 9.0, 0.1, 0.1, flag, False)
                for (a, b), flag in zip(pairs, cycle(["outlier"] + 19 * ["good"]))
            ],
            fields=fields,
        )
        field = (15 + np.sin(cells / 30 + turn).sum(axis=1)).astype(np.float32).tobytes()
        yield [
            setup,
            grid,
            updates.FieldMap("temperature", "grid", float(turn), field, field, field),
            updates.Trails(names, paths.tobytes()),
            snapshot,
        ]


def feed(pipe, nodes, links, rate):
    frames = list(moving_site(nodes, links))
    with LinkServer(Server("127.0.0.1:0"), Path(), lambda: None) as link:
        pipe.send(link.url)
        began = time.monotonic()
        for number, frame in zip(count(), cycle(frames)):
            link.publish(frame)
            if pipe.poll(max(began + number / rate - time.monotonic(), 0)):
                return


def hour_of_arrivals():
    harbour = Harbour(0, BUOYS)
    while harbour.time <= HOUR:
        sweep = harbour.sweep()
        yield Arrival(sweep.time, 1.8e9 + sweep.time, "harbour", sweep.readings)
        harbour.advance(SWEEP_S - PERIOD)


def hour_of_records(folder):
    site = write_demo_site(folder)
    layout, store = load_site(site).layout, Store(folder / "log")
    engine = Engine(store)
    settings = Configure(0.0, layout, {path: store.add(folder / path) for path in layout.paths})
    engine.apply(settings)
    yield from (settings, engine.checkpoint())
    ticks = count(1)
    for item in ticked(engine, hour_of_arrivals()):
        engine.apply(item)
        yield item
        if isinstance(item, Tick) and next(ticks) % CHECKPOINT_TICKS == 0:
            yield engine.checkpoint()


def wait(condition=lambda: True, seconds=0.0):
    """Run the app for `seconds`, and until `condition` holds. Gives the longest stall, in ms."""
    loop, timer, beats = QEventLoop(), QTimer(), [time.perf_counter()]

    def beat():
        beats.append(time.perf_counter())
        if beats[-1] - beats[0] > 120 or (beats[-1] - beats[0] >= seconds and condition()):
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(beat)
    timer.start(5)
    loop.exec()
    timer.stop()
    assert condition(), "gave up waiting"
    return 1000 * float(np.diff(beats).max())


def frame_rate(window, nodes, links, rate, seconds=3):
    """Only a frame that shows a new snapshot counts."""
    ours, theirs = multiprocessing.Pipe()
    spawn = multiprocessing.get_context("spawn")
    feeder = spawn.Process(target=feed, args=(theirs, nodes, links, rate), daemon=True)
    feeder.start()
    window.opener.open(Target(ours.recv()))
    wait(lambda: window.map.shading, 1)
    times = []
    window.map.canvas.layers.append(lambda *_: times.append(window.session.snapshot.time))
    began, used = time.perf_counter(), time.thread_time()
    stall = wait(seconds=seconds)
    elapsed, used = time.perf_counter() - began, time.thread_time() - used
    window.map.canvas.layers.pop()
    window.opener.close()
    ours.send("stop")
    feeder.join()
    frames = np.count_nonzero(np.diff(times))
    return f"{nodes:,}", f"{links:,}", frames / elapsed, 1000 * used / frames, stall


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def operations(window, log):
    session = window.session

    def measured(name, start, done):
        began = time.perf_counter()
        QTimer.singleShot(0, start)
        stall = wait(done, 0.01)
        seconds = time.perf_counter() - began
        return name, seconds, max(stall, wait(seconds=0.3))

    def seek(to):
        return measured("", lambda: window.timeline.seek(to), lambda: session.snapshot.time == to)

    yield measured("start the demo", window.files.open_demo, lambda: window.map.shading)
    yield measured("replan", window.replan, lambda: session.planning.proposal)
    yield measured("open the log", lambda: window.files.open_path(log), lambda: session.playback)
    times = np.random.default_rng(0).uniform(0, HOUR, 10).tolist()
    _, seconds, stalls = zip(*map(seek, times), strict=True)
    yield "seek in it (worst of 10)", max(seconds), max(stalls)


def memory_over_an_hour(window):
    window.timeline.seek(0.0)
    wait(lambda: window.session.snapshot.time < 1)
    window.timeline.shift_speed(9)
    window.timeline.toggle()
    for minute in (10, 20, 40, 60):
        wait(lambda: window.session.snapshot.time >= 60 * minute - 1)  # noqa: B023
        yield minute, resident_mib()


@contextmanager
def virtual_screen():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x720x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        os.environ.update(DISPLAY=f":{int(server.stdout.readline())}", QT_QPA_PLATFORM="xcb")
        try:
            yield
        finally:
            server.terminate()


def main():
    with TemporaryDirectory() as scratch, virtual_screen():
        folder, app = Path(scratch), application()
        window = Window(QSettings(str(folder / "settings.ini"), QSettings.Format.IniFormat))
        window.show()
        header = [
            "nodes",
            "links",
            "frames a second",
            "drawing, CPU ms a frame",
            "longest stall, ms",
        ]
        table(header, (frame_rate(window, *scene) for scene in SCENES))
        write_log(folder / "log", hour_of_records(folder))
        header = [f"the log: one hour of {BUOYS} buoys", "seconds", "longest stall, ms"]
        table(header, operations(window, folder / "log"))
        table(["minutes played", "resident MiB"], memory_over_an_hour(window))
        window.close()
        app.shutdown()


if __name__ == "__main__":
    main()
