"""Learn a field from its history and choose the sensor sites."""

from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.fields.blocks import blocks
from fieldfix.solvers.fields.cleaning import LARGEST, History, clean, most_modes
from fieldfix.solvers.fields.constraints import Constraints, Layout, Rules
from fieldfix.solvers.fields.cycle import as_seconds
from fieldfix.solvers.fields.grid import area_shares, as_coords, grid_of, in_metres
from fieldfix.solvers.fields.learning import Lesson
from fieldfix.solvers.fields.model import ErrorCurve, FieldModel
from fieldfix.solvers.fields.placement import Progress, Search, check_method
from fieldfix.solvers.fields.posterior import Posterior
from fieldfix.solvers.fields.rsspin import RsspinFit, rsspin
from fieldfix.solvers.fields.sensors import at_sites
from fieldfix.solvers.fields.smooth import with_smooth_residual
from fieldfix.solvers.fields.validation import Trial
from fieldfix.solvers.fields.views import view_from_sites

_MOST_SENSORS = 512  # how far a target error or a budget is pursued


def plan(
    history: ArrayLike,
    n_sensors: int | None = None,
    method: str = "auto",
    *,
    coords: ArrayLike | None = None,
    times: ArrayLike | None = None,
    geographic: bool = False,
    constraints: Constraints | None = None,
    target_error: float | None = None,
    quantity: str = "",
    unit: str = "",
    progress: Progress | None = None,
) -> FieldModel:
    """Plan sensor sites from a (time, site) history, with NaN where it is missing.

    Give `n_sensors`, a `target_error` (RMS, in the field's unit) or a budget; beside a target,
    `n_sensors` is the most to use. `method` is "auto", or "rsspin" for the published algorithm.
    `coords`, (site, 2), are metres, or longitude and latitude if `geographic`. `times` are Unix
    seconds or datetime64. `progress(fraction, text)` hears how the work goes.

    Raises ValueError for an unusable history, or constraints or a target that cannot be met.
    """
    report = progress or (lambda fraction, text: None)
    constraints = constraints or Constraints()
    check_method(method)
    values, seconds, present = _checked_history(history, times)
    _check_request(n_sensors, target_error, constraints, int(present.sum()))
    places = None if coords is None else as_coords(coords, geographic)
    if places is not None and len(places) != len(present):
        raise ValueError(f"got coords for {len(places)} sites, but a history of {len(present)}")
    areas = area_shares(None if places is None else grid_of(places, present, geographic), present)
    points = None if places is None else in_metres(places, geographic)
    rules = Rules(constraints, present, points)
    allowed = np.flatnonzero(~rules.forbidden)
    if not len(allowed):
        raise ValueError("every site with data is forbidden")

    cleaned = clean(values, areas, lambda fraction, text: report(0.6 * fraction, text))
    report(0.6, "Testing on held-out time steps")
    lesson = Lesson(cleaned, seconds, areas, allowed, n_sensors or 16, cyclic=method == "auto")
    model = replace(
        lesson.model(), coords=places, geographic=geographic, quantity=quantity, unit=unit
    )
    learned = model.modes.shape[1]
    if points is not None and method == "auto":
        model = with_smooth_residual(model, points, most_modes(len(points)) - len(values))
    smooth = model.modes.shape[1] - learned
    search = Search([view_from_sites(model).simplified(n_sensors or _MOST_SENSORS, smooth)], rules)

    def planned(count: int) -> FieldModel:
        report(0.75, f"Placing {count} sensors")
        if method == "auto":
            return _calibrated(model, search, lesson, search.ordered(search.best(count)))
        fit = rsspin(np.subtract(values, model.mean, dtype=np.float32).T, count)
        layout = search.ordered(search.best(count, fit.strengths))
        return _calibrated(_by_equation_37(model, fit, layout), search, lesson, layout)

    if target_error is None:
        result = planned(n_sensors or _affordable(search))
    else:
        most = n_sensors or min(len(allowed), _MOST_SENSORS)
        count = _enough(model, search, lesson, target_error, most)
        while (result := planned(count)).expected_error() > target_error:
            if count == most:
                raise _out_of_reach(target_error, result.expected_error(), count)
            count = min(count + 1 + count // 20, most)
    report(1.0, "Planned")
    return result


def _checked_history(
    history: ArrayLike, times: ArrayLike | None
) -> tuple[History, Floats | None, Flags]:
    """The steps that hold data, in time order; their seconds; and the sites that hold data."""
    if isinstance(history, np.ma.MaskedArray):
        history = np.ma.filled(history.astype(np.float32), np.nan)
    values = np.asarray(history)
    if values.dtype.kind not in "fiu":
        values = values.astype(np.float32)
    if not values.size:
        raise ValueError("the history is empty")
    if values.ndim != 2:
        raise ValueError(f"the history must have the shape (time, site), not {values.shape}")
    present, filled = np.zeros(values.shape[1], bool), np.zeros(len(values), bool)
    for block in blocks(*values.shape):
        known = (values[block] <= LARGEST) & (values[block] >= -LARGEST)
        present |= known.any(axis=0)
        filled[block] = known.any(axis=1)
    steps = np.flatnonzero(filled)
    if not len(steps):
        raise ValueError(f"the history is empty: every value is missing or beyond {LARGEST:g}")
    if len(steps) < 3:
        raise ValueError(f"the history needs at least 3 time steps with data, not {len(steps)}")
    seconds = None if times is None else as_seconds(times)
    if seconds is not None:
        if len(seconds) != len(values):
            raise ValueError(f"got {len(seconds)} times for a history of {len(values)} steps")
        steps = steps[np.argsort(seconds[steps], kind="stable")]
        seconds = seconds[steps]
    in_order = np.array_equal(steps, np.arange(len(values)))
    return values if in_order else values[steps], seconds, present


def _check_request(
    count: int | None, target: float | None, constraints: Constraints, sites: int
) -> None:
    if count is None and target is None and constraints.budget is None:
        raise ValueError("give a number of sensors, a target error or a budget")
    if count is not None and (not isinstance(count, Integral) or count < 1):
        raise ValueError(f"the number of sensors must be a whole number from 1 up, not {count}")
    if count is not None and count > sites:
        raise ValueError(f"too many sensors: {count}, but only {sites} sites have data")
    if target is not None and not target > 0:
        raise ValueError(f"the target error must be more than zero, not {target}")


def _affordable(search: Search) -> int:
    """How many sensors the budget buys, when each is chosen for its gain per cost."""
    return max(len(search.grown(search.rules.fixed, _MOST_SENSORS, reserve=False)), 1)


def _enough(model: FieldModel, search: Search, lesson: Lesson, target: float, most: int) -> int:
    """The fewest sensors whose held-out error looks set to meet the target."""
    layout, count = search.rules.fixed, 8
    while True:
        count = min(max(2 * count, len(layout)), most)
        layout = search.grown(layout, count, reserve=False)
        _, errors = _held_out(model, lesson.trial(count), layout)
        for number in range(max(len(search.rules.fixed), 1), len(errors)):
            if errors[number] <= target**2 and not search.rules.breach(layout[:number]):
                return number
        if count == most or len(layout) < count:
            return max(len(layout), 1)


def _out_of_reach(target: float, error: float, count: int) -> ValueError:
    return ValueError(
        f"a target error of {target:g} is out of reach: {count} sensors leave {error:.3g}"
    )


def _held_out(model: FieldModel, trial: Trial, layout: Layout) -> tuple[Floats, Floats]:
    """Mean square errors along a layout: as predicted, and with the trial's optimism added."""
    sensors = at_sites(model, np.array(layout, np.intp))
    predicted = Posterior(model, sensors, dated=True).mean_square_errors()
    counts = np.arange(len(predicted))
    optimism = np.interp(counts, np.arange(len(trial.optimism)), trial.optimism)
    unmeasured = 1 - counts / np.isfinite(model.mean).sum()
    return predicted, predicted + np.maximum(optimism, 0) * unmeasured


def _calibrated(model: FieldModel, search: Search, lesson: Lesson, layout: Layout) -> FieldModel:
    """The model with its sites, the error that held-out steps add, and the curve of errors."""
    count = len(layout)
    longer = search.grown(layout, count + max(count // 2, 10), reserve=False)
    trial = lesson.trial(len(longer))
    predicted, errors = _held_out(model, trial, longer)
    unforeseen, overconfidence = trial.calibration(count)
    model = replace(
        model,
        sites=np.array(layout, np.intp),
        unforeseen=unforeseen.astype(np.float32),
        overconfidence=overconfidence,
    )
    final = model.expected_error() ** 2
    errors = np.maximum(errors + final - errors[count], predicted)
    # Where held-out steps gain nothing from a sensor, the curve stays level.
    errors[:count] = np.maximum(errors[:count], final)
    errors = np.minimum.accumulate(errors)
    return replace(model, held_out=ErrorCurve(np.arange(len(errors)), np.sqrt(errors)))


def _by_equation_37(model: FieldModel, fit: RsspinFit, layout: Layout) -> FieldModel:
    """The same field, split so that conditioning on the sites applies RSSPIN's own gain.

    One set of modes carries the readings through that gain. The other, which vanishes at the
    sites, carries what the gain misses, and so gives the error bars.
    """
    gain = fit.gain(np.array(layout)).astype(np.float32)
    gain[layout] = np.eye(len(layout))
    seen = model.modes[layout]
    covariance = seen.astype(float) @ seen.T + np.diag(model.residual[layout])
    root = np.linalg.cholesky(covariance + 1e-9 * covariance.trace() * np.eye(len(layout)))
    residual = model.residual + gain**2 @ model.residual[layout]
    residual[layout] = 0
    modes = np.hstack([gain @ root.astype(np.float32), model.modes - gain @ seen])
    return replace(model, modes=modes, residual=residual)
