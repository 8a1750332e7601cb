"""The errors of ranges: Gaussian noise, blocked paths that read long, and wild values."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats

# Before the data speak, noise is log-normal around this share of a typical link's length.
# That decides only where there is next to no redundancy, as for one tag and three anchors.
USUAL_NOISE, LOG_SPREAD = 0.01, 1.5
LEAST_NOISE = 1e-7


@dataclass(frozen=True)
class Mixture:
    """A density of residuals (measured less fitted), learned by expectation-maximization."""

    reach: float  # length of a typical link
    noise: float  # standard deviation of a good range
    wild: float = 0.05  # share of ranges that are uniformly random
    blocked: float = 0.05  # share that are too long by an exponential excess
    excess: float = 0.0  # its mean
    redundancy: float = math.inf  # good ranges less unknowns

    @classmethod
    def guess(cls, residuals: Floats, reach: float, unknowns: float) -> Self:
        """A first estimate. It passes over the ranges that a fit can always meet exactly."""
        rank = min(int(len(residuals) + unknowns) // 3, len(residuals) - 1)
        noise = 2 * float(np.partition(np.abs(residuals), rank)[rank])
        first = cls(reach, max(noise, LEAST_NOISE * reach), excess=reach / 4)
        return first.learn(residuals, unknowns)[0]

    def densities(self, residuals: Floats) -> tuple[Floats, Floats, float]:
        """The good, blocked and wild terms."""
        bell = np.exp(np.maximum(np.square(residuals) * (-0.5 / self.noise**2), -60))
        excess = max(self.excess, 3 * self.noise)
        tail = np.exp(np.minimum(np.abs(residuals) * (1 / excess), 60) * -1)
        tail *= (1 - bell) * (residuals > 0)
        good = (1 - self.wild - self.blocked) / (self.noise * math.sqrt(2 * math.pi))
        return good * bell, self.blocked / excess * tail, self.wild / self.span

    def weights(self, residuals: Floats) -> Floats:
        """The probability that each range is good."""
        good, blocked, wild = self.densities(residuals)
        return good / (good + blocked + wild)

    def weights_unseen(self, residuals: Floats, blur: Floats) -> Floats:
        """`weights` for residuals of a fit without each range, `blur` times as noisy as a range."""
        width = blur * self.noise
        good = self.densities(residuals / blur)[0] / blur
        excess = max(self.excess, 3 * self.noise) + width
        long = (1 + np.tanh(0.8 * (residuals - self.noise) / width)) / 2
        blocked = self.blocked / excess * long * np.exp(-np.maximum(residuals, 0) / excess)
        weights: Floats = good / (good + blocked + self.wild / self.span)
        return weights

    def log_density(self, residuals: Floats) -> Floats:
        good, blocked, wild = self.densities(residuals)
        return np.log(good + blocked + wild)

    def outliers(self, residuals: Floats) -> Flags:
        """Ranges that are probably bad and well outside the noise."""
        far = np.abs(residuals) > 2.8 * self.noise
        far[far] = self.weights(residuals[far]) < 0.5
        return far

    def learn(self, residuals: Floats, unknowns: float) -> tuple[Self, Floats]:
        """One step of expectation-maximization, and the probability that each range is good."""
        good, blocked, wild = self.densities(residuals)
        scale = 1 / (good + blocked + wild)
        good, blocked = good * scale, blocked * scale
        redundancy = max(float(good.sum()) - unknowns, 0)
        long, count = float(blocked.sum()), len(residuals) + 10
        learned = type(self)(
            self.reach,
            self._likeliest_noise(float(good @ np.square(residuals)), redundancy),
            wild=(wild * float(scale.sum()) + 0.25) / count,
            blocked=(long + 0.25) / count,
            excess=(float(blocked @ residuals) + self.reach / 40) / (long + 0.1),
            redundancy=redundancy,
        )
        return learned, good

    def evidence(self, residuals: Floats, unknowns: float) -> float:
        """Log probability of the ranges with the unknowns integrated out, to compare solutions."""
        noise = math.log(self.noise / self.reach)
        prior = -0.5 * ((noise - math.log(USUAL_NOISE)) / LOG_SPREAD) ** 2
        return float(self.log_density(residuals).sum()) + unknowns * (noise + 1) + prior

    @property
    def span(self) -> float:
        """The width over which wild ranges spread."""
        return max(2 * self.reach, 20 * self.noise)

    @property
    def cautious_noise(self) -> float:
        """The noise, widened as Student's t widens a 95% ellipse when few ranges tell it."""
        freedom = min(self.redundancy, 1e6) + 1.5
        return self.noise * math.sqrt(freedom * math.expm1(6 / freedom) / 6)

    def _likeliest_noise(self, squares: float, redundancy: float) -> float:
        """Newton's method on the log of the noise, from below, where it cannot overshoot."""
        squares = max(squares / self.reach**2, 1e-30)
        usual = math.log(USUAL_NOISE)
        log = min(0.5 * math.log(squares / max(redundancy, 1e-3)), usual)
        for _ in range(30):
            fit = squares * math.exp(-2 * log)
            step = (fit - redundancy - (log - usual) / LOG_SPREAD**2) / (2 * fit + LOG_SPREAD**-2)
            log += step
            if step < 1e-4:
                break
        return self.reach * max(math.exp(log), LEAST_NOISE)
