import os
import signal
import subprocess
import sys

import pytest

from fieldfix.gui.opener import Target
from fieldfix.gui.panels.details import SeriesPlot
from fieldfix.gui.theme import DARK, colors
from fieldfix.runtime.commands import Series
from tests.rig import eventually, free_port, serial_source

TOKEN = "a-token-of-some-length"


def test_the_window_is_remembered_but_no_token(open_window, tmp_path):
    user, address = open_window(), f"127.0.0.1:{free_port()}"
    user.window.opener.open(Target(f"wss://{TOKEN}@{address}/{'ab' * 32}"))
    assert not user.window.recent.targets  # it may be mistyped
    user.session.connected.emit()
    user.menu("Dark")
    user.press("Ctrl+Shift+L")
    user.tab("Plan")
    assert TOKEN not in user.window.windowTitle() + user.window.banner.label.text()
    user.window.close()

    user = open_window()
    assert colors() == DARK
    assert "Links" not in user.map.shown
    recent = user.window.start.recent
    assert recent.item(0).text() == f"wss://{address}"
    assert TOKEN not in (tmp_path / "desktop.ini").read_text()
    user.click(recent.viewport(), recent.visualItemRect(recent.item(0)).center())
    user.fill({"Address": address})  # it asks for the token again
    user.until(lambda: not user.window.planner.visibleRegion().isEmpty())


def test_it_fits_a_small_screen(user):
    size = user.window.minimumSizeHint()
    assert size.width() <= 1200
    assert size.height() <= 600


def test_a_viewer_can_look_but_not_change(user, gateway, device):
    running = gateway(serial_source(device))
    for role in ("viewer", "operator"):
        (running.folder / role).write_text(role + TOKEN)
    with running.site.open("a") as site:
        site.write('viewer_token_file = "viewer"\noperator_token_file = "operator"\n')
    running.launch()
    user.connect(running.url.replace("://", f"://viewer{TOKEN}@"))
    user.tab("Plan")
    user.until(lambda: "operator's token" in user.window.planner.summary.text())
    assert not user.window.planner.replan.isEnabled()
    user.window.opener.open(Target(running.url.replace("://", f"://wrong{TOKEN}@")))
    message = user.until(lambda: not user.session.online and user.session.link)
    assert not message.retrying


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would use the real settings")
def test_monitor_opens_a_site_and_ends_on_a_signal(gateway, device, tmp_path):
    site, settings = gateway(serial_source(device)).site, tmp_path / "fieldfix/desktop.conf"
    command = [sys.executable, "-m", "fieldfix", "monitor", site]
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as app:
        try:
            eventually(lambda: settings.exists() and "site.toml" in settings.read_text())
        finally:
            app.send_signal(signal.SIGTERM)
        assert "Traceback" not in app.communicate()[1]
    assert app.returncode == 0
    assert "geometry" in settings.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have one")
def test_monitor_says_when_there_is_no_display(run_cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert "no display" in run_cli("monitor").output


def test_a_mistyped_log_is_not_taken_for_a_host(user, run_cli, tmp_path):
    for place in ("localhost", "127.0.0.1", "127.0.0.1:8750", "[::1]:8750", "ws://localhost"):
        assert Target(place).kind == "gateway"
    assert {Target(place).kind for place in ("lgo", "ranges.cvs", "old/log")} == {"recording"}
    faults = []
    user.session.failed.connect(faults.append)
    user.window.opener.open(Target("lgo"))
    assert "lgo' does not exist" in user.until(lambda: faults)[0]
    (anchors := tmp_path / "anchors.csv").touch()
    assert "names no log or CSV" in run_cli("monitor", "lgo", "--anchors", anchors).output


def test_a_sites_folder_stands_for_its_log(tmp_path):
    (tmp_path / "log").mkdir()
    assert Target(str(tmp_path)).absolute() == Target(str(tmp_path / "log"))


@pytest.mark.filterwarnings("error")
def test_readings_that_nothing_fits_are_plotted_quietly(qtbot):
    qtbot.addWidget(plot := SeriesPlot())
    plot.show_series(Series([1.0, 2.0], [5.0, 5.1], [None, None], [False, False], "m"), 3.0)
    plot.grab()
    assert list(plot.measured.getData()[1]) == [5.0, 5.1]
