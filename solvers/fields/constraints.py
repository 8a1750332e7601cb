"""What a layout of sensors must obey."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats, Indices
from fieldfix.solvers.fields.grid import distances
from fieldfix.solvers.fields.radio import Radio

Layout = list[int]


@dataclass(frozen=True, eq=False)
class Quota:
    """Bounds on the number of sensors in a region, which is a (site,) mask."""

    mask: ArrayLike
    at_least: int = 0
    at_most: int | None = None
    name: str = ""


@dataclass(frozen=True, eq=False)
class Constraints:
    """Limits on a plan. Each holds, or planning raises ValueError with the reason."""

    keep: Sequence[int] | Indices = ()  # sites that must have a sensor
    forbidden: ArrayLike | None = None  # (site,) mask
    costs: ArrayLike | None = None  # (site,); with no budget, sites are chosen by gain per cost
    budget: float | None = None  # the most that all the sites together may cost
    quotas: Sequence[Quota] = ()
    spacing: float = 0.0  # the least distance between two sensors, in metres


class Rules:
    """Constraints applied to candidates: all the sites, then any nodes where they stand.

    `points` are the candidates in metres. A node follows the rules of the site in `node_sites`,
    where -1 is off the grid. `pinned` candidates stay, even in a forbidden place or close together.
    """

    def __init__(
        self,
        constraints: Constraints,
        present: Flags,
        points: Floats | None,
        node_sites: Sequence[int] | Indices = (),
        pinned: Sequence[int] = (),
        radio: Radio | None = None,
    ) -> None:
        self._points, self._radio, self._pinned = points, radio, list(pinned)
        self._count, self._node_sites = len(present), np.asarray(node_sites, np.intp)
        self._crowded: dict[int, Flags] = {}
        self.spacing, self.budget = constraints.spacing, constraints.budget
        if not self.spacing >= 0:
            raise ValueError(f"spacing must be zero or more metres, not {self.spacing}")
        if self.spacing and points is None:
            raise ValueError("a spacing needs the coords of the sites")
        self.forbidden = np.r_[~present, np.zeros(len(node_sites), bool)]
        if constraints.forbidden is not None:
            self.forbidden |= self._spread(constraints.forbidden, "forbidden") != 0
        self.forbidden[self._pinned] = False
        self.costs = self._costs(constraints.costs)
        self._quotas = list(constraints.quotas)
        masks = [self._spread(quota.mask, "a quota's mask") != 0 for quota in self._quotas]
        self._regions = np.array(masks, bool).reshape(len(masks), len(self.forbidden))
        self._least = np.array([quota.at_least for quota in self._quotas])
        self._most = np.array([np.inf if q.at_most is None else q.at_most for q in self._quotas])
        self.fixed = self._pinned + self._kept(constraints.keep, present)

    def openings(self, layout: Layout, later: int = 0) -> Flags:
        """The candidates that may join a layout, with `later` more to come after them."""
        free: Flags = ~self.forbidden
        free[layout] = False
        if self.spacing:
            for member in layout:
                free &= ~self._too_near(member)
        if self._quotas:
            counts = self._regions[:, layout].sum(axis=1)
            free &= ~self._regions[counts >= self._most].any(axis=0)
        if self._radio:
            free &= self._radio.locatable(layout)
        if self.budget is not None and free.sum() > later:
            reserve = np.partition(self.costs[free], later)[:later].sum()
            free &= self.costs <= self._limit - self.costs[layout].sum() - reserve
        if self._quotas and free.any():
            served = self._regions[counts < self._least].sum(axis=0)
            free &= served == served[free].max()
        return free

    def breach(self, layout: Layout, complete: bool = True) -> str | None:
        """The first rule that a layout breaks. An incomplete one may lack what more would bring."""
        if self.forbidden[layout].any():
            return "a sensor stands in a forbidden place"
        if self.budget is not None and (cost := self.costs[layout].sum()) > self._limit:
            return f"the sites cost {cost:g}, over the budget of {self.budget:g}"
        if self.spacing and self._points is not None:
            movable = [member for member in layout if member not in self._pinned]
            close = distances(self._points[movable], self._points[layout]) < self.spacing
            if close.sum() > len(movable):
                return f"two sensors stand closer than the spacing of {self.spacing:g} m"
        for number, quota in enumerate(self._quotas):
            count, name = self._regions[number, layout].sum(), quota.name or number + 1
            if count > self._most[number]:
                return f"region {name} has {count} sensors; its quota is at most {quota.at_most}"
            if complete and count < quota.at_least:
                return f"region {name} has {count} sensors; its quota is at least {quota.at_least}"
        if complete and self._radio and not self._radio.locates(layout):
            return f"not every node can be located with a radio range of {self._radio.reach:g} m"
        return None

    def located(self, layout: Layout) -> Layout:
        """The members that are fixed, or that the radio can locate."""
        found = self._radio.located(layout) if self._radio else layout
        return [member for member in layout if member in found or member in self.fixed]

    def shortage(self, found: int, wanted: int) -> str:
        """Why a layout could grow no further."""
        if (allowed := int((~self.forbidden[: self._count]).sum())) < wanted:
            return f"only {allowed} sites have data and are not forbidden"
        limits = {
            f"the spacing of {self.spacing:g} m": self.spacing,
            f"the budget of {self.budget or 0:g}": self.budget is not None,
            "the quotas": self._quotas,
            "the radio range, in which each node needs three located neighbours": self._radio,
        }
        named = " and ".join(limit for limit, applies in limits.items() if applies)
        return f"room was found for only {found}, given {named}"

    def cheapest_first(self) -> Floats:
        """Scores that fit the most sensors in: by cost, and then packed from one side."""
        across = () if self._points is None else tuple(self._points.T)
        return -np.argsort(np.lexsort((*across, self.costs))).astype(float)

    @property
    def _limit(self) -> float:
        return np.inf if self.budget is None else self.budget * (1 + 1e-12)

    def _too_near(self, member: int) -> Flags:
        assert self._points is not None
        if member not in self._crowded:
            apart = distances(self._points[[member]], self._points)[0]
            self._crowded[member] = apart < self.spacing
        return self._crowded[member]

    def _spread(self, values: ArrayLike, name: str) -> Floats:
        """A number for each site, extended to the nodes."""
        array = np.asarray(values, dtype=float)
        if array.shape != (self._count,):
            raise ValueError(f"{name} must have one entry for each of the {self._count} sites")
        return np.concatenate([array, np.where(self._node_sites < 0, 0, array[self._node_sites])])

    def _costs(self, costs: ArrayLike | None) -> Floats:
        if costs is None:
            if self.budget is not None:
                raise ValueError("a budget needs a cost for each site")
            return np.ones(len(self.forbidden))
        spread = np.where(self.forbidden, 0, self._spread(costs, "costs"))
        if not (np.isfinite(spread) & (spread >= 0)).all():
            raise ValueError("costs must be finite and not negative; forbid a site to rule it out")
        return spread

    def _kept(self, keep: Sequence[int] | Indices, present: Flags) -> Layout:
        kept = list(dict.fromkeys(int(site) for site in keep))
        for site in kept:
            if not 0 <= site < self._count:
                raise ValueError(f"cannot keep site {site}: the sites are 0 to {self._count - 1}")
            if self.forbidden[site]:
                reason = "it is forbidden" if present[site] else "it has no data"
                raise ValueError(f"cannot keep site {site}: {reason}")
        return kept
