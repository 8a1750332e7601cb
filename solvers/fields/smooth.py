"""Modes that say only that near places vary together: a Matern 5/2 process of low rank."""

from dataclasses import replace

import numpy as np

from fieldfix.solvers.arrays import Floats, Singles
from fieldfix.solvers.fields.blocks import blocks, thinned, whitener
from fieldfix.solvers.fields.grid import distances
from fieldfix.solvers.fields.model import FieldModel


def matern(apart: Floats) -> Floats:
    """Correlation at distances given in lengths."""
    scaled = 5**0.5 * apart
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


def spread_knots(points: Floats, count: int) -> tuple[Floats, float]:
    """Points picked each as far as can be from those before, and the last such distance."""
    pool = np.asfortranarray(points[thinned(np.arange(len(points)), max(4000, 4 * count))])
    picks, apart, gap = [0], distances(pool[:1], pool)[0], 1.0
    while len(picks) < count and apart.any():
        picks.append(int(apart.argmax()))
        gap = float(apart[picks[-1]])
        apart = np.minimum(apart, distances(pool[picks[-1:]], pool)[0])
    return pool[picks], gap


def smooth_modes(points: Floats, knots: Floats, length: float) -> Singles:
    """(site, knot) modes of the process with variance 1, as far as the knots can carry it."""
    white = whitener(matern(distances(knots, knots) / length) + 1e-6 * np.eye(len(knots)))
    modes = np.empty((len(points), len(knots)), np.float32)
    for block in blocks(len(points), 4 * len(knots)):
        modes[block] = matern(distances(points[block], knots) / length) @ white.T
    return modes


def with_smooth_residual(model: FieldModel, points: Floats, count: int) -> FieldModel:
    """The model with most of its residual moved into `count` more modes, which are smooth.

    A short history has too few modes to tell that two neighbouring sensors would see the same.
    """
    if count < 16:
        return model
    knots, gap = spread_knots(points[np.isfinite(model.mean)], count)
    modes = smooth_modes(points, knots, 1.5 * gap)
    modes *= np.sqrt(0.8 * model.residual)[:, None]
    residual = model.residual - np.vecdot(modes, modes)
    return replace(model, modes=np.hstack([model.modes, modes]), residual=residual)
