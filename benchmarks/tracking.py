"""The tracker's accuracy and speed. Run as `python -m benchmarks.tracking [FOLDER...]`.

Each folder holds a measured log: ranges.csv (time,a,b,range) of one tag, anchors.csv
(node,x,y[,z]) and truth.csv (time,node,x,y).
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import networks
from benchmarks.measure import table, timed
from benchmarks.range_peers import with_gtsam, with_scipy
from benchmarks.scenes import ROOM, SHORE, bay, measured, play, room, score
from fieldfix import Tracker

SETTLING_S = 5.0
CEILING = np.column_stack([ROOM, np.full(4, 3.0)])
SCENES = [
    ("still tags", ROOM, room, {"tags": 10, "speed": 0}),
    ("tags at 1 m/s", ROOM, room, {"tags": 10}),
    ("tags at 4 m/s", ROOM, room, {"tags": 10, "speed": 4}),
    ("tags at 1 m/s, 25% outliers", ROOM, room, {"tags": 10, "outliers": 0.25}),
    ("tags at 1 m/s, three anchors", ROOM[:3], room, {"tags": 10}),
    ("tags at 1 m/s, flat ceiling", CEILING, room, {"tags": 10}),
    ("200 tags at 1 m/s", ROOM, room, {"tags": 200, "seconds": 10}),
    ("25 buoys, radio range 320 m", SHORE, bay, {}),
    ("25 buoys, radio range 220 m", SHORE, bay, {"reach": 220}),
]


def scored(name, scene, anchors):
    began = time.process_time()
    times, tracks = play(Tracker(anchors.shape[1], dict(enumerate(anchors))), scene)
    load = (time.process_time() - began) / np.ptp(times)
    rmse, covered, given = score(scene, times, tracks, len(anchors), times[0] + SETTLING_S)
    return name, rmse, f"{covered:.0%}", f"{given:.0%}", f"{load:.2%}"


def warm_updates(rng, nodes, epochs, **links):
    """Medians over whole epochs of a network with no anchors, whose nodes move 1 m in each."""
    points = networks.box(rng, nodes, side=100.0 if "missing" in links else 10 * nodes**0.5)
    tracker, theirs, rows = Tracker(), points, []
    heading = rng.uniform(0, 2 * np.pi, nodes)
    for epoch in range(epochs):
        heading += rng.normal(0, 0.2, nodes)
        points = points + np.column_stack([np.cos(heading), np.sin(heading)])
        sample = networks.measure(rng, points, outliers=0.1, **links)
        track, ours = timed(tracker.update, epoch, sample.pairs, sample.ranges)
        gtsam = timed(with_gtsam, sample, theirs, warm=True)[1]
        theirs, scipy = timed(with_scipy, sample, theirs, warm=True)
        errors = (networks.rmse(p, points) for p in (track.positions, theirs))
        rows.append((1e3 * ours, 1e3 * scipy, 1e3 * gtsam, min(scipy, gtsam) / ours, *errors))
    return nodes, len(sample.ranges), *np.median(rows[1:], axis=0).tolist()


def main():
    rng = np.random.default_rng(0)
    columns = ["RMSE, m", "In the 95% ellipse", "Positions given", "Share of a core"]
    scenes = ((name, draw(rng, anchors=at, **how), at) for name, at, draw, how in SCENES)
    table(["Scene", *columns], (scored(*scene) for scene in scenes))
    if folders := list(map(Path, sys.argv[1:])):
        table(["Log", *columns], (scored(folder.name, *measured(folder)) for folder in folders))
    cases = [
        (30, 30, {"missing": 0.3}),
        (100, 30, {"missing": 0.3}),
        (1000, 6, {"radio_range": 35}),
    ]
    table(
        ["Nodes", "Links", "fieldfix, ms", "SciPy, ms", "GTSAM, ms", "Speed-up", "RMSE", "SciPy's"],
        (warm_updates(rng, nodes, epochs, **links) for nodes, epochs, links in cases),
    )


if __name__ == "__main__":
    main()
