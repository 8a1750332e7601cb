"""Judge each reading against what the other sensors predict for it."""

from collections.abc import Iterator

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.fields.posterior import Posterior

WILD = 4.5  # standard deviations from its prediction that make a reading an outlier


class Screening:
    """Leave-one-out predictions of (time, m) surprises, which are readings less the baseline.

    The wildest reading of each step is set aside and the rest are judged again, until none is wild.
    """

    def __init__(self, posterior: Posterior, surprises: Floats, usable: Flags) -> None:
        self._posterior, self._surprises = posterior, surprises
        self.used = usable.copy()
        self.pulls = np.zeros(surprises.shape)  # precision . surprises, over the readings used
        self.expected = np.empty(surprises.shape)
        self.std = np.empty(surprises.shape)
        steps = np.arange(len(surprises))
        while len(steps) and surprises.size:
            for group in alike(self.used[steps]):
                self._predict(steps[group])
            steps = self._drop_wildest(steps)

    def _predict(self, steps: Indices) -> None:
        posterior, used = self._posterior, self.used[steps[0]]
        covariance = posterior.covariance
        surprises = np.where(used, self._surprises[steps], 0)
        if used.all():
            pulls = surprises @ posterior.precision
            variance = 1 / posterior.precision.diagonal()
            expected = surprises - pulls * variance
        else:
            precision = np.linalg.inv(covariance[np.ix_(used, used)])
            pulls = np.zeros(surprises.shape)
            pulls[:, used] = surprises[:, used] @ precision
            variance = covariance.diagonal().copy()
            links = covariance[np.ix_(~used, used)]
            variance[~used] -= np.vecdot(links @ precision, links)
            variance[used] = 1 / precision.diagonal()
            expected = pulls @ covariance - pulls * variance
        self.pulls[steps], self.expected[steps] = pulls, expected
        self.std[steps] = np.sqrt(np.abs(variance) + posterior.unforeseen)

    def _drop_wildest(self, steps: Indices) -> Indices:
        """Set aside one reading in each step that has a wild one, and return those steps."""
        used, misses = self.used[steps], self._surprises[steps] - self.expected[steps]
        wild = np.where(used, np.abs(misses) / self.std[steps], 0).max(axis=1) > WILD
        steps, misses = steps[wild], np.where(used, misses, 0)[wild]
        # The likeliest culprit is the one whose removal best mends the fit.
        self.used[steps, (misses * self.pulls[steps]).argmax(axis=1)] = False
        return steps


def alike(patterns: Flags) -> Iterator[Indices]:
    """The numbers of the rows, grouped by equal rows."""
    groups: dict[bytes, list[int]] = {}
    for number, pattern in enumerate(patterns):
        groups.setdefault(pattern.tobytes(), []).append(number)
    return (np.array(group) for group in groups.values())
