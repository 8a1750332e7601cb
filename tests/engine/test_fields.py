from dataclasses import replace

import numpy as np
import pytest

from fieldfix import load_model, plan, save_model
from fieldfix.drivers.readings import Position, Value
from fieldfix.runtime.inputs import Proposed
from fieldfix.runtime.updates import FieldMap, Grid, Planning, Proposal
from fieldfix.solvers.fields import FieldModel
from tests.engine.conftest import Bench, ranges, temperature
from tests.rig import ANCHORS

SPOTS = {
    f"B{number}": (float(x), float(y))
    for number, (x, y) in enumerate((x, y) for x in (2, 7, 13, 18) for y in (2, 8, 13))
}
WEIGHTS = np.array([0.5, -1.0, 1.0, 0.8])
NOON = 1.7e9


def site(model_path=None, **tables):
    field = {"model": str(model_path)} if model_path else {}
    nodes = {name: {"position": at} for name, at in SPOTS.items()}
    return {"fields": {"temperature": field}, "nodes": nodes} | tables


def values(weights=WEIGHTS, spots=SPOTS):
    truth = temperature(list(spots.values()), weights).tolist()
    return {name: Value(name, "temperature", v) for name, v in zip(spots, truth, strict=True)}


def worst_miss(bench, weights=WEIGHTS):
    points = np.frombuffer(bench.update(Grid).points).reshape(-1, 2)
    shown = np.frombuffer(bench.update(FieldMap).values, np.float32)
    inner = (np.abs(points - (10, 7.5)) < (8, 5.5)).all(axis=1)
    return np.abs(shown - temperature(points, weights))[inner].max()


def test_fixed_sensors_give_the_field(model_path):
    bench = Bench(**site(model_path))
    assert bench.snapshot.fields["temperature"].reason == "no readings yet"
    bench.send(*values().values())
    field = bench.snapshot.fields["temperature"]
    assert (field.learned, field.sensors, field.unit, field.reason) == (True, 12, "degC", "")
    assert worst_miss(bench) < 0.1


def test_a_field_without_readings_names_the_quantities_that_come():
    bench = Bench(**site())
    bench.send(Value("B0", "Temperature", 12.0))
    assert bench.snapshot.fields["temperature"].reason == "no fresh readings, only of Temperature"


def test_with_no_model_the_field_is_interpolated_over_the_outline():
    bench = Bench(**site(site={"outline": [[0, 0], [20, 0], [20, 15], [5, 15], [0, 14]]}))
    bench.send(*values().values())
    points = np.frombuffer(bench.update(Grid).points).reshape(-1, 2)
    assert not bench.snapshot.fields["temperature"].learned
    assert not ((points[:, 0] < 1) & (points[:, 1] > 14.7)).any()
    assert worst_miss(bench) < 0.25


def test_the_interpolated_area_grows_with_the_nodes():
    bench = Bench(fields={"temperature": {}})
    for name, at in SPOTS.items():
        bench.send(Position(name, at), values()[name], then=1.1)
    assert bench.snapshot.fields["temperature"].sensors == 12
    assert worst_miss(bench) < 0.25


def test_a_value_counts_where_its_node_was_when_it_measured(model_path):
    bench = Bench(**site(model_path, anchors=ANCHORS, nodes={}))
    for _ in range(10):
        bench.send(*(r for name, at in SPOTS.items() for r in ranges(name, at)))
    bench.send(*values().values())
    for step in range(50):
        moved = {name: (x, y + 0.04 * step) for name, (x, y) in SPOTS.items()}
        bench.send(*(r for name, at in moved.items() for r in ranges(name, at)))
    bench.send(Value("B0", "temperature", values(spots=moved)["B0"].value), then=1.5)
    assert worst_miss(bench) < 0.1


def test_units_and_offsets_are_applied_and_an_alien_unit_is_set_aside(model_path):
    tables = site(model_path)
    tables["nodes"]["B1"]["sensors"] = {"temperature": {"offset": 2.0}}
    bench, readings = Bench(**tables), values()
    readings["B0"] = Value("B0", "temperature", readings["B0"].value + 273.15, "K")
    readings["B1"].value += 2
    readings["B2"].unit = "hPa"
    bench.send(*readings.values())
    shown = {name: bench.node(name).values["temperature"] for name in SPOTS}
    assert shown["B0"].value == pytest.approx(values()["B0"].value)
    assert shown["B1"].value == pytest.approx(values()["B1"].value)
    assert shown["B2"].reason == "its readings are in hPa, and the field is in degC"
    assert worst_miss(bench) < 0.1


def test_unlabelled_kelvin_gives_a_reason_and_no_map(model_path):
    bench = Bench(**site(model_path))
    bench.send(*values(WEIGHTS + np.array([273.15, 0, 0, 0])).values())
    assert "unit" in bench.snapshot.fields["temperature"].reason
    assert bench.update(FieldMap) is None


def test_wild_stuck_excluded_and_off_grid_sensors_do_not_spoil_the_map(model_path):
    tables = site(model_path, exclude={"sensors": [["B3", "temperature"]]})
    tables["nodes"]["far"] = {"position": [90, 90]}
    bench = Bench(**tables)
    for step in range(40):
        weights = WEIGHTS * np.cos(step / 6)
        readings = values(weights)
        readings["B4"].value += 9
        readings["B7"] = values()["B7"]
        bench.send(*readings.values(), Value("far", "temperature", 3.0), then=1.01)
    flags = {name: node.values["temperature"].flag for name, node in bench.snapshot.nodes.items()}
    odd = {name: flag for name, flag in flags.items() if flag != "good"}
    assert odd == {"B3": "excluded", "B4": "wild", "B7": "stuck", "far": "unused"}
    assert worst_miss(bench, weights) < 0.1


def test_failures_raise_a_suggestion_to_replan(model_path):
    bench = Bench(**site(model_path))
    for step in range(80):
        readings = list(values(WEIGHTS * np.cos(step)).values())
        bench.send(*readings[: 12 if step < 10 else 2], then=3)
    assert bench.snapshot.fields["temperature"].sensors == 2
    assert "raised the expected temperature error" in bench.update(Planning).suggestion
    assert "B5 has stopped reporting temperature" in bench.events("sensor")


def test_a_geographic_model_needs_an_origin_on_a_local_site(model_path, tmp_path):
    model = load_model(model_path)
    degrees = replace(model, geographic=True, coords=model.coords / (111_319.5, 110_574.3))
    save_model(degrees, tmp_path / "degrees.npz")
    assert "needs an origin" in Bench(**site(tmp_path / "degrees.npz")).engine.faults[0]
    bench = Bench(**site(tmp_path / "degrees.npz", site={"origin": [0, 0]}))
    bench.send(*values().values())
    assert worst_miss(bench) < 0.1


def test_a_model_is_not_joined_to_an_anchor_free_frame(model_path):
    bench = Bench(**site(model_path, nodes={}))
    for _ in range(15):
        links = [r for name, at in SPOTS.items() for r in ranges(name, at, SPOTS) if r.a < r.b]
        bench.send(*links, *values().values())
    assert bench.node("B0").position
    assert "no anchors" in bench.snapshot.fields["temperature"].reason


def test_a_fault_in_a_field_leaves_positions_alone(model_path, monkeypatch):
    bench = Bench(**site(model_path, anchors=ANCHORS))
    bench.hold("T", (5, 5))
    with monkeypatch.context() as patch:
        patch.setattr(FieldModel, "covers", lambda *_: 1 / 0)
        bench.send(*values().values())
    assert "ZeroDivisionError" in bench.events("solver")[0]
    assert bench.engine.state.positions.places["T"].position
    bench.wait(1)
    bench.send(*values().values())
    assert worst_miss(bench) < 0.1


def test_a_field_with_no_stated_unit_takes_the_first_and_converts_the_rest():
    bench = Bench(**site())
    readings = list(values().values())
    for number, each in enumerate(readings):
        each.value, each.unit = (each.value * 1.8 + 32, "degF") if number % 2 else (each.value, "C")
    bench.send(*readings)
    field = bench.snapshot.fields["temperature"]
    assert (field.unit, field.sensors) == ("degC", 12)
    assert worst_miss(bench) < 0.3


def test_a_monthly_pace_is_learned_so_nodes_last_and_a_stuck_sensor_is_found(model_path):
    bench = Bench(fields=site(model_path)["fields"])
    for weights in np.random.default_rng(1).normal(size=(35, 4)):
        readings = values(weights) | {"B4": Value("B4", "temperature", 12.0)}
        places = (Position(name, at) for name, at in SPOTS.items())
        bench.wait(30 * 86_400)
        bench.send(*places, *readings.values())
    assert worst_miss(bench, weights) < 0.2
    bench.wait(29 * 86_400)
    assert bench.node("B0").position == SPOTS["B0"]
    assert bench.node("B4").values["temperature"].flag == "stuck"


def test_old_readings_count_for_less_in_a_silence():
    bench = Bench(**site())
    bench.send(*values().values())
    fresh = np.frombuffer(bench.update(FieldMap).std, np.float32)
    bench.wait(40_000)
    assert np.frombuffer(bench.update(FieldMap).std, np.float32).mean() > fresh.mean()


def test_backlog_is_judged_before_its_sensor_is_found_silent():
    bench = Bench(**site())
    for stamp, then in (50.0, 1), (51.0, 600), (52.0, 0):
        bench.send(Value("B0", "temperature", 12.0, time=stamp), then=then)
    bench.wait(0.1)
    assert [row.time for row in bench.engine.judged] == [2.0]


def test_a_proposal_lapses_with_its_model_or_keep_out_zones(model_path):
    zone = {"polygon": [(0, 0), (5, 0), (5, 5)]}
    for edited, lapses in [
        (site(zones={"dock": zone}), False),
        (site(zones={"dock": zone | {"keep_out": True}}), True),
        (site(model_path), True),
    ]:
        bench = Bench(**site())
        bench.apply(Proposed(0.0, Proposal([], {}, {}, {})))
        bench.configure("edit", **edited)
        assert (bench.update(Planning).proposal is None) == lapses


@pytest.fixture(scope="module")
def daily_path(tmp_path_factory):
    """A field with a daily swing. It is planned for one sensor, since more need no cycle."""
    rng, times = np.random.default_rng(0), NOON + 3_600.0 * np.arange(-480, 0)
    coords = np.stack(np.meshgrid(np.arange(21.0), np.arange(16.0)), axis=-1).reshape(-1, 2)
    weights = swing(times[:, None]) + rng.normal(0, 0.1, (480, 4))
    history = temperature(coords, weights) + rng.normal(0, 0.02, (480, 336))
    path = tmp_path_factory.mktemp("daily") / "temperature.npz"
    save_model(plan(history, 1, coords=coords, times=times, quantity="temperature"), path)
    return path


def swing(time):
    return 3 * WEIGHTS * np.cos(2 * np.pi * (time - NOON) / 86_400)


def test_in_a_silence_the_map_follows_the_daily_cycle(daily_path):
    bench = Bench(**site(daily_path))
    bench.send(*values(swing(NOON)).values(), utc=NOON)
    bench.wait(50_000)
    shown = bench.update(FieldMap)
    assert shown.time > 10_000
    assert worst_miss(bench, swing(NOON + shown.time)) < 0.2
    assert not bench.events("clock")


def test_a_date_that_the_readings_belie_is_reported_once(daily_path):
    bench = Bench(**site(daily_path))
    for _ in range(3):
        bench.send(*values(swing(NOON)).values(), utc=NOON + 43_200, then=2)
    assert len(bench.events("clock")) == 1
    assert worst_miss(bench, swing(NOON)) < 0.2
