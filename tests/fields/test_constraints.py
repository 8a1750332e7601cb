import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.solvers.fields import Constraints, Quota, plan
from tests.fields.sea import COORDS, closest

WEST, NORTH = COORDS[:, 0] < 60, COORDS[:, 1] > 110
COSTS = 1 + COORDS[:, 0] / 20


@pytest.fixture(scope="module")
def sites(sea):
    def planned(count=8, method="auto", **limits):
        constraints = Constraints(**limits)
        return plan(sea.past[:60], count, method, coords=COORDS, constraints=constraints).sites

    return planned


@given(
    keep=st.sampled_from([(), (5,), (30, 200)]),
    spacing=st.sampled_from([0, 25, 40]),
    budget=st.sampled_from([None, 45, 70]),
    west=st.integers(0, 3),
    north=st.integers(0, 2),
    method=st.sampled_from(["auto", "rsspin"]),
)
def test_constraints_hold_together(sites, keep, spacing, budget, west, north, method):
    forbidden = COORDS[:, 0] > 190
    quotas = [Quota(WEST, at_least=west), Quota(NORTH, at_least=north, at_most=north)]
    limits = {"spacing": spacing, "costs": COSTS, "budget": budget, "quotas": quotas}
    chosen = sites(8, method, keep=keep, forbidden=forbidden, **limits)
    assert len(set(chosen)) == 8
    assert set(keep) == set(chosen[: len(keep)])
    assert not forbidden[chosen].any()
    assert closest(COORDS[chosen]) >= spacing
    assert COSTS[chosen].sum() <= (budget or np.inf)
    assert WEST[chosen].sum() >= west
    assert NORTH[chosen].sum() == north


def test_costs_alone_draw_sensors_to_cheap_sites(sites):
    assert COSTS[sites(costs=COSTS)].sum() < 0.85 * COSTS[sites()].sum()


def test_a_budget_alone_sets_the_number_of_sensors(sites):
    assert len(sites(None, costs=np.full(len(COORDS), 0.1), budget=0.7)) == 7


def test_a_tight_spacing_is_met_by_packing(sites):
    assert closest(COORDS[sites(20, spacing=50)]) >= 50


def test_a_tight_budget_leaves_enough_for_a_dear_quota(sites):
    east = COORDS[:, 0] > 200
    chosen = sites(costs=COSTS, budget=30, quotas=[Quota(east, at_least=2)])
    assert east[chosen].sum() == 2
    assert COSTS[chosen].sum() <= 30


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"keep": [0], "forbidden": WEST}, "keep site 0: it is forbidden"),
        ({"keep": [999]}, "keep site 999"),
        ({"keep": range(9)}, "9 sensors must stay"),
        ({"keep": [0, 1], "spacing": 15}, "must stay, two sensors stand closer"),
        ({"forbidden": np.arange(len(COORDS)) > 4}, "only 5 sites"),
        ({"forbidden": [True]}, "one entry for each of the 384 sites"),
        ({"spacing": 200}, "spacing of 200 m"),
        ({"costs": COSTS, "budget": 7}, "budget of 7"),
        ({"budget": 7}, "needs a cost"),
        ({"costs": -COSTS}, "not negative"),
        ({"quotas": [Quota(WEST, at_least=9, name="west")]}, "region west .* at least 9"),
        ({"quotas": [Quota(WEST, 3, 2, "west")]}, "region west"),
        ({"quotas": [Quota(WEST, at_least=1)], "forbidden": WEST}, "at least 1"),
    ],
)
def test_impossible_constraints_are_refused_with_the_reason(sites, limits, message):
    with pytest.raises(ValueError, match=message):
        sites(**limits)
