"""One solve of a still network from ranges."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.localization.fix import Fix
from fieldfix.solvers.localization.godec import classical_scaling, er_godec
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import (
    Network,
    Survey,
    check_readings,
    merge_repeats,
    plausible,
)
from fieldfix.solvers.localization.placeability import placeable
from fieldfix.solvers.localization.reasons import explain
from fieldfix.solvers.localization.refine import Solution
from fieldfix.solvers.localization.search import first_shape, lay_out, settle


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
) -> Fix:
    """Positions of the nodes of a still network."""
    readings, values = check_readings(pairs, ranges, nodes, anchors, heights)
    survey = Survey.of(readings.nodes, dim, anchors, anchor_std, heights, side)
    graph, merged, link = merge_repeats(readings, values, plausible(readings, values))
    network = Network(graph, merged, survey)
    if method == "auto":
        solution = settle(network, lay_out(network, first_shape))
    else:
        runs = []

        def shaper(graph, ranges, dim):
            runs.append(er_godec(graph, ranges, dim))
            return classical_scaling(runs[-1].low_rank, dim)

        found = lay_out(network, shaper)
        mixture = Mixture.guess(network.residuals(found), network.reach)
        solution = Solution(network, found, mixture, sum(run.iterations for run in runs))
    noise = solution.mixture.cautious_noise
    placement = placeable(graph.only(solution.trusted), solution.positions, survey, noise)
    positions = np.where(placement.placed[:, None], solution.positions, np.nan)
    residuals = values - readings.lengths(positions)
    positions[~placement.whole, -1] = np.nan
    return Fix(
        positions=positions,
        outliers=(link < 0) | ~solution.trusted[link],
        residuals=residuals,
        noise=solution.mixture.noise,
        iterations=solution.iterations,
        reasons=explain(graph, solution.trusted, survey, placement),
        compute_covariance=lambda: solution.covariance(placement.placed),
    )
