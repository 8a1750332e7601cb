"""What a sensor sees of a model's field, wherever it stands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fieldfix.solvers.arrays import Floats, Indices
from fieldfix.solvers.fields.grid import Stencil, displaced

if TYPE_CHECKING:
    from fieldfix.solvers.fields.model import FieldModel


@dataclass(frozen=True, eq=False)
class Sensors:
    """reading = mean + loadings . amplitudes + the stencil's blend of residuals + an error."""

    stencil: Stencil
    mean: Floats  # (m,)
    loadings: Floats  # (m, mode)
    blur: Floats  # (m,) variance of that error, from interpolation and an uncertain position


def at_sites(model: "FieldModel", sites: Indices) -> Sensors:
    return _through(model, Stencil(sites[:, None], np.ones((len(sites), 1))), roughness=0)


def at_positions(model: "FieldModel", at: Floats) -> Sensors:
    """Sensors between the sites. One that is off the grid sees nothing."""
    return _through(model, model.grid.stencil(at), model.grid.roughness)


def at_uncertain_positions(model: "FieldModel", at: Floats, covariance: Floats) -> Sensors:
    """Sensors whose error includes how much the field differs over their position's ellipse."""
    centre = at_positions(model, at)
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance, posinf=1e14))
    blur = centre.blur.copy()
    for axis in (0, 1):
        step = axes[:, :, axis] * np.sqrt(np.maximum(variances[:, axis, None], 0))
        change, count = np.zeros(len(at)), np.zeros(len(at))
        for sign in (-1, 1):
            there = model.grid.stencil(displaced(at, sign * step, model.geographic))
            moved = ((there.blend(model.modes) - centre.loadings) ** 2).sum(axis=1)
            change += there.covered * (moved + (there.blend(model.mean) - centre.mean) ** 2)
            count += there.covered
        # An ellipse that overhangs the field at both ends could put the sensor anywhere in it.
        anywhere = model.overall_variance * (variances[:, axis] > 0)
        blur += np.where(count > 0, change / np.maximum(count, 1), anywhere)
    return Sensors(centre.stencil, centre.mean, centre.loadings, blur)


def _through(model: "FieldModel", stencil: Stencil, roughness: float) -> Sensors:
    mean, loadings = stencil.blend(model.mean), stencil.blend(model.modes)
    sites, weights = stencil
    unlike = ((model.modes[sites] - loadings[:, None]) ** 2).sum(axis=2)
    unlike += np.nan_to_num(model.mean[sites] - mean[:, None]) ** 2
    # Blending averages the residuals away, but a point between sites has one of its own.
    own_residual = stencil.blend(model.residual) - np.vecdot(weights**2, model.residual[sites])
    return Sensors(stencil, mean, loadings, roughness * np.vecdot(weights, unlike) + own_residual)
