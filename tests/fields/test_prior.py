import numpy as np
import pytest

from fieldfix.solvers.fields import Constraints, prior_model, space_filling
from tests.fields.sea import COORDS, closest, rms

AT = np.random.default_rng(0).uniform(0, [230, 150], (30, 2))


def interpolated(at, readings):
    return prior_model(COORDS, at, readings).reconstruct(readings, at=at)


def test_the_first_readings_give_a_field_with_fair_error_bars(sea):
    estimates = [interpolated(AT, readings) for readings in sea.at(AT)[:20]]
    misses = np.array([estimate.values for estimate in estimates]) - sea.values[:20]
    assert rms(misses) < 0.35 * sea.values.std()
    assert 0.9 < np.mean(np.abs(misses) < 2 * np.array([e.std for e in estimates])) < 0.999
    assert sum(estimate.outliers.sum() for estimate in estimates) <= 3


def test_error_bars_widen_at_a_front(sea):
    within, widths = [], []
    for step, middle in enumerate(np.linspace(60, 170, 12)):

        def front(points, middle=middle):
            return 2 * np.tanh((points[:, 0] - middle + 15 * np.sin(points[:, 1] / 30)) / 8)

        estimate = interpolated(AT, 0.2 * sea.at(AT)[step] + front(AT))
        misses = np.abs(estimate.values - 0.2 * sea.values[step] - front(COORDS))
        near = np.abs(front(COORDS)) < 1.9
        within.append([np.mean((misses <= 2 * estimate.std)[part]) for part in (near, ~near)])
        widths.append(np.median(estimate.std[near]) / np.median(estimate.std[~near]))
    assert (np.mean(within, axis=0) > [0.55, 0.9]).all()  # it can hide between sensors
    assert np.mean(widths) > 1.35


def test_neighbours_with_one_error_code_are_no_front(sea):
    faulty = np.sort(np.linalg.norm(AT - AT[0], axis=1).argsort()[:3])
    readings = sea.at(AT)[0]
    readings[faulty] = -127
    assert np.flatnonzero(interpolated(AT, readings).outliers).tolist() == faulty.tolist()


@pytest.mark.parametrize("size", [8, 1000])
def test_a_wild_reading_does_not_shape_the_fit(sea, size):
    readings = sea.at(AT)[0]
    wild = interpolated(AT, readings + size * (np.arange(30) == 3))
    assert np.flatnonzero(wild.outliers).tolist() == [3]
    assert rms(wild.values - interpolated(AT, readings).values) < 0.15


@pytest.mark.parametrize("readings", [[12.0], [0.0], [12.0, 12.0], [12.0, 13.0], [12.0, np.nan]])
def test_one_or_two_readings_are_enough(readings):
    estimate = interpolated(COORDS[[0, 200]][: len(readings)], readings)
    assert estimate.values[0] == pytest.approx(readings[0], abs=0.05)
    assert 0 < estimate.std[0] < estimate.std[-1] / 3


def test_the_model_is_marked_as_not_learned():
    model = prior_model(COORDS)
    assert (model.learned, model.held_out, model.skill) == (False, None, None)
    assert model.expected_error(AT) < model.expected_error(AT[:5])


def test_first_sites_fill_the_space():
    sites = COORDS[space_filling(COORDS, 12)]
    assert closest(sites) > 40
    assert np.linalg.norm(COORDS[:, None] - sites, axis=2).min(axis=1).max() < 50


def test_first_sites_obey_constraints():
    west = COORDS[:, 0] < 100
    sites = space_filling(COORDS, 5, constraints=Constraints(keep=[23], forbidden=west))
    assert sites[0] == 23
    assert not west[sites].any()
