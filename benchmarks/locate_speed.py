"""Cold solves against SciPy and GTSAM on one thread: time, error and memory.

Errors are multiples of the statistical limit. A peer is left out where it would take minutes.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pickle
import subprocess
import sys

import numpy as np

from benchmarks.measure import table, timed
from benchmarks.networks import box, c_shape, clusters, corridor, informed_fit, measure, rmse
from benchmarks.range_peers import scaling_start, with_gtsam, with_scipy
from fieldfix import locate

PAPER = {"missing": 0.5, "outliers": 0.2}
RADIO = {"radio_range": 35, "outliers": 0.1}
CASES = [  # name, layout, how it is measured, draws
    ("8 nodes, all pairs", lambda rng: box(rng, 8), {}, 9),
    ("20 nodes, 10% outliers", lambda rng: box(rng, 20), {"outliers": 0.1}, 9),
    ("100 nodes, the paper's", box, PAPER, 9),
    ("100 nodes, 70% missing, 30% outliers", box, {"missing": 0.7, "outliers": 0.3}, 5),
    ("100 nodes in 3D", lambda rng: box(rng, dim=3), PAPER, 5),
    ("100 nodes, multi-hop", box, RADIO, 9),
    ("200 nodes, C-shaped", lambda rng: c_shape(rng, 200, 160), RADIO, 5),
    ("150 nodes, corridor", lambda rng: corridor(rng, 150, 400, 30), RADIO, 5),
    ("180 nodes, 9 clusters", lambda rng: clusters(rng, 180, 9, 40), RADIO, 5),
    ("1,000 nodes, 90% missing", lambda rng: box(rng, 1000), {"missing": 0.9, "outliers": 0.2}, 1),
    ("1,000 nodes, multi-hop", lambda rng: box(rng, 1000, 316), RADIO, 1),
    ("2,000 nodes, C-shaped", lambda rng: c_shape(rng, 2000, 500), RADIO, 1),
    ("10,000 nodes, multi-hop", lambda rng: box(rng, 10_000, 1000), RADIO, 1),
]
PEERS = {with_scipy: 1000, with_gtsam: 200}  # and the most nodes that each is given

ALONE = """
import pickle, sys
from benchmarks.measure import peak_mib
from fieldfix import locate
locate(*pickle.load(sys.stdin.buffer))
print(peak_mib())
"""


def peak_memory(*arguments):
    """MiB of a fresh process that makes this one solve."""
    command = [sys.executable, "-c", ALONE]
    return float(subprocess.check_output(command, input=pickle.dumps(arguments)))


def race(sample, multi_hop):
    """Milliseconds and relative error of each solver; NaN for one left out."""
    nodes, dim = sample.points.shape
    limit = rmse(informed_fit(sample), sample.points)
    fix, took = timed(locate, sample.pairs, sample.ranges, dim)
    figures = [1000 * took, rmse(fix.positions, sample.points) / limit]
    for peer, most in PEERS.items():
        if nodes > most:
            figures += [np.nan, np.nan]
            continue
        start, starting = timed(scaling_start, sample, multi_hop)
        points, took = timed(peer, sample, start)
        figures += [1000 * (starting + took), rmse(points, sample.points) / limit]
    return figures


def rows():
    rng = np.random.default_rng(0)
    race(measure(rng, box(rng), **RADIO), multi_hop=True)  # loads every library
    for name, layout, conditions, draws in CASES:
        samples = [measure(rng, layout(rng), **conditions) for _ in range(draws)]
        figures = np.median([race(it, "radio_range" in conditions) for it in samples], axis=0)
        gain = np.fmin(figures[2], figures[4]) / figures[0]
        memory = peak_memory(samples[0].pairs, samples[0].ranges, samples[0].points.shape[1])
        yield [name, *("" if np.isnan(it) else it for it in (*figures, gain, memory))]


if __name__ == "__main__":
    solvers = [
        f"{name}, {unit}" for name in ("fieldfix", "SciPy", "GTSAM") for unit in ("ms", "error")
    ]
    table(["Network", *solvers, "Speed-up", "Peak MiB"], rows())
