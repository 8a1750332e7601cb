"""Robust range fits with SciPy and GTSAM, set up with care and told the true noise."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import least_squares
from scipy.sparse.csgraph import shortest_path

from benchmarks.networks import NOISE, length_derivatives, lengths


def scaling_start(sample, multi_hop):
    """Classical scaling. Unmeasured pairs get their shortest path, or else the mean square."""
    nodes, dim = sample.points.shape
    table = np.zeros((nodes, nodes))
    table[*sample.pairs.T] = table[*sample.pairs.T[::-1]] = sample.ranges
    if multi_hop:
        table = np.nan_to_num(shortest_path(table), posinf=0)
    else:
        table[(table == 0) & ~np.eye(nodes, dtype=bool)] = np.sqrt(np.mean(sample.ranges**2))
    gram = -0.5 * table**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    spreads, axes = eigh(gram, subset_by_index=(nodes - dim, nodes - 1))
    return axes * np.sqrt(np.abs(spreads))


def with_scipy(sample, start, warm=False):
    """least_squares with a sparse Jacobian, under a Cauchy loss after a convex one."""

    def misses(flat):
        return lengths(flat.reshape(start.shape), sample.pairs) - sample.ranges

    def slopes(flat):
        return length_derivatives(flat.reshape(start.shape), sample.pairs)

    def fit(flat, loss, width):
        limits = {"ftol": 1e-4, "max_nfev": 100}
        return least_squares(misses, flat, slopes, loss=loss, f_scale=width * NOISE, **limits).x

    rough = start.ravel() if warm else fit(start.ravel(), "soft_l1", 8)
    return fit(rough, "cauchy", 2.5).reshape(start.shape)


def with_gtsam(sample, start, warm=False):
    """Range factors and Levenberg-Marquardt, under a Geman-McClure loss after Huber's."""
    import gtsam

    models, dim = gtsam.noiseModel, start.shape[1]
    range_factor = getattr(gtsam, f"RangeFactor{dim}")
    links = list(zip(*sample.pairs.T.tolist(), sample.ranges.tolist(), strict=True))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setRelativeErrorTol(1e-4)

    def fit(values, loss):
        model = models.Robust.Create(loss, models.Isotropic.Sigma(1, NOISE))
        factors = gtsam.NonlinearFactorGraph()
        for link in links:
            factors.add(range_factor(*link, model))
        return gtsam.LevenbergMarquardtOptimizer(factors, values, settings).optimize()

    values = gtsam.Values()
    for key, point in enumerate(start):
        values.insert(key, point)
    if not warm:
        values = fit(values, models.mEstimator.Huber(1.345))
    values = fit(values, models.mEstimator.GemanMcClure(4))
    return np.array([values.atVector(key) for key in range(len(start))])
