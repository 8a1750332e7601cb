"""Whether the nodes of a layout could be located from the ranges among them."""

import numpy as np

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.fields.grid import distances


class Radio:
    """Trilateration outward from the anchors: three located neighbours, not in line, fix a node.

    That is enough for a unique position, though some sparser networks have one too.
    """

    def __init__(self, points: Floats, anchors: Floats, reach: float) -> None:
        if not reach > 0:
            raise ValueError(f"radio_range must be more than zero metres, not {reach}")
        if len(anchors) < 3:
            raise ValueError(f"a radio range needs at least 3 anchors, not {len(anchors)}")
        self.reach = reach
        self._anchors = list(range(len(points), len(points) + len(anchors)))
        everything = np.vstack([points, anchors])
        self._points = everything - anchors.mean(axis=0)
        self._heard: dict[int, Flags] = {}

    def locates(self, layout: list[int]) -> bool:
        return len(self.located(layout)) == len(self._anchors) + len(layout)

    def locatable(self, layout: list[int]) -> Flags:
        """The candidates that the anchors and the located members of a layout would fix."""
        located = self.located(layout)
        heard = np.array([self._hears(member) for member in located])
        return self._fixed(heard[:, : self._anchors[0]].T, located)

    def located(self, layout: list[int]) -> list[int]:
        """The anchors, and the members of a layout that can be fixed."""
        located, waiting = list(self._anchors), np.array(layout, np.intp)
        while len(waiting):
            heard = distances(self._points[waiting], self._points[located]) <= self.reach
            fixed = self._fixed(heard, located)
            if not fixed.any():
                break
            located, waiting = located + waiting[fixed].tolist(), waiting[~fixed]
        return located

    def _fixed(self, heard: Flags, located: list[int]) -> Flags:
        """For each row of (candidate, located), whether the neighbours heard span a plane."""
        fixed = np.asarray(heard.sum(axis=1) >= 3)
        shares = heard[fixed] / heard[fixed].sum(axis=1, keepdims=True)
        points = self._points[located]
        centres = shares @ points
        scatter = np.tensordot(shares, points[:, :, None] * points[:, None, :], 1)
        scatter -= centres[:, :, None] * centres[:, None, :]
        total = np.trace(scatter, axis1=1, axis2=2)
        # Twice the product of the two principal variances: a width of a tenth of the length passes.
        fixed[fixed] = total**2 - (scatter**2).sum(axis=(1, 2)) > 0.02 * total**2
        return fixed

    def _hears(self, member: int) -> Flags:
        if member not in self._heard:
            self._heard[member] = distances(self._points[[member]], self._points)[0] <= self.reach
        return self._heard[member]
