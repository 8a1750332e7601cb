"""An operator's day, against a real gateway process."""

import csv

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel

from fieldfix.gui.subjects import Subject
from fieldfix.runtime.site import load_site
from tests.gui.hands import cells
from tests.rig import free_port, serial_source


def test_connect_and_watch_a_node_move(user, world, live):
    assert user.window.start.isVisible()
    live()
    user.sees("T1", (5, 5))
    for x in np.arange(5.5, 9.1, 0.5):
        world.tags["T1"] = (x, 5.0)
        user.sees("T1", (x, 5), within=0.3)
    user.sees("T1", (9, 5))
    assert user.color_at(user.drawn_at("T1")).lightness() < 80
    user.until(lambda: np.ptp(np.nan_to_num(user.map.network.trails[..., 0], nan=9)) > 1)

    user.click_map((9, 5))
    assert user.window.nodes.table.chosen == Subject("node", "T1")
    user.until(lambda: user.window.details.title.text() == "T1: fixed")
    user.pick_row(user.window.nodes.table, Subject("node", "A2"))
    assert user.map.network.selection == Subject("node", "A2")
    user.type(user.window.nodes.filter, "t1")
    assert [row[:2] for row in cells(user.window.nodes.table)] == [["T1", "fixed"]]


def test_inspect_exclude_and_restore_an_outlier(user, world, live):
    running, link, details = live(), Subject.link("A2", "T1"), user.window.details
    user.sees("T1", (5, 5))
    user.until(lambda: user.session.snapshot.noise)
    world.errors["A2", "T1"] = 4.0
    user.until(lambda: user.map.network.scene.flags.any())
    user.click_map((12.5, 10))
    user.until(lambda: details.title.text() == "A2 – T1: outlier")
    user.until(
        lambda: ["A2 – T1", "outlier"] in [row[:2] for row in cells(user.window.links.table)]
    )
    assert user.window.links.table.chosen == link
    user.until(lambda: details.plot.flagged.getData()[1] is not None)
    assert details.plot.flagged.getData()[1][-1] == pytest.approx(22.03, abs=0.1)
    assert details.plot.fitted.getData()[1][-1] == pytest.approx(18.03, abs=0.2)

    user.click(details.exclude)
    user.until(lambda: details.title.text() == "A2 – T1: excluded")
    assert load_site(running.site).exclude.links == [("A2", "T1")]
    assert details.exclude.text() == "Restore link"
    user.press("Ctrl+E")
    user.until(lambda: not load_site(running.site).exclude.links)


def test_lose_the_gateway_and_get_it_back(user, world, live):
    running = live()
    user.sees("T1", (5, 5))
    running.kill()
    user.until(lambda: "NOT LIVE" in user.window.windowTitle())
    assert "Trying again" in user.window.banner.label.text()
    assert user.map.notice()[0].startswith("NOT LIVE")
    assert user.color_at(user.drawn_at("T1")).lightness() > 120
    world.tags["T1"] = (6.0, 6.0)
    running.start()
    user.sees("T1", (6, 6))
    user.until(lambda: "NOT LIVE" not in user.window.windowTitle())
    assert not user.window.banner.isVisible()


def test_the_demo_shows_a_field_and_a_replan_is_accepted(user, tmp_path):
    session, planner, details = user.session, user.window.planner, user.window.details
    user.click(user.window.start.demo)
    user.until(lambda: user.map.shading and session.snapshot.fields["temperature"].sensors > 20)
    assert user.map.color_bar.scale.title == "temperature (°C)"

    user.tab("Sensors")
    user.pick_row(user.window.sensors.table, Subject("sensor", "B03", "temperature"))
    user.until(lambda: details.plot.measured.getData()[1] is not None)
    user.click(details.exclude)
    user.until(lambda: details.title.text() == "B03 temperature: excluded")

    user.tab("Plan")
    user.click(planner.replan)
    user.click(planner.discard)
    user.until(lambda: not planner.accept.isVisible())
    assert not session.layout.targets
    user.type(planner.max_moves, 3)
    user.click(planner.replan)
    user.until(planner.accept.isVisible)
    assert 1 <= [row[1] for row in cells(planner.table)].count("move") <= 3
    assert "Expected error of temperature" in planner.summary.text()
    assert len(planner.curve.curve.getData()[0]) > 5
    moves = {move.node: move for move in session.planning.proposal.moves if move.distance}

    user.click(planner.export)
    user.choose_path(tmp_path / "moves.csv")
    user.until((tmp_path / "moves.csv").exists)
    rows = csv.DictReader((tmp_path / "moves.csv").read_text().splitlines())
    assert {row["node"] for row in rows if row["action"] == "move"} == set(moves)

    user.click(planner.accept)
    user.until(lambda: session.layout.targets and not session.planning.proposal)
    for name, move in moves.items():
        assert session.layout.targets[name] == pytest.approx(move.target, abs=0.01)
    user.click(planner.undo)
    user.until(lambda: not session.layout.targets)
    user.menu("Solve positions afresh")
    user.press("Ctrl+G")
    user.fill({})
    user.until(lambda: session.playback)
    user.menu("Export fields")
    user.choose_path(tmp_path / "fields.csv")
    user.until(lambda: user.window.notice.label.text().startswith("Saved"))
    assert (tmp_path / "fields.csv").read_text().count("\n") > 1000
    user.press("Ctrl+W")
    assert user.window.start.isVisible()
    assert not user.window.notice.isVisible()


def test_an_empty_map_says_why_and_sources_show_their_trouble(user, gateway, device):
    window = user.window
    user.connect(gateway(serial_source(device)).start().url)
    assert "No readings" in user.map.notice()[0]
    device.send("", '{"a": "T1", "b": "A0", "range": "far"}')
    user.tab("Rejected")
    user.until(lambda: any("far" in row[2] for row in cells(window.rejected.table)))
    assert "rejected" in user.map.notice()[0]

    user.press("Ctrl+R")  # there is no field to plan for
    user.until(lambda: window.notice.isVisible() or "No plan" in window.planner.summary.text())

    device.unplug()
    user.tab("Sources")
    user.until(lambda: any(row[-1].startswith("down") for row in cells(window.sources.table)))


def test_a_moved_anchor_raises_an_alarm_to_acknowledge(user, world, live):
    world.tags |= {"T2": (15.0, 4.0), "T3": (12.0, 11.0), "T4": (4.0, 12.0)}
    window = user.window
    live()
    user.sees("T4", (4, 12))
    world.anchors["A2"] = (23.0, 17.0)
    user.click(window.status.alarms)
    assert "A2" in cells(window.events.table)[0][3]
    user.pick_row(window.events.table, window.events.table.rows.keys[0])
    user.click(window.events.one)
    user.until(lambda: not window.status.alarms.isVisible())
    user.until(lambda: cells(window.events.table)[0][1] == "acknowledged")


def test_names_are_never_markup(user, world, live):
    name = "<b>T&1</b><img src=x>"
    world.tags = {name: (5.0, 5.0)}
    live()
    user.sees(name, (5, 5))
    user.click_map((5, 5))
    user.until(lambda: user.window.details.title.text() == f"{name}: fixed")
    labels = [label for label in user.window.findChildren(QLabel) if name in label.text()]
    assert {label.textFormat().name for label in labels} == {"PlainText"}
    model = user.window.nodes.table.model()
    user.until(lambda: name in [row[0] for row in cells(user.window.nodes.table)])
    tips = [model.index(row, 0).data(3) for row in range(model.rowCount())]
    assert any("&lt;b&gt;T&amp;1" in tip for tip in tips)


def test_a_wrong_address_is_explained(user):
    user.click(user.window.start.connect_to)
    form = user.fill({"Address": "http://what:ever"}, accepted=False)
    assert "not a gateway's address" in form.error.text()
    user.fill({"Address": f"127.0.0.1:{free_port()}"})
    user.until(lambda: "No gateway is running" in user.window.banner.label.text())
    assert user.map.notice() == ("Not connected.", True)


def test_a_site_file_can_start_its_gateway(user, gateway, device):
    user.click(user.window.start.open_file)
    user.choose_path(gateway(serial_source(device)).site)
    user.click(user.window.banner.start)
    user.sees("A1", (20, 0))
    assert not user.window.banner.isVisible()
