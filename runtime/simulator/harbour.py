"""Buoys adrift in a bay, and what their radios and thermometers report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from fieldfix.drivers.readings import Range, Value
from fieldfix.runtime.simulator.bay import Bay, Water
from fieldfix.solvers.arrays import Floats

BUOYS = 25
MAX_BUOYS = 2_000
PERIOD = 0.5  # seconds between sweeps
QUANTITY, UNIT = "temperature", "degC"

RADIO_RANGE = 130.0  # metres
RANGE_NOISE = 0.1
MISSED = 0.1  # share of the ranges within reach
ECHOES = 0.005  # share of ranges that are wild, one at a time
BLOCKED = 0.015  # share of links that read long for a while, as behind a passing boat
BLOCKED_FOR = 10.0  # seconds
THERMOMETER_NOISE = 0.03
MOTOR_SPEED = 2.5  # m/s


@dataclass(frozen=True)
class Fault:
    """Strikes one buoy from `start` to `end` seconds into every cycle."""

    buoy: int
    start: float
    end: float
    cycle: float

    def active(self, time: float) -> bool:
        return self.start <= time % self.cycle < self.end


WILD = Fault(buoy=6, start=20, end=35, cycle=110)
STUCK = Fault(buoy=12, start=45, end=165, cycle=300)
SILENT = Fault(buoy=20, start=70, end=95, cycle=240)


@dataclass(frozen=True)
class Sweep:
    """One round of readings, and the truth behind them."""

    time: float
    ranges: list[Range]
    values: list[Value]
    positions: Floats  # (buoy, 2), in the order of Harbour.buoys
    outliers: list[bool]  # for each range
    faults: dict[str, str]  # "wild", "stuck" or "silent", by buoy

    @property
    def readings(self) -> list[Range | Value]:
        return [*self.ranges, *self.values]

    def as_json(self) -> bytes:
        """The native format, one reading a line."""
        records: list[dict[str, object]] = [
            {"a": each.a, "b": each.b, "range": each.range} for each in self.ranges
        ]
        records += [
            {"node": each.node, "quantity": each.quantity, "value": each.value, "unit": each.unit}
            for each in self.values
        ]
        return msgspec.json.Encoder().encode_lines(records)


class Harbour:
    """The same seed gives the same readings. The bay grows with the number of buoys."""

    def __init__(self, seed: int = 0, buoys: int = BUOYS) -> None:
        if not 1 <= buoys <= MAX_BUOYS:
            raise ValueError(f"a simulated harbour has 1 to {MAX_BUOYS} buoys, not {buoys}")
        self._rng = np.random.default_rng(seed)
        self.bay = Bay(size=max(1.0, (buoys / BUOYS) ** 0.5))
        self.water = Water(self.bay, self._rng)
        self.buoys = [f"B{number:02}" for number in range(1, buoys + 1)]
        self.positions = self.bay.scatter(buoys, self._rng)

        angles = np.linspace(0, 2 * np.pi, round(7 * self.bay.size), endpoint=False) + 0.25
        self._shore = (1.02 * self.bay.coast(angles)).round(1)
        self.anchors = {f"A{n}": (x, y) for n, (x, y) in enumerate(self._shore.tolist(), 1)}
        self._names = np.array([*self.buoys, *self.anchors], object)
        self._pairs = np.triu_indices(buoys, 1, len(self._names))

        self._leeway = np.zeros((buoys, 2))  # speed through the water, from wind or motor
        self._targets = np.full((buoys, 2), np.nan)
        self._detours = np.zeros(len(self._pairs[0]))
        self._shown = self.water.temperature(self.positions).round(3)

    @property
    def time(self) -> float:
        return self.water.time

    def steer(self, targets: Mapping[str, tuple[float, float]]) -> None:
        """These buoys motor to their targets and hold station; the others drift."""
        self._targets = np.array([targets.get(name, (np.nan, np.nan)) for name in self.buoys])

    def sweeps(self, seconds: float) -> Iterator[Sweep]:
        """The next `seconds` of readings, at full speed."""
        for _ in range(round(seconds / PERIOD)):
            yield self.sweep()

    def sweep(self) -> Sweep:
        """Measure, then let one period pass."""
        faults = {
            kind: fault.buoy
            for kind, fault in {"wild": WILD, "stuck": STUCK, "silent": SILENT}.items()
            if fault.buoy < len(self.buoys) and fault.active(self.time)
        }
        ranges, outliers = self._ranges(faults.get("silent", -1))
        values = self._values(faults) if self.time % 1 < PERIOD else []
        named = {self.buoys[buoy]: kind for kind, buoy in faults.items()}
        sweep = Sweep(self.time, ranges, values, self.positions, outliers, named)
        self.advance(PERIOD)
        return sweep

    def advance(self, seconds: float) -> None:
        """Let a few seconds pass, unmeasured."""
        bay, positions = self.bay, self.positions
        gap = self._targets - positions
        pace = np.minimum(0.25, MOTOR_SPEED / np.maximum(np.hypot(*gap.T), 1e-9))
        motoring = gap * pace[:, None] - bay.current(positions, self.time)
        steered = np.isfinite(pace)
        # Water running off the shore keeps a buoy from grounding.
        shoal = np.clip(np.where(steered, 0.0, 0.25) - bay.offshore(positions), 0, None)
        runoff = -positions / np.hypot(*positions.T)[:, None] * np.where(steered, 30, 2)[:, None]
        wanted = np.where(steered[:, None], motoring, 0.0) + runoff * shoal[:, None]

        kept = np.exp(-seconds / 2)
        gusts = self._rng.normal(0, 0.06 * np.sqrt(1 - kept**2), positions.shape)
        self._leeway = kept * self._leeway + (1 - kept) * wanted + gusts
        self.positions = bay.carry(positions, self.time, seconds) + self._leeway * seconds
        self.water.advance(seconds)

    def _ranges(self, silent: int) -> tuple[list[Range], list[bool]]:
        rng, (a, b) = self._rng, self._pairs
        if self.time % BLOCKED_FOR < PERIOD:
            self._detours = (rng.random(len(a)) < BLOCKED) * rng.uniform(3, 25, len(a))
        x, y = np.vstack([self.positions, self._shore]).T
        distances = np.hypot(x[a] - x[b], y[a] - y[b])
        heard = np.flatnonzero((distances < RADIO_RANGE) & (a != silent) & (b != silent))
        heard = heard[rng.random(len(heard)) > MISSED]

        echoes = (rng.random(len(heard)) < ECHOES) * rng.uniform(3, 60, len(heard))
        errors = self._detours[heard] + echoes
        measured = np.abs(distances[heard] + errors + rng.normal(0, RANGE_NOISE, len(heard)))
        names = self._names
        ranges = map(Range, names[a[heard]], names[b[heard]], measured.round(3).tolist())
        return list(ranges), (errors > 0).tolist()

    def _values(self, faults: Mapping[str, int]) -> list[Value]:
        shown = self._rng.normal(self.water.temperature(self.positions), THERMOMETER_NOISE)
        if "wild" in faults:
            shown[faults["wild"]] += self._rng.uniform(6, 14)
        if "stuck" in faults:
            shown[faults["stuck"]] = self._shown[faults["stuck"]]
        self._shown = shown.round(3)
        return [
            Value(name, QUANTITY, value, UNIT)
            for buoy, (name, value) in enumerate(zip(self.buoys, self._shown.tolist(), strict=True))
            if buoy != faults.get("silent")
        ]
