"""How much a sensor at each candidate place would lower the error of a field."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from fieldfix.solvers.arrays import Floats, Singles
from fieldfix.solvers.fields.blocks import quadratic_forms


@dataclass(frozen=True, eq=False)
class View:
    """One quantity as the candidates see it: reading = loadings . amplitudes + noise."""

    loadings: Singles  # (candidate, mode)
    noise: Floats  # (candidate,) variance
    areas: Floats  # (candidate,) share of the field that a sensor there measures outright
    gram: Floats  # (mode, mode): an error e in the amplitudes costs e' gram e
    rest: float  # the mean square error that the modes do not carry

    @classmethod
    def of(cls, loadings: Singles, noise: Floats, areas: Floats, gram: Floats, rest: float) -> Self:
        """A view with enough noise that taking a sensor out again is well conditioned."""
        signal = np.vecdot(loadings, loadings)
        floor = 1e-5 * signal + 1e-9 * (signal.mean() + noise.mean()) + 1e-30
        return cls(loadings, noise + floor, areas, gram, rest)

    def covariance(self, layout: list[int]) -> Floats:
        """Of the amplitudes, given sensors at these candidates."""
        scaled = self.loadings[layout] / np.sqrt(self.noise[layout, None])
        return np.asarray(np.linalg.inv(np.eye(len(self.gram)) + scaled.T @ scaled), float)

    def error(self, layout: list[int]) -> float:
        """Mean square error over the field."""
        covariance, seen = self.covariance(layout), self.loadings[layout]
        outright = self.areas[layout] @ (np.vecdot(seen @ covariance, seen) + self.noise[layout])
        return float(np.vdot(covariance, self.gram) + self.rest - outright)

    def loss(self, covariance: Floats, member: int) -> float:
        """The rise in mean square error if this sensor went."""
        step = self.step(covariance, member, -1)
        return float(step @ self.gram @ step + self.areas[member] * self.noise[member])

    def step(self, covariance: Floats, candidate: int, sign: int) -> Floats:
        """Adding (+1) or removing (-1) a sensor takes sign * step step' off the covariance."""
        loadings, noise = self.loadings[candidate], self.noise[candidate]
        link = covariance @ loadings
        return np.asarray(link / np.sqrt(max(noise + sign * (loadings @ link), 1e-9 * noise)))

    def simplified(self, sensors: int, extra: int = 0) -> "View":
        """The view for a search: modes too weak for so few sensors to resolve count as noise."""
        order = np.argsort(-self.gram.diagonal())
        strong, weak = np.split(order, [40 + 2 * sensors + extra])
        if not len(weak):
            return self
        loadings = self.loadings.take(strong, axis=1)
        lost = np.vecdot(self.loadings, self.loadings) - np.vecdot(loadings, loadings)
        gram, rest = self.gram[np.ix_(strong, strong)], self.gram.diagonal()[weak].sum()
        return View(loadings, self.noise + lost.clip(0), self.areas, gram, self.rest + rest)

    def restricted(self, candidates: list[int]) -> "View":
        rows = self.loadings[candidates], self.noise[candidates], self.areas[candidates]
        return View(*rows, self.gram, self.rest)


@dataclass(frozen=True, eq=False)
class Belief:
    """What a layout leaves unknown. Adding or removing a sensor costs O(candidate * mode)."""

    view: View
    covariance: Floats  # P, of the amplitudes
    variance: Floats  # f' P f at each candidate, whose loadings are f
    influence: Floats  # f' P gram P f
    peak: float  # the largest influence since it was last computed afresh

    @classmethod
    def given(cls, view: View, layout: list[int]) -> Self:
        return cls._afresh(view, view.covariance(layout))

    @classmethod
    def _afresh(cls, view: View, covariance: Floats) -> Self:
        variance = quadratic_forms(view.loadings, covariance)
        influence = quadratic_forms(view.loadings, covariance @ view.gram @ covariance)
        return cls(view, covariance, variance, influence, influence.max(initial=0))

    def gains(self) -> Floats:
        """The drop in mean square error that one more sensor would bring, at each candidate."""
        variance, noise = np.maximum(self.variance, 0), self.view.noise
        total = variance + noise
        return np.asarray((self.influence + self.view.areas * noise * (variance + total)) / total)

    def changed(self, candidate: int, sign: int) -> Self:
        """The belief with a sensor added (+1) or removed (-1)."""
        view = self.view
        step = view.step(self.covariance, candidate, sign)
        covariance = self.covariance - (sign * step)[:, None] * step
        weighed = view.gram @ step
        along = view.loadings @ step.astype(np.float32)
        across = view.loadings @ (self.covariance @ weighed).astype(np.float32)
        influence = self.influence + along * (along * float(step @ weighed) - 2 * sign * across)
        largest = influence.max()
        if largest < 1e-4 * self.peak:  # what is left would soon be float32 rounding
            return self._afresh(view, covariance)
        variance = self.variance - sign * along**2
        return type(self)(view, covariance, variance, influence, max(self.peak, largest))


def greedy(views: Sequence[View], start: list[int], count: int) -> list[int]:
    """The layout grown to `count`, each time by the most useful candidate, under no rules."""
    layout, beliefs = list(start), [Belief.given(view, start) for view in views]
    while len(layout) < count:
        gains = total_gains(beliefs)
        gains[layout] = -np.inf
        layout.append(int(gains.argmax()))
        beliefs = all_changed(beliefs, layout[-1], +1)
    return layout


def total_gains(beliefs: list[Belief]) -> Floats:
    return reduce(np.add, (belief.gains() for belief in beliefs))


def all_changed(beliefs: list[Belief], candidate: int, sign: int) -> list[Belief]:
    return [belief.changed(candidate, sign) for belief in beliefs]
