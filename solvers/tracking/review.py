"""Hold each tag's track against the other places that its latest ranges allow.

A filter alone stays wrong once it is wrong. A review starts tracks, moves them after a jump or a
flip, and notices when the ranges cannot tell a place from its mirror image.
"""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.tracking import audit, links, motion
from fieldfix.solvers.tracking.hypotheses import Sweeps
from fieldfix.solvers.tracking.state import TrackerState
from fieldfix.solvers.tracking.tags import FINEST, GATE

SURE = 2.0  # log odds from which a position is given
CERTAIN = 8.0  # and their ceiling, so that a track can still be overturned
_TOSS_UP = 2.5  # a lead this small in one sweep may be a steady bias, and does not add up
_DISTINCT = 4.0**2  # squared standard deviations between two places that are not the same
_FIRST_NOISE = 0.01  # of a typical range, until the noise has been measured
_INTERVAL_S = 1.0


def needed(state: TrackerState, rows: Indices | int) -> Indices:
    """How many anchors place each tag."""
    return 3 + (np.isnan(state.nodes.height[rows]) & (state.dim == 3 and state.side is None))


def review(state: TrackerState, heard: Flags, rank: Indices) -> None:
    """Review those of the tags just `heard` that are due, by their fresh ranges."""
    nodes, table, time = state.nodes, state.links, state.time
    due = heard & ((nodes.review_at <= time) | ~nodes.tracked) & (rank == 0)
    if not due.any():
        return
    tags, references, usable = links.orient(*links.ends(table.key), rank)
    usable &= due[tags] & ~links.is_rssi(table.key) & links.fresh(state)
    nodes.support[due] = np.bincount(tags[usable], minlength=len(due))[due]
    usable &= nodes.tracked[tags] | (nodes.support[tags] >= 3)
    level = np.isfinite(nodes.height[tags]) & (state.dim == 3)
    for group, dim in (usable & ~level, state.dim), (usable & level, 2):
        if group.any():
            chosen = group.nonzero()[0]
            chosen = chosen[table.value[chosen].argsort(kind="stable")]
            rows, entries, real = links.by_owner(tags[chosen])
            entries = chosen[entries]
            sweeps, when = _gather(state, rows, entries, references[entries], real, dim)
            _judge(state, rows, sweeps, when, entries, references[entries])
            wait = np.where(nodes.odds[rows] < CERTAIN, 0.2, 1.0) * _INTERVAL_S
            nodes.review_at[rows] = time + np.maximum(wait, nodes.period[rows] / 2)


def _gather(
    state: TrackerState, rows: Indices, entries: Indices, references: Indices, real: Flags, dim: int
) -> tuple[Sweeps, Floats]:
    """The tags' ranges as if all were measured at the time of the latest."""
    nodes = state.nodes
    ranges = (state.links.value[entries] - state.offset) / state.scale
    times = state.links.time[entries]
    when = times.max(axis=1)
    age = when[:, None] - times
    reach = ranges[np.arange(len(rows)), real.sum(axis=1) // 2]
    anchors = motion.positions_at(state, references, times)
    nodes.reach[rows] = reach = np.maximum(reach, np.ptp(anchors, axis=1).max(axis=1) / 2) + 1e-9
    noise = np.where(nodes.noise[rows] > 0, nodes.noise[rows], _FIRST_NOISE * reach)
    nodes.noise[rows] = noise = np.maximum(noise, FINEST * reach)

    tracked = nodes.tracked[rows, None]
    velocity = nodes.mean[rows, state.dim :]
    anchors += age[..., None] * (velocity * tracked)[:, None]
    drift = nodes.covariance[rows, state.dim, state.dim][:, None]
    drift = np.where(tracked, drift, np.vecdot(velocity, velocity)[:, None] / 2)
    variance = noise[:, None] ** 2 + nodes.slack(references)
    variance += age**2 * (drift + nodes.agility[rows, None] * age / 3)
    drop = np.zeros_like(ranges)
    if dim < state.dim:
        drop = (anchors[..., 2] - nodes.height[rows, None]) ** 2
    return Sweeps(anchors[..., :dim], drop, ranges, variance, real), when


def _judge(
    state: TrackerState,
    rows: Indices,
    sweeps: Sweeps,
    when: Floats,
    entries: Indices,
    references: Indices,
) -> None:
    nodes, dim, each = state.nodes, sweeps.anchors.shape[2], np.arange(len(rows))
    centre, normal, thickness = sweeps.plane()
    flat = thickness[:, 0] < 2.0
    # The normal points to the stated side, where there is one and the plane is fit to have it.
    sided = (np.abs(normal[:, -1]) > 0.7) & (dim == 3 and state.side is not None)
    normal *= np.where((normal[:, -1:] > 0) == (state.side == "above"), 1, -1)

    def rise(places: Floats) -> Floats:
        height: Floats = np.vecdot(places - centre[:, None], normal[:, None])
        return height

    def cost(places: Floats) -> Floats:
        return sweeps.cost(places) + 2 * CERTAIN * (sided[:, None] & (rise(places) < 0))

    # The contenders: the track, the best intersection, its mirror image and the best far from it.
    crossings = sweeps.intersections()
    costs = cost(crossings)
    best = crossings[each, costs.argmin(axis=1), None]
    mirror = best - 2 * rise(best)[..., None] * normal[:, None]
    far = np.vecdot(crossings - best, crossings - best) > (nodes.reach[rows, None] / 4) ** 2
    other = crossings[each, np.where(far, costs, np.inf).argmin(axis=1), None]
    tracked = nodes.tracked[rows]
    track = np.where(tracked[:, None], motion.positions_at(state, rows, when)[:, :dim], best[:, 0])
    places, information = sweeps.polish(np.hstack([track[:, None], best, mirror, other]), 4)
    costs = cost(places)
    covariances = motion.invert(information)[0]

    # The track takes the credit for the minimum next to it, unless it is too far off.
    held = np.where(tracked, 0, costs.argmin(axis=1))
    place, covariance = places[each, held], covariances[each, held]
    track = np.where(tracked[:, None], track, place)
    spread = covariance + nodes.covariance[rows, :dim, :dim] * tracked[:, None, None]
    apart = places - track[:, None]
    distinct = np.vecdot(apart @ motion.invert(spread)[0], apart) > _DISTINCT
    own = np.where(distinct[each, held], cost(track[:, None])[:, 0], costs[each, held])
    wrong_side = sided & (rise(track[:, None])[:, 0] < 0)
    rivals = np.where(distinct | wrong_side[:, None], costs, np.inf)
    rival = rivals.argmin(axis=1)
    lead = np.minimum(rivals[each, rival] - own, 2 * CERTAIN)
    lead = np.where(flat & ~sided & (lead > 0), 0, lead)
    odds = nodes.odds[rows] * tracked + lead - np.clip(lead, -_TOSS_UP, _TOSS_UP)

    # A track that comes close to a flat set of anchors may leave it on either side.
    speed = np.abs(np.vecdot(nodes.mean[rows, state.dim : state.dim + dim], normal))
    margin = 2 * np.sqrt(
        np.vecdot((nodes.covariance[rows, :dim, :dim] @ normal[..., None])[..., 0], normal)
    )
    margin += speed * np.maximum(_INTERVAL_S, nodes.period[rows]) / 2
    odds[flat & ~sided & (np.abs(rise(track[:, None])[:, 0]) < margin) & (odds > 0)] = 0

    moved = odds < 0
    gap = places[each, rival] - track
    sideways = np.hypot(gap[:, 0], gap[:, 1])
    upright = np.where(flat, np.abs(normal[:, -1]) > 0.97, sideways < np.abs(gap[:, -1]) / 4)
    nodes.level[rows] = upright & (thickness[:, 1] > 8.0) & (dim == 3)
    nodes.flat[rows], nodes.odds[rows] = flat, np.minimum(np.abs(odds), CERTAIN)

    held = np.where(moved, rival, held)
    place, covariance = places[each, held], covariances[each, held]
    if (begin := moved | ~tracked).any():
        lifted = np.zeros((begin.sum(), state.dim, state.dim))
        lifted[:, :dim, :dim] = covariance[begin]
        position = np.column_stack([place, nodes.height[rows]])[begin, : state.dim]
        motion.start(state, rows[begin], when[begin], position, lifted)

    miss, sight = (part[:, 0] for part in sweeps.misses(place[:, None]))
    good = sweeps.real & (miss**2 < GATE**2 * sweeps.variance)
    nodes.support[rows] = support = good.sum(axis=1)
    pinned = (support >= 3) & (
        nodes.level[rows] | (support >= needed(state, rows)) & (sided | ~flat)
    )
    nodes.pinned[rows[pinned]] = when[pinned]

    if (told := (nodes.odds[rows] >= SURE) & (sweeps.real.sum(axis=1) > dim)).any():
        sweep = place, references, state.links.value[entries], sweeps.ranges - miss, sight
        audit.remember(state, *(part[told] for part in sweep), sweeps.real[told])

    # Error that is still there a review later does not average out, and belongs in the ellipse.
    miss *= good
    lasting = np.vecdot(miss, state.links.residual[entries]) / np.maximum(support - dim, 1)
    state.links.residual[entries[sweeps.real]] = miss[sweeps.real]
    nodes.persistence[rows] += 0.1 * (lasting - nodes.persistence[rows])
    bias = np.maximum(nodes.persistence[rows, None], 0) + nodes.slack(references)
    gain = covariance @ (sight.mT * (good / sweeps.variance)[:, None])
    nodes.floor[rows, :dim, :dim] = (gain * bias[:, None]) @ gain.mT
