"""Judge each reading against what the other sensors predict for it."""

from collections.abc import Iterator

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.fields.posterior import Posterior

ABSURD = 1e30  # a reading beyond this is not even judged
WILD = 4.0  # standard deviations from its prediction that make a reading an outlier
_BORDERLINE = 0.5  # an outlier past the limit by this share of it counts for nothing
_NOISY = 3.0  # the unrest at which the sensors may be noisier than modelled
_DECISIVE = 15.0  # twice the log of a likelihood ratio
_PRIOR_READINGS = 6  # the model's own error bars count as much as this many readings


class Screening:
    """Leave-one-out predictions of (time, m) surprises, which are readings less the baseline.

    The wildest reading of each step is set aside and the rest are judged again, until none is wild.
    When the rest fit badly too, the field is unusual, and it takes more to be an outlier.
    """

    def __init__(self, posterior: Posterior, surprises: Floats, usable: Flags) -> None:
        self.posterior, self.surprises = posterior, surprises
        self._usable, self.used = usable, usable.copy()
        self.pulls = np.zeros(surprises.shape)  # precision . surprises, over the readings used
        self.expected = np.empty(surprises.shape)
        self.std = np.empty(surprises.shape)
        self._misses = np.empty(surprises.shape)  # the size of surprise - expected
        self._natural = posterior.natural
        steps = np.arange(len(surprises))
        self._judge(steps)
        steps = self._with_wild(steps)
        while len(steps):
            # Faults are the few. If most readings have left the history, the field has.
            scale = np.maximum(2 * self._departure(steps, usable), 1)[:, None]
            # The likeliest culprit is the one whose removal best mends the fit. Two wild readings
            # can frame a sensor between them, so one that is absurd by itself takes more blame.
            blame = np.abs(self.pulls[steps]) * np.where(self.used[steps], self._misses[steps], 0)
            blame *= np.maximum(np.abs(surprises[steps]) / (WILD * scale * self._natural), 1) ** 2
            self.used[steps, blame.argmax(axis=1)] = False
            self._judge(steps)
            steps = self._with_wild(steps, scale**2)
        if len(steps := np.flatnonzero((usable != self.used).any(axis=1))):
            excused = self._wildness(steps, np.maximum(self.unrest[steps, None], 1)) <= 1
            self.used[steps] |= usable[steps] & excused
            self._judge(steps)

    @property
    def unrest(self) -> Floats:
        """How many times its usual variance each step shows. Calm is believed only so far."""
        squares = (np.where(self.used, self._misses / self.std, 0) ** 2).sum(axis=1)
        count = self.used.sum(axis=1)
        return np.asarray(np.maximum((_PRIOR_READINGS + squares) / (_PRIOR_READINGS + count), 0.9))

    @property
    def novelty(self) -> Floats:
        """Each step's variance about the baseline over the history's.

        A field that has left its history behind also holds patterns that no mode foresees. A shift
        common to all is a single draw, so it counts by its size, not its square.
        """
        weights = self.used / self._natural**2
        shift = np.vecdot(weights, self.surprises) / (weights.sum(axis=1) + 1e-300)
        squares = np.vecdot(weights, (self.surprises - shift[:, None]) ** 2)
        shared = self._departure(slice(None), self.used)
        return np.asarray(np.maximum(squares / self.used.sum(axis=1).clip(1), shared))

    def tempered_pulls(self) -> Floats:
        """The pulls, with a step's least wild outlier counting in part if it is near the limit.

        Such a reading may be a fault or a real event, and half of either mistake costs a quarter.
        """
        pulls, aside = self.pulls.copy(), self._usable & ~self.used
        for step in np.flatnonzero(aside.any(axis=1)):
            wildness = np.where(aside[step], self._wildness(step), np.inf)
            if (trust := min(1 - (wildness.min() - 1) / _BORDERLINE, 1)) > 0:
                used = self.used[step] | (wildness == wildness.min())
                among = self.posterior.covariance[np.ix_(used, used)]
                pulls[step] *= 1 - trust
                pulls[step, used] += trust * np.linalg.solve(among, self.surprises[step, used])
        return pulls

    def unstated_noise(self) -> float:
        """The variance to add to every reading, if the sensors are plainly noisier than modelled.

        A buoy is noisier than the smooth analysis that a model may have been learned from.
        """
        if not self.used.any() or self.unrest.mean() < _NOISY:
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

    def _departure(self, steps: Indices | slice, among: Flags) -> Floats:
        """The size of surprise, in the history's std, that three quarters of the readings reach."""
        sizes = np.where(among[steps], np.abs(self.surprises[steps]) / self._natural, np.inf)
        ranked = np.hstack([np.zeros((len(sizes), 1)), np.sort(sizes)])  # zero if there are none
        return np.asarray(ranked[np.arange(len(sizes)), (among[steps].sum(axis=1) + 3) // 4])

    def _with_wild(self, steps: Indices, unrest: Floats | float = 1) -> Indices:
        return steps[(self.used[steps] & (self._wildness(steps, unrest) > 1)).any(axis=1)]

    def _wildness(self, steps: Indices | np.intp, unrest: Floats | float = 1) -> Floats:
        """The misses, scaled so that 1 makes an outlier.

        Local events have heavy tails, so a miss of a size natural to the place needs more proof.
        """
        std = self.std[steps] * np.sqrt(unrest)
        limits = WILD * np.clip(0.85 * self._natural, std, 2 * std)
        return np.asarray(self._misses[steps] / limits)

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
        std = posterior.reading_std(variance)
        self.pulls[steps], self.expected[steps], self.std[steps] = pulls, expected, std
        self._misses[steps] = np.abs(self.surprises[steps] - expected)


def plainly_sound(posterior: Posterior, surprises: Floats) -> bool:
    """Whether a screening of one step's (m,) surprises is sure to accept them all as they are."""
    if not np.abs(surprises).max(initial=0) < ABSURD:
        return False
    misses = np.abs(surprises.dot(posterior.leave_one_out))
    return bool(misses.dot(misses) < _NOISY * len(misses) and misses.max() < WILD)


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
