import numpy as np
import pytest

from fieldfix.solvers.fields import plan
from fieldfix.solvers.fields.rsspin import noise_weights, rsspin
from tests.fields.sea import rms


@pytest.fixture
def rank_five():
    rng = np.random.default_rng(0)
    return rng.normal(size=(100, 5)) @ rng.normal(size=(5, 150))


def test_weights_are_equation_29():
    squares = np.array([0, 1, 2, 5], np.float32)
    printed = 1 / (np.exp((squares / 2 - 1) / 0.3) + 1)
    assert noise_weights(squares, 1, 0.3) == pytest.approx(printed, abs=1e-6)
    assert noise_weights(np.float32([1e20]), 1, 1e-6) == 0


def test_the_selection_is_sparse_and_not_negative(rank_five):
    fit = rsspin(rank_five, 5)
    assert fit.selection.min() == 0
    assert np.linalg.norm(fit.selection, axis=1) == pytest.approx(1)
    assert sorted(fit.sites) == np.flatnonzero(fit.selection.any(axis=0)).tolist()


def test_gaps_and_spikes_are_turned_down(rank_five):
    rng = np.random.default_rng(1)
    past, future = np.split(rank_five, [100], axis=1)
    damaged = past + 30 * (rng.random(past.shape) < 0.02)
    fit = rsspin(np.where(rng.random(past.shape) < 0.2, np.nan, damaged), 5)
    assert rms(fit.filled - past) < 0.1 * rms(past)
    assert rms(fit.gain(fit.sites) @ future[fit.sites] - future) < 0.1 * rms(future)


def test_the_objective_falls_with_fixed_parameters(sea):
    anomalies = (sea.past - sea.past.mean(axis=0)).T
    objectives = rsspin(anomalies, 8, alpha=10, beta=2, gamma=0.2).objectives
    assert objectives[-1] < objectives[0]
    assert np.diff(objectives).max() < 1e-4 * objectives[0]


def test_a_plan_reconstructs_by_equation_37(sea):
    model = plan(sea.past, 10, "rsspin")
    fit = rsspin(np.subtract(sea.past, model.mean, dtype=np.float32).T, 10)
    assert sorted(model.sites) == sorted(fit.sites)
    readings = sea.future[:, model.sites]
    expected = model.mean + (readings - model.mean[model.sites]) @ fit.gain(model.sites).T
    estimate = model.reconstruct(readings)
    assert rms(estimate.values - expected) < 0.005
    assert 0.9 < np.mean(np.abs(estimate.values - sea.future) < 2 * estimate.std) < 0.99
