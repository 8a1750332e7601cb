"""A field with no history: a Gaussian process over the site, refitted now and then."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from fieldfix.runtime.frames import Frame
from fieldfix.runtime.survey import Survey
from fieldfix.solvers.arrays import Flags, Floats

if TYPE_CHECKING:
    from fieldfix.solvers.fields import FieldModel

CELLS = 3_600
REFIT_S = 30.0
MARGIN = 0.1  # of the nodes' extent, on a site with no outline

Box = tuple[float, float, float, float]


class Prior(Struct):
    time: float
    box: Box  # left, bottom, right, top
    outlined: bool
    sensors: int
    at: list[tuple[float, ...]]
    values: list[float]

    @classmethod
    def fit(
        cls,
        now: float,
        at: Floats,
        values: Floats,
        trusted: Flags,
        old: "Prior | None",
        survey: Survey,
    ) -> "Prior":
        outline = survey.layout.site.outline
        if outline:
            box = _around(survey.on_map(np.array(outline)), 0.0, 0.0)
        elif old and not old.outlined and old._holds(at):
            box = old.box
        else:
            stated = survey.on_map(np.reshape([p[:2] for p in survey.stated.values()], (-1, 2)))
            box = _around(np.vstack([at, stated]), MARGIN, 1e-4 if survey.frame.geographic else 1.0)
        rows = trusted if trusted.mean() > 0.5 else slice(None)
        kept = list(map(tuple, at[rows].tolist()))
        return cls(now, box, bool(outline), len(at), kept, values[rows].tolist())

    def outdated(self, now: float, at: Floats) -> bool:
        changed = abs(len(at) - self.sensors) > 0.2 * self.sensors
        return changed or now - self.time >= REFIT_S or not (self.outlined or self._holds(at))

    def model(self, quantity: str, survey: Survey, frame: Frame) -> "FieldModel":
        from fieldfix.solvers.fields import prior_model

        return prior_model(
            survey.frame.convert(self._grid(survey), frame),
            survey.frame.convert(self.at, frame),
            np.array(self.values),
            geographic=frame.geographic,
            quantity=quantity,
            unit=survey.units[quantity],
        )

    def _holds(self, at: Floats) -> bool:
        return bool(((at >= self.box[:2]) & (at <= self.box[2:])).all())

    def _grid(self, survey: Survey) -> Floats:
        lower, upper = np.reshape(self.box, (2, 2))
        if survey.frame.geographic:
            lower[1], upper[1] = max(lower[1], -90), min(upper[1], 90)
        size = upper - lower
        counts = np.clip(size / np.sqrt(size.prod() / CELLS), 4, CELLS // 4).astype(int)
        axes = map(np.linspace, lower, upper, counts)
        points: Floats = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        if survey.layout.site.outline:
            import shapely

            outline = shapely.Polygon(survey.on_map(np.array(survey.layout.site.outline)))
            points = points[
                shapely.dwithin(outline, shapely.points(points), min(size / counts) / 2)
            ]
        return points


def _around(points: Floats, share: float, least: float) -> Box:
    lower, upper = points.min(axis=0), points.max(axis=0)
    margin = max(share * (upper - lower).max(), least)
    left, bottom, right, top = np.r_[lower - margin, upper + margin].tolist()
    return left, bottom, right, top
