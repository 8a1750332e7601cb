"""locate, calibrate and export."""

import json
from itertools import combinations
from math import dist, log10
from pathlib import Path

import numpy as np
import pytest

from fieldfix.drivers.files.readings import read_readings
from fieldfix.drivers.readings import Position, Range, Signal, Value
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.inputs import Arrival, Configure
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.log.writer import write_log
from fieldfix.runtime.site import load_site
from tests.files.conftest import load_rows, save, save_rows

ANCHORS = {"A0": (0, 0), "A1": (30, 0), "A2": (30, 20), "A3": (0, 20)}
TAGS = {"007": (7, 5), "T2": (21, 14), "T3": (12, 16), "T4": (24, 6), "T5": (15, 9)}
SITE = "# the quay\n[anchors]\n" + "".join(f"{n} = {list(at)}\n" for n, at in ANCHORS.items())


def ranges(nodes=ANCHORS | TAGS, offsets=None, repeats=1):
    rng, offsets = np.random.default_rng(0), offsets or {}
    return [
        (
            a,
            b,
            dist(nodes[a], nodes[b]) + offsets.get(a, 0) + offsets.get(b, 0) + rng.normal(0, 0.01),
        )
        for a, b in list(combinations(nodes, 2)) * repeats
    ]


def assert_placed(truth=TAGS, axes="xy", within=0.05):
    rows = {row["node"]: row for row in load_rows("out.csv")}
    for name, point in truth.items():
        assert dist([float(rows[name][axis]) for axis in axes], point) < within
    return rows


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    save_rows("anchors.csv", "node,x,y", [(name, *at) for name, at in ANCHORS.items()])
    save_rows("ranges.csv", "a,b,range", ranges())


def test_locate_reports_outliers_and_why_a_node_has_no_position(succeed):
    rows = [(a, b, r + 9 * ((a, b) == ("A1", "T2"))) for a, b, r in ranges()]
    save_rows("ranges.csv", "a,b,range", [*rows, ("=far", "A0", 40)])
    said = succeed("locate ranges.csv --anchors anchors.csv -o out.csv --links links.csv")
    far = assert_placed()["'=far"]
    assert (far["x"], far["status"]) == ("", "unplaced")
    assert f"=far: {far['reason']}" in said
    assert "Placed 5 of 6 nodes" in said
    assert "localizable" in said
    flagged = [(r["a"], r["b"]) for r in load_rows("links.csv") if r["flag"] == "outlier"]
    assert flagged == [("A1", "T2")]


def test_locate_names_a_misplaced_anchor(succeed):
    anchors = ANCHORS | {"T5": (15, 13)}
    save_rows("anchors.csv", "node,x,y", [(name, *at) for name, at in anchors.items()])
    assert "Anchor T5 may not be where" in succeed("locate ranges.csv --anchors anchors.csv")


@pytest.mark.parametrize("command", ["locate", "replay"])
@pytest.mark.parametrize("scale", [1, 100, 0.01])
def test_ranges_in_an_unstated_unit_are_named_as_the_cause(run_cli, command, scale):
    save_rows("ranges.csv", "a,b,range", [(a, b, r * scale) for a, b, r in ranges()])
    said = run_cli(command, "ranges.csv", "--anchors", "anchors.csv", "-o", "out.csv").output
    assert ("check their unit" in said) == (scale != 1)


def test_columns_that_were_not_understood_are_named(succeed, caplog):
    save_rows("ranges.csv", "a,b,range,tick", [(*row, n) for n, row in enumerate(ranges())])
    save_rows("anchors.csv", "node,x,y,Depth (m)", [(n, *at, 9) for n, at in ANCHORS.items()])
    assert "no column named time" in succeed("replay ranges.csv --anchors anchors.csv -o out.csv")
    assert "'Depth' is not used" in caplog.text


def test_an_offset_in_centimetres(succeed):
    save_rows("ranges.csv", "a,b,range", ranges(offsets=dict.fromkeys(ANCHORS, 0.4)))
    save_rows("anchors.csv", "node,x,y,offset_cm", [(n, *at, 40) for n, at in ANCHORS.items()])
    succeed("locate ranges.csv --anchors anchors.csv -o out.csv")
    assert_placed()


def test_a_table_is_not_written_under_the_name_of_another_format(refuse):
    assert "end its name in .csv" in refuse("replay ranges.csv --anchors anchors.csv -o t.geojson")


def test_locate_a_matrix_with_no_anchors(succeed):
    rows = [(a, *(dist(TAGS[a], at) for at in TAGS.values())) for a in TAGS]
    save_rows("m.csv", ",".join(["", *TAGS]), rows)
    assert "relative" in succeed("locate m.csv -o out.csv")
    found = {row["node"]: (float(row["x"]), float(row["y"])) for row in load_rows("out.csv")}
    assert dist(found["007"], found["T2"]) == pytest.approx(dist(TAGS["007"], TAGS["T2"]), abs=0.01)


def test_locate_from_signal_strength(succeed):
    save_rows("rssi.csv", "a,b,rssi", [(a, b, -40 - 25 * log10(r)) for a, b, r in ranges()])
    assert "exponent 2.5" in succeed("locate rssi.csv --anchors anchors.csv -o out.csv")
    assert_placed(within=1)


@pytest.mark.parametrize("option", ["--height 1", "--side below"])
def test_locate_under_anchors_on_a_ceiling(succeed, option):
    anchors = {name: (*at, 9) for name, at in ANCHORS.items()}
    tags = {name: (*at, 1) for name, at in TAGS.items()}
    save_rows("anchors.csv", "node,x,y,z", [(name, *at) for name, at in anchors.items()])
    save_rows("ranges.csv", "a,b,range", ranges(anchors | tags))
    succeed(f"locate ranges.csv --anchors anchors.csv -o out.csv {option}")
    assert_placed(tags, "xyz", 0.1)


def test_locate_in_longitude_and_latitude(succeed):
    frame = Frame(False, (10.0, 60.0))
    save_rows(
        "gps.csv", "node,lon,lat", [(n, *frame.to_lonlat([at])[0]) for n, at in ANCHORS.items()]
    )
    truth = {name: frame.to_lonlat([at])[0] for name, at in TAGS.items()}
    succeed("locate ranges.csv --anchors gps.csv -o out.csv")
    assert_placed(truth, ("lon", "lat"), 1e-6)
    succeed("locate ranges.csv --anchors anchors.csv --origin 10,60 -o out.geojson")
    last = json.loads(Path("out.geojson").read_text())["features"][-1]
    assert dist(last["geometry"]["coordinates"], truth["T5"]) < 1e-6


def test_locate_applies_the_site_file(succeed):
    rows = [(a, b.replace("T2", "0xBEEF"), r) for a, b, r in ranges(offsets={"T2": 2})]
    save_rows("ranges.csv", "a,b,range", [*rows, ("stranger", "A0", 3)])
    settings = '[site]\nallow = ["T*", "007"]\n[nodes.T2]\noffset = 2\naliases = ["0xBEEF"]\n'
    save("site.toml", SITE + settings)
    succeed("locate ranges.csv --site site.toml -o out.csv")
    assert assert_placed().keys() == {*ANCHORS, *TAGS}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("locate ranges.csv -o ./ranges.csv", "also an input"),
        ("locate ranges.csv --anchors anchors.csv --links anchors.csv", "also an input"),
        ("locate ranges.csv --anchors small.csv", "a0, but some name A0"),
        ("locate ranges.csv --anchors twice.csv", "A0 and A1 have the same position"),
        ("locate ranges.csv --anchors anchors.csv --height 1", "need anchors with a column z"),
        ("locate ranges.csv --anchors anchors.csv -o out.geojson", "needs longitude and latitude"),
        ("locate ranges.csv --origin 10", "is not LON,LAT"),
        ("locate ranges.csv --method best", "best"),
        ("locate anchors.csv", "no header with the columns a,b,range"),
        ("calibrate ranges.csv", "give --site"),
        ("calibrate ranges.csv --anchors anchors.csv --at T9=1,2", "T9, which is in no range"),
        ("calibrate ranges.csv --anchors anchors.csv --at T2=1,2,3", "--at needs T2=x,y"),
        ("calibrate ranges.csv --anchors anchors.csv --at 1,2", "NODE=x,y"),
        ("export ranges.csv -o out.csv", "is not a fieldfix log"),
        ("export . -o out.csv", "holds no log"),
    ],
)
def test_refusals(refuse, line, message):
    save("small.csv", "node,x,y\na0,0,0\nA1,30,0\nA2,30,20\n")
    save("twice.csv", "node,x,y\nA0,0,0\nA1,0,0\n")
    assert message in refuse(line)


def test_calibrate_writes_offsets_that_locate_then_applies(succeed):
    offsets = {"A0": 0.5, "A1": 0.1, "A2": -0.2, "A3": 0.7, "T2": 0.3}
    truth = {"T2": TAGS["T2"]}
    save_rows("ranges.csv", "a,b,range", ranges(ANCHORS | truth, offsets, repeats=20))
    site = save("site.toml", SITE)
    succeed("calibrate ranges.csv --site site.toml --at T2=21,14 --dry-run")
    assert site.read_text() == SITE
    for _ in range(2):  # a second run must not add them again
        assert "RMS residual" in succeed("calibrate ranges.csv --site site.toml --at T2=21,14")
        written = {name: node.offset for name, node in load_site(site).nodes.items()}
        assert written == pytest.approx(offsets, abs=0.01)
    assert site.read_text().startswith("# the quay")
    succeed("locate ranges.csv --site site.toml -o out.csv")
    assert_placed(truth)


def test_a_log_brings_its_own_anchors(succeed):
    arrival = Arrival(5.0, None, "radio", [Range(*row) for row in ranges()])
    write_log(Path("log"), [Configure(0.0, Layout(anchors=ANCHORS)), arrival])
    succeed("locate log -o out.csv")
    assert_placed()


def test_an_export_reads_back(succeed, refuse):
    readings = [
        Range("=A1", "0837", 1.25),
        Signal("A", "B", -61.0),
        Value("N", "temperature", -1.5, "degC"),
        Value("N", "ph", 7.0),
        Position("N", position=(1.0, 2.0, 3.0), anchor=True),
        Position("M", position=(1.0, 2.0)),
        Position("N", lonlat=(10.0, 60.0), std=2.5),
    ]
    write_log(Path("log"), [Arrival(float(t), None, "port", [r]) for t, r in enumerate(readings)])
    succeed("export log -o out.csv")
    for time, reading in enumerate(readings):
        reading.time = time
    assert read_readings(Path("out.csv")) == readings
    assert Path("out.csv").read_text().startswith("time,a,b,range,")
    succeed("export log --start 2 --end 4 -o out.csv")
    assert read_readings(Path("out.csv")) == readings[2:4]
    assert "also an input" in refuse("export log -o log/00000001.mcap")


def test_locate_gives_no_position_for_a_node_that_moves(succeed, refuse):
    walk = [ranges(ANCHORS | TAGS | {"T2": (5 + step / 5, 14)}) for step in range(40)]
    save_rows("walk.csv", "time,a,b,range", [(t, *row) for t in range(40) for row in walk[t]])
    assert "T2: its ranges wander" in succeed("locate walk.csv --anchors anchors.csv -o out.csv")
    rows = assert_placed({name: at for name, at in TAGS.items() if name != "T2"})
    assert (rows["T2"]["status"], rows["T2"]["x"]) == ("unplaced", "")
    alone = [(t, *row) for t in range(40) for row in walk[t] if row[0] in ANCHORS and "T2" in row]
    save_rows("alone.csv", "time,a,b,range", alone)
    assert "use `fieldfix replay`" in refuse("locate alone.csv --anchors anchors.csv")


def test_csv_is_not_written_under_the_name_of_a_workbook(refuse):
    assert "a workbook cannot be written" in refuse("locate ranges.csv -o out.xlsx")


@pytest.mark.parametrize("in_a_burst", [False, True])
def test_many_outliers_are_not_taken_for_movement(succeed, in_a_burst):
    rng, rows = np.random.default_rng(1), ranges(repeats=40)
    wild = (np.linspace(0, 1, len(rows)) if in_a_burst else rng.random(len(rows))) < 0.25
    errors = wild * rng.uniform(2, 8, len(rows))
    rows = [(a, b, metres + error) for (a, b, metres), error in zip(rows, errors, strict=True)]
    save_rows("wild.csv", "a,b,range", rows)
    succeed("locate wild.csv --anchors anchors.csv -o out.csv")
    assert_placed()
