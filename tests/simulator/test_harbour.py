import numpy as np
import pytest

from fieldfix.drivers.decoders import make_decoder
from fieldfix.runtime.models import load_model
from fieldfix.runtime.simulator.harbour import RADIO_RANGE, RANGE_NOISE, Harbour
from fieldfix.runtime.simulator.site import write_demo_site
from fieldfix.runtime.simulator.transport import SimulatedTransport
from fieldfix.runtime.site import edit_site, load_site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_demo_site(tmp_path_factory.mktemp("demo"))


def test_the_seed_decides_the_readings():
    first, again, other = ([s.as_json() for s in Harbour(seed).sweeps(2)] for seed in (1, 1, 2))
    assert first == again != other


def test_its_json_decodes_to_its_readings():
    sweep = Harbour().sweep()
    assert make_decoder("json", {}).message("any", sweep.as_json()) == sweep.readings


@pytest.mark.parametrize("buoys", [25, 100])
def test_ranges_have_noise_gaps_and_outliers_as_the_truth_says(buoys):
    harbour = Harbour(buoys=buoys)
    distances, errors, outliers = [], [], []
    for sweep in harbour.sweeps(25):
        at = dict(zip(harbour.buoys, sweep.positions, strict=True)) | harbour.anchors
        true = np.array([np.hypot(*np.subtract(at[r.a], at[r.b])) for r in sweep.ranges])
        distances += list(true)
        errors += list([r.range for r in sweep.ranges] - true)
        outliers += sweep.outliers
    errors, outliers = np.array(errors), np.array(outliers)
    assert max(distances) < RADIO_RANGE
    assert errors[~outliers].std() == pytest.approx(RANGE_NOISE, rel=0.05)
    assert errors[outliers].min() > 2
    assert 0.005 < outliers.mean() < 0.04
    assert 5 < len(errors) / 50 / buoys < 20


def test_sensors_go_wild_stick_and_fall_silent_and_then_recover():
    harbour, seen = Harbour(), {"wild": [], "stuck": [], "silent": [], None: []}
    for _ in range(200):
        truth = dict(zip(harbour.buoys, harbour.water.temperature(harbour.positions), strict=True))
        sweep, _ = harbour.sweeps(1)
        for value in sweep.values:
            seen[sweep.faults.get(value.node)].append((value.value, truth[value.node]))
        heard = {name for reading in sweep.ranges for name in (reading.a, reading.b)}
        assert {sweep.faults.get(name) for name in set(harbour.buoys) - heard} <= {"silent"}
        assert "silent" not in map(sweep.faults.get, heard)
    assert min(value - true for value, true in seen["wild"]) > 5
    assert len({value for value, _ in seen["stuck"]}) == 1
    assert max(abs(value - true) for value, true in seen[None]) < 0.2
    assert not sweep.faults


def test_buoys_keep_drifting_in_the_bay_for_hours():
    harbour = Harbour(seed=3)
    for _ in range(3 * 3600 // 3):
        before = harbour.positions
        harbour.advance(3)
        assert harbour.bay.offshore(harbour.positions).min() > 0
    assert 0.1 < np.median(np.hypot(*(harbour.positions - before).T)) / 3 < 1
    assert harbour.positions.std(axis=0).min() > 20


def test_buoys_travel_to_the_targets_in_the_site_file(site, tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(site.read_text())
    model = load_model(site.with_name("temperature.npz"))
    transport = SimulatedTransport("harbour", path)
    harbour, targets = transport.harbour, model.coords[model.sites]
    edit_site(path, {"targets": dict(zip(harbour.buoys, targets.tolist(), strict=True))})
    assert transport.read(1)
    list(harbour.sweeps(240))
    assert np.hypot(*(harbour.positions - targets).T).max() < 1.5


def test_the_model_maps_weather_that_it_has_not_seen(site):
    model, harbour = load_model(site.with_name("temperature.npz")), Harbour()
    truth, sweep = harbour.water.temperature(model.coords), harbour.sweep()
    estimate = model.reconstruct([value.value for value in sweep.values], at=sweep.positions)
    assert (estimate.values - truth).std() < 0.2 * (model.mean - truth).std()
    assert not estimate.outliers.any()


def test_the_site_file_matches_and_is_never_replaced(site):
    written = load_site(site)
    assert written.anchors == Harbour().anchors
    assert written.site.origin
    assert written.zones["fairway"].keep_out
    with pytest.raises(FileExistsError):
        write_demo_site(site.parent)


@pytest.mark.parametrize("name", ["harbor", "harbour-0", "harbour-99999", ""])
def test_an_unknown_simulation_is_named(name):
    with pytest.raises(ValueError, match="no simulated site"):
        SimulatedTransport(name)
