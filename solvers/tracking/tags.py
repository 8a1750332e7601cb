"""Correct tracks by ranges to known positions, with a heavy-tailed iterated Kalman update.

A range is judged against what the track and all the *other* ranges predict for it, so a wild one
cannot vouch for itself. Its noise is then widened to suit, as under Student's t distribution.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking import motion
from fieldfix.solvers.tracking.links import Readings, by_owner, orient
from fieldfix.solvers.tracking.state import TrackerState

TAIL = 5.0  # degrees of freedom of a good range's error
WILD = 2e-3  # density of outliers, against that of a range that fits exactly
GATE = 4.0  # standard deviations beyond which a range is flagged
FIRST_NOISE = 0.01  # of a typical range, until the noise has been measured
FINEST = 1e-4  # no range is believed to be better than this share of its length
_NOISE_MEMORY = 300  # ranges
_PASSES = 3
_SETTLED = 6.0  # squared move of the track, in noise, below which one pass is enough


def density(squared: Floats) -> Floats:
    """Of a good range's error, from its square in standard deviations; 1 at zero."""
    ratio = 1 + squared / TAIL
    return 1 / (ratio * ratio * ratio)


def correct(state: TrackerState, readings: Readings, rank: Indices, members: Flags) -> Flags:
    """Update the tracks of the tags that these readings concern, and say which tags those are."""
    tags, references, used = orient(readings.a, readings.b, rank)
    used &= ~(readings.rssi | members[tags])
    concerned = np.zeros(len(rank), bool)
    concerned[tags[used]] = True
    used &= state.nodes.tracked[tags]
    if used.any():
        ranges = (readings.value[used] - state.offset) / state.scale
        _update(state, tags[used], references[used], ranges, readings.time[used])
    return concerned


def _update(
    state: TrackerState, tags: Indices, references: Indices, ranges: Floats, times: Floats
) -> None:
    nodes, dim = state.nodes, state.dim
    rows, entries, real = by_owner(tags)
    times, references = times[entries], references[entries]
    belief = motion.predict(state, rows, times.max(axis=1))
    # From here on the axes are tag, mode, range and coordinate.
    beacons = motion.positions_at(state, references, times)[:, None]
    measured, counted = ranges[entries][:, None], real[:, None]
    age = (belief.time[:, None] - times)[:, None]
    if not nodes.noise[rows].all():  # a track that began without ranges
        guess = FIRST_NOISE * (ranges[entries].mean(axis=1) + nodes.reach[rows])
        nodes.noise[rows] = np.where(nodes.noise[rows] > 0, nodes.noise[rows], guess)
    own = nodes.noise[rows, None, None] ** 2
    noise = own + nodes.slack(references)[:, None]
    noise = noise + (nodes.agility[rows, None] * motion.LEVELS)[..., None] * (age * age * age / 3)
    age = age[..., None]

    prior, means, covariances = belief.covariances, belief.means, belief.covariances
    identity, weight = motion.identity(2 * dim), np.zeros(1)
    for _ in range(_PASSES):
        sight = means[:, :, None, :dim] - age * means[:, :, None, dim:] - beacons
        distance = np.sqrt(np.vecdot(sight, sight) + 1e-6 * own)
        sight /= distance[..., None]
        slope = np.concatenate([sight, -age * sight], axis=3)
        spread = np.vecdot(slope @ covariances, slope)
        # Across the line of sight a range bends away from its tangent.
        across = covariances[..., :dim, :dim].trace(axis1=2, axis2=3)[..., None] - spread
        variance = noise + np.minimum((across / distance) ** 2 / 2, np.abs(across))
        kept = np.maximum(1 - weight * spread, 1e-6)
        miss = measured - distance
        spread /= kept
        total = spread + variance
        squared = (miss / kept) ** 2 / total
        good = density(squared)
        likelihood = good + WILD * np.sqrt(total / noise) ** 0.5
        trust = good / likelihood
        widened = variance * (TAIL + squared) / (TAIL + 1) + (1 / trust - 1) * total
        weight = counted / widened

        miss += (slope @ (means - belief.means)[..., None])[..., 0]
        weighted = slope.mT * weight[:, :, None]
        system = identity + prior @ (weighted @ slope)
        covariances = np.linalg.solve(system, prior)
        pull = (weighted @ miss[..., None])[..., 0]
        step = (covariances @ pull[..., None])[..., 0]
        means, before = belief.means + step, means
        # Another pass matters only if the ranges have moved the track a good deal.
        moved = (means - before)[..., :dim]
        if (np.vecdot(moved, moved) < _SETTLED * own[:, 0]).all():
            break

    # The Gaussian evidence under the widened noise, with each range's true density swapped in.
    gaussian = spread + widened
    each = np.log(likelihood**2 * gaussian * weight / total + ~counted) - weight * miss**2
    each += squared * total / gaussian
    evidence = (each * counted).sum(axis=2) + np.vecdot(pull, step) - np.linalg.slogdet(system)[1]
    belief.means, belief.covariances = means, covariances
    motion.commit(state, belief, evidence / 2)

    modes = belief.weights[:, None]
    squared = (modes @ squared)[:, 0]
    _learn_noise(state, rows, squared, (modes @ (own / total))[:, 0] * real)
    wild = squared > GATE**2
    heard = np.where(wild, -np.inf, times).max(axis=1)
    nodes.heard[rows] = np.maximum(nodes.heard[rows], heard)
    # A track that most ranges contradict may have jumped: say so in its ellipse until a review.
    rejected, count = (wild & real).sum(axis=1), real.sum(axis=1)
    if (troubled := 3 * rejected > count).any():
        soon = belief.time + nodes.period[rows]
        nodes.review_at[rows] = np.minimum(nodes.review_at[rows], np.where(troubled, soon, np.inf))
        adrift = (rejected >= 3) & (2 * rejected > count)
        least = np.where(wild & real, miss[:, 0] ** 2, np.inf)[adrift].min(axis=1)
        nodes.floor[rows[adrift]] = least[:, None, None] * np.eye(dim)


def _learn_noise(state: TrackerState, rows: Indices, squared: Floats, share: Floats) -> None:
    """Nudge each noise level by a bounded score, as far as noise explains each range's spread."""
    nodes = state.nodes
    score = np.where(squared < 25, 4 * squared / (squared + 2) - 0.97, 0.4)
    samples = np.minimum(nodes.samples[rows], _NOISE_MEMORY) + np.vecdot(share, share)
    nodes.samples[rows] = samples
    noise = nodes.noise[rows] * np.exp(1.5 * np.vecdot(share, score) / (samples + 4))
    nodes.noise[rows] = np.maximum(noise, FINEST * nodes.reach[rows])
