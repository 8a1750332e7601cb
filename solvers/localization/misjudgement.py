"""The error that a node takes on because a range thought good may be bad, or the reverse."""

import numpy as np

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.localization.graph import norms
from fieldfix.solvers.localization.mixture import Mixture
from fieldfix.solvers.localization.network import NEGLIGIBLE, Network
from fieldfix.solvers.localization.normal import Normal

LOOSEST = 1e-3  # share of a direction's information that is left without any one range


def misjudgement(network: Network, positions: Floats, mixture: Mixture, normal: Normal) -> Floats:
    """(n, dim, dim) to add to the covariance. O(links).

    A range that little else checks draws its node along, and so looks good whether or not it is.
    Each is judged again against the node's other ranges, and both verdicts count by their odds.
    """
    graph, arcs = network.graph, network.graph.arcs
    vectors, misses = graph.vectors(positions), network.residuals(positions)
    units = (vectors / (norms(vectors) + NEGLIGIBLE)).T[arcs.link]
    units *= (network.survey.std > 0)[arcs.source]
    weights = mixture.weights(misses)[arcs.link]
    leads = np.einsum("kij,kj->ki", normal.inverse_blocks[arcs.source], units)
    leverage = np.einsum("ki,ki->k", leads, units)
    rest = np.maximum(1 - weights * leverage, LOOSEST)

    # Without the range: how it would miss, and the gains that it has now and would have if good.
    misses, blur = misses[arcs.link] / rest, np.sqrt(1 + leverage / rest)
    good, now, full = mixture.weights_unseen(misses, blur), weights * rest, blur**-2
    extra = mixture.noise**2 * (now - good * full)
    extra += misses**2 * (good * (full - now) ** 2 + (1 - good) * now**2)
    leads *= (np.sqrt(np.maximum(extra, 0)) / rest)[:, None]
    blocks, linked = np.zeros_like(normal.blocks), graph.degree > 0
    blocks[linked] = np.add.reduceat(leads[:, :, None] * leads[:, None], arcs.first[linked])
    return blocks
