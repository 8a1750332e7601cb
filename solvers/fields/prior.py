"""A field and its first sites when there is no history: a Gaussian process in space."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Floats, Indices, Singles
from fieldfix.solvers.fields.blocks import blocks, thinned
from fieldfix.solvers.fields.constraints import Constraints, Rules
from fieldfix.solvers.fields.grid import as_coords, as_positions, distances, in_metres
from fieldfix.solvers.fields.model import FieldModel
from fieldfix.solvers.fields.placement import Search
from fieldfix.solvers.fields.screening import WILD
from fieldfix.solvers.fields.smooth import matern, smooth_modes, spread_knots
from fieldfix.solvers.fields.views import view_from_sites

_KNOTS = 160
_MOST_READINGS = 120  # the hyperparameters are fitted to no more
_LENGTHS = np.array([0.08, 0.13, 0.2, 0.3, 0.45, 0.7, 1.1])  # as shares of the site's diameter
_NOISES = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0])  # as shares of the field's variance
_USUAL_LENGTH, _USUAL_NOISE = 0.3, 0.01


class _Fit(NamedTuple):
    level: float
    variance: float
    length: float  # as a share of the site's diameter
    noise: float  # as a share of the variance
    trusted: Indices  # the readings that it rests on


def prior_model(
    coords: ArrayLike,
    at: ArrayLike | None = None,
    readings: ArrayLike | None = None,
    *,
    geographic: bool = False,
    quantity: str = "",
    unit: str = "",
) -> FieldModel:
    """A Matern 5/2 process over (site, 2) `coords`, fitted to (m,) `readings` taken `at` (m, 2).

    Its length and noise are the likeliest once wild readings are set aside. One or two readings
    say little of how much the field varies, and the error bars are then a guess.
    """
    places = as_coords(coords, geographic)
    points = in_metres(places, geographic)
    positions = as_positions([] if at is None else at, "at")
    values = np.asarray([] if readings is None else readings, dtype=float)
    if values.shape != (len(positions),):
        raise ValueError(f"got {values.size} readings for {len(positions)} positions")
    known = np.flatnonzero(np.isfinite(values) & np.isfinite(positions).all(axis=1))
    known = thinned(known, _MOST_READINGS)
    diameter = _diameter(points)
    sensors = in_metres(positions[known], geographic)
    fit = _fitted(distances(sensors, sensors) / diameter, values[known])
    length, trusted = fit.length * diameter, fit.trusted
    return replace(
        _process(points, length, _KNOTS, fit.level, fit.variance),
        unforeseen=_unforeseen(
            points / length, sensors[trusted] / length, values[known[trusted]], fit
        ),
        noise=fit.noise * fit.variance,
        coords=places,
        geographic=geographic,
        quantity=quantity,
        unit=unit,
    )


def space_filling(
    coords: ArrayLike, n: int, *, geographic: bool = False, constraints: Constraints | None = None
) -> Indices:
    """The `n` sites that best cover (site, 2) `coords`, for a smooth field not yet measured."""
    places = as_coords(coords, geographic)
    if not 1 <= n <= len(places):
        raise ValueError(f"cannot place {n} sensors on {len(places)} sites")
    points = in_metres(places, geographic)
    spacing = spread_knots(points, n + 1)[1]
    model = _process(points, 1.5 * spacing, 3 * n + 60, level=0, variance=1)
    model = replace(model, coords=places, geographic=geographic, noise=_USUAL_NOISE)
    rules = Rules(constraints or Constraints(), np.ones(len(places), bool), points)
    search = Search([view_from_sites(model)], rules)
    return np.array(search.ordered(search.best(n)), np.intp)


def _process(
    points: Floats, length: float, knots: int, level: float, variance: float
) -> FieldModel:
    shapes = smooth_modes(points, spread_knots(points, knots)[0], length)
    left = np.maximum(1 - np.vecdot(shapes, shapes), 1e-5)
    # The level is itself uncertain, which one flat mode expresses.
    modes = np.hstack([np.ones((len(points), 1), np.float32), shapes])
    modes *= np.sqrt(variance)
    return FieldModel(
        mean=np.full(len(points), level, np.float32),
        modes=modes,
        residual=(variance * left).astype(np.float32),
        unforeseen=np.zeros(len(points), np.float32),
        sites=np.empty(0, np.intp),
        learned=False,
    )


def _unforeseen(points: Floats, sensors: Floats, values: Floats, fit: _Fit) -> Singles:
    """(site,) error variance beyond the process's own. Distances are in its lengths.

    A real field is rougher in some places than in others, as at a front, and the readings near
    there are the ones that the rest predict worst. What was fitted as noise may be detail too.
    """
    unforeseen = np.zeros(len(points), np.float32)
    if len(values) < 3:
        return unforeseen
    precision = _precision(distances(sensors, sensors), fit.noise)
    squares = (precision @ (values - fit.level)) ** 2 / (precision.diagonal() * fit.variance)
    for block in blocks(len(points), 4 * len(sensors)):
        apart = distances(points[block], sensors)
        links, nearness = 1 + matern(apart), 1 / (np.square(apart**2) + 1e-30)
        left = np.maximum(2 - np.vecdot(links @ precision, links), 0) + fit.noise
        roughness = np.maximum(1.5 * (nearness @ squares) / nearness.sum(axis=1) - 0.5, 0)
        unforeseen[block] = fit.variance * (fit.noise + left * roughness)
    return unforeseen


def _precision(apart: Floats, noise: float) -> Floats:
    """Of readings so many lengths apart, under the process with variance 1 and an open level."""
    return np.asarray(np.linalg.inv(1 + matern(apart) + noise * np.eye(len(apart))), float)


def _diameter(points: Floats) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0


def _fitted(apart: Floats, values: Floats) -> _Fit:
    """The process that suits these readings, whose distances are shares of the diameter."""
    level = float(np.median(values)) if len(values) else 0.0
    departures = values - level
    if not departures.any():
        guess = (0.05 * abs(level) or 1.0) ** 2
        return _Fit(level, guess, _USUAL_LENGTH, _USUAL_NOISE, np.arange(len(values)))
    sizes = np.abs(departures)
    typical = np.quantile(sizes, 0.6) or sizes[sizes > 0].min()
    # Neighbours that agree are across a front. Exactly equal ones may share an error code.
    steps = np.abs(values[np.argsort(apart)[:, 1:5]] - values[:, None])
    borne_out = ((steps > 0) & (steps < sizes[:, None] / 2)).sum(axis=1) >= 2
    trusted = np.flatnonzero(borne_out | (sizes <= (10 if len(values) > 4 else 50) * typical))
    for _ in range(3):
        among, kept = apart[np.ix_(trusted, trusted)], departures[trusted]
        variance, length, noise = _likeliest(among, kept, typical**2)
        precision = _precision(among / length, noise)
        misses = np.abs(precision @ kept) / np.sqrt(precision.diagonal())
        # Only a miss that leads its neighbours is a fault: the rest are its echoes.
        wild = (misses > WILD * 1.7 * np.median(misses)) & (misses > 0.7 * misses.max())
        if len(kept) < 8 or not wild.any():
            break
        trusted = trusted[~wild]
    # Few readings leave the variance itself in doubt: widen it much as Student's t would.
    variance *= (1 + 2 / max(len(kept) - 1, 1)) ** 2
    return _Fit(level, variance, length, noise, trusted)


def _likeliest(apart: Floats, departures: Floats, typical: float) -> tuple[float, float, float]:
    """Variance, length and share of noise, with a weak pull to usual values."""
    count, best = len(departures), (np.inf, typical, _USUAL_LENGTH, _USUAL_NOISE)
    for length in _LENGTHS:
        strengths, axes = np.linalg.eigh(1 + matern(apart / length))
        totals = strengths + _NOISES[:, None]
        variances = (((departures @ axes) ** 2 / totals).sum(axis=1) + typical) / count
        costs = count * np.log(variances) + np.log(totals).sum(axis=1)
        costs += (np.log(length / _USUAL_LENGTH) / 0.7) ** 2
        costs += (np.log(_NOISES / _USUAL_NOISE) / 2.5) ** 2
        pick = costs.argmin()
        best = min(best, (costs[pick], variances[pick], length, _NOISES[pick]))
    return float(best[1]), float(best[2]), float(best[3])
