"""One solve of a still network from ranges."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.fix import Fix
from fieldfix.solvers.localization.godec import Decomposition, classical_scaling, er_godec
from fieldfix.solvers.localization.layout import lay_out
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.readings import (
    Readings,
    check_readings,
    check_start,
    merge_repeats,
    plausible,
    repeatability,
)
from fieldfix.solvers.localization.refine import Solution, unknowns
from fieldfix.solvers.localization.report import nothing_placed, report
from fieldfix.solvers.localization.review import likeliest, review
from fieldfix.solvers.localization.search import resume, search
from fieldfix.solvers.localization.verdict import Verdict, settle

METHODS = ("auto", "er-godec")


def locate(
    pairs: ArrayLike,
    ranges: ArrayLike,
    dim: int = 2,
    anchors: Mapping[int, ArrayLike] | None = None,
    method: str = "auto",
    *,
    nodes: int | None = None,
    anchor_std: Mapping[int, float] | None = None,
    heights: Mapping[int, float] | None = None,
    side: str | None = None,
    start: ArrayLike | None = None,
    noise: float | None = None,
    warm: Decomposition | None = None,
) -> Fix:
    """Place the nodes of a still network from `ranges` (k,) between `pairs` (k, 2) of indices.

    A pair may come in either order and many times. Noise and outliers are learned from the data.
    A node that the ranges do not place uniquely gets NaN and a reason. Time and memory grow
    about as the links do. Raises ValueError for arguments of the wrong shape or kind.

    anchors: coordinates of known nodes. With none, the frame is the network's principal axes.
    method: "auto", or "er-godec" for the published algorithm, whose passes cost O(n³).
    nodes: how many there are, if the last have no link.
    anchor_std: the standard deviation of an anchor's coordinates, as for GPS.
    heights: z of nodes whose height or depth is known.
    side: "above" or "below", if all other nodes are on that side of the anchors' plane.
    start, noise: an earlier fix's positions and noise, to start from. With no anchors the
        result stays in the frame of `start`.
    warm: an earlier fix's decomposition, which makes ER-GoDEC into IER-GoDEC.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    links, values = check_readings(pairs, ranges, nodes, anchors, heights)
    survey = Survey.of(links.nodes, dim, anchors, anchor_std, heights, side)
    earlier = check_start(start, survey.known.shape)
    graph, merged, link = merge_repeats(links, values, plausible(links, values))
    readings = Readings(links, values, link, repeatability(values, merged, link))
    network = Network(graph, merged, survey)
    if not merged.any():
        return nothing_placed(survey, len(values))
    if method == "er-godec" and network.cooperative.any():
        solution, decomposition = _by_godec(network, warm)
        # Its positions stand as they are, but only where a better fit does not contradict them.
        better = search(network, settle(network, solution.positions))[0].solution
        fix = report(Verdict(solution), [better], survey, readings, earlier)
        return replace(fix, decomposition=decomposition)

    solve = search if earlier is None else partial(resume, start=earlier, noise=noise)
    return report(*review(likeliest(network, solve)), survey, readings, earlier)


def _by_godec(network: Network, warm: Decomposition | None) -> tuple[Solution, Decomposition]:
    """ER-GoDEC, MDS and the rigid fit for each group of linked nodes, with no refinement."""
    runs: list[tuple[Flags, Decomposition]] = []

    def shaper(part: Network, members: Flags) -> Floats:
        dim = part.survey.dim
        runs.append((members, er_godec(part.graph, part.ranges, dim, warm and warm.among(members))))
        return classical_scaling(runs[-1][1].low_rank, dim)

    positions = network.survey.pin(lay_out(network, shaper, rigid=True))
    residuals, count = network.residuals(positions), unknowns(network)
    mixture = Mixture.guess(residuals, network.reach, count)
    for _ in range(5):
        mixture = mixture.learn(residuals, count)[0]
    whole = Decomposition.joined(runs)
    return Solution(network, positions, mixture, whole.iterations), whole
