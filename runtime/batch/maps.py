"""Fields from a file of sensor readings."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path

import numpy as np

from fieldfix.drivers.files.fields import Layer, write_fields
from fieldfix.drivers.files.output import write_csv
from fieldfix.runtime.batch.sensors import Sensors
from fieldfix.runtime.history import Progress
from fieldfix.runtime.models import Array
from fieldfix.solvers.arrays import Floats, Indices, Singles
from fieldfix.solvers.fields import Estimate
from fieldfix.solvers.fields.stuck import stuck_readings

BLOCK_CELLS = 2**21  # in the frames that are computed together
MEMORIES = 2  # an old reading stands in for a missing one for this many of the field's memories,
CYCLE_SHARE = 0.02  # and for so little of any cycle that its phase has hardly moved
LEFT_OUT = {"wild": "wild", "stuck": "stuck", "unused": "off the grid, or with no position"}


class Maps:
    """One quantity's field at each time. Making it judges every reading."""

    def __init__(self, sensors: Sensors, stations: Array | None, progress: Progress) -> None:
        """`stations` names the model's sites, if they have names."""
        self.sensors, model = sensors, sensors.model
        if stations is None and model.coords is None:
            stations = np.arange(len(model.mean)).astype(str)
        self.layer = Layer(model.coords, model.geographic, sensors.unit, stations)
        self.expected, self.flags = self._judge(progress)

    def frames(self) -> Iterator[tuple[float, str, tuple[Singles, Singles]]]:
        """Each step's time, the quantity, and its values and std."""
        sensors, good = self.sensors, self.flags == "good"
        readings, steps = np.where(good, sensors.readings, np.nan), np.arange(len(good))
        sources = self._sources(good)
        alone = (sources != steps[:, None]).any(axis=1) | sensors.moving
        size = max(1, BLOCK_CELLS // len(sensors.model.mean))
        for block in np.split(steps, steps[size::size]):
            if len(together := block[~alone[block]]):
                estimate = self._of_steps(readings, together)
                rows = zip(estimate.values, estimate.std, strict=True)
            for step in block.tolist():
                if alone[step]:
                    one, _ = self._of_step(readings, step, sources[step])
                arrays = (one.values, one.std) if alone[step] else next(rows)
                yield float(sensors.times[step]), sensors.quantity, arrays

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Each reading with what the other sensors expected, its flag and its position."""
        sensors, taken = self.sensors, np.nonzero(self.flags)
        at = np.full((len(taken[0]), 2), np.nan) if sensors.at is None else sensors.at[taken]
        return zip(
            sensors.times[taken[0]].tolist(),
            map(sensors.names.__getitem__, taken[1]),
            repeat(sensors.quantity),
            (float(f"{value:.7g}") for value in sensors.readings[taken].tolist()),
            repeat(sensors.unit),
            (float(f"{value:.7g}") for value in self.expected[taken].tolist()),
            self.flags[taken].tolist(),
            *at.T.round(8).tolist(),
            strict=False,
        )

    def report(self) -> Iterator[str]:
        names, flags = self.sensors.names, self.flags
        yield (
            f"{self.sensors.quantity}: {len(flags):,} frame{'s' * (len(flags) > 1)} from"
            f" {np.count_nonzero(flags):,} readings of {len(names)} sensors"
        )
        for flag, meaning in LEFT_OUT.items():
            counts = (flags == flag).sum(axis=0)
            if worst := [f"{names[s]}: {counts[s]}" for s in np.argsort(-counts)[:8] if counts[s]]:
                yield f"  left out as {meaning}: {counts.sum():,} ({', '.join(worst)})"

    def _judge(self, progress: Progress) -> tuple[Floats, Array]:
        sensors = self.sensors
        readings = np.where(sensors.covered, sensors.readings, np.nan)
        if sensors.moving:
            expected, std = np.full((2, *readings.shape), np.nan)
            wild = np.zeros(readings.shape, bool)
            for step in range(len(readings)):
                progress(step / len(readings), "Checking the readings")
                one, used = self._of_step(readings, step, np.full(len(sensors.names), step))
                expected[step, used], std[step, used] = one.expected, one.expected_std
                wild[step, used] = one.outliers
            stuck = stuck_readings(readings, expected, std)
        else:
            estimate = self._of_steps(readings, np.arange(len(readings)))
            expected, wild, stuck = estimate.expected, estimate.outliers, estimate.stuck
        cases = [np.isnan(sensors.readings), ~sensors.covered, stuck, wild]
        return expected, np.select(cases, ["", "unused", "stuck", "wild"], "good")

    def _sources(self, good: Array) -> Indices:
        """For each step and sensor, the step whose reading counts."""
        times, model = self.sensors.times, self.sensors.model
        steps = np.arange(len(good))[:, None]
        latest = np.maximum.accumulate(np.where(good, steps, 0))
        limit = min([MEMORIES * model.memory, *(CYCLE_SHARE * model.periods)])
        recent = (times[steps] - times[latest] <= limit) & self.sensors.dated
        return np.where(recent & np.take_along_axis(good, latest, 0), latest, steps)

    def _of_steps(self, readings: Floats, steps: Indices) -> Estimate:
        """From still sensors, each read at those very steps."""
        at = None if self.sensors.at is None else self.sensors.at[0]
        return self._estimate(readings[steps], at, steps, np.arange(readings.shape[1]), None)

    def _of_step(self, readings: Floats, step: int, sources: Indices) -> tuple[Estimate, Indices]:
        """From each sensor's reading at its own step in `sources`; and the sensors used."""
        at, times, used = self.sensors.at, self.sensors.times, np.arange(len(sources))
        if at is not None:
            used = np.flatnonzero(np.isfinite(readings[sources, used]))
            at = at[sources[used], used]
        ages = times[step] - times[sources[used]]
        return self._estimate(readings[sources[used], used], at, step, used, ages), used

    def _estimate(
        self,
        values: Floats,
        at: Floats | None,
        steps: Indices | int,
        used: Indices,
        ages: Floats | None,
    ) -> Estimate:
        sensors = self.sensors
        covariance = sensors.position_std[used, None, None] ** 2 * np.eye(2)
        return sensors.model.reconstruct(
            values,
            at,
            sensors.times[steps] if sensors.dated else None,
            position_covariance=covariance if covariance.any() else None,
            ages=ages,
            accuracy=sensors.accuracy[used],
        )


def write_maps(path: Path, quantities: Sequence[Maps], progress: Progress) -> None:
    layers = {maps.sensors.quantity: maps.layer for maps in quantities}
    if len(layers) < len(quantities):
        raise ValueError("two of the models are of the same quantity")
    total = len(np.unique(np.concatenate([maps.sensors.times for maps in quantities])))
    frames = heapq.merge(*(maps.frames() for maps in quantities), key=itemgetter(0))
    with write_fields(path, layers) as write:
        for number, (time, same) in enumerate(groupby(frames, itemgetter(0))):
            progress(number / total, "Reconstructing")
            write(time, {quantity: arrays for _, quantity, arrays in same})


def write_values(path: Path, quantities: Sequence[Maps]) -> None:
    geographic = {maps.layer.geographic for maps in quantities}
    if len(geographic) > 1:
        raise ValueError(f"{path}: one table cannot hold both local and geographic positions")
    axes = ("lon", "lat") if geographic.pop() else "xy"
    header = ["time", "node", "quantity", "value", "unit", "expected", "flag", *axes]
    write_csv(path, header, heapq.merge(*(maps.rows() for maps in quantities), key=itemgetter(0)))
