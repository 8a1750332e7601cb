"""Reduce a history with gaps, spikes and stuck sensors to a mean and a low-rank factor.

The patterns in time are learned on a sample of the sites. Every site is then fitted to them, a
block at a time, so that the history is read about once and never copied whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log

import numpy as np
from numpy.typing import NDArray

from fieldfix.solvers.arrays import Flags, Floats, Indices, Singles
from fieldfix.solvers.fields.blocks import blocks, thinned, weighted_gram
from fieldfix.solvers.fields.placement import Progress
from fieldfix.solvers.fields.rsspin import noise_weights
from fieldfix.solvers.fields.stuck import blank_stuck_runs

History = NDArray[np.floating] | NDArray[np.integer]

LARGEST = 1e15  # anything beyond is a fill value, and its square would overflow
_SAMPLE = 2_000_000  # numbers in the sample
_FACTOR = 5_700_000  # numbers in the factor: 22 MiB, which a small gateway can hold
_SPIKE = 6.5  # mean absolute residuals that make a spike
_FILL = 0.45  # the rank that fills gaps, as a share of the most that the known values could bear
_SCREEN = 16  # the rank that looks for spikes in a site without gaps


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
        return np.asarray((vectors * shrink) @ (vectors.T @ values))

    def refined(self, values: Singles, weights: Singles, rank: int) -> "_Basis":
        """One step of subspace iteration, with random directions to make up the rank."""
        if _is_small(values, rank):
            return _exact_basis(values * np.sqrt(weights), rank)
        shape = (len(values), max(rank - self.vectors.shape[1], 0))
        fresh = np.random.default_rng(rank).standard_normal(shape, np.float32)
        loadings = (values.T @ np.hstack([self.vectors[:, :rank], fresh])) * weights[:, None]
        vectors = np.linalg.qr(values @ loadings)[0]
        energies, turn = np.linalg.eigh(weighted_gram(values.T @ vectors, weights.astype(float)))
        return _Basis(vectors @ turn[:, ::-1].astype(np.float32), np.maximum(energies[::-1], 0))


def _is_small(values: Singles, rank: int) -> bool:
    """Whether an exact decomposition costs no more than an iteration."""
    return bool(min(values.shape) <= max(1.5 * rank, 64))


def _exact_basis(values: Singles, rank: int) -> _Basis:
    """From the Gram matrix of the shorter side."""
    few_sites = values.shape[1] < len(values)
    rows = values if few_sites else values.T
    energies, axes = np.linalg.eigh(weighted_gram(rows, np.ones(len(rows))))
    energies, axes = np.maximum(energies[::-1][:rank], 0), axes[:, ::-1][:, :rank]
    if not few_sites:
        return _Basis(axes.astype(np.float32), energies)
    axes = axes * (energies > 1e-10 * energies[0]) / np.sqrt(energies + 1e-300)
    return _Basis(values @ axes.astype(np.float32), energies)


class _Columns:
    """Some sites' series, as departures from their means, with the fit in place of bad values."""

    def __init__(self, history: History, sites: Indices | slice, span: float | None = None):
        """`span` is the range of an ordinary site, if these are not a fair sample to tell it."""
        self.sites = sites
        data = np.array(history[:, sites], dtype=np.float32, order="C")
        self.span = _blank_absurd_values(data, span)
        blank_stuck_runs(data)
        self.known = np.isfinite(data)
        self.counts = np.full(data.shape[1], len(data), np.float32)
        self._weights: Singles | Flags = self.known
        if gaps := not self.known.all():
            data.view(np.int32)[:] *= self.known  # zeroes the gaps ten times faster than np.where
            self._weights = self.known.astype(np.float32)
            self.counts = self._weights.sum(axis=0)
        self.gappy = (self.counts > 0) & (self.counts < len(data))
        self.mean = (data.sum(axis=0, dtype=float) / np.maximum(self.counts, 1)).astype(np.float32)
        data -= self.mean
        if gaps:
            data *= self._weights
        self._data = self.filled = data
        self._floor: Singles | None = None
        self._residuals: Singles | None = None
        self._rank = 0

    def suspect(self, basis: _Basis, rank: int) -> Flags:
        """The sites with a value that could be a spike, once any gaps are filled."""
        if not rank:
            return np.zeros(len(self.mean), bool)
        sizes = np.abs(self.filled)
        misses = np.abs(self.filled - basis.fit(self.filled, min(rank, _SCREEN)))
        usual, missed = sizes.mean(axis=0), misses.sum(axis=0) / np.maximum(self.counts, 1)
        # The largest of many sound values grows as the root of the log of their number.
        spike = _SPIKE * max(log(len(sizes), 1000), 1) ** 0.5
        suspect = sizes.max(axis=0) > spike * usual
        return np.asarray(suspect | (misses.max(axis=0) > np.maximum(spike * missed, usual)))

    def interrupted(self) -> Flags:
        """The sites with a long outage, or more gaps than values: hard to fill."""
        gaps, lag = ~self.known, len(self.known) // 32 + 1
        lasting = (gaps[lag:] & gaps[:-lag]).sum(axis=0, dtype=np.int32) / len(gaps)
        by_chance = (1 - self.counts / len(gaps)) ** 2
        return np.asarray(self.gappy & (lasting > np.minimum(by_chance + 0.04, 0.25)))

    def passes(self, top: int) -> Iterator[tuple[int, float | None]]:
        """The rank of each pass, and the size of a spike if it is to weigh the values anew.

        Ranks grow slowly and the first passes are strict, so that spikes are found before the fit
        can bend to them. Later passes take back whatever the fit explains.
        """
        yield from [(0, 2.5)] * 2
        rising = [(2, 4.0), (6, 4.0), (16, _SPIKE), (48, _SPIKE)]
        for rank, spike in [*(step for step in rising if step[0] < top), *[(top, _SPIKE)] * 2]:
            yield rank, spike
            yield from [(rank, None)] * (self.repeats() - 1)

    def repeats(self) -> int:
        """A pass leaves as much of the error in the gaps as their share, so many need repeats."""
        counts = np.sort(self.counts[self.counts > 0])
        lost = 1 - counts[len(counts) // 10] / len(self.known) if len(counts) else 0
        return ceil(log(0.1) / log(min(max(lost, 0.01), 0.75)))

    def refill(self, basis: _Basis, rank: int, spike: float | None = None) -> None:
        """Blend in the fit. Given the size of a spike, first weigh the values anew."""
        fit = basis.fit(self.filled, rank)
        residuals = self._data - fit
        if spike:
            self._reweigh(np.abs(residuals), np.abs(fit), spike)
        residuals *= self._weights
        self.filled, self._residuals, self._rank = np.add(fit, residuals, out=fit), residuals, rank
        shift = self.filled.mean(axis=0)
        self.mean += shift
        self._data -= shift
        self.filled -= shift

    def hidden(self) -> Floats | float:
        """Each site's sum of squared residuals that filled values hide, as they lie on the fit."""
        if self._residuals is None:
            return 0.0
        # The fit was made to the known values, and so misses a gap by more than it misses them.
        counts = np.maximum(self.counts, 1)
        leeway = np.maximum(1 - self._rank / counts, 0.2)
        error = np.einsum("ts,ts->s", self._residuals, self._residuals) / (counts * leeway**3)
        return np.asarray(np.maximum(len(self._data) - self.counts, 0) * error)

    def _reweigh(self, sizes: Singles, fitted: Singles, spike: float) -> None:
        """RSSPIN's indicator of noise, from the sizes of the residuals and the fit. Spoils both."""
        typical = np.einsum("ts,ts->s", self._weights, sizes) / np.maximum(self.counts, 1)
        if self._floor is None:  # without one, the limits could shrink pass after pass
            self._floor = typical + 1e-15
        fitted *= 0.3
        fitted += np.maximum(spike * typical, self._floor)
        sizes /= fitted
        sizes /= _storminess(sizes)
        self._weights = noise_weights(np.square(sizes, out=sizes), beta=0.5, gamma=1 / 16)
        self._weights *= self.known
        self.counts = self._weights.sum(axis=0)


def _storminess(sizes: Singles) -> Singles:
    """(time, 1) factor by which each step may stray farther: what strikes many sites is weather.

    One site is never many, and among a few sites the evidence counts for less.
    """
    capped = np.minimum(sizes, 2)
    activity = capped.sum(axis=1, keepdims=True) - capped.max(axis=1, keepdims=True)
    excess = np.maximum(activity / (activity.mean() + 1e-15) - 1, 0)
    return np.asarray((1 + excess * sizes.shape[1] / (sizes.shape[1] + 40)) ** 2)


def _blank_absurd_values(data: Singles, span: float | None) -> float:
    """Set to NaN what lies so far out that it would spoil a mean. Returns the span it went by."""
    highest, lowest = np.fmax.reduce(data), np.fmin.reduce(data)
    if (highest > LARGEST).any() or (lowest < -LARGEST).any():
        data[np.abs(data) > LARGEST] = np.nan
        return _blank_absurd_values(data, span)
    ranges = highest - lowest
    if span is None:
        moving = ranges[ranges > 0]
        span = float(np.median(moving)) if len(moving) else np.inf
    if len(wide := np.flatnonzero(ranges > 4 * span)):
        series = data[:, wide]
        departures = np.abs(series - np.nanmedian(series, axis=0))
        series[departures > np.maximum(20 * np.nanmedian(departures, axis=0), 4 * span)] = np.nan
        data[:, wide] = series
    return span


def most_modes(sites: int) -> int:
    return int(np.clip(_FACTOR / sites, 64, 144))


def clean(history: History, areas: Floats, progress: Progress) -> LowRank:
    """Factor a (time, site) history. Sites whose `areas` are zero do not shape the patterns.

    Costs O(time * site * rank) for a sound history, and some ten times that for a damaged one.
    """
    steps, count = history.shape
    sites = np.flatnonzero(areas)
    sample = _Columns(history, thinned(sites, max(_SAMPLE // steps, 1000)))
    rank = min(steps - 1, len(sample.mean), most_modes(count))
    top = min(rank - 1, ceil(_FILL * min(steps, len(sample.mean)) * sample.known.mean()))
    whole = len(sample.mean) == len(sites)
    basis = _learn(sample, areas[sample.sites].astype(np.float32), rank, top, whole)

    mean, residual = np.full(count, np.nan, np.float32), np.zeros(count)
    loadings = np.zeros((count, rank), np.float32)
    for columns in [sample] if whole else _cleaned(history, sample.span, basis, top, progress):
        filled, found = columns.filled, columns.filled.T @ basis.vectors
        left = np.maximum(np.einsum("ts,ts->s", filled, filled) - np.vecdot(found, found), 0)
        loadings[columns.sites], residual[columns.sites] = found, (left + columns.hidden()) / steps
        mean[columns.sites] = np.where(columns.known.any(axis=0), columns.mean, np.nan)

    energies, turn = np.linalg.eigh(weighted_gram(loadings, areas))
    strong = np.flatnonzero(energies > 1e-10 * energies[-1])[::-1]
    if not len(strong):
        raise ValueError("the history never changes, so there is nothing to learn from it")
    sizes, turn = np.sqrt(energies[strong]), turn[:, strong]
    patterns = loadings @ (turn / sizes).astype(np.float32)
    return LowRank(mean, patterns, basis.vectors @ turn * sizes, residual)


def _learn(sample: _Columns, weights: Singles, rank: int, top: int, whole: bool) -> _Basis:
    """The patterns in time. The sample is cleaned too, unless its few suspects can be left out."""
    basis = _Basis(np.empty((len(sample.filled), 0), np.float32), np.empty(0))
    basis = basis.refined(sample.filled, weights, min(_SCREEN + 8, rank))
    suspect = sample.gappy | sample.suspect(basis, top)
    if suspect.mean() > (0 if whole else 0.02):
        for fill_rank, spike in sample.passes(top):
            if fill_rank:
                basis = basis.refined(sample.filled, weights, min(fill_rank + 8, rank))
            sample.refill(basis, fill_rank, spike)
    else:
        weights = weights * ~suspect
    for _ in range(1 if _is_small(sample.filled, rank) else 2):
        basis = basis.refined(sample.filled, weights, rank)
    return basis


def _cleaned(
    history: History, span: float, basis: _Basis, top: int, progress: Progress
) -> Iterator[_Columns]:
    """Every site after a quick cleaning, and then the suspect ones again, after a thorough one."""
    steps, count = history.shape
    suspect = np.zeros(count, bool)
    for block in blocks(count, steps):
        progress(0.3 * block.start / count, "Reading the history")
        columns = _Columns(history, block, span)
        suspect[block] = _quickly_cleaned(columns, basis, top)
        if not suspect[block].all():
            yield columns
    sites = np.flatnonzero(suspect)
    for block in blocks(len(sites), steps):
        progress(0.3 + 0.7 * block.start / len(sites), "Filling gaps and removing spikes")
        columns = _Columns(history, sites[block], span)
        for rank, spike in columns.passes(top):
            columns.refill(basis, rank, spike)
        yield columns


def _quickly_cleaned(columns: _Columns, basis: _Basis, top: int) -> Flags:
    """Fill scattered gaps, which needs no weighing. Returns the sites that need more."""
    if columns.gappy.mean() < 0.1:  # so few are sooner done by themselves
        return columns.gappy | columns.suspect(basis, top)
    repeats, suspect = columns.repeats(), columns.interrupted()
    for rank in [_SCREEN] * repeats:
        columns.refill(basis, min(rank, top))
    suspect |= columns.suspect(basis, top)
    if not suspect.all():
        for rank in [48] * repeats + [top] * max(repeats - 1, 1):
            columns.refill(basis, min(rank, top))
    return suspect
