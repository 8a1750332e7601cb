"""Edits made in the window reach the gateway's site file, and can be undone."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtTest import QTest

from fieldfix import plan, save_model
from fieldfix.gui.dialogs import Checklist
from fieldfix.runtime.site import load_site
from tests.gui.hands import LEFT
from tests.gui.test_raster import lattice


def saved(user, running, part):
    """A part of the site file, once it is there and the window has heard of it."""
    user.until(lambda: part(user.session.layout))
    return part(load_site(running.site))


def test_anchors_are_typed_dragged_and_undone(user, world, live):
    world.tags = {}
    running, panel = live(), user.window.anchors
    user.tab("Site")
    user.click(panel.add)
    form = user.fill({"Name": "A9", "x (m)": 20, "y (m)": 15}, accepted=False)
    assert "same position" in form.error.text()
    user.fill({"x (m)": 4, "y (m)": 9})
    assert saved(user, running, lambda site: site.anchors.get("A9")) == (4, 9)

    user.click(panel.drag)
    user.sees("A9", (4, 9))
    user.drag_map((4, 9), (7, 11))
    user.sees("A9", (7, 11), within=0.2)
    assert load_site(running.site).anchors["A9"] == pytest.approx((7, 11), abs=0.2)
    user.press("Ctrl+Z")
    user.sees("A9", (4, 9))

    user.click(panel.drag)
    user.drag_map((4, 9), (7, 11))  # now it pans
    user.pick_row(panel.table, "A9")
    assert load_site(running.site).anchors["A9"] == (4, 9)
    user.click(panel.remove)
    user.until(lambda: "A9" not in load_site(running.site).anchors)

    user.click(panel.coverage)
    coverage, view = user.until(lambda: user.map.shading), user.map.canvas.view()
    inside, outside = (
        coverage.value_at(view, view.pixels(np.array(p))) for p in [(10, 7), (-4, -7)]
    )
    assert 0.05 < inside < 0.1
    assert outside > 1.2 * inside


def test_a_zone_is_drawn_and_a_node_adopted(user, live):
    running = live()
    user.sees("T1", (5, 5))
    user.tab("Site", "Zones")
    user.click(user.window.zones.draw)
    corners = [(2, 2), (9, 2), (9, 8), (2, 8)]
    for corner in [*corners, (15, 15)]:
        user.click_map(corner)
    user.press("Backspace")
    user.press("Return")
    user.click(user.until(user.dialog).fields["_"])
    user.fill({"Name": "dock"})
    zone = saved(user, running, lambda site: site.zones.get("dock"))
    assert zone.keep_out
    np.testing.assert_allclose(zone.polygon, corners, atol=0.15)
    user.until(lambda: user.session.snapshot.nodes["T1"].zones == ["dock"])

    user.tab("New nodes")
    user.pick_row(user.window.newcomers.table, "T1")
    user.click(user.window.newcomers.adopt)
    user.fill({"Name": "forklift"})
    assert saved(user, running, lambda site: site.nodes.get("forklift")).aliases == ["T1"]
    user.sees("forklift", (5, 5))


def test_a_picture_is_scaled_by_two_clicks_moved_and_mirrored(user, world, live, tmp_path):
    image = QImage(200, 100, QImage.Format.Format_RGB32)
    image.fill(QColor("blue"))
    with QPainter(image) as painter:
        painter.fillRect(0, 0, 100, 50, QColor("red"))  # the upper left quarter
    image.save(str(tmp_path / "plan.png"))
    world.tags = {}
    running, panel = live(), user.window.picture

    def is_red(point):
        color = user.color_at(point)
        return color.red() > color.blue() + 50

    user.tab("Site", "Picture")
    user.click(panel.load)
    user.choose_path(tmp_path / "plan.png")
    user.until(lambda: user.map.backdrop.picture and user.session.layout.background.corner[0])
    before = user.session.layout.background
    (left, bottom), width = before.corner, before.width
    assert width > 20  # it starts over the middle of the site, and about as large
    assert (left + width / 2, bottom + width / 4) == pytest.approx((10, 7.5), abs=0.5)
    user.click(panel.scale)
    user.click_map((left, bottom))
    user.click_map((left + width / 2, bottom))
    user.fill({"Distance": 8})
    user.until(lambda: user.session.layout.background.width == pytest.approx(16, abs=0.4))
    user.click(panel.position)
    user.click_map((left, bottom))
    user.fill({"x (m)": 2, "y (m)": 1})
    user.until(lambda: user.session.layout.background.corner == pytest.approx((2, 1), abs=0.2))
    assert [is_red(point) for point in [(5, 7), (15, 7), (5, 3)]] == [True, False, False]
    user.click(panel.flip)
    assert saved(user, running, lambda site: site.background.flip)
    assert [is_red(point) for point in [(5, 7), (15, 7), (15, 3)]] == [False, True, False]

    (tmp_path / "text.png").write_text("no picture")
    user.click(panel.load)
    user.choose_path(tmp_path / "text.png")
    user.until(lambda: "cannot be read" in user.window.notice.label.text())


def test_a_self_survey_is_accepted_mirrored(user, world, live):
    world.tags, world.anchors = world.anchors, {}
    running = live()
    user.until(lambda: len(user.map.network.scene.names) == 6 and not user.session.setup.anchored)
    user.tab("Site")
    user.click(user.window.anchors.survey)
    shown = {name: user.drawn_at(name)[:2] for name in ("A0", "A1", "A2")}
    form = user.until(user.dialog)
    names = form.findChild(Checklist)
    for row in range(3):
        QTest.mouseClick(names.viewport(), LEFT, pos=names.visualItemRect(names.item(row)).center())
        QTest.keyClick(names, Qt.Key.Key_Space)
    user.click(form.fields["_mirror"])
    user.fill({})
    anchors = saved(user, running, lambda site: site.anchors)
    for name, (x, y) in shown.items():
        assert anchors[name] == pytest.approx((-x, y), abs=0.2)
    user.until(lambda: user.session.setup.anchored)


def test_a_model_is_sent_to_the_gateway(user, world, live, tmp_path):
    sites = lattice(np.arange(21), np.arange(16))
    history = 10 + np.random.default_rng(0).normal(size=(40, 2)) @ sites.T / 10
    save_model(plan(history, 2, coords=sites), tmp_path / "model.npz")
    world.extra = [{"node": name, "quantity": "damp", "value": 10.5} for name in ("T1", "A2")]
    live()
    user.menu("Send a model")
    user.choose_path(tmp_path / "model.npz")
    user.fill({"Quantity": "damp"})
    user.until(lambda: user.map.shading)
    assert user.map.shading.sites.raster.sites.shape == (16, 21)
    assert user.map.readout.text().startswith("From ")


def test_a_quantity_that_is_heard_can_be_mapped(user, world, live):
    world.extra = [
        {"node": name, "quantity": "damp", "value": 10 + x / 10}
        for name, (x, _) in world.anchors.items()
    ]
    running = live()
    user.click(user.map.start_map)
    user.fill({})
    user.until(lambda: user.map.shading)
    assert list(load_site(running.site).fields) == ["damp"]
    assert user.map.shading.scale.name == "damp"
    assert not user.map.start_map.isVisible()
