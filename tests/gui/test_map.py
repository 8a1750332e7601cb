"""What the map draws for given updates, read back from its pixels."""

from pathlib import Path
from threading import Event

import numpy as np
import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from fieldfix.gui.map.network import CONFIDENCE
from fieldfix.gui.opener import Target
from fieldfix.gui.subjects import Subject
from fieldfix.gui.theme import colors
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.link.server import LinkServer
from fieldfix.runtime.site import Server
from fieldfix.runtime.updates import (
    FieldMap,
    FieldState,
    Grid,
    NodeState,
    Planning,
    SensorState,
    Setup,
    Snapshot,
    Trails,
)
from tests.gui.hands import cells
from tests.gui.test_raster import lattice


@pytest.fixture
def link(user, cleanup):
    joined = Event()
    server = cleanup.enter_context(LinkServer(Server("127.0.0.1:0"), Path(), joined.set))
    user.window.opener.open(Target(server.url))
    user.until(joined.is_set)
    return server


@pytest.fixture
def show(user, link):
    def publish(nodes=None, points=None, values=None, geographic=False):
        updates, fields = [Setup(Layout(), {}, geographic, 2, True, False, [])], {}
        if points is not None:
            layers = (np.float32(each).tobytes() for each in (values, values / 10, values - 5))
            updates += [
                Grid("salinity", "g", points.tobytes()),
                FieldMap("salinity", "g", 0, *layers),
            ]
            fields["salinity"] = FieldState("PSU", True, 3, 0.1, "")
        snapshot = Snapshot(time=1.0, utc=None, nodes=nodes or {}, links=[], fields=fields)
        link.publish([*updates, snapshot])
        user.until(lambda: user.session.snapshot == snapshot and (not fields or user.map.shading))

    return publish


def node(position, status="fixed", covariance=None, age=0.1):
    return NodeState(status, "solved", position, covariance, None, None, age, 1.0, "", {}, [])


def readout(user, point):
    QTest.mouseMove(user.map.canvas.viewport(), user.pixel(point))
    return user.map.readout.text().rpartition("  at  ")[0]


def test_a_field_is_the_right_way_round_and_land_is_empty(user, show):
    points = lattice(np.arange(20), np.arange(10))
    points = points[(points[:, 0] < 15) | (points[:, 1] > 4)]
    show({"N": node((1.0, 9.0))}, points, points @ [1, 0.1])
    assert user.color_at((18, 8)).green() > user.color_at((3, 8)).green() + 80
    assert user.color_at((15, 2)).name() == colors().paper
    assert (readout(user, (12, 3)), readout(user, (17, 2))) == ("12.30 PSU", "")
    view = user.map.canvas.view()
    assert view.scale[0] == pytest.approx(-view.scale[1], rel=0.01)
    for title, text in [("standard error", "1.230 PSU"), ("anomaly", "7.300 PSU")]:
        QTest.keyClick(user.map.aspect, Qt.Key.Key_Down)
        assert title in user.map.color_bar.scale.title
        assert readout(user, (12, 3)) == text
    user.press("Ctrl+Shift+F")
    assert user.color_at((12, 3)).name() == colors().paper


def test_stations_are_drawn_alone(user, show):
    points = np.array([[0.0, 0.0], [7.0, 1.0], [3.0, 6.0]])
    show({"N": node((0.0, 0.0))}, points, np.array([1.0, 2.0, 3.0]))
    assert user.color_at((7, 1)).name() != colors().paper == user.color_at((4, 3)).name()
    assert (readout(user, (7, 1)), readout(user, (4, 3))) == ("2.000 PSU", "")


@pytest.mark.parametrize("metres", [(1, 1), (55_800, 111_412)], ids=["local", "at 60 north"])
def test_an_ellipse_leans_with_its_covariance(user, show, metres):
    def place(east, north):
        return 5 + east / metres[0], 60 + north / metres[1]

    def inked(east, north):
        nearby = np.linspace(0.97, 1.03, 9)
        return any(user.color_at(place(east * k, north * k)).lightness() < 200 for k in nearby)

    corners = {"P": node(place(-20, -15)), "Q": node(place(20, 15))}
    show(corners | {"N": node(place(0, 0), covariance=(10, -6, 10))}, geographic=metres[0] > 1)
    long, short = CONFIDENCE * np.sqrt([16 / 2, 4 / 2])
    assert inked(long, -long)
    assert inked(-short, -short)
    assert not inked(-long, -long)


def test_stale_nodes_fade_and_a_sorted_table_keeps_its_selection(user, show):
    nodes = {"N10": node((0.0, 0.0), age=1), "N2": node((9.0, 5.0), "coasting", age=5)}
    show(nodes)
    assert user.color_at((9, 5)).lightness() > user.color_at((0, 0)).lightness() + 100
    table = user.window.nodes.table
    user.pick_row(table, Subject("node", "N2"))
    assert [row[0] for row in cells(table)] == ["N2", "N10"]
    header = table.horizontalHeader()
    middle = header.rect().center()
    middle.setX(header.sectionViewportPosition(2) + 10)
    user.click(header.viewport(), middle)
    assert [row[0] for row in cells(table)] == ["N10", "N2"]
    show(nodes | {"N7": node((3.0, 3.0), age=0)})
    user.until(lambda: [row[0] for row in cells(table)] == ["N7", "N10", "N2"])
    assert [index.row() for index in table.selectionModel().selectedRows()] == [2]


def test_a_lost_node_lingers_at_the_end_of_its_trail(user, show, link):
    show({"P": node((0.0, 0.0)), "Q": node((9.0, 5.0)), "N": node(None, "lost")})
    ring = [(4 + step, 3) for step in np.linspace(0, 0.2, 15)]
    assert {user.color_at(point).name() for point in ring} == {colors().paper}
    link.publish([Trails(["N"], np.array([[3.0, 3.0], [4.0, 3.0], [np.nan, np.nan]]).tobytes())])
    user.until(lambda: any(user.color_at(point).lightness() < 200 for point in ring[4:]))


def test_a_replan_shows_its_progress_and_can_be_cancelled(user, show, link):
    show()
    link.publish([Planning(running=True, progress=0.4)])
    user.tab("Plan")
    user.until(lambda: user.window.planner.progress.value() == 40)
    user.click(user.window.planner.cancel)
    [request] = user.until(link.requests)
    assert type(request.command).__name__ == "CancelReplan"
    request.refuse("the replan has just ended")
    user.until(lambda: user.window.notice.label.text() == "The replan has just ended.")


def test_a_gateway_that_falls_silent_is_not_live(user, show, monkeypatch):
    show({"N": node((0.0, 0.0))})
    monkeypatch.setattr("fieldfix.gui.session.SILENCE_SECONDS", 0.1)
    user.until(lambda: "still connected" in user.window.banner.label.text())
    assert user.map.notice()[0].startswith("NOT LIVE")


def test_latitude_stops_at_the_poles(user, show):
    def highest_tick():
        levels = user.map.canvas.getAxis("left").tickValues(-105, 105, 600)
        return max(tick for _, ticks in levels for tick in ticks)

    show({"N": node((0, 89))})
    assert highest_tick() == 100
    show({"N": node((0, 88))}, geographic=True)
    assert 80 <= highest_tick() <= 90


def test_a_suspect_anchor_is_marked(user, show):
    sound = replace(node((0, 0)), basis="anchor")
    show({"A0": sound, "A1": replace(sound, position=(9, 0), reason="its ranges put it 3 m off")})
    assert user.map.network.scene.flagged == [(1, "suspect")]


def test_the_panels_tell_of_a_wild_sensor_and_where_a_node_was_lost(user, show):
    wild = replace(node((0, 0)), values={"damp": SensorState(99.0, "%", 0.1, 40.0, "wild")})
    show({"B1": wild, "B2": replace(node(None, "lost"), last_position=(3.0, 4.0))})
    user.until(lambda: [row[1] for row in cells(user.window.nodes.table)] == ["wild", "lost"])
    user.pick_row(user.window.nodes.table, Subject("node", "B2"))
    user.until(lambda: "Last seen: 3.00, 4.00 m" in user.window.details.facts.text())
