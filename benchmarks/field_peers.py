"""The methods that the RSSPIN paper compares with (its Table 1), and its two measures of error.

Each takes a complete (site, time) history, and returns its sites and a function that turns
(sensor, time) readings into (site, time) fields.
"""

import numpy as np
from scipy.linalg import qr
from scipy.optimize import linprog


def random_selection(history, count, rng):
    basis = _random_basis(history, count, rng)
    return _least_squares(basis, rng.choice(len(history), count, replace=False))


def qr_pivots(history, count, rng):
    basis = _random_basis(history, count, rng)
    return _least_squares(basis, qr(basis.T, mode="r", pivoting=True)[1][:count])


def pod(history, count, rng):
    """The paper gives no rank. Half the number of sensors keeps random sites stable."""
    weights = np.linalg.eigh(history.T @ history)[1][:, -max(count // 2, 1) :]
    basis = history @ weights
    basis /= np.linalg.norm(basis, axis=0)
    return _least_squares(basis, rng.choice(len(history), count, replace=False))


def sparse_representation(history, count, rng):
    """The mix of past fields with the least L1 norm that gives the readings."""
    sites = rng.choice(len(history), count, replace=False)
    library = np.hstack([history[sites], -history[sites]])

    def mix(readings):
        found = linprog(np.ones(library.shape[1]), A_eq=library, b_eq=readings)
        if not found.success:  # as when a site has been under ice for all of the history
            return np.linalg.lstsq(history[sites], readings)[0]
        return np.subtract(*np.split(found.x, 2))

    return sites, lambda readings: history @ np.column_stack([mix(y) for y in readings.T])


PEERS = {"RS": random_selection, "QR": qr_pivots, "POD": pod, "SR": sparse_representation}


def error_1(estimate, truth, mean):
    """Equation 36's ratio, on fields normalized by taking out the history's mean."""
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth - mean))


def error_2(estimate, truth):
    """Equation 37's ratio, on the fields as they are."""
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def _random_basis(history, count, rng):
    return history @ rng.normal(size=(history.shape[1], 2 * count))


def _least_squares(basis, sites):
    gain = basis @ np.linalg.pinv(basis[sites])
    return sites, lambda readings: gain @ readings
