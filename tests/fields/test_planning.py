import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.solvers.fields import plan
from fieldfix.solvers.fields.cleaning import clean
from tests.fields.sea import COORDS, DAY, Sea, closest, rms


def test_a_low_rank_field_is_recovered_exactly():
    rng = np.random.default_rng(0)
    cubics = rng.normal(size=(120, 4)) @ np.vander(np.linspace(-1, 1, 200), 4).T
    model = plan(cubics[:100], 4)
    values = model.reconstruct(cubics[100:, model.sites]).values
    assert rms(values - cubics[100:]) < 0.01 * rms(cubics)


def test_planned_sites_beat_random_ones(sea, model):
    rng = np.random.default_rng(0)
    for _ in range(5):
        sites = rng.choice(len(COORDS), 16, replace=False)
        estimate = model.reconstruct(sea.future[:, sites], at=COORDS[sites])
        assert rms(estimate.values - sea.future) > 1.1 * sea.error(model)


def test_the_held_out_curve_foretells_the_error(sea, model):
    curve = model.held_out
    assert curve.sensors.tolist() == list(range(27))
    assert (np.diff(curve.errors) <= 0).all()
    assert curve.errors[16] == pytest.approx(model.expected_error())
    assert curve.errors[16] == pytest.approx(sea.error(model), rel=0.15)
    assert curve.errors[0] == pytest.approx(rms(sea.future - sea.past.mean(axis=0)), rel=0.15)


def test_a_target_error_sets_the_number_of_sensors(sea):
    model = plan(sea.past, target_error=0.3)
    assert model.expected_error() <= 0.3 < plan(sea.past, len(model.sites) - 2).expected_error()
    with pytest.raises(ValueError, match="out of reach: 5 sensors"):
        plan(sea.past, 5, target_error=0.01)


def gaps(history, rng):
    return np.where(rng.random(history.shape) < 0.4, np.nan, history)


def spikes(history, rng):
    return history + (rng.random(history.shape) < 0.05) * rng.choice([-9, 12], history.shape)


def sentinels(history, rng):
    codes = rng.choice([9999, 1e36, np.inf], history.shape)
    return np.where(rng.random(history.shape) < 0.002, codes, history)


def stuck_sensors(history, rng):
    history = history.copy()
    for site in rng.choice(history.shape[1], 60):
        history[100:200, site] = rng.choice([0, history[100, site]])
    return history


def masked(history, rng):
    return np.ma.masked_equal(np.where(rng.random(history.shape) < 0.3, -999, history), -999)


@pytest.mark.parametrize("damage", [gaps, spikes, sentinels, stuck_sensors, masked])
def test_a_damaged_history_plans_nearly_as_well(sea, model, damage):
    damaged = plan(damage(sea.past, np.random.default_rng(1)), 16)
    assert sea.error(damaged) < 1.15 * sea.error(model)


def test_a_wide_history_is_cleaned_beyond_the_sample(sea):
    wide = np.tile(sea.past, 20).astype(np.float32)
    wide[5, 7000], wide[:50, 7001] = 500, np.nan
    mean = plan(wide, 3).mean
    assert mean == pytest.approx(np.tile(sea.past.mean(axis=0), 20), abs=0.04)


@pytest.mark.parametrize(("outage", "limit"), [(0, 0.06), (70, 0.35)])
def test_gaps_and_spikes_beyond_the_sample_are_mended(outage, limit):
    rng = np.random.default_rng(0)
    amplitudes = Sea(persistence=0.9).past[:, ::30]
    full = (amplitudes @ rng.standard_normal((13, 7000))).astype(np.float32)
    since = np.arange(len(full))[:, None] - rng.integers(len(full) - outage, size=7000)
    lost = (since >= 0) & (since < outage) if outage else rng.random(full.shape) < 0.3
    history = np.where(lost, np.nan, full)
    history[:, 100:200] = np.nan
    spiked = rng.integers(len(full), size=136), np.arange(200, 7000, 50)
    history[spiked] = full[spiked] + 8 * full.std(axis=0)[spiked[1]]
    factor = clean(history, np.isfinite(history).any(axis=0) / 6900, lambda fraction, text: None)
    misses = (factor.mean + factor.scores @ factor.patterns.T - full) / full.std(axis=0)
    assert rms(misses[lost]) < limit
    assert rms(misses[spiked]) < limit


def test_showers_are_not_cleaned_away(sea):
    rain = np.maximum(sea.values - sea.values.mean(axis=0) - 0.8, 0)
    assert plan(rain, 10).mean.mean() == pytest.approx(rain.mean(), rel=0.1)


def test_constant_and_empty_sites_get_no_sensor(sea):
    history = sea.past.copy()
    history[:, :20], history[:, 20:40] = -1.8, np.nan
    history[7] = np.nan
    model = plan(history, 12)
    estimate = model.reconstruct(sea.future[0, model.sites])
    assert model.sites.min() >= 40
    assert estimate.values[:20] == pytest.approx(-1.8)
    assert np.isnan([estimate.values[20:40], estimate.std[20:40]]).all()
    assert np.isfinite([estimate.values[40:], estimate.std[40:]]).all()


def test_more_sensors_than_time_steps_spread_out_and_help(sea):
    few, many = (plan(sea.past[:6], count, coords=COORDS) for count in (5, 30))
    assert closest(COORDS[many.sites]) > 10
    assert sea.error(many) < 0.7 * sea.error(few)
    assert (np.diff(many.held_out.errors) <= 0).all()


def test_a_daily_cycle_is_learned_where_there_is_one(model):
    sea = Sea(tide=2.0)
    before, after = np.split(sea.times, [sea.split])
    tidal = plan(sea.past, 6, times=before.astype("datetime64[s]"))
    dated = tidal.reconstruct(sea.future[:, tidal.sites], times=after)
    assert DAY in tidal.periods
    assert not len(model.periods)
    assert rms(dated.values - sea.future) < 0.9 * sea.error(tidal) < tidal.spread / 1.5
    alone = np.array([tidal.baseline(time) for time in after])
    assert tidal.cycle_error == pytest.approx(rms(alone - sea.future), rel=0.1)
    assert tidal.skill == pytest.approx(1 - tidal.expected_error() / tidal.cycle_error)


def test_cells_near_the_pole_count_for_less(sea):
    lonlat = COORDS * [0.1, 0.58]
    flat, round_ = (plan(sea.past, 8, coords=lonlat, geographic=on) for on in (False, True))
    assert lonlat[round_.sites, 1].mean() < lonlat[flat.sites, 1].mean() - 3


@pytest.mark.parametrize("unit", [2.0**-35, 2.0**35])
def test_the_unit_and_the_order_of_the_steps_do_not_matter(sea, model, unit):
    order = np.random.default_rng(0).permutation(sea.split)
    scaled = plan(sea.past[order] * unit, 16, coords=COORDS, times=sea.times[order])
    assert scaled.sites.tolist() == model.sites.tolist()
    assert scaled.expected_error() / unit == pytest.approx(model.expected_error(), rel=1e-3)


def test_a_float32_history_is_neither_copied_nor_changed():
    rng = np.random.default_rng(0)
    history = rng.standard_normal((1000, 5), "f4") @ rng.standard_normal((5, 40_000), "f4")
    history.flags.writeable = False
    tracemalloc.start()
    plan(history, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * history.nbytes


def test_progress_rises_to_the_end(sea):
    heard = []
    plan(sea.past, 4, progress=lambda fraction, text: heard.append(fraction))
    assert heard == sorted(heard)
    assert heard[-1] == 1


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        (np.empty((0, 5)), {}, "empty"),
        (np.full((9, 5), np.nan), {}, "every value is missing"),
        (np.arange(9.0), {}, r"\(time, site\)"),
        (np.eye(2), {}, "at least 3 time steps"),
        (np.ones((9, 5)), {}, "never changes"),
        (np.eye(5), {"n_sensors": 6}, "too many sensors"),
        (np.eye(5), {"n_sensors": 0}, "whole number"),
        (np.eye(5), {"n_sensors": None}, "a target error or a budget"),
        (np.eye(5), {"method": "qr"}, "unknown method"),
        (np.eye(5), {"times": [1, 2]}, "2 times"),
        (np.eye(5), {"coords": np.eye(2)}, "coords for 2 sites"),
        (np.eye(5), {"coords": np.full((5, 2), 100), "geographic": True}, "latitude"),
    ],
)
def test_bad_requests_are_explained(history, options, message):
    with pytest.raises(ValueError, match=message):
        plan(history, **{"n_sensors": 2} | options)


@given(
    steps=st.integers(3, 40),
    sites=st.integers(1, 30),
    share=st.floats(0, 1),
    missing=st.sampled_from([0, 0.3, 0.7]),
    scale=st.sampled_from([1e-9, 1, 1e7]),
    method=st.sampled_from(["auto", "rsspin"]),
    placed=st.booleans(),
    seed=st.integers(0, 999),
)
def test_any_small_history_gives_a_usable_model(
    steps, sites, share, missing, scale, method, placed, seed
):
    rng = np.random.default_rng(seed)
    full = scale * (5 + rng.normal(size=(steps, 2)) @ rng.normal(size=(2, sites)))
    lost = rng.random(full.shape) < missing
    lost[:3, 0] = lost[0] = False
    count = max(round(share * sites), 1)
    coords = rng.uniform(0, 100, (sites, 2)) if placed else None
    model = plan(np.where(lost, np.nan, full), count, method, coords=coords)
    estimate = model.reconstruct(full[:, model.sites])
    assert len(set(model.sites)) == count
    assert np.isfinite([estimate.values, estimate.std]).all()
    assert np.isfinite(model.held_out.errors).all()


@pytest.mark.parametrize(
    ("case", "count", "limit"), [("salinity_north_sea", 10, 0.26), ("air_temp_molene", 5, 0.27)]
)
def test_measured_fields(shared, case, count, limit):
    values = np.load(shared / "data" / "fields" / case / "field.npz")["values"]
    past, future = np.split(values, [int(0.6 * len(values))])
    model = plan(past, count)
    estimate = model.reconstruct(future[:, model.sites])
    assert rms(estimate.values - future) < limit * rms(future - np.nanmean(past, axis=0))
    assert 0.9 < np.mean(np.abs(estimate.values - future) <= 2 * estimate.std + 1e-4) < 0.98


def test_a_long_history_with_twin_and_constant_stations(sea):
    stations = sea.values[:, ::20]
    values = np.column_stack([stations, stations[:, :5], np.full(len(stations), 3.0)])
    past, future = np.split(values, [sea.split])
    past = np.where(np.random.default_rng(0).random(past.shape) < 0.05, np.nan, past)
    model = plan(past, 20)
    field = model.reconstruct(future[:, model.sites]).values
    assert rms(field - future) < 0.15 * model.spread
