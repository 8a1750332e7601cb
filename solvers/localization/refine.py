"""Maximum-likelihood positions under a mixture of noise and outliers, from a nearby start."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.frame import rigid_motions
from fieldfix.solvers.localization.graph import norms
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import Network
from fieldfix.solvers.localization.normal import Inverse, Normal

RIDGE = 1e-9  # holds whatever the ranges leave free, such as the frame of an anchor-free network


@dataclass(frozen=True, eq=False)
class Solution:
    """Finite positions for all nodes, whether or not the ranges really place them."""

    network: Network
    positions: Floats
    mixture: Mixture
    iterations: int = 0

    @cached_property
    def residuals(self) -> Floats:
        return self.network.residuals(self.positions)

    @cached_property
    def weights(self) -> Floats:
        return self.mixture.weights(self.residuals)

    @cached_property
    def trusted(self) -> Flags:
        return ~self.mixture.outliers(self.residuals)

    @cached_property
    def evidence(self) -> float:
        """Log probability of the measurements, to choose between solutions."""
        survey = self.network.survey
        loose = np.isfinite(survey.std) & (survey.std > 0)
        std = survey.std[loose]
        misses = np.square((self.positions - survey.known)[loose] / std) / 2
        widths = np.log(np.hypot(std, self.mixture.noise) / self.network.reach) + 1
        fit = self.mixture.evidence(self.residuals, unknowns(self.network) + len(std))
        return fit - float((misses + widths).sum())

    def covariance(self, placed: Flags) -> Floats:
        """(n, dim, dim), NaN unless placed. With no anchors, relative to the placed nodes."""
        survey, noise = self.network.survey, self.mixture.cautious_noise
        normal = linearize(self.network, self.positions, self.weights, noise)
        gauge = None
        if placed.any() and not survey.anchors.any():
            gauge = rigid_motions(self.positions, upright=survey.levelled.any())
        blocks = normal.covariance(gauge, placed) * noise**2
        free = survey.std > 0
        return np.where(placed[:, None, None], blocks * free[:, None] * free[:, :, None], np.nan)


def refine(
    network: Network, positions: Floats, mixture: Mixture | None = None, steps: int = 40
) -> Solution:
    """Alternate between learning the mixture and a Gauss-Newton step, until nothing moves.

    `positions` (n, dim) must be finite. Pass the last solution's positions and mixture for a
    warm start. This finds the nearest optimum: it mends no fold and no flipped node.
    """
    survey, count = network.survey, unknowns(network)
    positions = survey.pin(positions)
    residuals = network.residuals(positions)
    mixture = mixture or Mixture.guess(residuals, network.reach).learn(residuals, count)[0]
    factor, iterations = None, 0
    while iterations < steps:
        iterations += 1
        before = mixture.noise
        mixture, weights = mixture.learn(residuals, count)
        normal = linearize(network, positions, weights, mixture.noise, factor)
        precision = _prior_precision(network, mixture.noise)
        pull = normal.gather(np.sqrt(weights) * residuals)
        pull += (precision * (survey.known - positions)).T
        normal.precision += _curvature(network, normal, weights, residuals)
        step = normal.solve(pull, tolerance=0.03).T
        factor = normal.factor
        cost = weights @ residuals**2 + np.vdot(precision, (positions - survey.known) ** 2)
        for _ in range(8):
            moved = positions + step
            after = network.residuals(moved)
            if weights @ after**2 + np.vdot(precision, (moved - survey.known) ** 2) <= cost:
                break
            step /= 3
        else:
            break
        positions, residuals = moved, after
        # The step in standard errors: its mean square over the unknowns, and the largest.
        gains = np.einsum("ni,nij,nj->n", step, normal.blocks, step) / mixture.noise**2
        settled = gains.sum() < 0.01 * count and gains.max() < 0.2
        if settled and abs(mixture.noise / before - 1) < 0.03:
            break
    return Solution(network, positions, mixture, iterations)


def unknowns(network: Network) -> int:
    """How many coordinates the ranges have to fix."""
    survey = network.survey
    free = np.minimum(np.isinf(survey.std).sum(axis=1), network.graph.degree)
    frame = 0 if survey.anchors.any() else 3 if survey.dim == 2 or survey.levelled.any() else 6
    return int(max(free.sum() - frame, 1))


def linearize(
    network: Network,
    positions: Floats,
    weights: Floats,
    noise: float,
    factor: Inverse | None = None,
) -> Normal:
    """The normal equations of the weighted ranges and the survey, in units of noise²."""
    graph, free = network.graph, (network.survey.std > 0).T
    at_a = graph.vectors(positions)
    at_a *= np.sqrt(weights) / (norms(at_a) + 1e-12 * network.reach)
    at_b = -at_a
    if not free.all():
        at_a, at_b = at_a * free.take(graph.a, axis=1), at_b * free.take(graph.b, axis=1)
    return Normal(graph, at_a, at_b, _prior_precision(network, noise).T + RIDGE, factor)


def _prior_precision(network: Network, noise: float) -> Floats:
    std = network.survey.std
    return np.square(noise / np.where(std > 0, std, noise))


def _curvature(network: Network, normal: Normal, weights: Floats, residuals: Floats) -> Floats:
    """Damping for nodes almost in line with their neighbours, where a linear model overshoots."""
    lengths = np.maximum(network.ranges - residuals, 0.01 * network.reach)
    bend = np.abs(network.graph.total(weights * residuals / lengths))
    blocks = normal.blocks + (normal.precision.T[:, :, None] * np.eye(network.survey.dim))
    weakest = np.linalg.det(blocks) / np.einsum("nii->n", blocks) ** (network.survey.dim - 1)
    return np.where(weakest < bend, bend, 0)
