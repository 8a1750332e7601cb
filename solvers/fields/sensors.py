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
    """Sensors that see the field averaged over their error ellipses, and its variation as noise."""
    centre = at_positions(model, at)
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance, posinf=1e14))
    steps = axes * np.sqrt(2 * np.maximum(variances, 0))[:, None, :]
    shift, drift = np.zeros(len(at)), np.zeros(centre.loadings.shape)
    squares, covered = np.zeros(len(at)), np.zeros(len(at))
    for step in (steps[..., 0], -steps[..., 0], steps[..., 1], -steps[..., 1]):
        there = model.grid.stencil(displaced(at, step, model.geographic))
        mean = (there.blend(model.mean) - centre.mean) * there.covered
        loadings = (there.blend(model.modes) - centre.loadings) * there.covered[:, None]
        shift, drift = shift + mean / 4, drift + loadings / 4
        squares += mean**2 + np.vecdot(loadings, loadings)
        covered += there.covered
    # An ellipse that overhangs the field on every side could put the sensor anywhere in it.
    variation = np.where(covered > 0, squares / np.maximum(covered, 1), model.overall_variance)
    blur = centre.blur + variation
    return Sensors(centre.stencil, centre.mean + shift, centre.loadings + drift, blur)


def _through(model: "FieldModel", stencil: Stencil, roughness: float) -> Sensors:
    mean, loadings = stencil.blend(model.mean), stencil.blend(model.modes)
    sites, weights = stencil
    unlike = ((model.modes[sites] - loadings[:, None]) ** 2).sum(axis=2)
    unlike += np.nan_to_num(model.mean[sites] - mean[:, None]) ** 2
    # Blending averages the residuals away, but a point between sites has one of its own.
    own_residual = stencil.blend(model.residual) - np.vecdot(weights**2, model.residual[sites])
    return Sensors(stencil, mean, loadings, roughness * np.vecdot(weights, unlike) + own_residual)
