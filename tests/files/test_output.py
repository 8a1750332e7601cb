import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from fieldfix.drivers.files.fields import Layer, write_fields
from fieldfix.drivers.files.output import atomic, check_outputs, write_columns, write_csv
from tests.files.conftest import load_rows, save


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    def rows():
        yield [1]
        raise ValueError("no more")

    path = save("out.csv", "old")
    with pytest.raises(ValueError, match="no more"):
        write_csv(path, ["x"], rows())
    assert (path.read_text(), list(Path().iterdir())) == ("old", [path])


def test_a_replaced_file_keeps_its_mode_and_its_link():
    real, link = save("real", "old"), Path("link")
    real.chmod(0o640)
    link.symlink_to(real)
    with atomic(link) as draft:
        draft.write_text("new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o640,
        True,
    )


def test_an_input_is_known_under_any_name():
    Path("link").symlink_to(save("in.csv", ""))
    with pytest.raises(ValueError, match="also an input"):
        check_outputs([Path("link")], [None, Path("in.csv")])
    with pytest.raises(ValueError, match="two outputs"):
        check_outputs([Path("a"), Path("./a")], [])
    with pytest.raises(FileNotFoundError):
        check_outputs([Path("nowhere/a")], [])


def test_text_never_runs_as_a_formula():
    write_csv(
        Path("o.csv"), ["=h"], [["=1+1", "+A1", "-A1", "@x", " =1", "-5", -5, None, math.nan]]
    )
    assert Path("o.csv").read_text().split("\n")[:2] == ["'=h", "'=1+1,'+A1,'-A1,'@x,' =1,-5,-5,,"]


def test_geojson():
    columns = {"node": ["A", "B"], "lon": [350.0, math.nan], "lat": [5.0, math.nan]}
    write_columns(Path("o.geojson"), columns)
    placed, lost = json.loads(Path("o.geojson").read_text())["features"]
    assert (placed["geometry"]["coordinates"], placed["properties"]) == ([-10, 5], {"node": "A"})
    assert lost["geometry"] is None


def test_a_grid_across_the_date_line_with_land_and_stations_beside_it():
    cells = [(lon, lat) for lat in (0, 1, 3) for lon in (178, 179, -180, -179)][1:]
    grid, stations = np.array(cells, float), np.array([[0.0, 5], [1, 7], [4, 6]])
    layers = {"sea temp": Layer(grid, True, "degC"), "time": Layer(stations, True)}
    with write_fields(Path("f.nc"), layers) as write:
        write(1e9, {"sea temp": (grid.sum(axis=1), np.ones(11))})
        write(1e9 + 60, {"time": (np.arange(3), np.ones(3))})
    with xr.open_dataset("f.nc") as file:
        assert (file.lon.values.tolist(), file.lat.values.tolist()) == (
            [*range(178, 182)],
            [0, 1, 2, 3],
        )
        first = file.sea_temp.sel(time="2001-09-09T01:46:40")
        assert (first.sel(lon=181, lat=3), first.count(), first.units) == (-176, 11, "degC")
        assert file.sea_temp_std[1].count() == 0
        assert file.field_time[1].values.tolist() == [0, 1, 2]


def test_a_field_as_csv():
    with write_fields(Path("f.csv"), {"t": Layer(np.array([[1.0, 2.0], [3, 4]]))}) as write:
        write(5.0, {"t": (np.float32([20.1, np.nan]), np.float32([2e-7, np.nan]))})
    first, second = load_rows("f.csv")
    assert [float(first[key]) for key in ("time", "x", "y", "value", "std")] == [
        5,
        1,
        2,
        20.1,
        2e-7,
    ]
    assert second["value"] == ""


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(ValueError, match=r"fieldfix\[netcdf\]"), write_fields(Path("f.nc"), {}):
        pass
