"""Fit the Gaussian to a history's scores, and test it on blocks of time that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.fields.belief import View, greedy
from fieldfix.solvers.fields.blocks import quadratic_forms, thinned, whitener
from fieldfix.solvers.fields.cleaning import LowRank
from fieldfix.solvers.fields.cycle import harmonics

_TRUSTED = 0.3  # modes for each time step: the last of them keeps half its variance
_FOLDS = 3
_CANDIDATES = 1200
_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Gaussian:
    """scores = regressors . coefficients + root . amplitudes + a part too weak to trust.

    That part's covariance is `doubtful`; a model keeps its variance at each site, as residual.
    """

    coefficients: Floats  # (1 + harmonics, rank)
    root: Floats  # (rank, mode)
    doubtful: Floats  # (rank, rank)

    @classmethod
    def fit(cls, scores: Floats, regressors: Floats) -> "Gaussian":
        """Least squares and a covariance, in which late steps and ordinary ones count for more."""
        recency = np.exp(np.linspace(-0.25, 0.25, len(scores)))[:, None]
        weighed = regressors * recency
        inverse = np.linalg.pinv(weighed.T @ regressors, rtol=1e-6, hermitian=True)
        coefficients = inverse @ (weighed.T @ scores)
        anomalies = np.dot(regressors, -coefficients)
        anomalies += scores
        freedom = max(len(scores) - regressors.shape[1], 1)

        # As under Student's t, a storm counts for less the farther out it lies in the first modes.
        leading = anomalies[:, : max(freedom // 8, 2)]
        energies = np.einsum("tk,tk->k", leading, leading) + 1e-300
        extremity = np.einsum("tk,tk,k->t", leading, leading, len(scores) / energies)
        total = np.vdot(anomalies, anomalies) / freedom
        anomalies *= np.sqrt(recency / (0.3 + 0.7 * extremity[:, None] / len(energies)))
        variances, axes = np.linalg.eigh(anomalies.T @ anomalies)
        variances *= total / (variances.sum() + 1e-300)

        rank = min(len(variances), freedom)
        variances, axes = np.maximum(variances[::-1][:rank], 0), axes[:, ::-1][:, :rank]
        place = _TRUSTED * freedom
        level = variances[int(place)] if place < rank else variances[-1] * (rank / place) ** 2
        kept = variances**2 / (variances + level + 1e-300)
        return cls(coefficients, axes * np.sqrt(kept), (axes * (variances - kept)) @ axes.T)

    def residual(self, history: LowRank, sites: Indices | slice = slice(None)) -> Floats:
        """The variance at each site that the root does not carry."""
        doubtful = quadratic_forms(history.patterns[sites], self.doubtful).clip(0)
        residual, present = history.residual[sites] + doubtful, np.isfinite(history.mean[sites])
        # A short history cannot show that a site is steady, so each gets a little of the typical.
        share = typical(residual[present]) / (len(history.scores) - 2)
        return np.asarray(residual + present * share)


def typical(variances: Floats) -> float:
    """An average that a few restless sites do not dominate."""
    return float(np.sqrt(variances).mean() ** 2)


def regressors(steps: int, seconds: Floats | None, periods: Floats) -> Floats:
    waves = np.empty((steps, 0)) if seconds is None else harmonics(seconds, periods)
    return np.hstack([np.ones((steps, 1)), waves])


class Trial:
    """Plan without each block of time in turn, and meet that block.

    All is reckoned among the patterns and samples of sites and steps, so size costs no more.
    """

    def __init__(self, history: LowRank, design: Floats, allowed: Indices, count: int) -> None:
        steps = thinned(np.arange(len(design)), _STEPS)
        self._history = history = replace(history, scores=history.scores[steps])
        design = design[steps]
        pool = thinned(allowed, max(_CANDIDATES, 2 * count))
        self._folds = [
            _Fold(history, design, held, pool, min(count, len(pool)))
            for held in np.array_split(np.arange(len(design)), _FOLDS)
        ]
        # Mean square errors with 0, 1, ... count sensors: as met, and beyond what was predicted.
        self.errors = np.mean([fold.errors for fold in self._folds], axis=0)
        self.optimism = self.errors - np.mean([fold.predicted for fold in self._folds], axis=0)

    def calibration(self, count: int) -> tuple[Floats, float]:
        """A model's `unforeseen` and `overconfidence`, for `count` sensors."""
        excess = np.mean([fold.excess(count) for fold in self._folds], axis=0)
        unforeseen = np.maximum(quadratic_forms(self._history.patterns, excess), 0)
        # A few blocks say little of one site, so each leans to the typical.
        present = np.isfinite(self._history.mean)
        unforeseen += (present * np.median(unforeseen[present]) - unforeseen) / 3
        ratio = np.mean([fold.overconfidence(count, unforeseen) for fold in self._folds])
        # Sensors go where a history varied most, so a short one overstates their variance.
        return unforeseen, max(float(ratio), 0.5)


class _Fold:
    def __init__(
        self, history: LowRank, design: Floats, held: Indices, pool: Indices, count: int
    ) -> None:
        scores = history.scores
        fit = Gaussian.fit(np.delete(scores, held, 0), np.delete(design, held, 0))
        anomalies = scores[held] - np.dot(design[held], fit.coefficients)
        self._met = anomalies.T @ anomalies / len(held)
        self._assumed = fit.root @ fit.root.T + fit.doubtful

        patterns, residual = history.patterns[pool], history.residual[pool]
        loadings = patterns @ fit.root.astype(np.float32)
        noise = fit.residual(history, pool)
        gram = fit.root.T @ fit.root / (self._assumed.trace() + 1e-300)
        view = View.of(loadings, noise, np.zeros(len(pool)), gram, 0)
        picks = greedy([view.simplified(count)], [], count)
        self._sites = pool[picks]

        # Whitened in their order, the sensors each add one term to the estimate of the scores.
        seen = loadings[picks].astype(float)
        self._whitener = white = whitener(seen @ seen.T + np.diag(view.noise[picks]))
        self._terms = white @ seen @ fit.root.T
        measured = white @ patterns[picks]
        self._with_scores = measured @ self._met
        self._among = self._with_scores @ measured.T + (white * residual[picks]) @ white.T

        overlaps = (self._terms @ self._terms.T) * self._among
        changes = 2 * np.tril(overlaps).sum(axis=1) - overlaps.diagonal()
        changes -= 2 * np.vecdot(self._terms, self._with_scores)
        self.errors = self._met.trace() + np.r_[0, np.cumsum(changes)]
        drops = np.vecdot(self._terms, self._terms)
        self.predicted = self._assumed.trace() - np.r_[0, np.cumsum(drops)]

    def excess(self, count: int) -> Floats:
        """The covariance of the scores' errors as met, less that predicted."""
        terms = self._terms[:count]
        cross = terms.T @ self._with_scores[:count]
        met = self._met - cross - cross.T + terms.T @ self._among[:count, :count] @ terms
        return np.asarray(met - self._assumed + terms.T @ terms)

    def overconfidence(self, count: int, unforeseen: Floats) -> float:
        """The variance of each reading about what the others predict: as met, over as stated."""
        white, among = self._whitener[:count, :count], self._among[:count, :count]
        variances = 1 / (white**2).sum(axis=0)
        met = (white * (among @ white)).sum(axis=0) * variances**2
        return float(np.mean(met / (variances + unforeseen[self._sites[:count]])))
