"""A made-up field with a known truth: smooth weather over a slope, on 24 x 16 sites 10 m apart."""

from itertools import pairwise

import numpy as np

COORDS = np.array([(x, y) for y in range(16) for x in range(24)]) * 10.0
DAY = 86_400.0


class Sea:
    def __init__(self, steps=500, seed=0, tide=0.0, persistence=0.0):
        rng = np.random.default_rng(seed)
        self.times = 1.7e9 + 3600.0 * np.arange(steps)
        self._waves = rng.normal(0, 1 / 40, (2, 40))
        self._phases = rng.uniform(0, 2 * np.pi, 40)
        self._amplitudes = rng.normal(0, 0.25, (steps, 40))
        for before, now in pairwise(self._amplitudes):
            now[:] = persistence * before + (1 - persistence**2) ** 0.5 * now
        self._tide = tide
        self.values = self.at(COORDS) + rng.normal(0, 0.03, (steps, len(COORDS)))
        self.split = int(0.7 * steps)
        self.past, self.future = np.split(self.values, [self.split])

    def at(self, points):
        """(time, point) truth."""
        weather = self._amplitudes @ np.cos(points @ self._waves + self._phases).T
        daily = np.sin(2 * np.pi * self.times[:, None] / DAY + points[:, 0] / 40)
        return 15 + 0.01 * points[:, 0] + weather + self._tide * daily

    def error(self, model):
        return rms(model.reconstruct(self.future[:, model.sites]).values - self.future)


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def closest(points):
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    return apart[np.triu_indices(len(points), 1)].min()
