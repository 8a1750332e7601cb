"""How far a field may yet move beyond what its history has shown."""

import numpy as np

from fieldfix.solvers.arrays import Floats, Singles

_AMPLE = 100  # time steps from which held-out blocks look far enough ahead


def unseen_share(anomalies: Floats) -> float:
    """The variance that later steps will add to a short history's own, as a share of it.

    Among n independent steps it is 1 / n, from the doubt in the mean. A field that still wanders
    adds more, and blocks held out right beside the rest are too near in time to show it.
    """
    steps = len(anomalies)
    if steps >= _AMPLE:
        return 0.0
    return (1 + 7 * _wandering(anomalies)) * (1 / steps - 1 / _AMPLE)


def _wandering(anomalies: Floats) -> float:
    """From 0 if the field comes back to earlier states, to 1 if it strays like a random walk.

    At lag h, a walk of n steps has a semivariance of 3 h / (n + 1) times its variance.
    """
    steps, lag = len(anomalies), len(anomalies) // 2 + 1
    nearest = min(np.mean((anomalies[h:] - anomalies[:-h]) ** 2) for h in range(lag, steps)) / 2
    ratio = nearest / (anomalies.var(axis=0, ddof=1).mean() + 1e-300)
    return float(np.clip((ratio - 1) / (3 * lag / (steps + 1) - 1), 0, 1))


def lasting_drift(anomalies: Floats, levels: Singles) -> float:
    """How far the level of the whole field may yet move, if the history shows a lasting trend.

    `levels` are the patterns' means over the area. A trend seldom keeps its pattern, so the model
    allows for it with a flat mode. It lasts as far as both halves of the history agree on it.
    """
    if len(anomalies) < 8:
        return 0.0
    whole, early, late = map(_slopes, (anomalies, *np.array_split(anomalies, 2)))
    steps, steepness = len(anomalies), whole @ whole + 1e-300
    chance = 12 * np.vdot(anomalies, anomalies) / steps**4  # the steepness of mere noise
    agreement = float(early @ late / steepness)  # far above 1 if each half is a swing of a cycle
    lasting = max(min(agreement, 1 / max(agreement, 1) - 4 * chance / steepness), 0)
    return float(1.25 * steps * abs(levels @ whole) * np.sqrt(lasting))


def _slopes(series: Floats) -> Floats:
    """The change in each column over one step, by least squares."""
    steps = np.arange(len(series)) - (len(series) - 1) / 2
    return np.asarray(steps @ series / (steps @ steps))
