"""A scale and an offset common to all ranges."""

from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.localization.refine import Biases, Solution, refine
from fieldfix.solvers.localization.verdict import Verdict, settle


def looks_biased(solution: Solution) -> bool:
    """A quick test that spares most networks the full one."""
    good, residuals = solution.weights, solution.residuals
    return bool(abs(good @ residuals) > 1.5 * solution.mixture.noise * np.sqrt(good.sum()))


def calibrated(solution: Solution) -> Verdict | None:
    """The solution with a common scale, offset or both taken out, if the ranges tell them."""
    network = solution.network
    if solution.mixture.redundancy < 8 or (network.scale, network.offset) != (1, 0):
        return None
    terms = [0, 1] if network.survey.anchors.sum() > 1 else [1]
    # A large error shows as outliers around the anchors, so begin by doubting none of them.
    wide = replace(solution.mixture, noise=max(solution.mixture.noise, 0.05 * network.reach))
    start = replace(solution, mixture=wide)
    fitted, std = _fit_bias(start, terms)
    sizes = np.abs([fitted.network.scale - 1, fitted.network.offset])[terms] / std
    if len(terms) == 2 and sizes.min() < 4:
        terms = [int(sizes.argmax())]
        fitted, std = _fit_bias(start, terms)
        sizes = np.abs([fitted.network.scale - 1, fitted.network.offset])[terms] / std
    if sizes.min() < 4 or not 0.7 < fitted.network.scale < 1.4:
        return None
    return settle(fitted.network, fitted.positions, fitted.mixture)


def _fit_bias(solution: Solution, terms: list[int]) -> tuple[Solution, Floats]:
    """Gauss-Newton on the scale (term 0) and offset (term 1). Also gives their standard errors."""
    for _ in range(8):
        network, noise = solution.network, solution.mixture.noise
        lengths = network.ranges - solution.residuals
        biases = Biases(solution, np.array([lengths, np.ones_like(lengths)])[terms])
        ridge = np.diag(noise / np.array([0.2, 0.2 * network.reach])[terms]) ** 2
        inverse = np.linalg.inv(biases.information + ridge)
        fitted, std = inverse @ biases.pull, noise * np.sqrt(np.abs(inverse.diagonal()))
        change = np.zeros(2)
        change[terms] = fitted
        network = network.corrected(max(1 + change[0], 0.5), change[1])
        solution = refine(network, biases.positions(fitted), solution.mixture, steps=2)
        if solution.converged and (np.abs(fitted) < 0.3 * std).all():
            break
    return solution, std
