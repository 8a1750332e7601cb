"""Propose where the nodes should go, from the models alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fieldfix.solvers.arrays import Flags, Floats
from fieldfix.solvers.fields.constraints import Constraints, Layout, Rules
from fieldfix.solvers.fields.grid import as_positions, distances, in_metres
from fieldfix.solvers.fields.model import ErrorCurve, FieldModel
from fieldfix.solvers.fields.placement import Progress, Search, check_method
from fieldfix.solvers.fields.radio import Radio
from fieldfix.solvers.fields.views import view_from_positions

_WORTH_A_MOVE = 0.002  # the share of the mean square error that a move must save


@dataclass(frozen=True, eq=False)
class Proposal:
    targets: Floats  # (m, 2) for each node: its own position if it stays, NaN if it retires
    added: Floats  # (k, 2) places for new nodes
    before: Floats  # (model,) expected RMS error now, each in its model's unit
    after: Floats  # (model,)
    curves: tuple[ErrorCurve, ...]  # for each model: the proposed sensors, best first, and more


def replan(
    models: Sequence[FieldModel],
    at: ArrayLike,
    *,
    n_sensors: int | None = None,
    max_moves: int | None = None,
    pinned: ArrayLike | None = None,
    constraints: Constraints | None = None,
    radio_range: float | None = None,
    anchors: ArrayLike | None = None,
    method: str = "auto",
    progress: Progress | None = None,
) -> Proposal:
    """Targets for the nodes now `at` (m, 2), among the sites of the first model.

    It lowers the sum over the models of the mean square error, each as a share of its present
    one, and never raises that sum unless a constraint or a retirement forces it. `pinned` (m,)
    nodes stay, and at most `max_moves` others move. With a `radio_range` in metres, every node can
    be trilaterated outward from the `anchors`. Method "rsspin" takes RSSPIN's sites unrefined.

    Raises ValueError if the constraints cannot all be met.
    """
    report = progress or (lambda fraction, text: None)
    check_method(method)
    nodes = as_positions(at, "at")
    count = len(nodes) if n_sensors is None else n_sensors
    staying = np.zeros(len(nodes), bool) if pinned is None else np.asarray(pinned, bool)
    _check(models, nodes, count, max_moves, staying)
    first = models[0]
    places = np.vstack([_coords(first), nodes])
    points = in_metres(places, first.geographic)
    current = list(range(len(first.mean), len(places)))
    radio = None
    if radio_range is not None:
        beacons = as_positions([] if anchors is None else anchors, "anchors")
        radio = Radio(points, in_metres(beacons, first.geographic), radio_range)
    rules = _rules(first, nodes, points, staying, constraints or Constraints(), radio)

    report(0.0, "Scoring the present layout")
    before = np.array([model.expected_error(nodes) for model in models])
    scales = np.maximum(before, [1e-3 * model.spread for model in models])
    views = [view_from_positions(m, places, s) for m, s in zip(models, scales, strict=True)]
    search = Search(views, rules)

    def cost(layout: Layout) -> float:
        errors = np.array([model.expected_error(places[layout]) for model in models])
        return float(np.sum((errors / scales) ** 2) * (1 + _WORTH_A_MOVE) ** moves(layout))

    def moves(layout: Layout) -> int:
        return _moves(current, layout)

    limit = len(nodes) if max_moves is None else max_moves
    report(0.2, "Moving nodes one by one")
    layouts = [_mended(search, current, count)]
    if method == "auto" or limit < min(count, len(nodes)) - staying.sum():
        ranking = search.rsspin_ranking(count) if method == "rsspin" else None
        layouts.append(_improved(search, layouts[0], current, limit, ranking))
    report(0.5, "Running RSSPIN")
    reason = f"the constraints need more than {limit} moves"
    try:
        fresh = search.best(count, search.rsspin_ranking(count) if method == "rsspin" else None)
        layouts.append(fresh)
    except ValueError as error:
        reason = str(error)
    sound = [x for x in layouts if len(x) == count and moves(x) <= limit and not rules.breach(x)]
    if not sound:
        raise ValueError(reason)
    layout = search.ordered(min(sound, key=cost))

    report(0.9, "Assigning nodes to sites")
    longer = places[search.grown(layout, count + max(count // 2, 10), reserve=False)]
    curves = tuple(
        ErrorCurve(np.arange(len(longer) + 1), m.expected_errors(longer)) for m in models
    )
    after = np.array([model.expected_error(places[sorted(layout)]) for model in models])
    targets, added = _assigned(places, points, current, layout)
    report(1.0, "Replanned")
    return Proposal(targets, added, before, after, curves)


def _coords(model: FieldModel) -> Floats:
    if model.coords is None:
        raise ValueError("a model planned without coords cannot be replanned")
    return model.coords


def _check(
    models: Sequence[FieldModel], nodes: Floats, count: int, max_moves: int | None, pinned: Flags
) -> None:
    if not models:
        raise ValueError("replanning needs at least one model")
    if len({model.geographic for model in models}) > 1:
        raise ValueError("the models must all be in metres, or all in longitude and latitude")
    if not np.isfinite(nodes).all():
        raise ValueError("every node needs a finite position")
    if count < 1:
        raise ValueError("there are no sensors to place")
    if max_moves is not None and max_moves < 0:
        raise ValueError(f"max_moves cannot be negative, but is {max_moves}")
    if pinned.shape != (len(nodes),):
        raise ValueError(f"pinned must have one flag for each of the {len(nodes)} nodes")


def _rules(
    model: FieldModel,
    nodes: Floats,
    points: Floats,
    pinned: Flags,
    constraints: Constraints,
    radio: Radio | None,
) -> Rules:
    """A node in the cell of a site to keep serves as that site, and so stays."""
    stencil = model.grid.stencil(nodes)
    node_sites = np.where(stencil.covered, stencil.nearest, -1)
    present = np.isfinite(model.mean)
    kept = Rules(constraints, present, points[: len(present)]).fixed
    stays, vacant = pinned.copy(), []
    for site in kept:
        there = np.flatnonzero(node_sites == site)
        if len(there):
            stays[there[stays[there].argmax()]] = True
        else:
            vacant.append(site)
    fixed = (len(present) + np.flatnonzero(stays)).tolist()
    return Rules(replace(constraints, keep=vacant), present, points, node_sites, fixed, radio)


def _moves(current: Layout, layout: Layout) -> int:
    return min(len(current), len(layout)) - len(set(current) & set(layout))


def _mended(search: Search, current: Layout, count: int) -> Layout:
    """The present layout at the wanted size, with few changes to bring it within the rules."""
    rules = search.rules
    layout = list(rules.fixed)
    for member in search.ordered(current):
        if member not in layout and not rules.breach([*layout, member], complete=False):
            layout.append(member)
    layout = rules.located(layout)
    for stayers in range(min(len(layout), count), len(rules.fixed) - 1, -1):
        layout = search.shrunk(layout, stayers)
        mended = search.grown(layout, count)
        if len(mended) == count and not rules.breach(mended):
            return mended
    return layout


def _improved(
    search: Search, start: Layout, current: Layout, limit: int, ranking: Floats | None
) -> Layout:
    """Make the best moves while the limit allows. A ranking confines them to its best sites."""
    layout, fixed = start, search.rules.fixed
    if ranking is not None:
        search = search.confined([*start, *search.ranked(len(start), ranking)])
    if limit >= len(set(current) - set(fixed)):
        return search.exchanged(layout, fixed, _WORTH_A_MOVE)
    for _ in range(limit - _moves(current, layout)):
        settled = [member for member in layout if member in fixed or member not in current]
        layout, last = search.best_move(layout, settled, _WORTH_A_MOVE), layout
        if layout == last:
            break
    return search.exchanged(layout, [*fixed, *current])


def _assigned(
    places: Floats, points: Floats, current: Layout, layout: Layout
) -> tuple[Floats, Floats]:
    """Each node's target, with the least total travel, and the places left for new nodes."""
    from scipy.optimize import linear_sum_assignment

    leaving = np.setdiff1d(current, layout).astype(np.intp)
    vacant = np.setdiff1d(layout, current).astype(np.intp)
    movers, goals = linear_sum_assignment(distances(points[leaving], points[vacant]))
    targets = places.copy()
    targets[leaving] = np.nan
    targets[leaving[movers]] = places[vacant[goals]]
    return targets[current], places[np.delete(vacant, goals)]
