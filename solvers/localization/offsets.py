"""Per-node range offsets, such as antenna delay, from ranges taken over time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.readings import check_readings, merge_repeats, plausible
from fieldfix.solvers.localization.refine import Biases, Solution, refine
from fieldfix.solvers.localization.review import likeliest
from fieldfix.solvers.localization.search import search

MOST_READINGS, MOST_GROUP_EPOCHS, MOST_DEVICES = 12_000, 60, 500
CONVENTION = (
    "Only the sum of two nodes' offsets shows in these ranges, so the anchors' average is set to 0."
)
NOT_PLACED = "none of its ranges joins two nodes that could be placed"
ADVICE = "move a tag around the site, or hold one at a known spot"
MIMICKED = f"its offset cannot be told from a shift in position; {ADVICE}"


@dataclass(frozen=True, kw_only=True)
class Offsets:
    """measured range = distance + offsets[a] + offsets[b]."""

    offsets: Floats  # (n,); NaN where the ranges cannot tell
    std: Floats  # (n,)
    reasons: Mapping[int, str]  # for each NaN
    convention: str  # what was assumed where only sums show, else ""
    before: Floats  # (k,), residuals without the offsets; NaN for readings not used
    after: Floats
    rms_before: float  # over the readings that are good afterwards
    rms_after: float


def fit_offsets(
    times: ArrayLike,
    pairs: ArrayLike,
    ranges: ArrayLike,
    dim: int = 2,
    anchors: Mapping[int, ArrayLike] | None = None,
    *,
    nodes: int | None = None,
    heights: Mapping[int, float] | None = None,
    side: str | None = None,
) -> Offsets:
    """Fit one offset for each node, together with a position for each epoch of a moving node.

    `anchors` holds every node at a known spot. An epoch lasts as long as a pair takes to
    repeat; with all `times` equal the network is still. A long log is sampled evenly.
    Raises ValueError if no offset can be told.
    """
    links, values = check_readings(pairs, ranges, nodes, anchors, heights)
    survey, clock = (
        Survey.of(links.nodes, dim, anchors, None, heights, side),
        np.asarray(times, float),
    )
    if clock.shape != values.shape:
        raise ValueError(f"{len(values)} ranges need as many times, not shape {clock.shape}")
    if np.count_nonzero(links.degree) > MOST_DEVICES:
        raise ValueError(f"offsets can be fitted for at most {MOST_DEVICES} nodes at a time")
    usable = plausible(links, values) & np.isfinite(clock)
    if not values[usable].any():
        raise ValueError("there are no usable ranges to fit offsets to")
    spots, device, usable = _unrolled(links, clock, usable, survey.anchors)
    graph, merged, _ = merge_repeats(spots, values, usable)
    network = Network(graph, merged, Survey(survey.known[device], survey.std[device], survey.side))

    verdict = likeliest(network, search)[0]
    network, placed = verdict.solution.network, verdict.placement.placed
    used = usable & placed[spots.a] & placed[spots.b]
    if not used.any():
        raise ValueError("no node could be placed, so no offset can be told; add anchors or ranges")
    before = replace(
        verdict.solution,
        network=network.among(placed),
        positions=verdict.solution.positions[placed],
    )
    ends = before.network.graph
    devices = Graph(links.nodes, device[placed][ends.a], device[placed][ends.b])
    gauges = _gauges(devices, survey.anchors)
    after, offsets, std = _fit(before, devices, gauges)
    if np.isnan(std[devices.degree > 0]).mean() > 0.5:  # the rest would lean on them
        raise ValueError(f"the offsets cannot be told from shifts in position; {ADVICE}")

    def residuals(solution: Solution, bias: Floats) -> Floats:
        positions = np.full(network.survey.known.shape, np.nan)
        positions[placed] = solution.positions
        misfits = values - spots.lengths(positions) - bias[links.a] - bias[links.b]
        return np.where(used, misfits, np.nan)

    raw, corrected = residuals(before, np.zeros_like(offsets)), residuals(after, offsets)
    good = np.abs(corrected) <= 5 * np.nanmedian(np.abs(corrected)) + 3 * after.mixture.noise
    untold = np.flatnonzero(np.isnan(std)).tolist()
    return Offsets(
        offsets=np.where(np.isnan(std), np.nan, offsets),
        std=std,
        reasons={node: MIMICKED if devices.degree[node] else NOT_PLACED for node in untold},
        convention=CONVENTION if len(gauges) else "",
        before=raw,
        after=corrected,
        rms_before=float(np.sqrt(np.mean(raw[good] ** 2))),
        rms_after=float(np.sqrt(np.mean(corrected[good] ** 2))),
    )


def _unrolled(
    links: Graph, times: Floats, usable: Flags, fixed: Flags
) -> tuple[Graph, Indices, Flags]:
    """One node for each epoch of a moving device, each node's device, and the readings kept."""
    pair = np.minimum(links.a, links.b) * links.nodes + np.maximum(links.a, links.b)
    rows = np.flatnonzero(usable)[np.lexsort((times[usable], pair[usable]))]
    waits = np.diff(times[rows])[np.diff(pair[rows]) == 0]
    period = np.median(waits[waits > 0]) if waits.any() else np.inf
    elapsed = np.where(usable, times - times[usable].min(), 0)
    epoch = np.unique(np.floor(elapsed / period + 0.01), return_inverse=True)[1]
    moving = usable & ~(fixed[links.a] & fixed[links.b])
    stride = -(-int(moving.sum()) // MOST_READINGS) or 1
    if (usable & ~fixed[links.a] & ~fixed[links.b]).any():
        stride = max(stride, -(-int(epoch.max() + 1) // MOST_GROUP_EPOCHS))
    kept = usable & (~moving | (epoch % stride == 0))
    ends = np.array([links.a, links.b])
    keys = np.where(fixed[ends] | ~kept, 0, epoch) * links.nodes + ends
    names, spots = np.unique(keys.ravel(), return_inverse=True)
    return Graph(len(names), *spots.reshape(2, -1)), names % links.nodes, kept


def _gauges(devices: Graph, anchors: Flags) -> Floats:
    """(g, n) flags of the anchors' camp, for each part whose links all cross between two camps.

    There, adding to one camp's offsets what is taken from the other's changes no range.
    """
    n, a, b = devices.nodes, devices.a, devices.b
    camp, other = Graph(2 * n, np.append(a, a + n), np.append(b + n, b)).parts().reshape(2, n)
    sizes = np.bincount(camp, anchors + 1e-6, 2 * n) - 1e-13 * np.arange(2 * n)
    leading = np.unique(camp[(devices.degree > 0) & (sizes[camp] > sizes[other])])
    return np.asarray(camp == leading[:, None], float)


def _fit(solution: Solution, devices: Graph, gauges: Floats) -> tuple[Solution, Floats, Floats]:
    """Gauss-Newton on the offsets. Their standard errors are NaN where they do not show."""
    network, heard = solution.network, np.flatnonzero(devices.degree)
    columns = (devices.a == heard[:, None]) + 1.0 * (devices.b == heard[:, None])
    rule = len(network.ranges) * gauges[:, heard].T @ gauges[:, heard]
    fitted = np.zeros(len(heard))
    # A large offset shows as a run of outliers, so begin by doubting none of them.
    noise = max(solution.mixture.noise, 0.05 * network.reach)
    solution = replace(solution, mixture=replace(solution.mixture, noise=noise))
    for turn in range(15):
        biases, noise = Biases(solution, columns), solution.mixture.noise
        # Errors in the positions look like movement, and so like information. Discount that much.
        jitter = max(8 * (noise / network.reach) ** 2 * bool(turn), 0.01)
        strengths, axes = np.linalg.eigh(biases.information + rule)
        shown = strengths > jitter * columns.sum(axis=1) @ axes**2
        inverse = axes[:, shown] / strengths[shown] @ axes[:, shown].T
        change = inverse @ (biases.pull - rule @ fitted)
        fitted += change
        corrected = replace(network, ranges=network.ranges - fitted @ columns)
        solution = refine(corrected, biases.positions(change), solution.mixture, steps=2)
        errors = noise * np.sqrt(inverse.diagonal())
        if turn and solution.converged and (np.abs(change) <= 0.2 * errors).all():
            break
    offsets, std = np.zeros(devices.nodes), np.full(devices.nodes, np.nan)
    hidden = (axes[:, ~shown] ** 2).sum(axis=1) > 0.01
    offsets[heard] = fitted
    std[heard] = np.where(hidden, np.nan, errors * solution.mixture.cautious_noise / noise)
    return solution, offsets, std
