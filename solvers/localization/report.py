"""From the best solution and its rivals to the `Fix` that the caller sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.fix import Fix
from fieldfix.solvers.localization.frame import align_robustly, principal_frame
from fieldfix.solvers.localization.mirrors import DECISIVE
from fieldfix.solvers.localization.network import Survey
from fieldfix.solvers.localization.placeability import Placement
from fieldfix.solvers.localization.readings import Readings
from fieldfix.solvers.localization.reasons import NO_FIT, NO_RANGES, TOO_FLAT, TWO_FITS, explain
from fieldfix.solvers.localization.refine import Solution
from fieldfix.solvers.localization.rigidity import localizable
from fieldfix.solvers.localization.verdict import Verdict


def report(
    verdict: Verdict,
    rivals: Sequence[Solution],
    stated: Survey,
    readings: Readings,
    frame: Floats | None = None,
) -> Fix:
    """`stated` is the survey as the caller gave it. With no anchors, `frame` (n, dim) sets one."""
    if verdict.senseless or verdict.unmoored:
        return nothing_placed(stated, len(readings.values), NO_FIT)
    placement, reasons = _decide(verdict, rivals, stated, frame)
    placed = placement.placed
    solution = _reframed(verdict.solution, placed, stated, frame)
    network, mixture = solution.network, solution.mixture
    positions = np.where(placed[:, None], solution.positions, np.nan)
    residuals = readings.values - network.offset - network.scale * readings.graph.lengths(positions)
    residuals[readings.link < 0] = np.nan
    heights = positions[:, 2].copy() if stated.dim == 3 else None
    positions[~placement.whole, -1] = np.nan
    noise = float(np.hypot(mixture.noise, readings.repeatability))
    return Fix(
        positions=positions,
        outliers=(readings.link < 0) | replace(mixture, noise=noise).outliers(residuals),
        residuals=residuals,
        noise=noise,
        iterations=solution.iterations,
        reasons=reasons,
        suspect_anchors=_suspect_anchors(solution, stated),
        scale=float(network.scale),
        offset=float(network.offset),
        heights=heights,
        compute_covariance=lambda: solution.covariance(placed),
        compute_localizable=lambda: localizable(network.graph, stated),
    )


def nothing_placed(survey: Survey, readings: int, reason: str = NO_RANGES) -> Fix:
    anchors = survey.anchors
    variances = np.where(anchors[:, None], survey.std, np.nan) ** 2
    return Fix(
        positions=np.where(anchors[:, None], survey.known, np.nan),
        outliers=np.full(readings, reason == NO_RANGES),
        residuals=np.full(readings, np.nan),
        noise=np.nan,
        iterations=0,
        reasons=dict.fromkeys(np.flatnonzero(~anchors).tolist(), reason),
        compute_covariance=lambda: variances[:, None] * np.eye(survey.dim),
    )


def _reframed(solution: Solution, placed: Flags, stated: Survey, frame: Floats | None) -> Solution:
    """In the caller's frame or on its principal axes, if it has no anchors. Known heights stay."""
    if stated.anchors.any() or not placed.any():
        return solution
    survey, positions = solution.network.survey, solution.positions.copy()
    free = positions[:, : 2 if survey.levelled.any() else survey.dim]
    if frame is not None:
        frame = frame[:, : free.shape[1]]
        common = placed & np.isfinite(frame).all(axis=1)
        if common.sum() > 1:
            slack = np.full(common.sum(), 0.03 * solution.network.reach)
            free[:] = align_robustly(free, free[common], frame[common], slack)
            return replace(solution, positions=positions)
    free[:] = principal_frame(free, placed)
    return replace(solution, positions=positions)


def _decide(
    verdict: Verdict, rivals: Sequence[Solution], stated: Survey, frame: Floats | None
) -> tuple[Placement, dict[int, str]]:
    """The nodes to report, and a reason for each of the others."""
    solution, network = verdict.solution, verdict.solution.network
    placed, whole = verdict.placement
    # What is a dispute of height alone depends on the frame that the caller will see.
    seen = _reframed(solution, placed, stated, frame) if rivals else solution
    sideways, anyway = _disputed(seen, rivals, placed)
    contested = verdict.contested | sideways
    if sideways.any():
        placed, whole = verdict.place_without(contested)
        placed = placed & ~sideways
    assumed = network.survey.levelled & ~stated.levelled
    placement = Placement(placed, whole & placed & ~anyway & ~assumed)
    reasons = explain(network.graph, solution.trusted, network.survey, placement)
    if reasons:
        enough = network.graph.only(solution.trusted).degree > stated.dim - network.survey.levelled
        reasons |= dict.fromkeys(np.flatnonzero(contested & enough & ~placed).tolist(), TWO_FITS)
        reasons |= dict.fromkeys(np.flatnonzero(assumed & placed).tolist(), TOO_FLAT)
    return placement, reasons


def _disputed(best: Solution, rivals: Sequence[Solution], placed: Flags) -> tuple[Flags, Flags]:
    """Nodes that a rival puts well outside their error ellipse: horizontally, and at all."""
    sideways, anyway = np.zeros_like(placed), np.zeros_like(placed)
    survey, noise, covariance = best.network.survey, best.mixture.cautious_noise, None
    for rival in rivals if placed.any() else ():
        spots = rival.positions[placed]
        if not survey.anchors.any():
            spots = align_robustly(spots, spots, best.positions[placed], np.full(len(spots), noise))
        shifts = spots - best.positions[placed]
        if np.abs(shifts).max() < 3 * noise:
            continue
        if covariance is None:
            covariance = best.covariance(placed)[placed] + noise**2 / 2 * np.eye(survey.dim)
        for flags, axes in (sideways, 2), (anyway, survey.dim):
            some = shifts[:, :axes, None]
            distances = (some * np.linalg.solve(covariance[:, :axes, :axes], some)).sum(axis=(1, 2))
            flags[placed] |= distances > DECISIVE
    return sideways & ~survey.anchors, anyway & ~survey.anchors


def _suspect_anchors(solution: Solution, stated: Survey) -> dict[int, str]:
    shifts = np.linalg.norm(solution.positions - stated.known, axis=1)
    return {
        node: f"its ranges put it {shifts[node]:.3g} m from its stated position"
        for node in solution.network.survey.suspects
    }
