"""Networks of nodes that range to each other."""

import numpy as np

from fieldfix.solvers.arrays import Flags, Indices
from fieldfix.solvers.tracking.links import Readings
from fieldfix.solvers.tracking.state import TrackerState


def enlist(state: TrackerState, readings: Readings, rank: Indices) -> Flags:
    return np.zeros(len(rank), bool)


def solve(state: TrackerState, rank: Indices, members: Flags) -> int:
    return 0
