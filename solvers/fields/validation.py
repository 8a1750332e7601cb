"""Fit the Gaussian to a history's scores, and test it on blocks of time that it has not seen."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices, Singles
from fieldfix.solvers.fields.belief import Belief, View
from fieldfix.solvers.fields.blocks import quadratic_forms, thinned
from fieldfix.solvers.fields.cleaning import LowRank
from fieldfix.solvers.fields.cycle import harmonics

_FOLDS = 5
_CANDIDATES = 600


@dataclass(frozen=True, eq=False)
class Gaussian:
    """scores = regressors . coefficients + root . amplitudes + a part too weak to trust.

    That part's covariance is `doubtful`; a model keeps its variance at each site, as residual.
    """

    coefficients: Floats  # (1 + harmonics, rank)
    root: Floats  # (rank, mode)
    doubtful: Floats  # (rank, rank)

    @classmethod
    def fit(cls, scores: Floats, regressors: Floats, trusted: float) -> "Gaussian":
        """The mode at the share `trusted` of the rank keeps half its variance; weaker ones less."""
        coefficients = np.linalg.lstsq(regressors, scores, rcond=1e-3)[0]
        anomalies = scores - regressors @ coefficients
        freedom = max(len(scores) - regressors.shape[1], 1)
        variances, axes = np.linalg.eigh(anomalies.T @ anomalies / freedom)
        rank = min(len(variances), freedom)
        variances, axes = np.maximum(variances[::-1][:rank], 0), axes[:, ::-1][:, :rank]
        place = trusted * freedom
        level = variances[int(place)] if place < rank else variances[-1] * (rank / place) ** 2
        kept = variances**2 / (variances + level + 1e-300)
        return cls(coefficients, axes * np.sqrt(kept), (axes * (variances - kept)) @ axes.T)


def regressors(steps: int, seconds: Floats | None, periods: Floats) -> Floats:
    waves = np.empty((steps, 0)) if seconds is None else harmonics(seconds, periods)
    return np.hstack([np.ones((steps, 1)), waves])


class Trial:
    """Plan without each block of time in turn, and meet that block.

    All is reckoned among the patterns and a sample of sites, so a large field costs no more.
    """

    def __init__(
        self, history: LowRank, design: Floats, trusted: float, allowed: Indices, count: int
    ) -> None:
        pool = thinned(allowed, max(_CANDIDATES, 2 * count))
        steps = np.arange(len(history.scores))
        self.design, self.trusted = design, trusted
        self._folds = [
            _Fold(history, design, trusted, held, pool, min(count, len(pool)))
            for held in np.array_split(steps, min(_FOLDS, len(steps)))
        ]
        # Mean square errors with 0, 1, ... count sensors: as met, and beyond what was predicted.
        self.errors = np.mean([fold.errors for fold in self._folds], axis=0)
        self.optimism = self.errors - np.mean([fold.predicted for fold in self._folds], axis=0)

    def unforeseen(self, patterns: Singles, count: int) -> Floats:
        """(site,) error variance with `count` sensors, beyond what was predicted."""
        excess = np.mean([fold.excess(count) for fold in self._folds], axis=0)
        return np.maximum(quadratic_forms(patterns, excess), 0)


class _Fold:
    def __init__(
        self,
        history: LowRank,
        design: Floats,
        trusted: float,
        held: Indices,
        pool: Indices,
        count: int,
    ) -> None:
        scores = history.scores
        fit = Gaussian.fit(np.delete(scores, held, 0), np.delete(design, held, 0), trusted)
        anomalies = scores[held] - design[held] @ fit.coefficients
        self._met = anomalies.T @ anomalies / len(held)
        self._assumed = fit.root @ fit.root.T + fit.doubtful

        patterns, residual = history.patterns[pool], history.residual[pool]
        noise = residual + quadratic_forms(patterns, fit.doubtful).clip(0)
        loadings = patterns @ fit.root.astype(np.float32)
        view = View.of(loadings, noise, np.zeros(len(pool)), fit.root.T @ fit.root, 0)
        sites = _greedy(view, count)

        # Whitened in their order, the sensors each add one term to the estimate of the scores.
        seen = loadings[sites].astype(float)
        whitener = np.linalg.inv(np.linalg.cholesky(seen @ seen.T + np.diag(view.noise[sites])))
        self._terms = whitener @ seen @ fit.root.T
        measured = whitener @ patterns[sites]
        self._with_scores = measured @ self._met
        self._among = self._with_scores @ measured.T + (whitener * residual[sites]) @ whitener.T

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


def _greedy(view: View, count: int) -> list[int]:
    layout: list[int] = []
    belief = Belief.given(view, layout)
    for _ in range(count):
        gains = belief.gains()
        gains[layout] = -np.inf
        layout.append(int(gains.argmax()))
        belief = belief.changed(layout[-1], +1)
    return layout
