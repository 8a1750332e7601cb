from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.solvers.fields import Constraints, Quota, plan, prior_model, replan
from tests.fields.sea import COORDS, Sea, closest, rms

HUDDLE = np.random.default_rng(0).uniform([5, 5], [70, 60], (6, 2))
ANCHORS = np.array([[0, 0], [60, 0], [0, 60]])


def moved(proposal, at=HUDDLE):
    return (proposal.targets != at).any(axis=1) & np.isfinite(proposal.targets[:, 0])


def layout(proposal):
    return np.vstack([proposal.targets[np.isfinite(proposal.targets[:, 0])], proposal.added])


@pytest.mark.parametrize("method", ["auto", "rsspin"])
def test_the_error_falls_as_predicted(sea, model, method):
    proposal = replan([model], HUDDLE, method=method)
    for at, predicted in ((HUDDLE, proposal.before), (proposal.targets, proposal.after)):
        estimate = model.reconstruct(sea.at(at)[sea.split :], at=at)
        assert rms(estimate.values - sea.future) == pytest.approx(predicted[0], rel=0.15)
    assert proposal.after < 0.9 * proposal.before
    assert proposal.curves[0].errors[6] == pytest.approx(proposal.after[0])


def test_the_nodes_travel_least(model):
    targets = replan([model], HUDDLE).targets
    travel = [np.linalg.norm(np.array(t) - HUDDLE, axis=1).sum() for t in permutations(targets)]
    assert travel[0] == pytest.approx(min(travel))


def test_a_good_layout_stays(model):
    at = COORDS[model.sites] + np.where(COORDS[model.sites] > 0, -0.1, 0.1)
    proposal = replan([model], at)
    assert not moved(proposal, at).any()
    assert proposal.after == pytest.approx(proposal.before)


@given(
    count=st.integers(3, 9),
    moves=st.sampled_from([None, 0, 1, 3]),
    pins=st.integers(0, 3),
    method=st.sampled_from(["auto", "rsspin"]),
    seed=st.integers(0, 99),
)
def test_limits_on_moves_hold(model, count, moves, pins, method, seed):
    at = np.random.default_rng(seed).uniform(-30, 200, (6, 2))
    pinned = np.arange(6) < pins
    proposal = replan([model], at, n_sensors=count, max_moves=moves, pinned=pinned, method=method)
    assert (len(layout(proposal)), len(proposal.added)) == (count, max(count - 6, 0))
    assert (proposal.targets[pinned] == at[pinned]).all()
    assert moved(proposal, at).sum() <= (6 if moves is None else moves)
    assert count < 6 or proposal.after <= proposal.before * (1 + 1e-9)


def test_a_node_off_the_grid_is_the_first_to_move_or_retire(model):
    at = np.vstack([COORDS[model.sites[:5]], [900, 900]])
    assert np.flatnonzero(moved(replan([model], at, max_moves=1), at)).tolist() == [5]
    assert np.isnan(replan([model], at, n_sensors=5, max_moves=0).targets[5]).all()


def test_constraints_force_moves(model):
    south, east = COORDS[:, 1] < 25, COORDS[:, 0] > 200
    limits = Constraints(keep=[383], forbidden=south, spacing=45, quotas=[Quota(east, at_least=3)])
    targets = replan([model], HUDDLE, constraints=limits).targets
    assert COORDS[383].tolist() in targets.tolist()
    assert targets[:, 1].min() >= 25
    assert closest(targets) >= 45
    assert (targets[:, 0] > 205).sum() >= 3
    with pytest.raises(ValueError, match="more than 1 move"):
        replan([model], HUDDLE, constraints=limits, max_moves=1)


def test_every_quantity_is_served_whatever_its_unit_and_grid(model):
    corner = (COORDS[:, 0] > 150) & (COORDS[:, 1] > 80)
    salinity = plan(1e-3 * Sea(seed=1).past[:, corner], 3, coords=COORDS[corner])
    alone, together = replan([model], HUDDLE), replan([model, salinity], HUDDLE)
    assert (together.after < together.before).all()
    assert together.after[1] < 0.8 * salinity.expected_error(alone.targets)


def test_the_layout_stays_localizable(model):
    proposal = replan([model], HUDDLE, n_sensors=10, radio_range=90, anchors=ANCHORS)
    located, waiting = list(ANCHORS), list(layout(proposal))
    while waiting:
        heard = [np.sum(np.linalg.norm(np.array(located) - w, axis=1) <= 90) for w in waiting]
        assert max(heard) >= 3
        located.append(waiting.pop(np.argmax(heard)))
    assert proposal.after < 0.85 * proposal.before
    with pytest.raises(ValueError, match="radio range"):
        replan([model], HUDDLE, radio_range=10, anchors=ANCHORS)


def test_a_model_without_history_spreads_the_nodes():
    model = prior_model(COORDS, HUDDLE, np.arange(6.0))
    assert closest(replan([model], HUDDLE).targets) > 50
    assert len(replan([model], [], n_sensors=4).added) == 4


def test_a_model_without_coords_is_refused(sea):
    with pytest.raises(ValueError, match="without coords"):
        replan([plan(sea.past, 2)], HUDDLE)
