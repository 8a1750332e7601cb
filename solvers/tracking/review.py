"""Hold each tag's track against the other places that its latest ranges allow.

A filter alone stays wrong once it is wrong. A review starts tracks, moves them after a jump or a
flip, and notices when the ranges cannot tell a place from its mirror image. It keeps two log
odds for each track: against the best rival elsewhere, and against one straight above or below.
"""

from typing import NamedTuple

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.network import SIDES
from fieldfix.solvers.localization.triangles import CLASH, broken_share
from fieldfix.solvers.tracking import audit, links, motion
from fieldfix.solvers.tracking.hypotheses import Fit, Sweeps, contenders
from fieldfix.solvers.tracking.state import CERTAIN, SURE, TrackerState
from fieldfix.solvers.tracking.tags import FINEST, FIRST_NOISE, GATE

_TOSS_UP = 2.5  # a lead this small in one sweep may be a steady bias, and does not add up
_DISTINCT = 4.0**2  # squared standard deviations between two places that are not the same
_THIN = 30.0  # anchors with a smaller sum of squares, in noise, may not tell their two sides apart
_UNSEEN = 2.5  # lasting errors tend to be alike across links, and then residuals understate them
_HIDDEN = 4.0  # variance, in noise, of the bias that a real link can have with no residual
_INTERVAL_S = 1.0
_CLASH_GAIN = 0.1  # slow, since a wrong unit lasts and outliers do not


def needed(state: TrackerState, rows: Indices | int) -> Indices:
    """How many anchors place each tag."""
    return 3 + (np.isnan(state.nodes.height[rows]) & (state.dim == 3 and state.side is None))


def review(state: TrackerState, heard: Flags, rank: Indices) -> bool:
    """Review those of the tags just `heard` that are due, by their fresh ranges."""
    nodes, table = state.nodes, state.links
    due = heard & ((nodes.review_at <= state.time) | ~nodes.tracked) & (rank == 0)
    if not due.any():
        return False
    tags, references, usable = links.orient(*links.ends(table.key), rank)
    usable &= due[tags] & ~links.is_rssi(table.key) & links.fresh(state)
    nodes.support[due] = np.bincount(tags[usable], minlength=len(due))[due]
    nodes.tracked &= ~(due & nodes.by_strength & (nodes.support >= 3))  # ranges take over
    nodes.by_strength &= nodes.tracked
    for tag in [tag for tag in state.reasons if due[tag] and not nodes.by_strength[tag]]:
        del state.reasons[tag]
    # A track that rests on other evidence is not overturned by too few ranges.
    ranged = nodes.tracked & ~nodes.by_strength & ~nodes.observed_lately(state.time)
    usable &= ranged[tags] | (nodes.support[tags] >= 3)
    levelled = np.isfinite(nodes.height[tags])
    for group, dim in (usable & ~levelled, state.dim), (usable & levelled, 2):
        for _ in range(2):  # a track that was started or moved is judged again in its new place
            chosen = group.nonzero()[0]
            if not len(chosen):
                break
            rows, entries, real = links.by_owner(tags[chosen], table.value[chosen])
            sweeps = _gather(state, rows, chosen[entries], references[chosen[entries]], real, dim)
            group = group & _judge(state, sweeps)[tags]
    return True


def _gather(
    state: TrackerState, rows: Indices, entries: Indices, references: Indices, real: Flags, dim: int
) -> Sweeps:
    """The tags' ranges as if all were measured at the time of the latest."""
    nodes = state.nodes
    ranges = (state.links.value[entries] - state.offset) / state.scale
    times = state.links.time[entries]
    time = times.max(axis=1)
    age = time[:, None] - times
    reach = ranges[np.arange(len(rows)), (real.sum(axis=1) - 1) // 2]
    anchors = motion.positions_at(state, references, times)
    nodes.reach[rows] = reach = np.maximum(reach, np.ptp(anchors, axis=1).max(axis=1) / 2) + 1e-12
    noise = np.where(nodes.noise[rows] > 0, nodes.noise[rows], FIRST_NOISE * reach)
    nodes.noise[rows] = noise = np.maximum(noise, FINEST * reach)

    tracked = nodes.tracked[rows, None]
    velocity = nodes.mean[rows, state.dim :]
    anchors += age[..., None] * (velocity * tracked)[:, None]
    drift = nodes.covariance[rows, state.dim, state.dim][:, None]
    drift = np.where(tracked, drift, np.vecdot(velocity, velocity)[:, None] / 2)
    variance = noise[:, None] ** 2 + nodes.slack(references)
    variance += age**2 * (drift + nodes.agility[rows, None] * age / 3)
    clash = broken_share(anchors, ranges, real)
    last = np.where(np.isnan(nodes.clash[rows]), clash, nodes.clash[rows])
    nodes.clash[rows] = last + _CLASH_GAIN * (clash - last)
    drop = np.zeros_like(ranges)
    if dim < state.dim:
        drop = (anchors[..., 2] - nodes.height[rows, None]) ** 2
    side = SIDES[state.side] if dim == 3 else 0
    return Sweeps(
        rows, time, age, entries, references, real, anchors[..., :dim], drop, ranges, variance, side
    )


class _Contest(NamedTuple):
    """Each track against `h` places: the minimum next to it, its mirror image, then others."""

    track: Floats  # (t, dim)
    places: Floats  # (t, h, dim)
    covariances: Floats
    costs: Floats  # (t, h)
    agreeing: Indices  # (t, h), ranges
    distinct: Flags  # (t, h), the place is not just the track's own
    leads: Floats  # (t, h), of the track over the place, in log likelihood


def _contest(state: TrackerState, sweeps: Sweeps) -> _Contest:
    nodes, rows, dim = state.nodes, sweeps.rows, sweeps.anchors.shape[2]
    track = motion.positions_at(state, rows, sweeps.time)[:, :dim]
    places, covariances = contenders(sweeps, track, nodes.reach[rows] / 4)
    costs, agreeing = sweeps.cost(np.hstack([places, track[:, None]]))
    own, costs, agreeing = costs[:, -1], costs[:, :-1], agreeing[:, :-1]

    # The track takes the credit for the minimum next to it, unless it is too far off.
    precision = motion.invert(covariances[:, 0] + nodes.covariance[rows, :dim, :dim])[0]
    apart = places - track[:, None]
    distinct = np.vecdot(apart @ precision, apart) > _DISTINCT
    trespassing = sweeps.plane.sided & (sweeps.plane.rise(track[:, None])[:, 0] < 0)
    own = np.where(distinct[:, 0] | trespassing, own, costs[:, 0])
    leads = np.where(distinct | trespassing[:, None], costs - own[:, None], 2 * CERTAIN)
    # Any `dim` ranges meet somewhere, so it takes one more to draw away a track that was sound.
    sound = nodes.tracked[rows] & nodes.pinned_lately(rows, state.time) & ~trespassing
    chance = (sound & (nodes.support[rows] > dim))[:, None] & (agreeing <= dim)
    leads[chance] = np.maximum(leads[chance], -_TOSS_UP)
    return _Contest(track, places, covariances, costs, agreeing, distinct, leads)


def _judge(state: TrackerState, sweeps: Sweeps) -> Flags:
    """Update the odds, and give the nodes whose tracks had to start afresh."""
    nodes, rows, dim = state.nodes, sweeps.rows, sweeps.anchors.shape[2]
    nodes.support[rows] = sweeps.real.sum(axis=1)
    nodes.thin[rows] = (sweeps.plane.thickness[:, 0] < _THIN) & ~sweeps.plane.sided
    contest, each = _contest(state, sweeps), np.arange(len(rows))
    leads, agreeing = contest.leads, contest.agreeing[:, 0]
    apart = contest.places - contest.track[:, None]
    upright = (np.hypot(apart[..., 0], apart[..., 1]) < np.abs(apart[..., -1]) / 2) & (dim == 3)
    lead = np.where(np.stack([~upright, upright], axis=1), leads[:, None], 2 * CERTAIN).min(axis=2)
    odds = nodes.odds[rows] + lead - lead.clip(-_TOSS_UP, _TOSS_UP)
    odds = np.minimum(odds, _ceiling(state, sweeps, contest))

    # A track that has merely fallen behind its own minimum need not wait for the odds.
    behind = (leads[:, 0] < -2 * _TOSS_UP) & (agreeing == nodes.support[rows])
    odds[(overturned := (odds[:, 0] < 0) | behind | ~nodes.tracked[rows])] = 0
    moved = overturned | (odds[:, 1] < 0)
    nodes.odds[rows] = np.maximum(odds, 0) * (nodes.clash[rows, None] <= CLASH)
    wait = np.where((odds[:, 0] == CERTAIN) & ~moved, _INTERVAL_S, _INTERVAL_S / 5)
    period = nodes.period[rows] * (nodes.sweeps[rows] > 0)
    nodes.review_at[rows] = state.time + np.maximum(wait, period / 2)
    pinned = (lead[:, 0] > _TOSS_UP) & ~moved & (agreeing >= 3)
    nodes.pinned[rows[pinned]] = sweeps.time[pinned]

    held = np.where(moved, contest.costs.argmin(axis=1), 0)
    fit = sweeps.fit(contest.places[each, held], contest.covariances[each, held])
    _learn_biases(state, sweeps, fit)
    # The ellipse also stretches towards a rival that has not been ruled out.
    rival = apart[each, np.where(upright, np.inf, leads).argmin(axis=1)]
    doubt = 2 * np.exp(-nodes.odds[rows, 0]) * (lead[:, 0] < _TOSS_UP)
    nodes.floor[rows, :dim, :dim] += doubt[:, None, None] * rival[:, None] * rival[..., None]
    if moved.any():
        _start(state, sweeps, fit, moved)
    return np.bincount(rows[moved], minlength=len(nodes.stamp)) > 0


def _ceiling(state: TrackerState, sweeps: Sweeps, contest: _Contest) -> Floats:
    """The most that each track's odds can be.

    One that comes close to a thin set of anchors, or is not distinct from its mirror image, may
    leave on either side. It loses its height. Sideways its course usually tells, so it keeps a
    position, but only just.
    """
    nodes, rows, normal = state.nodes, sweeps.rows, sweeps.plane.normal
    dim = normal.shape[1]
    variance = np.einsum("ti,tij,tj->t", normal, nodes.covariance[rows, :dim, :dim], normal)
    speed = np.abs(np.vecdot(nodes.mean[rows, state.dim : state.dim + dim], normal))
    margin = 2 * np.sqrt(np.abs(variance)) + speed * np.maximum(_INTERVAL_S, nodes.period[rows]) / 2
    rise = sweeps.plane.rise(contest.track[:, None])[:, 0]
    near = nodes.thin[rows] & ((np.abs(rise) < margin) | ~contest.distinct[:, 1])
    level = (np.abs(normal[:, -1]) > 0.9) & (sweeps.plane.thickness[:, 1] > _THIN) & (dim == 3)
    return np.where(near[:, None], np.where(level[:, None], [CERTAIN, 0], SURE), CERTAIN)


def _start(state: TrackerState, sweeps: Sweeps, fit: Fit, moved: Flags) -> None:
    nodes, rows, dim = state.nodes, sweeps.rows[moved], fit.place.shape[1]
    # The tag may have moved since its older ranges were measured.
    travel = 1.5 * motion.guess_speed(nodes, sweeps.rows)[:, None] * sweeps.age
    # The track would chase a misfit that could pass for such a move, so call it noise at first.
    misfit = np.minimum(np.abs(fit.miss * sweeps.real).max(axis=1) / 2, 3 * travel.max(axis=1))
    nodes.noise[rows] = np.maximum(nodes.noise[rows], misfit[moved] * (nodes.samples[rows] < 30))
    covariances = np.zeros((len(rows), state.dim, state.dim))
    covariances[:, :dim, :dim] = (fit.covariance + fit.error(travel**2))[moved]
    positions = np.column_stack([fit.place[moved], nodes.height[rows]])[:, : state.dim]
    motion.start(state, rows, sweeps.time[moved], positions, covariances)


def _learn_biases(state: TrackerState, sweeps: Sweeps, fit: Fit) -> None:
    """Pass the residuals to the audit, and put what will not average out in the ellipse."""
    nodes, rows, dim = state.nodes, sweeps.rows, fit.place.shape[1]
    if (told := (nodes.odds[rows, 0] >= SURE) & (nodes.support[rows] > dim)).any():
        measured, distance = state.links.value[sweeps.entries], sweeps.ranges - fit.miss
        parts = fit.place, sweeps.references, measured, distance, fit.sight, sweeps.real
        audit.remember(state, *(part[told] for part in parts))

    good = sweeps.real & (fit.miss**2 < GATE**2 * sweeps.variance)
    miss = fit.miss * (good & (nodes.suspicion[sweeps.references] == 0))
    lasting = np.vecdot(miss, state.links.residual[sweeps.entries])
    lasting /= np.maximum(good.sum(axis=1) - dim, 1)
    state.links.residual[sweeps.entries[sweeps.real]] = miss[sweeps.real]
    nodes.persistence[rows] += 0.15 * (lasting - nodes.persistence[rows])
    seen = _UNSEEN * np.maximum(nodes.persistence[rows], 0)
    # Radios whose residuals keep their sign have biases, most of which a position absorbs.
    hidden = _HIDDEN * min(max(state.steadiness - 0.1, 0) / 0.1, 1) * nodes.noise[rows] ** 2
    bias = (seen + hidden)[:, None] + nodes.slack(sweeps.references)
    nodes.floor[rows, :dim, :dim] = fit.error(bias)
