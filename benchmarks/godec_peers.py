"""The methods that the ER-GoDEC paper compares. Each takes a sample and gives (n, 2) positions."""

import numpy as np
from scipy.optimize import minimize

from benchmarks.range_peers import scaling_start
from fieldfix import locate
from fieldfix.solvers.localization import godec
from fieldfix.solvers.localization.graph import Graph

SCHEDULES = {"ER-GoDEC": (1,), "ER-GoDEC-A": (5,), "ER-GoDEC-B": (0, 0, 0, 0, 1)}


def graph_of(sample):
    return Graph(len(sample.points), *sample.pairs.T)


def decompose(sample, threshold=None, **options):
    return godec.er_godec(graph_of(sample), sample.ranges, 2, threshold=threshold, **options)


def positions(decomposition):
    return godec.classical_scaling(decomposition.low_rank, 2)


def default(sample):
    return locate(sample.pairs, sample.ranges, nodes=len(sample.points)).positions


def er_godec(sample):
    return positions(decompose(sample))


def r_godec_apa(sample):
    """Robust completion with no thought of distances, then alternating projections on the cones."""
    squares = decompose(sample, projections=(0,)).low_rank
    for _ in range(500):
        squares, before = godec.project_on_cones(squares), squares
        if np.linalg.norm(squares - before) < 1e-6 * np.linalg.norm(before):
            break
    return godec.classical_scaling(squares, 2)


def smacof(sample):
    """Stress majorization: repeated Guttman transforms."""
    squares, measured = godec.squared_ranges(graph_of(sample), sample.ranges)
    ranges, points = np.sqrt(squares), scaling_start(sample, multi_hop=False)
    inverse = np.linalg.pinv(_laplacian(measured.astype(float)), hermitian=True, rtol=1e-10)
    for _ in range(500):
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        points, before = inverse @ (_laplacian(ranges / (distances + 1e-12)) @ points), points
        if np.abs(points - before).max() < 1e-3:
            break
    return points


def mbo(sample):
    """Least squares on squared distances over Gram matrices of rank 2, through their factor.

    Gradients by the factor are already those of the quotient manifold. L-BFGS follows them here,
    where the published method uses gradient descent or trust regions.
    """
    squares, measured = godec.squared_ranges(graph_of(sample), sample.ranges)

    def cost(flat):
        factor = flat.reshape(-1, 2)
        gram = factor @ factor.T
        misfit = measured * (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram - squares)
        return np.vdot(misfit, misfit) / 8, (_laplacian(misfit) @ factor).ravel()

    start = scaling_start(sample, multi_hop=False).ravel()
    return minimize(cost, start, jac=True, method="L-BFGS-B").x.reshape(-1, 2)


def sdp(sample):
    """Equation 6 with the rank relaxed: least absolute misfit over PSD Gram matrices."""
    import cvxpy

    (a, b), unit = sample.pairs.T, sample.ranges.mean()
    gram = cvxpy.Variable((len(sample.points),) * 2, PSD=True)
    misfit = gram[a, a] + gram[b, b] - 2 * gram[a, b] - (sample.ranges / unit) ** 2
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.norm1(misfit)), [cvxpy.sum(gram, axis=0) == 0])
    problem.solve(solver=cvxpy.SCS, eps=1e-3)
    spreads, axes = np.linalg.eigh(gram.value)
    return unit * axes[:, -2:] * np.sqrt(spreads[-2:])


def _laplacian(weights):
    return np.diag(weights.sum(axis=1)) - weights


METHODS = {
    "fieldfix": default,
    "ER-GoDEC": er_godec,
    "R-GoDEC + APA": r_godec_apa,
    "SDP": sdp,
    "SMACOF": smacof,
    "MBO": mbo,
}
