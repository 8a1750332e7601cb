"""How often a cold solve gives no position, or a confidently wrong one, on awkward sites."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from benchmarks.measure import table, timed
from benchmarks.networks import box, corridor, junction, measure, misplaced, rooms, streets, tunnel
from fieldfix import locate

DRAWS = 40
COARSE, FINE = {"radio_range": 35}, {"radio_range": 20, "noise": 0.1}
SITES = [  # name, layout, how it is measured, anchors
    ("Corridor, 400 x 30", lambda rng: corridor(rng, 150, 400, 30), COARSE, 0),
    ("Corridor, 400 x 15", lambda rng: corridor(rng, 100, 400, 15), COARSE, 0),
    ("Corridor, 400 x 15", lambda rng: corridor(rng, 100, 400, 15), COARSE, 6),
    ("Junction, 15 wide", lambda rng: junction(rng, 150, 300, 15), COARSE, 8),
    ("Two rooms and a passage", lambda rng: rooms(rng, 115, 65, 10), COARSE, 0),
    ("Corridor, 100 x 4", lambda rng: corridor(rng, 40, 100, 4), FINE, 5),
    ("Tunnel, 120 x 5 x 4", lambda rng: tunnel(rng, 60, [120, 5, 4]), FINE, 6),
    ("Hall, 100 x 10 x 3", lambda rng: tunnel(rng, 60, [100, 10, 3]), FINE, 6),
    ("Streets, 29 wide", lambda rng: streets(rng, 250, 73, 29), {"radio_range": 30}, 0),
    ("Square, 10 neighbours", box, {"radio_range": 20}, 8),
]


def solve(sample, anchors):
    """The flags of `misplaced`, and the seconds taken."""
    nodes, dim = sample.points.shape
    known = dict(enumerate(sample.points[:anchors]))
    fix, took = timed(lambda: locate(sample.pairs, sample.ranges, dim, known, nodes=nodes))
    return misplaced(fix, sample.points, anchors), took


def rows():
    rng = np.random.default_rng(2027)
    for name, layout, conditions, anchors in SITES:
        samples = [measure(rng, layout(rng), outliers=0.1, **conditions) for _ in range(DRAWS)]
        flags, times = zip(*(solve(sample, anchors) for sample in samples), strict=True)
        wrong, nodes = np.concatenate(flags), len(samples[0].points)
        placed = len(wrong) / (DRAWS * (nodes - anchors))
        yield [name, nodes, anchors, 100 * placed, 100 * wrong.mean(), 1000 * np.median(times)]


if __name__ == "__main__":
    table(["Site", "Nodes", "Anchors", "Placed, %", "Of those wrong, %", "ms"], rows())
