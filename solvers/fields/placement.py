"""Search for the layout with the least expected error, within the rules."""

from collections.abc import Callable, Collection, Sequence
from copy import copy

import numpy as np

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.fields.belief import Belief, View, all_changed, greedy, total_gains
from fieldfix.solvers.fields.blocks import thinned
from fieldfix.solvers.fields.constraints import Layout, Rules
from fieldfix.solvers.fields.rsspin import rsspin

Progress = Callable[[float, str], None]

_EXCHANGE_WORK = 5e8  # multiplications to spend on exchanges from one start, beyond one sweep
_MOST_SWEEPS = 8
_RSSPIN_CANDIDATES = 600


def check_method(method: str) -> None:
    if method not in ("auto", "rsspin"):
        raise ValueError(f"unknown method {method!r}; choose auto or rsspin")


class Search:
    """Moves on a layout, which is a list of candidates. The errors of the views add up."""

    def __init__(self, views: Sequence[View], rules: Rules) -> None:
        self.views, self.rules = views, rules
        typical = rules.costs[~rules.forbidden].mean() if not rules.forbidden.all() else 0
        self._prices = np.maximum(rules.costs, 0.02 * typical or 1)

    def error(self, layout: Layout) -> float:
        return sum(view.error(layout) for view in self.views)

    def confined(self, candidates: Layout) -> "Search":
        """The same search with every other candidate forbidden."""
        rules = copy(self.rules)
        rules.forbidden = np.ones_like(rules.forbidden)
        rules.forbidden[candidates] = self.rules.forbidden[candidates]
        return Search(self.views, rules)

    def best(self, count: int, ranking: Floats | None = None) -> Layout:
        """The best layout found, or ValueError. Given a ranking, follow it and refine nothing."""
        rules, fixed = self.rules, self.rules.fixed
        if len(fixed) > count:
            raise ValueError(f"{len(fixed)} sensors must stay, which is more than {count}")
        if reason := rules.breach(fixed, complete=False):
            raise ValueError(f"among the sensors that must stay, {reason}")
        if ranking is not None:
            starts = [self.ranked(count, ranking)]
        else:
            starts = [self.ranked(count, self.rsspin_ranking(count)), self.grown(fixed, count)]
            if rules.budget is not None:
                starts.append(self.grown(fixed, count, thrifty=False))
        sound = [start for start in starts if len(start) == count and not rules.breach(start)]
        sound = sound or [self._packed(count)]
        if ranking is not None:
            return sound[0]
        if self._sweeps(count) < _MOST_SWEEPS:  # too large to refine every start
            sound = [min(sound, key=self._merit)]
        return min((self.exchanged(start, fixed) for start in sound), key=self._merit)

    def rsspin_ranking(self, count: int) -> Floats:
        """RSSPIN's strength for each candidate, with the modes in the place of time steps."""
        pool = thinned(np.flatnonzero(~self.rules.forbidden), max(_RSSPIN_CANDIDATES, 2 * count))
        ranking = np.full(len(self.rules.forbidden), -2.0)
        if len(pool):
            parts = [view.loadings[pool] for view in self.views]
            factor = np.hstack([part / (np.linalg.norm(part) or 1) for part in parts])
            ranking[pool] = rsspin(factor, min(count, len(pool)), iterations=10).strengths
        return ranking

    def ranked(self, count: int, scores: Floats) -> Layout:
        """Take the candidates in order of score, as the rules allow. It may fall short."""
        layout = list(self.rules.fixed)
        while (pick := self._pick(layout, scores, count - len(layout))) is not None:
            layout.append(pick)
        return layout

    def grown(
        self, start: Layout, count: int, thrifty: bool = True, reserve: bool = True
    ) -> Layout:
        """Add the most useful candidate, by gain per cost if thrifty, until there are enough.

        With `reserve`, enough of the budget is held back for all of them. It may fall short.
        """
        layout, beliefs = list(start), self._beliefs(start)
        while len(layout) < count:
            scores = total_gains(beliefs) / (self._prices if thrifty else 1)
            pick = self._pick(layout, scores, count - len(layout) if reserve else 1)
            if pick is None:
                break
            layout.append(pick)
            beliefs = all_changed(beliefs, pick, +1)
        return layout

    def exchanged(self, start: Layout, fixed: Collection[int], margin: float = 1e-4) -> Layout:
        """Move each sensor in turn to its best place, if that saves `margin` of the error."""
        layout, beliefs = list(start), self._beliefs(start)
        slots = [slot for slot, member in enumerate(layout) if member not in fixed]
        worthwhile, settled = margin * self.error(layout), 0
        for slot in slots * self._sweeps(len(layout)):
            without = all_changed(beliefs, layout[slot], -1)
            pick, saving = self._replacement(layout, slot, without)
            if saving > worthwhile:
                layout[slot], beliefs, settled = pick, all_changed(without, pick, +1), 0
            if (settled := settled + 1) == len(slots):
                break
        return layout

    def best_move(self, layout: Layout, fixed: Collection[int], margin: float) -> Layout:
        """The layout after the one move that saves most, if any saves `margin` of the error."""
        beliefs, best, most = self._beliefs(layout), layout, margin * self.error(layout)
        for slot, member in enumerate(layout):
            if member not in fixed:
                pick, saving = self._replacement(layout, slot, all_changed(beliefs, member, -1))
                if saving > most:
                    best, most = [*layout[:slot], pick, *layout[slot + 1 :]], saving
        return best

    def shrunk(self, start: Layout, count: int) -> Layout:
        """Retire the least useful sensors, sparing those that the rules need where possible."""
        layout = list(start)
        while len(layout) > max(count, len(self.rules.fixed)):
            covariances = [(view, view.covariance(layout)) for view in self.views]
            spare = [member for member in layout if member not in self.rules.fixed]
            spare.sort(key=lambda m: sum(view.loss(known, m) for view, known in covariances))
            fewer = [[other for other in layout if other != member] for member in spare]
            layout = next((rest for rest in fewer if not self.rules.breach(rest)), fewer[0])
        return layout

    def ordered(self, layout: Layout) -> Layout:
        """The fixed sensors, and then the rest with the most useful first."""
        fixed = [slot for slot, member in enumerate(layout) if member in self.rules.fixed]
        order = greedy([view.restricted(layout) for view in self.views], fixed, len(layout))
        return [layout[slot] for slot in order]

    def _packed(self, count: int) -> Layout:
        layout = self.ranked(count, self.rules.cheapest_first())
        short = len(layout) < count
        reason = self.rules.shortage(len(layout), count) if short else self.rules.breach(layout)
        if reason:
            raise ValueError(f"cannot place {count} sensors: {reason}")
        return layout

    def _pick(self, layout: Layout, scores: Floats, wanted: int) -> int | None:
        if wanted <= 0 or not (free := self.rules.openings(layout, wanted - 1)).any():
            return None
        return int(np.where(free, scores, -np.inf).argmax())

    def _replacement(self, layout: Layout, slot: int, without: list[Belief]) -> tuple[int, float]:
        """The best place for one sensor of a layout, and the error that moving there saves."""
        member, others = layout[slot], layout[:slot] + layout[slot + 1 :]
        scores = total_gains(without)
        if self.rules.budget is None:
            scores *= self._prices[member] / self._prices
        pick = self._pick(others, scores, 1)
        if pick is None or pick == member or self.rules.breach([*others, pick]):
            return member, 0.0
        return pick, float(scores[pick] - scores[member])

    def _merit(self, layout: Layout) -> float:
        """Lower is better: the error, times the cost where no budget bounds that."""
        cost = self._prices[layout].sum() if self.rules.budget is None else 1
        return float(self.error(layout) * cost)

    def _sweeps(self, count: int) -> int:
        work = max(count, 1) * sum(view.loadings.size for view in self.views)
        return int(np.clip(_EXCHANGE_WORK / work, 1, _MOST_SWEEPS))

    def _beliefs(self, layout: Layout) -> list[Belief]:
        return [Belief.given(view, layout) for view in self.views]
