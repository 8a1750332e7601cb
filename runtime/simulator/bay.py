"""A bay's coast, its tidal current, and the water temperature that the current carries."""

from dataclasses import dataclass

import numpy as np

from fieldfix.solvers.arrays import Floats

HALF_AXES = (160.0, 105.0)  # metres, at size 1
CURRENT = 0.6  # m/s, typically
TIDE = 600.0  # seconds; far quicker than the sea's, so that a demo shows it turn

PATCHES = 10
PATCH_LIFE = 360.0  # seconds
PATCH_RADIUS = 42.0  # metres, at size 1
RIVER_MOUTH = 2.6  # radians round the coast


@dataclass(frozen=True)
class Bay:
    """Points are (n, 2), in metres east and north of the bay's middle."""

    size: float = 1.0

    def coast(self, angles: Floats) -> Floats:
        outward = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        points: Floats = outward * _reach(angles)[..., None] * self._axes
        return points

    def offshore(self, points: Floats) -> Floats:
        """1 in the middle, 0 on the coast and negative on land."""
        u, v = np.moveaxis(points / self._axes, -1, 0)
        depth: Floats = 1 - (u * u + v * v) / _reach(np.arctan2(v, u)) ** 2
        return depth

    def current(self, points: Floats, time: float) -> Floats:
        """A gyre that the tide splits and sways.

        It is the curl of a stream function that is zero on the coast, so nothing that it
        carries runs aground or bunches up.
        """
        around = points[:, None] + 0.5 * np.array([[0, 1], [0, -1], [-1, 0], [1, 0]])
        u, v = np.moveaxis(around / self._axes, -1, 0)
        phase = 2 * np.pi * time / TIDE
        swirl = 0.55 + u * np.sin(phase) + 0.7 * v * np.cos(0.62 * phase)
        stream = CURRENT * self._axes[1] * self.offshore(around) * swirl
        velocity: Floats = stream[:, ::2] - stream[:, 1::2]
        return velocity

    def carry(self, points: Floats, time: float, seconds: float) -> Floats:
        midway = points + self.current(points, time) * seconds / 2
        return points + self.current(midway, time + seconds / 2) * seconds

    def scatter(self, count: int, rng: np.random.Generator) -> Floats:
        """Points spread evenly over open water, as a sunflower spreads its seeds."""
        order = np.arange(count)
        angles = rng.uniform(0, 2 * np.pi) + order * np.pi * (3 - np.sqrt(5))
        return self.coast(angles) * 0.85 * np.sqrt((order + 0.5) / count)[:, None]

    def wet_cells(self, count: int) -> Floats:
        """The centres of about `count` square cells that cover the water."""
        coast = self.coast(np.linspace(0, 2 * np.pi, 360, endpoint=False))
        area = np.pi * np.prod(self._axes) * np.mean(np.sum((coast / self._axes) ** 2, axis=1))
        side = round(np.sqrt(area / count), 2)
        x, y = (side * np.arange(c.min() // side, c.max() // side + 1) for c in coast.T)
        cells = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        wet: Floats = cells[self.offshore(cells) > 0]
        return wet

    @property
    def _axes(self) -> Floats:
        return np.multiply(self.size, HALF_AXES, dtype=np.float64)


class Water:
    """Warm shallows, a cold river that pulses with the tide, and patches that drift and fade."""

    def __init__(self, bay: Bay, rng: np.random.Generator) -> None:
        self.time = 0.0
        self._bay = bay
        self._rng = rng
        self._centres = bay.scatter(PATCHES, rng)
        self._ages = rng.uniform(0, PATCH_LIFE, PATCHES)
        self._warmth = self._draw_warmth(PATCHES)

    def advance(self, seconds: float) -> None:
        self._centres = self._bay.carry(self._centres, self.time, seconds)
        self._ages += seconds
        self.time += seconds
        if count := len(faded := np.flatnonzero(self._ages >= PATCH_LIFE)):
            angles, share = self._rng.uniform(0, [[2 * np.pi], [0.9]], (2, count))
            self._centres[faded] = self._bay.coast(angles) * np.sqrt(share)[:, None]
            self._warmth[faded] = self._draw_warmth(count)
            self._ages[faded] = 0

    def temperature(self, points: Floats) -> Floats:
        """In degrees Celsius."""
        centres = np.vstack([self._centres, self._bay.coast(np.array([RIVER_MOUTH]))])
        river = -1.6 - np.sin(2 * np.pi * self.time / TIDE)
        warmth = np.append(self._warmth * np.sin(np.pi * self._ages / PATCH_LIFE) ** 2, river)
        east, north = (points[:, axis] - centres[:, axis, None] for axis in (0, 1))
        patches = np.exp((east**2 + north**2) * (-0.5 / (PATCH_RADIUS * self._bay.size) ** 2))
        degrees: Floats = 15.5 - 1.2 * self._bay.offshore(points) + warmth @ patches
        return degrees

    def _draw_warmth(self, count: int) -> Floats:
        return np.copysign(self._rng.uniform(1.0, 2.2, count), self._rng.normal(size=count))


def _reach(angles: Floats) -> Floats:
    """How far the coast lies in each direction, against the ellipse: coves and a headland."""
    coves = 0.10 * np.cos(3 * angles + 0.8) + 0.04 * np.cos(5 * angles - 1.0)
    reach: Floats = 1 + coves - 0.22 * np.exp(14 * (np.cos(angles - 1.2) - 1))
    return reach
