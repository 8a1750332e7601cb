"""Finds the nodes that move, in a recording that is to be solved as a still network."""

from dataclasses import replace

import numpy as np

from fieldfix.runtime.batch.network import Network
from fieldfix.solvers.arrays import Flags

# A link wanders if even the closest half of its ranges spans this many of their usual steps.
# Neither noise nor outliers do that.
STEPS = 10
LEAST_METRES = 1.0
MOVING = "its ranges wander, so it or its neighbours move"


def without_moving(network: Network) -> Network:
    """Their readings would give a place where they never stood, and spoil the other nodes'."""
    if network.rssi:  # too noisy to tell
        return network
    moving = _mostly_wandering(network)
    moving[list(network.anchors)] = False
    if not moving.any():
        return network
    kept = ~moving[network.pairs].any(axis=1)
    if np.isin(network.pairs[kept], list(network.anchors)).all():
        raise ValueError(
            "the nodes move, and locate is for a still network; use `fieldfix replay`, or choose"
            " a still period with --start and --end"
        )
    return replace(
        network,
        times=network.times[kept],
        pairs=network.pairs[kept],
        measured=network.measured[kept],
        moving=tuple(np.flatnonzero(moving).tolist()),
    )


def _mostly_wandering(network: Network) -> Flags:
    """For each node, whether most of its repeated readings are on links that wander."""
    ends = np.sort(network.pairs)
    order = np.lexsort([network.times, *ends.T])
    starts = np.flatnonzero(np.diff(ends[order], axis=0, prepend=-1).any(axis=1))
    counts = np.diff(starts, append=len(order))
    votes = np.zeros(len(network.names), int)
    for start, count in zip(starts[counts > STEPS], counts[counts > STEPS], strict=True):
        ranges = network.measured[order[start : start + count]]
        ranked, half = np.sort(ranges), count // 2
        closest_half = (ranked[half:] - ranked[:-half]).min()
        step = np.sort(np.abs(np.diff(ranges)))[half]
        wanders = closest_half > max(STEPS * step, LEAST_METRES)
        votes[ends[order[start]]] += count if wanders else -count
    return votes > 0
