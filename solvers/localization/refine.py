"""Maximum-likelihood positions under a mixture of noise and outliers, from a nearby start."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.localization.frame import rigid_motions
from fieldfix.solvers.localization.graph import norms
from fieldfix.solvers.localization.misjudgement import misjudgement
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
    converged: bool = False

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
    def trespassers(self) -> Flags:
        """Nodes clearly on the wrong side of the anchors' plane."""
        survey, slack = self.network.survey, np.sqrt(self.mixture.noise * self.network.reach) / 2
        beyond: Flags = survey.trespass(self.positions) > slack
        return beyond & ~survey.levelled

    @cached_property
    def evidence(self) -> float:
        """Log probability of the measurements, to choose between solutions."""
        survey = self.network.survey
        loose = np.isfinite(survey.std) & (survey.std > 0)
        std = survey.std[loose]
        misses = np.square((self.positions - survey.known)[loose] / std) / 2
        widths = np.log(np.hypot(std, self.mixture.noise) / self.network.reach) + 1
        fit = self.mixture.evidence(self.residuals, unknowns(self.network) + len(std))
        stretch = len(self.residuals) * np.log(self.network.scale)
        return fit - float((misses + widths).sum() + stretch + 10 * self.trespassers.sum())

    def covariance(self, placed: Flags) -> Floats:
        """(n, dim, dim), NaN unless placed. With no anchors, relative to the placed nodes."""
        survey, noise = self.network.survey, self.mixture.cautious_noise
        normal = linearize(self.network, self.positions, self.weights, noise)
        # In line with its neighbours, a node is still held by the curvature of the ranges.
        normal.precision += _where_slack(normal, 0.2 * noise / self.network.reach) * placed
        gauge = None
        if placed.any() and not survey.anchors.any():
            gauge = rigid_motions(self.positions, upright=bool(survey.levelled.any()))
        blocks = normal.covariance(gauge, placed) * noise**2
        blocks += misjudgement(self.network, self.positions, self.mixture, normal)
        free = survey.std > 0
        return np.where(placed[:, None, None], blocks * free[:, None] * free[:, :, None], np.nan)


def refine(
    network: Network, positions: Floats, mixture: Mixture | None = None, steps: int = 40
) -> Solution:
    """The nearest optimum. It mends no fold and no flipped node.

    `positions` (n, dim) must be finite. Pass the last solution's positions and mixture for a
    warm start.
    """
    return Descent(network, positions).converge(mixture, steps)


def anneal(
    network: Network, positions: Floats, say: Floats, lean: float = 1, widest: float = 0.1
) -> Floats:
    """Fit under a Cauchy loss that narrows step by step, so that links fall out one at a time.

    `say` (k,) weighs the links. The loss is `lean` times wider for ranges that read short.
    It starts at `widest`, as a share of a typical link.
    """
    descent = Descent(network, positions)
    for share in np.geomspace(widest, 0.01, 10):
        width = share * network.reach * np.where(descent.residuals < 0, lean, 1)
        descent.step(say / (1 + (descent.residuals / width) ** 2), share * network.reach)
    return descent.positions


class Descent:
    """Gauss-Newton steps on weighted ranges, the weights chosen afresh for each."""

    def __init__(self, network: Network, positions: Floats) -> None:
        self.network = network
        self._factor: Inverse | None = None
        self.move_to(positions)

    def move_to(self, positions: Floats) -> None:
        self.positions = self.network.survey.pin(positions)
        self.residuals = self.network.residuals(self.positions)

    def converge(self, mixture: Mixture | None, steps: int) -> Solution:
        """Alternate between learning the mixture and a step, until nothing moves."""
        count = unknowns(self.network)
        mixture = mixture or Mixture.guess(self.residuals, self.network.reach, count)
        for iteration in range(1, steps + 1):
            before = mixture.noise
            mixture, weights = mixture.learn(self.residuals, count)
            moves = self.step(weights, mixture.noise)
            still = moves.sum() < 0.02 * count and moves.max() < 0.3
            if still and abs(mixture.noise / before - 1) < 0.03:
                return Solution(self.network, self.positions, mixture, iteration, converged=True)
        return Solution(self.network, self.positions, mixture, steps)

    def step(self, weights: Floats, noise: float) -> Floats:
        """Lower the weighted squares. Gives each node's move, in squared standard errors."""
        network, known = self.network, self.network.survey.known
        precision = _prior_precision(network, noise)

        def cost(positions: Floats, residuals: Floats) -> float:
            return float(weights @ residuals**2 + np.vdot(precision, (positions - known) ** 2))

        normal = linearize(network, self.positions, weights, noise, self._factor)
        pull = normal.gather(np.sqrt(weights) * self.residuals)
        pull += (precision * (known - self.positions)).T
        normal.precision += _curvature(network, normal, weights, self.residuals)
        step = normal.solve(pull, tolerance=0.03).T
        self._factor, before = normal.factor, cost(self.positions, self.residuals)
        for _ in range(8):
            positions = self.positions + step
            residuals = network.residuals(positions)
            if cost(positions, residuals) <= before:
                self.positions, self.residuals = positions, residuals
                break
            step /= 3
        return np.asarray(np.einsum("ni,nij,nj->n", step, normal.blocks, step) / noise**2, float)


class Biases:
    """One Gauss-Newton step on biases of the ranges, with the positions free to follow.

    `columns` (g, k) says how much of each bias is in each range.
    """

    def __init__(self, solution: Solution, columns: Floats) -> None:
        network, roots = solution.network, np.sqrt(solution.weights)
        normal = linearize(network, solution.positions, solution.weights, solution.mixture.noise)
        normal.precision += _curvature(network, normal, solution.weights, solution.residuals)
        precision = _prior_precision(network, solution.mixture.noise)
        pull = normal.gather(roots * solution.residuals)
        step = normal.solve(pull + (precision * (network.survey.known - solution.positions)).T)
        self._mimics, self.information = normal.eliminate(columns * roots)  # in units of noise²
        self.pull = columns * roots @ (roots * solution.residuals - normal.change(step))
        self._positions = solution.positions + step.T

    def positions(self, biases: Floats) -> Floats:
        """The positions once these biases are taken out of the ranges."""
        moved: Floats = self._positions - np.tensordot(biases, self._mimics, 1).T
        return moved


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
    return _where_slack(normal, bend)


def _where_slack(normal: Normal, stiffness: Floats | float) -> Floats:
    """`stiffness` for the nodes that their links hold less firmly in some direction, else 0."""
    dim = len(normal.precision)
    blocks = normal.blocks + normal.precision.T[:, :, None] * np.eye(dim)
    weakest = np.linalg.det(blocks) / np.einsum("nii->n", blocks) ** (dim - 1)
    return np.where(weakest < stiffness, stiffness, 0)
