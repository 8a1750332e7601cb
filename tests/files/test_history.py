from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from fieldfix.drivers.files.series import grids
from fieldfix.drivers.files.series.base import Selection
from fieldfix.drivers.files.series.sentinels import drop_sentinels
from fieldfix.runtime.history import read_history
from tests.files.conftest import save, save_rows

NAN = np.nan
DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
START, DAY = 1_704_067_200, 86_400
VALUES = [[1, 10], [2, NAN], [3, 30]]


def read(*paths, step=None, **selection):
    return read_history(list(map(Path, paths)), Selection(**selection), step)


def assert_values(history, values):
    np.testing.assert_allclose(history.values, values, atol=1e-4)


def cube(days=DAYS, lon=(170, 180, 190, 200)):
    """sst = day + lon / 100 + lat, with land in one corner."""
    time = np.array(days, "M8[ns]")
    day = (time - np.datetime64(DAYS[0])) / np.timedelta64(1, "D")
    sst = day[:, None, None] + np.array(lon) % 360 / 100 + np.array([[0.0], [5.0]])
    sst[:, 0, 0] = NAN
    variable = ("time", "lat", "lon"), sst, {"units": "Celsius"}
    return xr.Dataset({"sst": variable}, {"time": time, "lat": [0, 5], "lon": list(lon)})


def assert_cube(history, steps=3, sites=7):
    lon, lat = history.coords.T
    assert history.values.shape == (steps, sites)
    assert_values(history, (history.times[:, None] - START) / DAY + lon % 360 / 100 + lat)


@pytest.mark.parametrize(
    "text",
    [
        "time,A,B\n2024-01-01,1,10\n2024-01-02,2,\n2024-01-03,3,30\n",
        ",A,B\n2024-01-03,3,30\n2024-01-01,1,10\n2024-01-02,2,-999\n",
        "Date;A (°C);B (K);B_qc\n"
        "01.01.2024;1;283,15;1\n02.01.2024;2;290;4\n03.01.2024;3;303,15;1\n",
        "time,node,value\n2024-01-01,A,1\n2024-01-01,B,10\n2024-01-02,A,2\n2024-01-02,B,999.9\n"
        "2024-01-03,A,2\n2024-01-03,A,4\n2024-01-03,B,30\n",
        "time,station,temp,flag\n2024-01-01,A,1,good\n2024-01-01,B,10,\n2024-01-02,A,2,good\n"
        "2024-01-02,B,25,Suspect\n2024-01-03,A,3,good\n2024-01-03,B,30,good\n",
        "time,node,quantity,value,unit\n2024-01-01,A,t,1,degC\n2024-01-01,B,t,50,degF\n"
        "2024-01-02,A,T,2,\n2024-01-03,A,t,3,degC\n2024-01-03,B,t,86,°F\n",
    ],
)
def test_wide_and_long_tables(text):
    history = read(save("h.csv", text))
    assert_values(history, VALUES)
    assert (history.names.tolist(), history.times[0], history.dated) == (["A", "B"], START, True)


def test_one_file_for_each_station():
    header = "A title,,,\nDATE (YYYY-MM-DD),SALINITY (PSU),TEMPERATURE ( C ),LATITUDE,LONGITUDE"
    for name, lat, temperatures in (("A", 50, [1, 2, 3]), ("B", 51, [10, 999.9, 30])):
        rows = [(day, 31, t, lat, -130) for day, t in zip(DAYS, temperatures, strict=True)]
        save_rows(f"stations/{name}_-_Daily.csv", header, [*rows, ("",) * 5])
    with pytest.raises(ValueError, match="'salinity', 'temperature'; choose one with --variable"):
        read("stations")
    history = read("stations", variable="Temperature")
    assert_values(history, VALUES)
    assert (history.names.tolist(), history.unit, history.geographic) == (["A", "B"], "degC", True)
    assert history.coords.tolist() == [[-130, 50], [-130, 51]]


def test_stations_with_unknown_quantities_are_not_mistaken_for_sites():
    for name, level in ("A", 1), ("B", 2):
        save_rows(f"{name}.csv", "time,no2,o3", [(day, level, 5) for day in DAYS])
    with pytest.raises(ValueError, match="choose one with --variable"):
        read("A.csv", "B.csv")
    assert_values(read("A.csv", "B.csv", variable="no2"), [[1, 2]] * 3)


def test_a_station_is_known_by_its_place_whatever_its_files_are_called():
    save_rows("a/data.csv", "time,x,y,t", [(DAYS[0], 0, 0, 1), (DAYS[1], 0, 0, 2)])
    save_rows("a/more.csv", "time,x,y,t", [(DAYS[2], 0, 0, 3)])
    save_rows("b/data.csv", "time,x,y,t", [(DAYS[0], 9, 0, 10), (DAYS[2], 9, 0, 30)])
    history = read("a", "b")
    assert_values(history, VALUES)
    assert (history.tracks, len({*history.names})) == (None, 2)


def test_a_grid_as_a_long_table():
    cube().to_dataframe().to_csv("h.csv")
    history = read("h.csv")
    assert_cube(history)
    assert history.names is None


def test_nodes_that_report_at_their_own_times_share_a_row():
    rng = np.random.default_rng(0)
    rows = [(START + 60 * step + rng.uniform(-9, 9), n, step) for step in range(20) for n in "ABC"]
    path = save_rows("h.csv", "time,node,value", rows)
    assert_values(read(path), np.arange(20)[:, None].repeat(3, 1))
    assert len(read(path, step=300).values) == 5


def test_a_position_holds_until_the_next():
    text = "time,node,value,x,y\n0,A,,0,0\n0,B,5,9,9\n1,A,1,,\n2,A,,4,0\n3,A,2,,\n"
    history = read(save("h.csv", text))
    known = np.isfinite(history.values[:, 0])
    assert history.tracks[known, 0].tolist() == [[0, 0], [4, 0]]


def test_flags_that_could_mean_either():
    path = save_rows("h.csv", "time,node,value,qc", [(1, "A", 5, 0), (2, "A", 6, 1)])
    with pytest.raises(ValueError, match="say which are good"):
        read(path)
    assert_values(read(path, good_flags=("0",)), [[5]])


def test_depths_in_a_table():
    rows = [(day, "A", depth, 20 - depth) for day in DAYS for depth in (0, 10)]
    path = save_rows("h.csv", "time,node,depth,temp", rows)
    with pytest.raises(ValueError, match="levels 0, 10; choose one with --depth"):
        read(path)
    assert_values(read(path, depth=10), [[10]] * 3)


@pytest.mark.parametrize(
    ("centre", "spread", "code", "count", "dropped"),
    [
        (10, 3, 999.9, 1, True),
        (10, 3, -99, 3000, True),
        (10, 3, 99.99, 5, True),
        (10, 3, 9.97e36, 5, True),
        (290, 5, -9999, 5, True),
        (1005, 8, 999.9, 2, False),  # air pressure
        (1005, 8, 999.9, 300, True),
        (85, 5, 99.9, 300, False),  # humidity
        (60, 2, 99, 1, False),
        (60, 2, 99, 50, True),
    ],
)
def test_sentinels(centre, spread, code, count, dropped):
    real = np.random.default_rng(0).normal(centre, spread, 2000).round(1)
    values = np.float32([*real[real != 999.9], *[code] * count])
    drop_sentinels(values, "here")
    assert np.isnan(values).sum() == np.isnan(values[-count:]).sum() == count * dropped


def test_netcdf_packed_transposed_and_in_blocks(monkeypatch):
    monkeypatch.setattr(grids, "BLOCK_CELLS", 16)
    data = cube().expand_dims(zlev=[0]).transpose("lon", "time", "zlev", "lat")
    data["err"] = data.sst.assign_attrs(long_name="Estimated error")
    data.to_netcdf(
        "h.nc", encoding={"sst": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -9}}
    )
    history = read("h.nc")
    assert_cube(history)
    assert (history.quantity, history.unit, history.geographic) == ("sst", "degC", True)


def test_netcdf_files_join_in_any_order_unit_and_longitude():
    cube(DAYS[2:]).to_netcdf("a.nc")
    other = cube(DAYS[:2], lon=(170, 180, -170, -160))
    other["sst"] = (other.sst + 273.15).assign_attrs(units="K")
    other.to_netcdf("b.nc")
    cube().isel(time=1).to_netcdf("c.nc")
    assert_cube(read("."))


def test_netcdf_by_box_and_dates():
    cube().to_netcdf("h.nc")
    assert_cube(read("h.nc", box=(175, 1, -165, 9), start=START + DAY), steps=2, sites=2)
    with pytest.raises(ValueError, match="no values in that box or period"):
        read("h.nc", end=START)


def test_netcdf_by_variable_and_depth():
    data = xr.concat([cube() + 9, cube()], xr.DataArray([0, -50], dims="depth"))
    data.assign(salt=data.sst * 2).to_netcdf("h.nc")
    with pytest.raises(ValueError, match="'sst', 'salt'; choose one with --variable"):
        read("h.nc")
    with pytest.raises(ValueError, match="levels 0, -50; choose one with --depth"):
        read("h.nc", variable="sst")
    with pytest.raises(ValueError, match="no level is near 500"):
        read("h.nc", variable="sst", depth=500)
    assert_cube(read("h.nc", variable="sst", depth=50))


def test_netcdf_flags_and_valid_range():
    data = cube()
    data.sst[1, 1, 1] = 77
    data.sst.attrs |= {"valid_max": 40.0, "ancillary_variables": "check"}
    meanings = {"flag_values": [0, 1], "flag_meanings": "failed passed"}
    data["check"] = data.sst.dims, np.ones(data.sst.shape, "i1"), meanings
    data.check[2, 1, 2] = 0
    data.to_netcdf("h.nc")
    assert np.argwhere(np.isnan(read("h.nc").values)).tolist() == [[1, 4], [2, 5]]


def test_netcdf_stations():
    coords = {"station": ["A", "B"], "lon": ("station", [1, 2]), "lat": ("station", [3, 4])}
    data = xr.Dataset({"t": (("station", "time"), np.transpose(VALUES))}, coords)
    data.assign_coords(time=np.array(DAYS, "M8[ns]")).to_netcdf("h.nc")
    history = read("h.nc")
    assert_values(history, VALUES)
    assert (history.names.tolist(), history.coords.tolist()) == (["A", "B"], [[1, 3], [2, 4]])


def test_files_that_are_not_what_they_are_called():
    for name, message in ("h.nc", "cannot be read as NetCDF"), ("h.npz", "not a usable NumPy file"):
        with pytest.raises(ValueError, match=f"^{name}: {message}"):
            read(save(name, "<html>404</html>"))


@pytest.mark.parametrize(
    ("x", "y", "stated", "geographic"),
    [
        ([0, 20], [0, 15], None, False),
        ([-5, 10], [50, 60], None, True),
        ([-5, 10], [50, 60], False, False),
    ],
)
def test_npz(x, y, stated, geographic):
    np.savez("h.npz", values=VALUES, x=x, y=y, time=np.array(DAYS, "M8[s]"))
    history = read("h.npz", geographic=stated)
    assert_values(history, VALUES)
    assert (history.geographic, history.times[0]) == (geographic, START)


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("ostia_monthly.nc", (54, 5721), "2006-04-16"),
        ("A1B_north_america.nc", (240, 1813), "1860-06-01"),
    ],
)
def test_sample_archives(name, shape, first):
    history = read(Path(pytest.importorskip("iris_sample_data").path, name))
    assert (history.values.shape, history.unit) == (shape, "K")
    assert str(np.datetime64(int(history.times[0]), "s")).startswith(first)


@pytest.mark.parametrize(
    ("folder", "variable", "shape"),
    [
        ("ersst", None, (60, 10_988)),
        ("oisst", None, (3, 691_150)),
        ("lightstations", "salinity", (22_209, 3)),
    ],
)
def test_published_files(shared, folder, variable, shape):
    history = read(shared / "data" / "files" / folder, variable=variable)
    assert (history.values.shape, history.geographic) == (shape, True)
    assert -2 < np.nanmin(history.values) < np.nanmax(history.values) < 40
