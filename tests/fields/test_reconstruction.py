from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.solvers.fields import is_stuck, plan
from tests.fields.sea import COORDS, Sea, rms


@pytest.fixture
def readings(sea, model):
    return sea.future[:, model.sites]


def coverage(estimate, truth):
    return np.mean(np.abs(estimate.values - truth) <= 2 * estimate.std)


@given(st.lists(st.booleans(), min_size=16, max_size=16))
def test_any_subset_of_sensors_is_gaussian_conditioning(sea, model, alive):
    plain = replace(model, unforeseen=0 * model.unforeseen, overconfidence=100.0)
    covariance = model.modes.astype(float) @ model.modes.T + np.diag(model.residual)
    sites, frame = model.sites[alive], model.mean + 0.3 * (sea.future[0] - model.mean)
    gain = np.linalg.solve(covariance[np.ix_(sites, sites)], covariance[sites]).T
    variance = covariance.diagonal() - np.sum(gain * covariance[:, sites], axis=1)
    for estimate in (
        plain.reconstruct(np.where(alive, frame[model.sites], np.nan)),
        plain.reconstruct(frame[sites], at=COORDS[sites]),
    ):
        assert estimate.values == pytest.approx(
            model.mean + gain @ (frame - model.mean)[sites], abs=1e-3
        )
        calm = max(6 / (6 + len(sites)), 0.9)
        assert estimate.std**2 == pytest.approx(calm * variance, rel=0.03, abs=1e-4)
    assert plain.expected_error(COORDS[sites]) ** 2 == pytest.approx(variance.mean(), rel=1e-3)


def test_a_series_equals_its_frames(model, readings):
    readings = readings[:6].copy()
    readings[1, 3], readings[2], readings[3, 5] = np.nan, np.nan, 99
    series = model.reconstruct(readings)
    for step, frame in enumerate(readings):
        single = model.reconstruct(frame)
        for name in ("values", "std", "outliers", "expected", "expected_std"):
            assert getattr(single, name) == pytest.approx(getattr(series, name)[step], abs=1e-4)


def test_error_bars_cover_the_truth(sea, model, readings):
    estimate = model.reconstruct(readings)
    assert 0.92 < coverage(estimate, sea.future) < 0.98
    assert 0.92 < np.mean(np.abs(readings - estimate.expected) < 2 * estimate.expected_std) < 0.99
    assert estimate.outliers.mean() < 0.002
    assert not estimate.stuck.any()


def test_error_bars_widen_in_a_storm(sea, model):
    storm = model.mean + 2.5 * (sea.future - model.mean)
    estimate = model.reconstruct(storm[:, model.sites])
    assert coverage(estimate, storm) > 0.85
    assert estimate.outliers.mean() < 0.02


@pytest.mark.parametrize("size", [9, 1e30, np.inf])
def test_wild_readings_count_as_missing(model, readings, size):
    wild, dead = readings.copy(), readings.copy()
    wild[:, [2, 9]] += [size, -size]
    dead[:, [2, 9]] = np.nan
    fooled = model.reconstruct(wild)
    assert fooled.outliers[:, [2, 9]].mean() > 0.98
    assert np.median(np.abs(fooled.values - model.reconstruct(dead).values)) < 1e-4


def test_a_stuck_sensor_is_flagged_and_ignored(sea, model, readings):
    frozen = readings.copy()
    frozen[40:, 4] = frozen[40, 4]
    frozen[60, 4] = np.nan
    estimate = model.reconstruct(frozen)
    assert estimate.stuck.sum() == estimate.stuck[40:, 4].sum() == len(frozen) - 41
    assert (estimate.outliers >= estimate.stuck).all()
    assert estimate.values == pytest.approx(
        model.reconstruct(np.where(estimate.stuck, np.nan, frozen)).values
    )
    windows = (np.vstack([x[:100], np.full(16, np.nan)]) for x in (frozen, *expectations(estimate)))
    assert np.flatnonzero(is_stuck(*windows)).tolist() == [4]


def expectations(estimate):
    return estimate.expected, estimate.expected_std


def test_a_steady_reading_in_a_steady_field_is_not_stuck(model, readings):
    calm = np.tile(readings[0], (50, 1))
    estimate = model.reconstruct(calm)
    assert not estimate.stuck.any()
    assert not is_stuck(calm, *expectations(estimate)).any()


def test_sensors_count_between_the_sites(sea, model):
    at = np.clip(COORDS[model.sites] + [24, -13], 0, [230, 150])
    readings = sea.at(at)[sea.split :]
    estimate = model.reconstruct(readings, at=at)
    error = rms(estimate.values - sea.future)
    assert error == pytest.approx(model.expected_error(at), rel=0.15)
    assert error < 0.6 * rms(model.reconstruct(readings).values - sea.future)


def test_uncertain_positions_are_allowed_for(sea, model):
    rng, at = np.random.default_rng(0), COORDS[model.sites]
    blur = np.where(np.arange(16) % 4, 0.0, 25.0)[:, None]
    steps = range(sea.split, len(sea.times))
    readings = np.array([sea.at(at + rng.normal(0, blur, at.shape))[step] for step in steps])
    wary = model.reconstruct(readings, at, position_covariance=blur[:, None] ** 2 * np.eye(2))
    naive = model.reconstruct(readings, at)
    assert rms(wary.values - sea.future) < 0.85 * rms(naive.values - sea.future)
    assert coverage(wary, sea.future) > 0.92


def test_old_and_inaccurate_readings_count_for_less(model, readings):
    fresh, none = model.reconstruct(readings[0]), model.reconstruct(np.full(16, np.nan))
    for option, some, much in (("ages", model.memory / 4, 1e9), ("accuracy", 0.5, 1e5)):
        less = model.reconstruct(readings[0], **{option: np.full(16, some)})
        nothing = model.reconstruct(readings[0], **{option: np.full(16, much)})
        assert fresh.std.mean() < less.std.mean() < none.std.mean()
        assert nothing.values == pytest.approx(model.mean, abs=1e-3)


def test_sensors_noisier_than_the_history_are_smoothed_not_flagged(sea, model):
    sites = np.arange(0, len(COORDS), 5)
    noisy = sea.future[0, sites] + np.random.default_rng(0).normal(0, 0.4, len(sites))
    estimate = model.reconstruct(noisy, at=COORDS[sites])
    assert estimate.outliers.sum() <= 1
    assert rms(estimate.values - sea.future[0]) < 0.3
    assert coverage(estimate, sea.future[0]) > 0.85


def test_two_sensors_may_share_a_place(model):
    estimate = model.reconstruct([16.0, 16.1], at=COORDS[[50, 50]])
    assert estimate.values[50] == pytest.approx(16.05, abs=0.06)
    assert not estimate.outliers.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: {"readings": y + 273.15}, "temperature lie around 2.*degC.*another unit"),
        (lambda y: {"readings": y * 1.8 + 32}, "another unit"),
        (lambda y: {"readings": y[:5]}, r"shape \(16,\)"),
        (lambda y: {"readings": y[:2], "at": [[0, 0], [900, 0]]}, r"sensor 1 at \(900, 0\) is off"),
        (lambda y: {"readings": y, "times": [1, 2]}, "2 times for 1 steps"),
        (lambda y: {"readings": y, "ages": -np.ones(16)}, "ages"),
    ],
)
def test_bad_readings_are_explained(model, readings, change, message):
    with pytest.raises(ValueError, match=message):
        model.reconstruct(**change(readings[0]))


def test_an_old_reading_is_held_against_the_cycle_of_its_own_time():
    sea = Sea(tide=3.0)
    model = plan(sea.values, 6, times=sea.times)
    now, age = sea.times[-1], 6 * 3600
    readings = model.baseline(now - age)[model.sites]
    estimate = model.reconstruct(readings, times=now, ages=np.full(6, age))
    assert estimate.expected == pytest.approx(readings, abs=1e-3)
    assert estimate.values == pytest.approx(model.baseline(now), abs=1e-3)


def test_a_date_that_the_readings_belie_is_ignored():
    sea = Sea(tide=3.0)
    model = plan(sea.past, 10, times=sea.times[: sea.split])
    for frame, time in zip(sea.future[:24, model.sites], sea.times[sea.split :], strict=False):
        late = model.reconstruct(frame, times=time + 12 * 3600)
        assert late.date_ignored
        assert late.values == pytest.approx(model.reconstruct(frame).values, abs=1e-3)
        frame[3] += 50
        assert not model.reconstruct(frame, times=time).date_ignored


def test_a_trend_that_changes_its_pattern_is_followed(sea):
    progress = np.linspace(0, 1, len(sea.values))[:, None]
    # The east warms first, and the west catches up once the history has ended.
    warming = 6 * progress * COORDS[:, 0] / 230 + 6 * progress**8 * (1 - COORDS[:, 0] / 230)
    past, future = np.split(sea.values + warming, [sea.split])
    model = plan(past, 12)
    estimate = model.reconstruct(future[:, model.sites])
    assert model.drift > 1
    assert rms(estimate.values - future) < 1.3 * sea.error(plan(sea.past, 12))
    assert coverage(estimate, future) > 0.9
    assert estimate.outliers.mean() < 0.01


def test_a_steady_history_has_no_drift(model):
    assert model.drift == 0


def test_drift_does_not_hide_a_wild_reading(sea):
    past = sea.past + np.linspace(0, 4, sea.split)[:, None]
    model = plan(past, 5)
    frame = past[-1, model.sites] + [7 * past[:, model.sites[0]].std(), 0, 0, 0, 0]
    assert model.reconstruct(frame).outliers.tolist() == [True, False, False, False, False]


def test_error_bars_widen_when_the_field_leaves_its_history(model):
    usual = model.reconstruct(model.mean[model.sites]).std
    far = model.mean + 12 * model.modes[:, 0]
    assert np.median(model.reconstruct(far[model.sites]).std / usual) > 3.3


@given(st.integers(0, 15), st.floats(-9, 9))
def test_a_frame_is_screened_like_a_series_of_one(sea, model, sensor, fault):
    frame = sea.future[0, model.sites] + fault * (np.arange(16) == sensor)
    series = model.reconstruct(frame[None]).values[0]
    assert model.reconstruct(frame).values == pytest.approx(series, abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("absurd", [np.inf, 1e300])
def test_absurd_readings_in_a_frame_count_as_missing(model, readings, absurd):
    pair = np.arange(16) < 2
    expected = model.reconstruct(np.where(pair, np.nan, readings[0])).values
    assert model.reconstruct(np.where(pair, absurd, readings[0])).values == pytest.approx(expected)


def test_an_estimate_outlives_the_buffer_of_its_readings(model, readings):
    buffer = readings[0].copy()
    estimate = model.reconstruct(buffer)
    buffer[:] = np.nan
    assert estimate.values == pytest.approx(model.reconstruct(readings[0]).values)


def test_the_field_does_not_jump_as_a_reading_turns_wild(model, readings):
    frames = readings[0] + np.linspace(0, 6, 600)[:, None] * (np.arange(16) == 3)
    estimate = model.reconstruct(frames)
    assert estimate.outliers[[0, -1], 3].tolist() == [False, True]
    changes = np.abs(np.diff(estimate.values, axis=0)).max(axis=1)
    assert changes.max() < 5 * changes[0]


def test_whole_swings_of_a_cycle_are_no_drift(sea):
    swings = 3 * np.sin(np.linspace(0, 4 * np.pi, sea.split))[:, None]
    assert plan(sea.past + swings, 5).drift == 0
