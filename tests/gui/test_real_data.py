"""Measured data, from the wire to the window."""

import csv

import numpy as np
import pytest

from fieldfix.gui.theme import colors
from tests.rig import mqtt_source, serial_source


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("way", ["serial", "mqtt"])
def test_a_flight_moves_the_tag(way, shared, user, gateway, device, broker):
    case = shared / "data/ranges/inrol_3d"
    anchors = {
        row["node"]: [float(row[axis]) for axis in "xyz"] for row in read(case / "anchors.csv")
    }
    truth = np.array(
        [[float(row[k]) for k in ("time", *"xyz")] for row in read(case / "truth.csv")]
    )
    source = serial_source(device) if way == "serial" else mqtt_source(broker)
    user.connect(gateway(source, anchors=anchors).start().url)
    ranges, seen = read(case / "ranges.csv"), []
    for second in np.arange(40, 44, 0.1):
        due = [row for row in ranges if second <= float(row["time"]) < second + 0.1]
        records = [{"a": row["a"], "b": row["b"], "range": float(row["range"])} for row in due]
        if way == "serial":
            device.send(*records)
        else:
            broker.publish("ranges", *records)
        user.pause(100)
        seen.append(user.drawn_at("tag"))
    end = truth[np.searchsorted(truth[:, 0], 44), 1:]
    user.sees("tag", end, within=0.6)
    assert np.linalg.norm(np.nanmax(seen, axis=0) - np.nanmin(seen, axis=0)) > 0.5
    assert user.map.side.isVisible()


def test_a_model_shows_the_global_map_from_later_readings(
    shared, user, gateway, broker, run_cli, tmp_path
):
    field = dict(np.load(shared / "data/fields/sst_ersst_global/field.npz"))
    split = int(0.6 * len(field["time"]))
    np.savez(
        tmp_path / "past.npz", **field | {key: field[key][:split] for key in ("values", "time")}
    )
    options = "-n", 25, "--unit", "degC", "-o", tmp_path / "sst.npz"
    assert run_cli("plan", tmp_path / "past.npz", *options).exit_code == 0
    points = np.c_[field["x"], field["y"]]
    sites = {
        row["node"]: [float(row["lon"]), float(row["lat"])]
        for row in read(tmp_path / "sst.sites.csv")
    }
    nodes = [f"[nodes.{name}]\nlonlat = {at}" for name, at in sites.items()]
    model = f'[fields.sst]\nmodel = "{tmp_path / "sst.npz"}"'
    user.connect(gateway(mqtt_source(broker), model, *nodes, anchors={}).start().url)

    def error(truth):
        shading = user.map.shading
        return np.sqrt(np.nanmean((shading.values - truth) ** 2)) if shading else np.inf

    for month in (split + 3, split + 9):  # opposite seasons
        truth, reading = (
            field["values"][month],
            {"quantity": "sst", "time": f"{field['time'][month]}Z"},
        )
        assert error(truth) > 1.2
        for name, at in sites.items():
            site = np.abs((points - at + 180) % 360 - 180).sum(axis=1).argmin()
            broker.publish("ranges", reading | {"node": name, "value": float(truth[site])})
        user.until(lambda truth=truth: error(truth) < 0.8)

    def color(lon, lat):
        return user.color_at(user.map.to_map(np.array([lon, lat], float)))

    user.map.switches["Names"].setChecked(False)
    assert color(90, 45).name() == colors().paper  # Asia
    assert color(160, -4).green() > color(200, -66).green() + 80
