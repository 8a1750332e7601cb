"""Simulated or measured moving nodes, and a stream of their readings as the gateway batches it."""

from dataclasses import dataclass

import numpy as np

EPOCH_S = 0.08
ROOM = np.array([[0.0, 0.0], [20.0, 0.0], [20.0, 15.0], [0.0, 15.0]])
SHORE = np.array([[0.0, 0.0], [300.0, -40.0], [600.0, 0.0], [620.0, 400.0], [-20.0, 400.0]])


@dataclass
class Scene:
    """`truth(t)` gives every node's position at a time; the anchors come first."""

    truth: object
    times: np.ndarray
    pairs: np.ndarray
    ranges: np.ndarray
    wild: np.ndarray

    def only(self, kept):
        return Scene(
            self.truth, *(v[kept] for v in (self.times, self.pairs, self.ranges, self.wild))
        )


def epochs(times):
    """The time and the slice of readings of each update, with a tick in every idle second."""
    first, now = 0, times[0]
    while first < len(times):
        now = now + 1 if now + 1 < times[first] else times[first] + EPOCH_S
        last = times.searchsorted(now, "right")
        yield now, slice(first, last)
        first = last


def play(tracker, scene, rssi=False):
    """The times of the updates, and their tracks."""
    steps = list(epochs(scene.times))
    kinds = np.full(len(scene.times), rssi)
    tracks = [
        tracker.update(now, scene.pairs[s], scene.ranges[s], times=scene.times[s], rssi=kinds[s])
        for now, s in steps
    ]
    return np.array([now for now, _ in steps]), tracks


def wander(rng, anchors, homes, radius, speed):
    """Nodes that loop about their homes on smooth paths, at about this speed."""
    shape = (2, *np.shape(homes))
    rates, phases = rng.uniform(0.6, 1.4, shape) * speed / radius, rng.uniform(0, 7, shape)
    extent = 0.7 * radius * np.array([1.0, 1.0, 0.1])[: shape[2]]
    return lambda t: np.vstack([anchors, homes + extent * np.sin(rates * t + phases).sum(axis=0)])


def measure(rng, truth, pairs, seconds, period, noise, outliers=0.0, reach=np.inf, spread=1.0):
    """Range each pair once a period, in slots that take up `spread` of it."""
    slots = rng.random(len(pairs)) * period * spread
    rows = []
    for start in np.arange(0, seconds, period):
        # Within one period, a parabola through three points follows the path closely.
        p, q, r = (truth(start + period * part)[pairs] for part in (0, 0.5, 1))
        u = (slots / period)[:, None, None]
        ends = p + u * (4 * q - 3 * p - r) + u * u * (2 * p - 4 * q + 2 * r)
        distances = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        rows.append(np.column_stack([start + slots, pairs, distances])[distances < reach])
    rows = np.vstack(rows)
    rows = rows[rows[:, 0].argsort(kind="stable")]
    wild = rng.random(len(rows)) < outliers
    ranges = np.abs(rows[:, 3] + rng.normal(0, noise, len(rows)))
    ranges[wild] = rng.uniform(0, 2 * rows[:, 3].mean(), wild.sum())
    return Scene(truth, rows[:, 0], rows[:, 1:3].astype(int), ranges, wild)


def to_anchors(anchors, tags):
    return np.array([(anchors + tag, anchor) for tag in range(tags) for anchor in range(anchors)])


def room(rng, tags=1, speed=1.0, seconds=20, period=0.1, noise=0.1, outliers=0.05, anchors=ROOM):
    """Tags that walk about the middle of a room, about 1 m above its floor."""
    homes = np.column_stack([rng.uniform([7, 6], [13, 9], (tags, 2)), np.ones(tags)])
    truth = wander(rng, anchors, homes[:, : anchors.shape[1]], 4.0, speed)
    return measure(rng, truth, to_anchors(len(anchors), tags), seconds, period, noise, outliers)


def bay(rng, buoys=25, seconds=60, period=1.5, noise=0.5, outliers=0.08, anchors=SHORE, reach=320):
    """Buoys that drift at about 1 m/s, and range to the anchors and each other within reach."""
    truth = wander(rng, anchors, rng.uniform([50, 50], [550, 350], (buoys, 2)), 40.0, 1.0)
    pairs = np.column_stack(np.triu_indices(len(anchors) + buoys, 1))
    pairs = pairs[pairs[:, 1] >= len(anchors)]
    return measure(rng, truth, pairs, seconds, period, noise, outliers, reach)


def measured(folder):
    """A log as a scene, and its anchors."""
    ranges, stated, truth = (
        np.genfromtxt(folder / f"{name}.csv", delimiter=",", names=True, dtype=None)
        for name in ("ranges", "anchors", "truth")
    )
    axes, names = stated.dtype.names[1:], stated["node"].tolist()
    anchors = np.column_stack([stated[axis] for axis in axes])
    pairs = np.array([(len(names), names.index(name)) for name in ranges["b"]])
    path = [np.ascontiguousarray(truth[column]) for column in ("time", *axes)]

    def where(t):
        return np.vstack([anchors, [np.interp(t, path[0], axis) for axis in path[1:]]])

    return Scene(where, ranges["time"], pairs, ranges["range"], None), anchors


def score(scene, times, tracks, anchors, after=0.0):
    """Horizontal RMSE, the share of positions inside their 95% ellipse, and the share given."""
    kept = [(t, track) for t, track in zip(times, tracks, strict=True) if t >= after]
    misses = np.array([(track.positions - scene.truth(t))[anchors:, :2] for t, track in kept])
    covariances = np.array([track.covariance[anchors:, :2, :2] for _, track in kept])
    given = np.isfinite(misses[..., 0])
    misses, covariances = misses[given], covariances[given]
    if not given.any():
        return np.nan, np.nan, 0.0
    squared = np.vecdot(misses, np.linalg.solve(covariances, misses[..., None])[..., 0])
    rmse = np.sqrt(np.vecdot(misses, misses).mean())
    return float(rmse), float((squared <= 5.991).mean()), float(given.mean())
