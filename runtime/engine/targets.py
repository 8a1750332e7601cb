"""The accepted plan's moves, each pending until its node arrives."""

from collections.abc import Mapping

from msgspec import Struct

from fieldfix.runtime.engine.journal import Journal
from fieldfix.runtime.engine.places import Place
from fieldfix.runtime.layout import XY
from fieldfix.runtime.survey import Survey
from fieldfix.runtime.updates import Proposal

NEAR = 0.5  # metres: always counts as arrived
SHARE_LEFT = 0.05  # so does this share of the way
KEPT_PLANS = 10


class Pending(Struct, array_like=True):
    whole: float | None = None  # the distance when the node was first seen after the plan
    left: float | None = None


class Targets(Struct):
    pending: dict[str, Pending] = {}
    earlier: list[dict[str, XY]] = []  # the targets before each accepted plan

    def change(
        self, old: dict[str, XY], new: dict[str, XY], proposal: Proposal | None, journal: Journal
    ) -> None:
        """A node that the `proposal` lets stay has no move to make, though it drifts meanwhile."""
        if new == old:
            return
        self.pending = {
            name: self.pending[name] if at == old.get(name) else Pending()
            for name, at in new.items()
            if at != old.get(name) or name in self.pending
        }
        for move in proposal.moves if proposal else ():
            if move.distance == 0 and move.node in self.pending and move.target == new[move.node]:
                del self.pending[move.node]
        if self.earlier and new == self.earlier[-1]:
            self.earlier.pop()
            journal.note("info", "plan", "the plan was undone")
        else:
            self.earlier = [*self.earlier[1 - KEPT_PLANS :], old]
            journal.note("info", "plan", f"a plan with {len(new)} targets is in force")

    def update(self, places: Mapping[str, Place], survey: Survey, journal: Journal) -> None:
        for name, move in list(self.pending.items()):
            place = places.get(name)
            if not place or not place.position:
                continue
            move.left = survey.frame.course(place.position, survey.layout.targets[name])[0]
            move.whole = move.whole or move.left
            if move.left <= max(NEAR, SHARE_LEFT * move.whole, 2 * (place.accuracy or 0)):
                del self.pending[name]
                journal.note("info", "plan", f"{name} is at its target", name)
