"""A model as the search for a layout sees it."""

import numpy as np

from fieldfix.solvers.arrays import Floats, Singles
from fieldfix.solvers.fields.belief import View
from fieldfix.solvers.fields.blocks import blocks
from fieldfix.solvers.fields.model import FieldModel
from fieldfix.solvers.fields.sensors import at_positions

# The best of many sites looks better in a history than it will prove, so its residual counts twice.
_CAUTION = 2.0


def view_from_sites(model: FieldModel) -> View:
    """The candidates are the model's own sites."""
    loadings = np.ascontiguousarray(model.modes[:, model.cycle_modes :])
    residual = model.residual.astype(float)
    return _view(model, loadings, residual, model.noise, model.areas, model.spread)


def view_from_positions(model: FieldModel, at: Floats, scale: float) -> View:
    """The candidates are any positions, and errors are in units of `scale`."""
    loadings = np.empty((len(at), model.modes.shape[1] - model.cycle_modes), np.float32)
    residual, blur, areas = np.empty((3, len(at)))
    for block in blocks(len(at), 4 * model.modes.shape[1]):
        sensors = at_positions(model, at[block])
        sites, shares = sensors.stencil
        loadings[block], blur[block] = sensors.loadings[:, model.cycle_modes :], sensors.blur
        residual[block] = np.vecdot(shares**2, model.residual[sites])
        areas[block] = sensors.stencil.blend(model.areas)
    return _view(model, loadings, residual, blur + model.noise, areas, scale)


def _view(
    model: FieldModel,
    loadings: Singles,
    residual: Floats,
    error: Floats | float,
    areas: Floats,
    scale: float,
) -> View:
    noise, first = _CAUTION * residual + error, model.cycle_modes
    outright = areas * residual**2 / ((residual + error) * noise + 1e-300)
    rest = float(model.areas @ (model.residual + model.unforeseen))
    weight = scale**-2
    return View.of(
        loadings, noise, weight * outright, weight * model.gram[first:, first:], weight * rest
    )
