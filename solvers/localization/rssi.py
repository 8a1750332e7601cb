"""Positions from signal strengths, with the path-loss law and each node's gain fitted too."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.fix import Fix, PathLoss
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.normal import Normal
from fieldfix.solvers.localization.placeability import Placement, placeable
from fieldfix.solvers.localization.propagation import DB, Propagation, fit_propagation
from fieldfix.solvers.localization.readings import (
    check_readings,
    check_start,
    merge_repeats,
    repeatability,
)
from fieldfix.solvers.localization.reasons import explain
from fieldfix.solvers.localization.report import nothing_placed
from fieldfix.solvers.localization.rigidity import localizable
from fieldfix.solvers.localization.shadowing import covariance

ABSURD_DB = 250


def locate_rssi(
    pairs: ArrayLike,
    rssi: ArrayLike,
    dim: int = 2,
    anchors: Mapping[int, ArrayLike] | None = None,
    *,
    nodes: int | None = None,
    anchor_std: Mapping[int, float] | None = None,
    heights: Mapping[int, float] | None = None,
    side: str | None = None,
    start: ArrayLike | None = None,
) -> Fix:
    """As `locate`, from `rssi` (k,) in dB. Each pair is a transmitter and a receiver.

    The fix's residuals and noise are in dB, and `path_loss` holds the law. Only anchors can set
    the scale, so with fewer than three nothing is placed.
    """
    links, values = check_readings(pairs, rssi, nodes, anchors, heights)
    survey = Survey.of(links.nodes, dim, anchors, anchor_std, heights, side)
    earlier = check_start(start, survey.known.shape)
    usable = (np.abs(values) < ABSURD_DB) & (links.a != links.b)
    if not usable.any():
        return nothing_placed(survey, len(values))
    if (heard := np.count_nonzero(survey.anchors & (links.only(usable).degree > 0))) < 3:
        reason = f"signal strengths need 3 anchors, and {heard} were heard"
        return nothing_placed(survey, len(values), reason)
    lean = _lean(links, values, usable)
    evened = values - lean[links.a] + lean[links.b]
    graph, merged, link = merge_repeats(links, evened, usable)
    fit = fit_propagation(graph, merged, survey, earlier)

    trusted = np.abs(fit.residuals) < 5 * fit.noise  # nearer links still have a say in the fit
    placement = _placeable(fit, trusted)
    placement = placement._replace(whole=placement.whole & (survey.levelled == fit.survey.levelled))
    placed = placement.placed
    residuals = np.where(usable, evened - (merged - fit.residuals)[link], np.nan)
    residuals[~(placed[links.a] & placed[links.b])] = np.nan
    positions = np.where(placed[:, None], fit.positions, np.nan)
    positions[~placement.whole, -1] = np.nan
    noise = float(np.hypot(fit.noise, repeatability(evened, merged, link)))
    return Fix(
        positions=positions,
        outliers=~usable | (np.abs(residuals) > 3.5 * noise),
        residuals=residuals,
        noise=noise,
        iterations=fit.iterations,
        reasons=explain(graph, trusted, fit.survey, placement),
        path_loss=PathLoss(fit.power, fit.exponent, fit.gains + lean, fit.gains - lean),
        compute_covariance=lambda: np.where(placed[:, None, None], covariance(fit), np.nan),
        compute_localizable=lambda: localizable(graph, survey),
    )


def _placeable(fit: Propagation, trusted: Flags) -> Placement:
    """Strengths never rule out a mirror image as ranges do, so this tests the geometry alone.

    The rest of the doubt is in the error ellipses. The second, coarser test passes a node whose
    mirror image is too close to rule out, but well inside its ellipse.
    """
    graph, lengths = fit.graph.only(trusted), fit.graph.lengths(fit.positions)
    reach = max(float(np.median(lengths)), 1e-3 * fit.extent)  # unmoored nodes all coincide
    vagueness = fit.noise / (DB * fit.exponent)  # of a distance, as a share of it
    fine, coarse = (
        placeable(graph, fit.positions, fit.survey, min(vagueness, most) * reach)
        for most in (0.04, 0.08)
    )
    return Placement(fine.placed | coarse.placed, fine.whole | coarse.whole)


def _lean(links: Graph, values: Floats, usable: Flags) -> Floats:
    """Half of each node's transmit gain less its receive gain, from pairs heard both ways.

    Both directions share one path, so they are one measurement of distance and not two.
    """
    directed = replace(links, nodes=2 * links.nodes, b=links.b + links.nodes)
    graph, merged, _ = merge_repeats(directed, values, usable)
    a, b = graph.a, graph.b - links.nodes
    _, there, back = np.intersect1d(a * links.nodes + b, b * links.nodes + a, return_indices=True)
    ones = np.ones((1, len(there)))
    both_ways = Graph(links.nodes, a[there], b[there])
    normal = Normal(both_ways, ones, -ones, np.full((1, links.nodes), 0.1))
    return np.asarray(normal.solve(normal.gather((merged[there] - merged[back]) / 2))[0], float)
