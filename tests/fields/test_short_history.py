import numpy as np
import pytest

from fieldfix.solvers.fields import plan
from fieldfix.solvers.fields.unseen import unseen_share
from tests.fields.sea import COORDS, Sea


def seasonal(seed):
    """A year of days, in which the east warms twice as much as the west."""
    sea = Sea(365, seed, persistence=0.9)
    year = np.sin(2 * np.pi * np.arange(365) / 365 + seed)[:, None]
    return 15 + 0.3 * (sea.values - 15) + 2 * year * (1 + COORDS[:, 0] / 230)


def trial(past, future, coords=None):
    """The shares of the truth within 2 std, of sound readings flagged, and of wild ones."""
    model = plan(past, 10, coords=coords)
    readings = future[:, model.sites]
    estimate = model.reconstruct(readings)
    wild = np.arange(10) == np.arange(len(future))[:, None] % 10
    flagged = model.reconstruct(readings + wild * 8 * future.std(axis=0)[model.sites]).outliers
    within = np.abs(estimate.values - future) <= 2 * estimate.std
    return within.mean(), estimate.outliers.mean(), flagged[wild].mean()


@pytest.mark.parametrize("coords", [None, COORDS])
@pytest.mark.parametrize("persistence", [0, 0.95])
@pytest.mark.parametrize("steps", [5, 10])
def test_a_few_steps_give_fair_error_bars(steps, persistence, coords):
    fields = (Sea(60, seed, persistence=persistence).values for seed in range(6))
    within, sound, _ = np.mean([trial(*np.split(v, [steps]), coords) for v in fields], axis=0)
    assert (0.9 if steps > 5 else 0.88) < within < 0.99
    assert sound < 0.02


@pytest.mark.parametrize("steps", [10, 30])
def test_part_of_a_season_serves_for_the_rest_of_the_year(steps):
    trials = [trial(*np.split(seasonal(seed), [steps])) for seed in range(6)]
    within, sound, wild = np.mean(trials, axis=0)
    assert 0.9 < within < 0.99
    assert sound < 0.03
    assert wild > 0.95


def test_a_few_wild_readings_are_no_new_season():
    values = seasonal(0)
    model = plan(values[:20], 10)
    wild = np.arange(10) < 4
    estimate = model.reconstruct(values[20, model.sites] + 5 * wild)
    assert estimate.outliers.tolist() == wild.tolist()


def test_a_history_that_comes_round_again_leaves_less_unseen():
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, 30)
    part, twice = (np.sin(np.linspace(0, end, 21)[:, None] + phases) for end in (1, 4 * np.pi))
    assert unseen_share(part) > 5 * unseen_share(twice) > 0
