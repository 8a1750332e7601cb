"""Operators' commands, through a real gateway."""

import csv
import math

import numpy as np
import pytest

from fieldfix.runtime import commands
from fieldfix.runtime.inputs import Solved
from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.log.reader import read_log
from fieldfix.runtime.site import load_site
from fieldfix.runtime.updates import Planning, Setup
from tests.rig import ANCHORS, PATIENCE, eventually, serial_source, sweep

HUDDLE = {f"B{number}": (2.0 + number % 2, 2.0 + number // 2) for number in range(4)}
PICTURE = b"\x89PNG\r\n\x1a\n and so on"


def latest(gateway, kind):
    with LinkClient(gateway.url, [kind], PATIENCE) as client:
        return client.receive_next(kind, PATIENCE)


@pytest.fixture
def huddle(gateway, device, model_path):
    """A gateway whose four sensors stand in one corner of the field."""
    site = gateway(serial_source(device), f'[fields.temperature]\nmodel = "{model_path}"').start()
    for name, (x, y) in HUDDLE.items():
        value = {"node": name, "quantity": "temperature", "value": 12 + x / 20}
        device.send({"node": name, "x": x, "y": y}, value)
    eventually(lambda: site.snapshot().fields["temperature"].sensors == 4)
    return site


def test_a_plan_is_proposed_accepted_kept_over_a_restart_and_undone(huddle, run_cli, tmp_path):
    east = [[10, -1], [21, -1], [21, 16], [10, 16]]
    huddle.ask(commands.Edit({"zones": {"east": {"polygon": east, "keep_out": True}}}))
    options = "--move", 2, "--add", 1, "--stay", "B0", "-o", tmp_path / "moves.csv"
    assert "Expected temperature error" in run_cli("replan", huddle.url, *options).output
    proposal = latest(huddle, Planning).proposal
    assert proposal.after["temperature"] < proposal.before["temperature"] / 2
    with (tmp_path / "moves.csv").open() as file:
        moves = {row["node"]: row for row in csv.DictReader(file)}
    assert sorted(row["action"] for row in moves.values()) == [
        "add",
        "move",
        "move",
        "stay",
        "stay",
    ]
    assert moves["B0"]["action"] == "stay"
    assert all(float(row["x"]) < 10 for row in moves.values())
    assert load_site(huddle.site).targets == {}

    run_cli("replan", huddle.site, "--accept")
    huddle.kill()
    huddle.start()
    assert set(latest(huddle, Setup).layout.targets) == {*HUDDLE, "new 1"}
    assert "no proposal to accept" in run_cli("replan", huddle.url, "--accept").output
    run_cli("replan", huddle.url, "--undo")
    assert load_site(huddle.site).targets == {}
    assert "no accepted plan" in run_cli("replan", huddle.url, "--undo").output


def test_a_replan_can_be_cancelled_and_an_impossible_one_says_why(huddle, run_cli):
    with LinkClient(huddle.url, []) as client:
        client.ask(commands.Replan())
        client.ask(commands.CancelReplan())
    assert latest(huddle, Planning) == Planning(runs=1)
    assert "no node called B9" in run_cli("replan", huddle.url, "--stay", "B9").output
    result = run_cli("replan", huddle.url, "--spacing", 500)
    assert result.exit_code == 1
    assert "spacing" in result.output


def test_edits_reach_the_file_and_can_be_undone_after_a_restart(gateway, device):
    site = gateway("# my notes", serial_source(device)).start()
    site.ask(commands.Edit({"anchors": {"A0": [1, 1], "A3": None}}))
    site.ask(commands.UploadBackground(PICTURE))
    setup = latest(site, Setup)
    assert site.ask(commands.GetFile(setup.files[setup.layout.background.image])).data == PICTURE
    assert site.position("A0") == (1, 1)
    assert "A3" not in site.snapshot().nodes
    site.stop()
    site.start()
    for _ in range(2):
        site.ask(commands.Undo())
    assert (load_site(site.site).anchors, load_site(site.site).background) == (ANCHORS, None)
    assert "# my notes" in site.site.read_text()
    assert not latest(site, Setup).can_undo


def test_commands_that_would_reach_files_or_break_the_site_are_refused(gateway, device):
    site = gateway(serial_source(device)).start()
    text = site.site.read_text()
    for command, message in [
        (commands.Edit({"log": {"dir": "elsewhere"}}), "only in the site file"),
        (commands.Edit({"background": {"image": "site.toml"}}), "cannot name a file"),
        (commands.Edit({"fields": {"t": {"model": "site.toml"}}}), "cannot name a file"),
        (commands.Edit({"anchors": {"A0": [20, 0]}}), "same position"),
        (commands.UploadModel("temperature", b"junk"), "the upload"),
        (commands.UploadBackground(b"<svg/>"), "PNG or JPEG"),
        (commands.GetFile("0" * 64), "lacks the file"),
        (commands.Replan(), "no field"),
        (commands.Undo(), "nothing to undo"),
        (commands.Pause(), "not possible here"),
    ]:
        with pytest.raises(ValueError, match=message):
            site.ask(command)
    assert site.site.read_text() == text
    assert not list(site.folder.glob("uploads/*"))
    site.site.write_text(text.replace("[0.0, 0.0]", "[0.5, 0.0]"))
    with pytest.raises(ValueError, match="changed by hand"):
        site.ask(commands.Edit({"anchors": {"A1": [21, 0]}}))


def test_an_uploaded_model_makes_the_map(gateway, device, model_path):
    site = gateway(serial_source(device), "[nodes.B]\nposition = [5, 5]").start()
    device.send({"node": "B", "quantity": "temperature", "value": 12.5, "unit": "degC"})
    site.ask(commands.UploadModel("temperature", model_path.read_bytes()))
    eventually(lambda: site.snapshot().fields["temperature"].sensors == 1)
    assert site.snapshot().fields["temperature"].learned
    assert site.ask(commands.GetSensorSeries("B", "temperature")).measured == [12.5]


def test_coverage_is_best_among_the_anchors(gateway, device):
    query = commands.GetCoverage(list(ANCHORS.values()), (-40, 0), (20, 15), radio_range=40)
    coverage = gateway(serial_source(device)).start().ask(query)
    errors = np.frombuffer(coverage.errors, np.float32).reshape(coverage.shape)
    assert np.isinf(errors[:, 0]).all()
    assert errors.min() == pytest.approx(coverage.noise, rel=0.05)


def test_a_large_cold_solve_runs_beside_the_engine_and_replays(gateway, device, run_cli, tmp_path):
    prelude = "from fieldfix.runtime.engine import positions\npositions.DEFER_ABOVE = 3"
    site = gateway(serial_source(device), prelude=prelude).start()
    points = np.random.default_rng(0).uniform(1, 14, (8, 2)).tolist()
    truth = {f"N{number}": point for number, point in enumerate(points)}
    lines = [r for n, at in truth.items() for r in sweep(n, at, ANCHORS | truth) if r["b"] < n]
    lines = [r for r in lines if r["b"] not in ANCHORS or r["a"] < "N3"]

    def placed():
        device.send(*lines)
        return all(site.position(name) for name in truth)

    eventually(placed)
    site.stop()
    assert any(isinstance(record, Solved) for record in read_log(site.log))
    run_cli("replay", site.log, "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        last = {
            row["node"]: (float(row["x"]), float(row["y"]))
            for row in csv.DictReader(file)
            if row["x"]
        }
    assert max(math.dist(last[name], at) for name, at in truth.items()) < 0.05


def test_a_change_that_would_keep_the_gateway_from_starting_is_refused(gateway, device, sea_path):
    site = gateway(serial_source(device), "[site]\norigin = [5.0, 52.0]").start()
    site.ask(commands.UploadModel("temperature", sea_path.read_bytes()))
    with pytest.raises(ValueError, match="needs an origin"):
        site.ask(commands.Edit({"site": {"origin": None}}))
    assert load_site(site.site).site.origin == (5, 52)


@pytest.mark.parametrize("place", ["", "[site]\norigin = [5.0, 52.0]"])
def test_one_plan_serves_a_learned_and_an_interpolated_field(
    place, gateway, device, sea_path, run_cli, tmp_path
):
    fields = f'[fields.salinity]\n[fields.temperature]\nmodel = "{sea_path}"'
    site = gateway(serial_source(device), place, fields, anchors={}).start()
    for name, (x, y) in HUDDLE.items():
        device.send(
            {"node": name, "lon": 5 + x / 1000, "lat": 52 + y / 1000},
            {"node": name, "quantity": "temperature", "value": 12 + x / 20},
            {"node": name, "quantity": "salinity", "value": 30 + y / 20},
        )
    eventually(lambda: [field.sensors for field in site.snapshot().fields.values()] == [4, 4])
    result = run_cli("replan", site.url, "--spacing", 150)
    assert "Expected salinity error" in result.output
    proposal = latest(site, Planning).proposal
    assert proposal.after["temperature"] < proposal.before["temperature"]
    assert 100 < max(move.distance for move in proposal.moves) < 3_000


def test_a_keep_out_zone_added_during_a_replan_voids_it(huddle):
    zone = {"polygon": [[10, 0], [20, 0], [20, 15]], "keep_out": True}
    with LinkClient(huddle.url, []) as client:
        client.ask(commands.Replan())
        client.ask(commands.Edit({"zones": {"east": zone}}))
    planning = latest(huddle, Planning)
    assert (planning.running, planning.proposal) == (False, None)
