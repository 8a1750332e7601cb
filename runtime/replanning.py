"""From the engine's nodes and models to proposed moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fieldfix.runtime.commands import Replan
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.jobs import Progress
from fieldfix.runtime.survey import Survey
from fieldfix.runtime.updates import Move, Point, Proposal
from fieldfix.solvers.arrays import Flags, Floats

if TYPE_CHECKING:
    from fieldfix.solvers.fields import FieldModel


@dataclass(frozen=True)
class Problem:
    """All that a child process needs. It reads a stored model itself."""

    request: Replan
    survey: Survey
    frame: Frame  # of the models
    models: "dict[str, FieldModel | Path]"
    nodes: dict[str, Point]

    @classmethod
    def of(cls, engine: Engine, request: Replan) -> "Problem":
        """Raises ValueError, with the reason, where there is nothing to plan."""
        state, survey = engine.state, engine.survey
        if not engine.mappers:
            raise ValueError("the site has no field to plan for; add one under [fields]")
        ready = {
            name: each for name, each in engine.mappers.items() if each.model and not each.fault
        }
        if not ready:
            name, mapper = next(iter(engine.mappers.items()))
            raise ValueError(f"there is no {name} field to plan for: {mapper.state.reason}")
        learned = [name for name, mapper in ready.items() if not mapper.state.prior]
        frame = ready[learned[0]].frame if learned else survey.frame
        if not all(frame.agrees(ready[name].frame) for name in learned):
            raise ValueError("the fields' models are in different frames, so no plan serves all")
        models: dict[str, FieldModel | Path] = {}
        nodes = {}
        for quantity in dict.fromkeys([*learned, *ready]):  # targets are sites of the first model
            path, prior = survey.layout.fields[quantity].model, ready[quantity].state.prior
            if path:
                models[quantity] = engine.store.path(state.configuration.files[path])
            elif prior:
                models[quantity] = prior.model(quantity, survey, frame)
            for name, sensor in state.sensors.by_quantity.get(quantity, {}).items():
                place = state.positions.places[name]
                if place.position and sensor.flag not in ("stuck", "excluded"):
                    if path and place.basis == "solved" and not state.positions.anchored:
                        raise ValueError("with no anchors, positions cannot be joined to a model")
                    nodes[name] = place.position[:2]
        if unknown := [name for name in request.stay if name not in state.roster.members]:
            raise ValueError(f"there is no node called {unknown[0]}")
        return cls(request, survey, frame, models, nodes)

    def solve(self, progress: Progress) -> Proposal:
        from fieldfix.runtime.models import load_model
        from fieldfix.solvers.fields import Constraints, replan

        request, survey = self.request, self.survey
        models = [load_model(m) if isinstance(m, Path) else m for m in self.models.values()]
        count = len(self.nodes) if request.sensors is None else request.sensors
        result = replan(
            models,
            self._in_model_frame(list(self.nodes.values())),
            n_sensors=count + request.add,
            max_moves=request.max_moves,
            pinned=[name in request.stay or name in survey.anchors for name in self.nodes],
            constraints=Constraints(forbidden=self._kept_out(models[0]), spacing=request.spacing),
            radio_range=request.radio_range,
            anchors=self._in_model_frame([at[:2] for at in survey.anchors.values()]),
            method=request.method,
            progress=lambda share, _text: progress(share),
        )
        targets = zip(self.nodes, self._on_map(result.targets).tolist(), strict=True)
        added = self._on_map(result.added).tolist()
        return Proposal(
            [
                *(self._move(name, target) for name, target in targets),
                *(Move(None, None, self._rounded(at), None, None) for at in added),
            ],
            dict(zip(self.models, result.before.tolist(), strict=True)),
            dict(zip(self.models, result.after.tolist(), strict=True)),
            {
                quantity: list(zip(curve.sensors.tolist(), curve.errors.tolist(), strict=True))
                for quantity, curve in zip(self.models, result.curves, strict=True)
            },
            survey.frame.geographic,
        )

    def _move(self, name: str, target: list[float]) -> Move:
        start = self._rounded(self.nodes[name])
        if isnan(target[0]):
            return Move(name, start, None, None, None)
        distance, bearing = self.survey.frame.course(start, target)
        if distance < 0.01:  # no more than rounding and the trip between frames leave
            return Move(name, start, start, 0.0, None)
        return Move(name, start, self._rounded(target), round(distance, 3), round(bearing, 1))

    def _rounded(self, point: Sequence[float]) -> tuple[float, float]:
        """To a millimetre, since people read it in tables and the site file."""
        digits = 8 if self.survey.frame.geographic else 3
        return round(point[0], digits), round(point[1], digits)

    def _kept_out(self, model: "FieldModel") -> Flags:
        import shapely

        assert model.coords is not None
        sites = self._on_map(model.coords)
        inside = np.zeros(len(sites), bool)
        for polygon in self.survey.layout.keep_outs:
            corners = self.survey.on_map(np.array(polygon))
            inside |= shapely.intersects_xy(shapely.Polygon(corners), sites)
        return inside

    def _in_model_frame(self, points: list[Point]) -> Floats:
        return self.survey.frame.convert(np.reshape(points, (-1, 2)), self.frame)

    def _on_map(self, points: Floats) -> Floats:
        return self.survey.on_map(self.frame.convert(points, self.survey.frame))
