"""Studying yesterday: logs and tables, served by a real replay process."""

import csv

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QImage

from fieldfix.drivers.files.output import write_csv
from fieldfix.runtime.batch.recordings import arrivals
from tests.gui.conftest import SIX_ANCHORS
from tests.gui.hands import LEFT


def drop(user, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    keys = Qt.KeyboardModifier.NoModifier
    user.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, LEFT, keys))


def click_timeline(user, time):
    """Gives the time that the click stands for, once the window shows it."""
    track = user.window.timeline.track
    user.until(track.isVisible)
    x = round(track.x_of(time))
    user.click(track, QPoint(x, 20))
    user.until(lambda: user.session.snapshot.time == pytest.approx(track.time_at(x), abs=1e-6))
    return user.session.snapshot.time


def picture(user):
    user.pause(100)
    return user.map.canvas.viewport().grab().toImage()


def test_open_a_log_and_seek(user, world, live):
    running, session = live(), user.session
    user.sees("T1", (5, 5))
    early = session.snapshot.time + 1
    user.until(lambda: session.snapshot.time > early + 1)
    for x in np.arange(5.5, 8.1, 0.5):
        world.tags["T1"] = (x, 5.0)
        user.sees("T1", (x, 5), within=0.2)
    late = session.snapshot.time + 2  # once the track has come to rest
    user.until(lambda: session.snapshot.time > late + 1.5)

    user.press("Ctrl+G")
    user.fill({})
    user.until(lambda: session.playback)
    click_timeline(user, late)
    user.sees("T1", (8, 5), within=0.3)

    running.stop()
    user.press("Ctrl+Shift+O")
    user.choose_path(running.log)
    user.until(lambda: user.window.opener.target.title == "log" and session.playback)
    click_timeline(user, late)
    user.sees("T1", (8, 5), within=0.3)
    click_timeline(user, early)
    user.sees("T1", (5, 5), within=0.3)
    user.tab("Site")
    assert not user.window.anchors.add.isEnabled()


def test_a_table_is_dropped_played_stepped_and_exported(user, world, tmp_path):
    rows = []
    for time in np.arange(0, 30, 0.25).tolist():
        world.tags["T1"] = (3 + time / 2, 5.0)
        world.errors["A2", "T1"] = 4.0 * (20 <= time < 23)
        rows += [(time, *each.values()) for each in world.sweep()]
    write_csv(tmp_path / "ranges.csv", ["time", "a", "b", "range"], rows)
    write_csv(tmp_path / "at.csv", ["node", "x", "y"], [(n, *at) for n, at in SIX_ANCHORS.items()])
    session, window = user.session, user.window
    drop(user, tmp_path / "ranges.csv")
    user.click(window.banner.anchors)
    user.choose_path(tmp_path / "at.csv")
    user.until(lambda: session.layout.anchors and session.marks and session.marks.scanned > 29)
    flagged = np.flatnonzero(session.marks.outliers) / len(session.marks.outliers) * 30
    assert 19.5 < flagged.min() < flagged.max() < 23.5

    for _ in range(3):
        user.press("]")
    assert window.timeline.speed.currentText() == "10×"
    user.press("Space")
    user.until(lambda: session.playback.time == session.playback.end)
    user.sees("T1", (17.9, 5), within=0.3)
    played = picture(user)
    click_timeline(user, 10)
    user.sees("T1", (8, 5), within=0.3)
    assert picture(user) != played
    user.press("Ctrl+End")
    user.until(lambda: picture(user) == played)

    time = click_timeline(user, 10.2)
    user.press(".")
    user.until(lambda: time < session.snapshot.time < time + 0.3)
    user.press(",")
    user.until(lambda: time - 0.3 < session.snapshot.time < time)

    user.menu("Export positions")
    user.choose_path(tmp_path / "positions.csv")
    user.until(lambda: window.notice.label.text().startswith("Saved"))
    *_, last = csv.DictReader((tmp_path / "positions.csv").read_text().splitlines())
    assert (last["node"], float(last["x"])) == ("T1", pytest.approx(17.9, abs=0.3))
    user.press("Ctrl+S")
    user.choose_path(tmp_path / "map.png")
    user.until((tmp_path / "map.png").exists)
    assert QImage(str(tmp_path / "map.png")).width() >= user.map.width()


def test_a_damaged_log_is_explained_and_the_live_view_goes_on(user, world, live, tmp_path):
    live()
    (tmp_path / "broken.mcap").write_bytes(b"\x89MCAP0\r\n" + bytes(range(256)))
    drop(user, tmp_path / "broken.mcap")
    message = user.until(user.window.notice.label.text)
    assert "broken.mcap" in message
    assert "Traceback" not in message
    world.tags["T1"] = (5.5, 5.0)
    user.sees("T1", (5.5, 5))


def test_a_fetched_log_can_be_kept(user, live, tmp_path):
    running = live()
    user.until(running.readings)
    user.press("Ctrl+G")
    user.fill({})
    user.until(lambda: user.session.playback)
    user.menu("Save the log")
    user.choose_path(tmp_path / "kept")
    user.until(lambda: "Saved" in user.window.notice.label.text())
    user.window.close()
    assert next(arrivals(tmp_path / "kept")).readings
