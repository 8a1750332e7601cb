"""A model as the search for a layout sees it."""

import numpy as np

from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.fields.belief import View
from fieldfix.solvers.fields.blocks import blocks
from fieldfix.solvers.fields.model import FieldModel
from fieldfix.solvers.fields.sensors import at_positions

# The best of many sites looks better in a history than it will prove, so its residual counts twice.
_CAUTION = 2.0


def view_from_sites(model: FieldModel) -> View:
    """The candidates are the model's own sites."""
    loadings = np.ascontiguousarray(model.modes[:, model.cycle_modes :])
    noise = _CAUTION * model.residual.astype(float) + model.noise
    areas = model.areas * (model.residual / (noise + 1e-300)) ** 2
    return View.of(loadings, noise, areas, *_cost(model))


def view_from_positions(model: FieldModel, at: Floats, weight: float) -> View:
    """The candidates are any positions, and the model's errors count `weight` times."""
    loadings = np.empty((len(at), model.modes.shape[1] - model.cycle_modes), np.float32)
    noise, areas = np.empty(len(at)), np.empty(len(at))
    for block in blocks(len(at), 4 * model.modes.shape[1]):
        sensors = at_positions(model, at[block])
        sites, shares = sensors.stencil
        loadings[block] = sensors.loadings[:, model.cycle_modes :]
        residual = np.vecdot(shares**2, model.residual[sites])
        noise[block] = _CAUTION * residual + sensors.blur + model.noise
        known = np.vecdot(shares**2 * model.areas[sites], model.residual[sites] ** 2)
        areas[block] = known / (noise[block] ** 2 + 1e-300)
    gram, rest = _cost(model)
    return View.of(loadings, noise, weight * areas, weight * gram, weight * rest)


def _cost(model: FieldModel) -> tuple[Floats, float]:
    first = model.cycle_modes
    return model.gram[first:, first:], float(model.areas @ (model.residual + model.unforeseen))
