"""Reduce a history with gaps, spikes and stuck sensors to a mean and a low-rank factor.

The patterns in time are learned on a sample of the sites. Every site is then fitted to them, a
block at a time, so that the history is read about once and never copied whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fieldfix.solvers.arrays import Floats, Indices, Singles
from fieldfix.solvers.fields.blocks import blocks, thinned, weighted_gram
from fieldfix.solvers.fields.placement import Progress
from fieldfix.solvers.fields.rsspin import noise_weights
from fieldfix.solvers.fields.stuck import blank_stuck_runs

History = NDArray[np.floating] | NDArray[np.integer]

_SAMPLE = 4_000_000  # numbers in the sample
_FACTOR = 5_700_000  # numbers in the factor: 22 MiB, which a small gateway can hold
_SPIKE = 6.0  # mean absolute residuals that make a spike
_FLOOR = 1.0  # and no spike is smaller than this many of the site's mean absolute departures
_FILL = 0.3
_PASSES = 3


@dataclass(frozen=True, eq=False)
class LowRank:
    """history = mean + scores patterns' + residual; the patterns are orthonormal over the area."""

    mean: Singles  # (site,), NaN where there are no data
    patterns: Singles  # (site, rank)
    scores: Floats  # (time, rank)
    residual: Floats  # (site,) variance


@dataclass(frozen=True, eq=False)
class _Basis:
    """Orthonormal patterns in time, (time, rank), strongest first, and the energy of each."""

    vectors: Singles
    energies: Floats

    def fit(self, values: Singles, rank: int) -> Singles:
        """Project on the first patterns, each shrunk by how little it stands above the next."""
        vectors, energies = self.vectors[:, :rank], self.energies
        below = energies[min(rank, len(energies) - 1)]
        shrink = (1 - below / (energies[:rank] + 1e-30)).astype(np.float32)
        return (vectors * shrink) @ (vectors.T @ values)

    def refined(self, values: Singles, weights: Singles, rank: int) -> "_Basis":
        """One step of subspace iteration, with random directions to make up the rank."""
        shape = (len(values), max(rank - self.vectors.shape[1], 0))
        fresh = np.random.default_rng(rank).standard_normal(shape, np.float32)
        loadings = (values.T @ np.hstack([self.vectors[:, :rank], fresh])) * weights[:, None]
        vectors = np.linalg.qr(values @ loadings)[0]
        energies, turn = np.linalg.eigh(weighted_gram(values.T @ vectors, weights.astype(float)))
        return _Basis(vectors @ turn[:, ::-1].astype(np.float32), np.maximum(energies[::-1], 0))


class _Columns:
    """Some sites' series, as departures from their means, with the fit in place of bad values."""

    def __init__(self, history: History, sites: Indices | slice) -> None:
        self.data = np.array(history[:, sites], dtype=np.float32, order="C")
        blank_stuck_runs(self.data)
        self.known = np.isfinite(self.data)
        self.complete = bool(self.known.all())
        self.counts = np.full(self.data.shape[1], len(self.data), np.float32)
        if not self.complete:
            self.data = np.where(self.known, self.data, 0)
            self.counts = self.known.sum(axis=0, dtype=np.float32)
        self.mean = (self.data.sum(axis=0, dtype=float) / np.maximum(self.counts, 1)).astype("f4")
        self.data -= self.mean
        if not self.complete:
            self.data *= self.known
        self.filled = self.data
        self.fill_error = np.zeros(len(self.mean))
        self._weights = self.known
        self._limits: Singles | None = None

    def sound(self, basis: _Basis, rank: int) -> bool:
        """Whether there is no gap, and no value that could be a spike."""
        if not self.complete:
            return False
        misses = np.abs(self.data - basis.fit(self.data, rank))
        return bool((misses.max(axis=0) <= self._thresholds(misses)).all())

    def refill(self, fit: Singles | float) -> None:
        """Weigh each value by RSSPIN's indicator of noise, and blend in the fit."""
        residuals = self.data - fit
        beta = self._thresholds(np.abs(residuals)) ** 2 / 2
        squares = residuals**2
        self._weights = noise_weights(squares, beta, beta / 8) * self.known
        self.filled = self._weights * residuals + fit
        self.counts = self._weights.sum(axis=0)
        self.fill_error = np.einsum("ts,ts->s", self._weights, squares) / np.maximum(self.counts, 1)
        shift = self.filled.mean(axis=0)
        self.mean += shift
        self.data -= shift
        self.filled -= shift

    def _thresholds(self, misses: Singles) -> Singles:
        counts = np.maximum(self.counts, 1)
        if self.complete and self.filled is self.data:
            typical = misses.sum(axis=0) / counts
        else:
            typical = np.einsum("ts,ts->s", self._weights, misses) / counts
        floor = _FLOOR * np.abs(self.filled).mean(axis=0)
        return np.asarray(np.maximum(_SPIKE * typical, floor) + 1e-15, np.float32)


def clean(history: History, areas: Floats, progress: Progress) -> LowRank:
    """Factor a (time, site) history. Sites whose `areas` are zero do not shape the patterns.

    Costs O(time * site * rank) for a sound history, and some ten times that for a damaged one.
    """
    steps, count = history.shape
    rank = min(steps - 1, count, int(np.clip(_FACTOR / count, 64, 200)))
    sample = thinned(np.flatnonzero(areas), max(_SAMPLE // steps, 1000))
    basis, ranks = _learn(_Columns(history, sample), areas[sample].astype(np.float32), rank)
    mean, residual = np.empty(count, np.float32), np.empty(count)
    loadings = np.empty((count, basis.vectors.shape[1]), np.float32)
    for block in blocks(count, steps):
        progress(block.start / count, "Cleaning the history")
        columns = _Columns(history, block)
        if ranks and not columns.sound(basis, min(ranks[-1], 16)):
            for fill_rank in ranks:
                columns.refill(basis.fit(columns.filled, fill_rank) if fill_rank else 0.0)
        filled = columns.filled
        loadings[block] = filled.T @ basis.vectors
        left = np.einsum("ts,ts->s", filled, filled) - np.vecdot(loadings[block], loadings[block])
        # Filled values lie on the fit, so they hide their share of the residual.
        residual[block] = np.maximum(left, 0) + (steps - columns.counts) * columns.fill_error
        mean[block] = np.where(columns.known.any(axis=0), columns.mean, np.nan)
    energies, turn = np.linalg.eigh(weighted_gram(loadings, areas))
    strong = np.flatnonzero(energies > 1e-10 * energies[-1])[::-1]
    if not len(strong):
        raise ValueError("the history never changes, so there is nothing to learn from it")
    sizes, turn = np.sqrt(energies[strong]), turn[:, strong]
    patterns = loadings @ (turn / sizes).astype(np.float32)
    return LowRank(mean, patterns, basis.vectors @ turn * sizes, residual / steps)


def _learn(sample: _Columns, weights: Singles, rank: int) -> tuple[_Basis, list[int]]:
    """The patterns in time, and the ranks of the passes that clean a site against them."""
    steps, count = sample.data.shape
    rank = min(rank, count)
    top = min(rank - 1, int(_FILL * min(steps, count) * sample.known.mean()))
    ranks = [0, 0, *_growing(top)] if steps >= 8 else []
    basis = _Basis(np.empty((steps, 0), np.float32), np.empty(0))
    for fill_rank in ranks:
        if fill_rank:
            basis = basis.refined(sample.filled, weights, min(fill_rank + 8, rank))
        sample.refill(basis.fit(sample.filled, fill_rank) if fill_rank else 0.0)
    for _ in range(2):
        basis = basis.refined(sample.filled, weights, rank)
    return basis, ranks


def _growing(top: int) -> Iterator[int]:
    """Ranks that grow slowly, so that spikes are found before the fit can bend to them."""
    rank = 2
    while rank < top:
        yield from [rank] * _PASSES
        rank *= 2
    yield from [top] * (_PASSES + 1)
