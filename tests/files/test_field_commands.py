"""plan and reconstruct."""

import json
import re
from itertools import combinations
from math import dist
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.readings import Position, Value
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.inputs import Arrival, Configure, Tick
from fieldfix.runtime.layout import Layout, Place
from fieldfix.runtime.log.writer import write_log
from fieldfix.runtime.models import load_framed, load_model
from tests.files.conftest import load_rows, save, save_rows

GRID = np.array([(x, y) for y in range(0, 101, 10) for x in range(0, 201, 10)], float)
TIMES = 1.7e9 + 60 * np.arange(160)
LATER = range(120, 160)
PHASES = np.random.default_rng(0).uniform(0, 6, 3)
SITE = """
[site]
origin = [10.0, 60.0]
[zones.west]
polygon = [[-1, -1], [55, -1], [55, 101], [-1, 101]]
[zones.lane]
polygon = [[145, -1], [201, -1], [201, 101], [145, 101]]
keep_out = true
"""


def truth(step, points=GRID):
    """Three smooth patterns that swell and fade."""
    x, y = np.transpose(points)
    weights = np.sin(step * np.array([0.11, 0.17, 0.29]) + PHASES)
    return 15 + weights @ np.array([1 + x / 200, np.sin(x / 60), np.cos(y / 50)])


def history(name="h.npz", quantity="temperature", scale=1):
    noise = np.random.default_rng(1).normal(0, 0.01, (120, len(GRID)))
    values = scale * (np.array([truth(step) for step in range(120)]) + noise)
    x, y = GRID.T
    np.savez(name, values=values, x=x, y=y, time=TIMES[:120], quantity=quantity, unit="degC")


def sites(name="m.sites.csv"):
    return read_nodes(Path(name)).positions


def readings(nodes):
    return [
        [TIMES[step], name, "temperature", truth(step, [at])[0]]
        for step in LATER
        for name, at in nodes.items()
    ]


def save_readings(rows, more=""):
    save_rows("r.csv", "time,node,quantity,value" + more, rows)


def error(variable="temperature", scale=1):
    with xr.open_dataset("f.nc") as file:
        found = file[variable].values.reshape(len(LATER), -1) / scale
    return np.sqrt(np.mean((found - [truth(step) for step in LATER]) ** 2))


def polygon(name, *corners):
    geometry = {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
    return {"type": "Feature", "properties": {"name": name}, "geometry": geometry}


@pytest.fixture(autouse=True)
def _history(_in_an_empty_folder):
    history()
    save("site.toml", SITE)


@pytest.fixture
def planned(succeed):
    succeed("plan h.npz --sensors 8 -o m.npz")
    return sites()


@pytest.mark.parametrize("nodes", ["", "--nodes m.sites.csv"])
def test_plan_then_reconstruct(succeed, planned, nodes):
    save_readings(readings(planned))
    assert "40 frames from 320 readings" in succeed(f"reconstruct m.npz r.csv {nodes} -o f.nc")
    assert error() < 0.03


def test_plan_reports_the_curve_and_meets_a_target(succeed):
    said = succeed("plan h.npz --target-error 0.1 -o m.npz --curve curve.csv")
    errors = [float(row["error"]) for row in load_rows("curve.csv")]
    assert len(sites()) == 3
    assert errors[3] < 0.1 < errors[2]
    assert "temperature in degC, 120 steps from 2023-11-14" in said


def test_a_huddled_layout_scores_worse_than_the_plan(succeed):
    save("mine.csv", "node,x,y\nA,100,50\nB,105,50\nC,110,50\n")
    said = succeed("plan h.npz --score mine.csv")
    best, mine = map(float, re.findall(r"Expected error with .*: ([\d.]+) degC", said))
    assert mine > 5 * best


def test_constraints_hold(succeed):
    save("keep.csv", "node,x,y\nS2,71,49\n")
    save("costs.csv", "x,y,cost\n100,0,1\n100,100,5\n")
    succeed(
        "plan h.npz -n 5 -o m.npz --site site.toml --keep keep.csv --quota west=3 --spacing 25"
        " --costs costs.csv --budget 9"
    )
    chosen = sites()
    assert (len(chosen), chosen["S2"]) == (5, (70, 50))
    assert sum(x < 55 for x, _ in chosen.values()) == 3
    assert max(x for x, _ in chosen.values()) < 145
    assert min(dist(*pair) for pair in combinations(chosen.values(), 2)) >= 25
    assert sum(float(row["cost"]) for row in load_rows("m.sites.csv")) <= 9
    assert load_framed(Path("m.npz"))[1].origin == (10, 60)


def test_geojson_regions_join_a_local_field_through_its_origin(succeed):
    def area(name, left, right):
        corners = [(left, -5), (right, -5), (right, 105), (left, 105)]
        return polygon(name, *Frame(False, (10, 60)).to_lonlat(corners).tolist())

    features = [area("bay", 35, 125), area("reef", 55, 105)]
    save("a.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    succeed("plan h.npz -n 6 -o s.csv --site site.toml --within a.geojson --forbid a.geojson#reef")
    assert {x for x, _ in sites("s.csv").values()} <= {40, 50, 110, 120}


def test_a_region_in_180_degrees_meets_a_grid_in_360(succeed):
    arrays = dict(np.load("h.npz"))
    np.savez("g.npz", values=arrays["values"], lon=170 + arrays["x"] / 10, lat=arrays["y"] / 10)
    save(
        "east.geojson", json.dumps(polygon("", (-179.5, -1), (-160, -1), (-160, 20), (-179.5, 20)))
    )
    succeed("plan g.npz -n 4 -o s.geojson --within east.geojson")
    features = json.loads(Path("s.geojson").read_text())["features"]
    assert [-179.5 < f["geometry"]["coordinates"][0] <= -170 for f in features] == [True] * 4


def test_first_sites_with_no_history(succeed):
    save("site.toml", SITE.replace("[site]", "[site]\noutline = [[0, 0], [200, 0], [0, 100]]"))
    succeed("plan --sensors 6 --site site.toml -o s.csv")
    chosen = sites("s.csv").values()
    assert all(x < 145 and x + 2 * y <= 200 for x, y in chosen)
    assert min(dist(*pair) for pair in combinations(chosen, 2)) > 20


@pytest.mark.parametrize("positions", ["", "--nodes nodes.csv"])
def test_stations_with_or_without_positions(succeed, positions):
    stations = {f"st{n}": at for n, at in enumerate(GRID[::19])}
    save_rows("nodes.csv", "node,x,y", [(name, *at) for name, at in stations.items()])
    rows = [(TIMES[step], *truth(step, GRID[::19])) for step in range(120)]
    save_rows("wide.csv", ",".join(["time", *stations]), rows)
    save("keep.csv", "node\nst5\n")
    succeed(f"plan wide.csv -n 4 -o m.npz --keep keep.csv {positions}")
    chosen = [row["node"] for row in load_rows("m.sites.csv")]
    assert chosen[0] == "st5"
    save_readings(readings({name: stations[name] for name in chosen}))
    succeed("reconstruct m.npz r.csv -o f.csv")
    last = {row["node"]: float(row["value"]) for row in load_rows("f.csv")}
    assert list(last.values()) == pytest.approx(truth(159, GRID[::19]), abs=0.05)
    succeed("reconstruct m.npz r.csv -o f.nc")
    with xr.open_dataset("f.nc") as file:
        assert file.temperature.sel(site="st7")[-1] == pytest.approx(last["st7"], abs=1e-4)


def test_faulty_readings_are_flagged_and_left_out(succeed, planned):
    rows = readings(planned)
    rows[10][3] += 9
    rows[50][3] = 999.9
    for row in rows[163::8]:
        row[3] = rows[155][3]
    save_readings(rows)
    said = succeed("reconstruct m.npz r.csv -o f.nc --values v.csv")
    flags = {(row["node"], row["flag"]) for row in load_rows("v.csv") if row["flag"] != "good"}
    assert flags == {("S3", "wild"), ("S4", "stuck")}
    assert "left out as wild: 1 (S3: 1)" in said
    assert error() < 0.03


def test_units_offsets_and_places_between_the_cells(succeed, planned):
    nodes = {"A": (13, 7), "B": (95, 96), "C": (187, 12), "D": (52, 55), "E": (161, 88)}
    save_rows("n.csv", "node,x,y,offset,accuracy", [(n, *at, 2, 0.02) for n, at in nodes.items()])
    rows = [(*row[:3], (row[3] + 2) * 1.8 + 32, "°F") for row in readings(nodes)]
    save_readings([*rows, (TIMES[120], "stranger", "temperature", 60, "°F")], ",unit")
    succeed("reconstruct m.npz r.csv --nodes n.csv -o f.nc")
    assert error() < 0.04


def test_a_reading_counts_where_its_node_was(succeed, planned):
    rng = np.random.default_rng(2)
    rows = [
        (TIMES[step], f"B{node}", "temperature", truth(step, [at])[0], *at)
        for step in LATER
        for node, at in enumerate(rng.uniform((0, 0), (200, 100), (8, 2)))
    ]
    save_readings([*rows, (TIMES[130], "B9", "temperature", 15, 900, 0)], ",x,y")
    assert "off the grid, or with no position: 1" in succeed("reconstruct m.npz r.csv -o f.nc")
    assert error() < 0.04


def test_an_old_reading_counts_for_less_and_less(succeed, planned):
    rows = readings(planned)
    save_readings([row for row in rows if row[1] == "S1" or row[0] <= TIMES[125]])
    succeed("reconstruct m.npz r.csv -o f.nc")
    with xr.open_dataset("f.nc") as file:
        std = file.temperature_std.mean(("x", "y")).values
    assert std[5] < std[6] < std[8] < std[39]


def test_several_quantities(succeed, planned):
    history("air.npz", "air_temperature", scale=2)
    succeed("plan air.npz -n 8 -o air_model.npz")
    rows = readings(planned)
    save_readings(rows + [(t, node, "air_temperature", 2 * value) for t, node, _, value in rows])
    succeed("reconstruct m.npz r.csv --also air_model.npz --nodes m.sites.csv -o f.nc")
    assert max(error(), error("air_temperature", scale=2)) < 0.03


def test_plan_learns_a_map_from_the_log_of_drifting_nodes(succeed):
    outline = [(0, 0), (200, 0), (200, 100), (0, 100)]
    records = [Configure(0.0, Layout(Place(origin=(10, 60), outline=outline)))]
    starts = np.array([(x, y) for x in (20, 70, 130, 180) for y in (15, 50, 85)])
    for step, time in enumerate(TIMES[:120].tolist()):
        points = starts + 14 * np.array([np.sin(step / 7), np.cos(step / 7)])
        sent = [Position(f"B{n}", tuple(at)) for n, at in enumerate(points.tolist())]
        sent += [
            Value(f"B{n}", "temperature", v) for n, v in enumerate(truth(step, points).tolist())
        ]
        records += [Arrival(time, time, "radio", sent), Tick(time + 0.1)]
    write_log(Path("log"), records)
    succeed("plan log -n 6 -o m.npz")
    model, frame = load_framed(Path("m.npz"))
    assert (frame.origin, model.quantity) == ((10, 60), "temperature")
    assert 120 < model.memory < 900
    later = np.array([truth(step, model.coords) for step in LATER])
    estimate = model.reconstruct(later[:, model.sites])
    misses = np.abs(estimate.values - later)
    assert np.sqrt(np.mean(misses**2)) < 0.15 * later.std()
    assert np.mean(misses < 2 * estimate.std) > 0.9
    assert "120 frames from 1,440 readings" in succeed("reconstruct m.npz log -o f.nc")


def test_selection_on_the_command_line(succeed):
    said = succeed("plan h.npz -n 3 -o m.npz --box 0,0,50,30 --end 2023-11-14 --unit K")
    model = load_model("m.npz")
    assert "107 steps from 2023-11-14 to 2023-11-14 at 24 sites" in said
    assert (model.unit, round(float(model.mean.mean()))) == ("K", 288)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan h.npz -n 3 -o h.npz", "also an input"),
        ("plan h.npz -n 3 -o m.npz --keep m.sites.csv", "also an input"),
        ("plan h.npz -n 3 -o x.nc", "end its name in .npz"),
        ("plan h.npz -o x.npz", "give --sensors"),
        ("plan h.npz -n 999 -o x.npz", "too many sensors"),
        ("plan h.npz -n 3 -o x.npz --start 2030-01-01", "no values in that box or period"),
        ("plan h.npz -n 3 -o x.npz --start 01/02/2024", "day or the month first"),
        ("plan h.npz -n 3 -o x.npz --start 2023", "needs a day"),
        ("plan h.npz -n 3 -o x.npz --end 2023-11", "needs a day"),
        ("plan h.npz -n 3 -o x.npz --start 10:00", "needs a day"),
        ("plan h.npz -n 3 -o x.npz --costs twice.csv", "line 3: 'A' has two different costs"),
        ("plan blank.csv -n 1 -o x.npz", "blank.csv: holds no values"),
        ("plan h.npz -n 3 -o x.npz --keep far.csv", "far.csv: S1 is off the"),
        ("plan h.npz -n 3 -o x.npz --keep gps.csv", "needs a site origin"),
        ("plan h.npz -n 3 -o x.npz --forbid pond", "neither a GeoJSON file nor a zone"),
        ("plan h.npz -n 3 -o x.npz --forbid site.toml", "site.toml, line 2: not JSON"),
        ("plan h.npz -n 3 -o x.npz --site site.toml --quota lane=1..", "lane"),
        ("plan h.npz -n 3 -o x.npz --quota west", "REGION=N"),
        ("plan h.npz -n 9 -o x.npz --spacing 150", "spacing"),
        ("plan h.npz -n 3 -o x.npz --sites s.geojson", "needs longitude and latitude"),
        ("plan -n 3 -o s.csv", "give a history, or an area"),
        ("plan -n 3 -o x.npz --box 0,0,9,9", "no HISTORY"),
        ("reconstruct m.npz r.csv -o r.csv", "also an input"),
        ("reconstruct m.npz r.csv -o f.txt", "must end in .nc or .csv"),
        ("reconstruct h.npz r.csv -o f.nc", "is not a fieldfix model"),
        ("reconstruct m.npz r.csv -o f.nc --nodes far.csv", "S1 at (500, 0) is off the"),
        ("reconstruct m.npz strangers.csv -o f.nc", "no position is known for the nodes Z"),
        ("reconstruct m.npz kelvin.csv -o f.nc", "another unit"),
        ("reconstruct m.npz hpa.csv -o f.nc", "'hPa' cannot be converted to 'degC'"),
        ("reconstruct m.npz salt.csv -o f.nc", "of temperature, but the readings are of salinity"),
    ],
)
def test_refusals(refuse, planned, line, message):
    save_readings(readings(planned))
    save("far.csv", "node,x,y\nS1,500,0\n")
    save("blank.csv", "time,node,value,x,y\n1,A,,0,0\n2,A,-9999,0,0\n")
    save("twice.csv", "node,cost\nA,1\nA,2\n")
    save("gps.csv", "node,lon,lat\nS1,10,60\n")
    save("strangers.csv", "time,node,value\n1,Z,15\n")
    save("kelvin.csv", "time,s1,s2,s3\n1,288,289,287\n")
    save("hpa.csv", "time,node,value (hPa)\n1,S1,1013\n")
    save("salt.csv", "time,node,salinity\n1,S1,15\n")
    assert message in refuse(line)


def test_averaging_for_want_of_times_is_said(succeed, planned, caplog):
    save_rows("r.csv", "tick,node,quantity,value", readings(planned))
    succeed("reconstruct m.npz r.csv -o f.csv")
    assert "no column named time" in caplog.text


def test_a_model_is_no_history_and_a_period_runs_forward(refuse, planned):
    assert "is a model" in refuse("plan m.npz -n 3")
    assert "before --end" in refuse("plan h.npz -n 3 --end 2023-01-01 --start 2024-01-01")
