"""Judge each reading against what the other sensors predict for it."""

from collections.abc import Iterator

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.fields.posterior import Posterior

WILD = 4.0  # standard deviations from its prediction that make a reading an outlier
_DECISIVE = 15.0  # twice the log of a likelihood ratio
_PRIOR_READINGS = 6  # the model's own error bars count as much as this many readings


class Screening:
    """Leave-one-out predictions of (time, m) surprises, which are readings less the baseline.

    The wildest reading of each step is set aside and the rest are judged again, until none is wild.
    When the rest fit badly too, the field is unusual, and it takes more to be an outlier.
    """

    def __init__(self, posterior: Posterior, surprises: Floats, usable: Flags) -> None:
        self.posterior, self.surprises = posterior, surprises
        self.used = usable.copy()
        self.pulls = np.zeros(surprises.shape)  # precision . surprises, over the readings used
        self.expected = np.empty(surprises.shape)
        self.std = np.empty(surprises.shape)
        self._misses = np.empty(surprises.shape)  # the size of surprise - expected
        self._natural = np.sqrt(posterior.covariance.diagonal())
        steps = np.arange(len(surprises))
        self._judge(steps)
        while len(steps := steps[(self.used[steps] & (self._wildness(steps) > 1)).any(axis=1)]):
            # The likeliest culprit is the one whose removal best mends the fit. Two wild readings
            # can frame a sensor between them, so one that is absurd by itself takes more blame.
            blame = np.abs(self.pulls[steps]) * np.where(self.used[steps], self._misses[steps], 0)
            blame *= np.maximum(np.abs(surprises[steps]) / (WILD * self._natural), 1) ** 2
            self.used[steps, blame.argmax(axis=1)] = False
            self._judge(steps)
        if len(steps := np.flatnonzero((usable != self.used).any(axis=1))):
            excused = self._wildness(steps) <= np.sqrt(np.maximum(self.unrest[steps, None], 1))
            self.used[steps] |= usable[steps] & excused
            self._judge(steps)

    @property
    def unrest(self) -> Floats:
        """How many times its usual variance each step shows. Calm is believed only so far."""
        squares = (np.where(self.used, self._misses / self.std, 0) ** 2).sum(axis=1)
        count = self.used.sum(axis=1)
        return np.asarray(np.maximum((_PRIOR_READINGS + squares) / (_PRIOR_READINGS + count), 0.9))

    def unstated_noise(self) -> float:
        """The variance to add to every reading, if the sensors are plainly noisier than modelled.

        A buoy is noisier than the smooth analysis that a model may have been learned from.
        """
        if not self.used.any() or self.unrest.mean() < 3:
            return 0.0
        covariance = self.posterior.covariance
        strengths, axes = np.linalg.eigh(covariance)
        squares = np.mean((self.pulls @ covariance @ axes) ** 2, axis=0)
        extras = np.r_[0, np.geomspace(1e-4, 1, 17) * covariance.diagonal().mean()]
        totals = np.abs(strengths) + extras[:, None]
        misfits = (squares / totals).mean(axis=1)
        scales = np.maximum(misfits, 1)
        costs = len(squares) * (misfits / scales + np.log(scales)) + np.log(totals).sum(axis=1)
        return float(extras[(costs + 4 * (extras > 0)).argmin()])

    def _wildness(self, steps: Indices) -> Floats:
        """The misses, scaled so that 1 makes an outlier.

        Local events have heavy tails, so a miss of a size natural to the place needs more proof.
        """
        std = self.std[steps]
        return np.asarray(self._misses[steps] / (WILD * np.clip(self._natural, std, 2 * std)))

    def _judge(self, steps: Indices) -> None:
        for group in alike(self.used[steps]):
            self._predict(steps[group])

    def _predict(self, steps: Indices) -> None:
        posterior, used = self.posterior, self.used[steps[0]]
        covariance = posterior.covariance
        surprises = np.where(used, self.surprises[steps], 0)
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
        # Even a sensor right beside another may differ from it by the residual.
        stated = np.maximum(variance, posterior.residual) + posterior.unforeseen
        stated *= posterior.model.overconfidence
        std = np.sqrt(np.minimum(stated, covariance.diagonal() + posterior.unforeseen))
        self.pulls[steps], self.expected[steps], self.std[steps] = pulls, expected, std
        self._misses[steps] = np.abs(self.surprises[steps] - expected)


def date_is_wrong(dated: Posterior, surprises: Floats, undated: Screening) -> bool:
    """Whether the readings are decisively likelier with the phase of the cycle left open.

    `surprises` are from the cycle at the stated dates. Only readings sound without a date count.
    """
    evidence = 0.0
    for steps in alike(undated.used):
        used = undated.used[steps[0]]
        among, stated = np.ix_(used, used), surprises[np.ix_(steps, used)]
        covariances = dated.covariance[among], undated.posterior.covariance[among]
        with_date = np.vecdot(np.linalg.solve(covariances[0], stated.T).T, stated)
        without = np.vecdot(undated.pulls[steps], undated.surprises[steps])
        scales = np.maximum(without / max(used.sum(), 1), 1)
        freedom = np.diff(np.linalg.slogdet(covariances).logabsdet)[0]
        evidence += np.minimum((with_date - without) / scales - freedom, 3 * _DECISIVE).sum()
    return bool(evidence > _DECISIVE * len(surprises))


def alike(patterns: Flags) -> Iterator[Indices]:
    """The numbers of the rows, grouped by equal rows."""
    groups: dict[bytes, list[int]] = {}
    for number, pattern in enumerate(patterns):
        groups.setdefault(pattern.tobytes(), []).append(number)
    return (np.array(group) for group in groups.values())
