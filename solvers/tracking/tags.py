"""Correct tracks by ranges to known positions, with a heavy-tailed iterated Kalman update.

A range is judged against what the track and all the *other* ranges predict for it, so a wild one
cannot vouch for itself. Its noise is then widened to suit, as under Student's t distribution.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking import motion
from fieldfix.solvers.tracking.links import Readings, by_owner, orient
from fieldfix.solvers.tracking.state import SURE, TrackerState

TAIL = 5.0  # degrees of freedom of a good range's error
WILD = 2e-3  # density of outliers, against that of a range that fits exactly
GATE = 4.0  # standard deviations beyond which a range is flagged
FIRST_NOISE = 0.01  # of a typical range, until the noise has been measured
FINEST = 1e-4  # no range is believed to be better than this share of its length
_BLOCKED = 4 * WILD  # a blocked path reads long, so that side has more outliers
_STRIDE = 0.15  # of a typical range: the most that a new track may swerve in one period
_NOISE_MEMORY = 300  # ranges
_PASSES = 3
_SETTLED = 6.0  # squared move of the track, in noise, below which one pass is enough


def density(squared: Floats) -> Floats:
    """Of a good range's error, from its square in standard deviations; 1 at zero."""
    ratio = 1 + squared / TAIL
    return 1 / (ratio * ratio * ratio)


def correct(
    state: TrackerState, readings: Readings, rank: Indices, members: Flags
) -> tuple[Flags, Flags]:
    """Update the tags' tracks. Gives the tags that were heard, and the readings that were used."""
    tags, references, used = orient(readings.a, readings.b, rank)
    used &= ~(readings.rssi | members[tags])
    concerned = np.zeros(len(rank), bool)
    concerned[tags[used]] = True
    used &= state.nodes.tracked[tags]
    if used.any():
        ranges = (readings.value[used] - state.offset) / state.scale
        _update(state, tags[used], references[used], ranges, readings.time[used])
    return concerned, used


def _update(
    state: TrackerState, tags: Indices, references: Indices, ranges: Floats, times: Floats
) -> None:
    nodes = state.nodes
    rows, entries, real = by_owner(tags, -times)
    references, ranges, times = references[entries], ranges[entries], times[entries]
    if not nodes.noise[rows].all():  # a track that began without ranges
        guess = FIRST_NOISE * (ranges[:, 0] + nodes.reach[rows])
        nodes.noise[rows] = np.where(nodes.noise[rows] > 0, nodes.noise[rows], guess)
    count = real.sum(axis=1)
    if state.speed is None and (young := rows[(count <= state.dim) & (nodes.lives[rows] < 1)]).size:
        # Wild enough motion explains any ranges that come singly, and would hide their noise.
        most = (_STRIDE * nodes.reach[young]) ** 2 / nodes.period[young] ** 3
        nodes.agility[young] = np.minimum(nodes.agility[young], most)
    belief = motion.predict(state, rows, times[:, 0])
    age = (belief.time[:, None] - times)[:, None]
    own = nodes.noise[rows, None, None] ** 2
    wander = (nodes.agility[rows, None] * motion.LEVELS)[..., None] * (age * age * age / 3)
    noise = own + nodes.slack(references)[:, None] + wander
    beacons = motion.positions_at(state, references, times)
    evidence, squared, total = _fuse(
        belief, beacons[:, None], ranges[:, None], age[..., None], real[:, None], noise, own
    )
    motion.commit(state, belief, evidence)

    modes = belief.weights[:, None]
    squared, total = (modes @ squared)[:, 0], 1 / (modes @ (1 / total))[:, 0]
    _learn_noise(state, rows, squared, total, real)
    wild = squared > GATE**2
    nodes.heard[rows] = np.maximum(nodes.heard[rows], np.where(wild, -np.inf, times).max(axis=1))
    # A track that most ranges contradict may have jumped: say so in its ellipse until a review.
    rejected = (wild & real).sum(axis=1)
    if (troubled := 3 * rejected > count).any():
        soon = belief.time + nodes.period[rows]
        nodes.review_at[rows] = np.minimum(nodes.review_at[rows], np.where(troubled, soon, np.inf))
        adrift = (rejected >= 3) & (2 * rejected > count)
        least = np.where(wild, squared * total, np.inf)[adrift].min(axis=1)
        nodes.floor[rows[adrift]] = least[:, None, None] * np.eye(state.dim)


def _fuse(
    belief: motion.Belief,
    beacons: Floats,
    measured: Floats,
    age: Floats,
    counted: Flags,
    noise: Floats,
    own: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Correct the belief in place. The axes are tag, mode, range and coordinate.

    `noise` is each range's variance, of which `own` is the radio's. Gives each mode's log
    evidence, and each range's squared surprise with the variance that it was measured against.
    """
    dim = beacons.shape[3]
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
        # Take each range's own pull, from the last pass, back out of its prediction.
        kept = np.maximum(1 - weight * spread, 1e-6)
        miss = measured - distance
        spread /= kept
        total = spread + variance
        squared = (miss / kept) ** 2 / total
        good = density(squared)
        likelihood = good + np.where(miss > 0, _BLOCKED, WILD) * np.sqrt(np.sqrt(total / noise))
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
    return evidence / 2, squared, total


def _learn_noise(
    state: TrackerState, rows: Indices, squared: Floats, total: Floats, real: Flags
) -> None:
    """Nudge each noise level by a bounded score, as far as noise explains each range's spread."""
    nodes = state.nodes
    noise, samples = nodes.noise[rows], np.minimum(nodes.samples[rows], _NOISE_MEMORY)
    # The score averages zero for Gaussian noise. Outliers count a little, in case all are.
    score = np.where(squared < 25, 4 * squared / (squared + 2) - 0.97, 0.4)
    if (loose := ~nodes.pinned_lately(rows, state.time) | (nodes.odds[rows, 0] < SURE)).any():
        # With no range to spare, ranges that all nearly agree are noisy rather than wrong.
        near = squared * total < (0.4 * nodes.reach[rows, None]) ** 2
        score[loose[:, None] & near & (squared >= 25)] = 4.0
        samples[loose] = samples[loose].clip(max=_NOISE_MEMORY / 10)
    share = real * noise[:, None] ** 2 / total
    nodes.samples[rows] = samples = samples + np.vecdot(share, share)
    noise *= np.exp(1.5 * np.vecdot(share, score) / (samples + 4))
    nodes.noise[rows] = np.maximum(noise, FINEST * nodes.reach[rows])
