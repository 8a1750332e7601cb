import os
import re
import signal
import subprocess
import sys

import pytest

from fieldfix.runtime.link.client import LinkClient
from fieldfix.runtime.site import edit_site
from fieldfix.runtime.updates import Snapshot
from tests.rig import PATIENCE, eventually, free_port, is_listening

SCREENS = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"


@pytest.fixture
def launch(tmp_path, cleanup):
    """Starts a command whose temporary files go in tmp_path/scratch."""
    (tmp_path / "scratch").mkdir()
    headless = {name: value for name, value in os.environ.items() if name not in SCREENS}

    def launch(*words, **env):
        process = subprocess.Popen(
            [sys.executable, "-m", "fieldfix", *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=tmp_path,
            env=headless | {"TMPDIR": str(tmp_path / "scratch")} | env,
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return launch


def demo_port(process):
    return int(next(m for line in process.stdout if (m := re.search(r"at ws://.*:(\d+)", line)))[1])


def await_whole_harbour(port):
    def whole():
        snapshot = client.receive_next(Snapshot, PATIENCE)
        placed = sum(n.basis == "solved" and n.status == "fixed" for n in snapshot.nodes.values())
        field = snapshot.fields.get("temperature")
        return placed >= 24 and field and field.sensors >= 20

    eventually(lambda: is_listening(port))
    with LinkClient(f"127.0.0.1:{port}", [Snapshot]) as client:
        eventually(whole)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_demo_shows_a_table_and_cleans_up(launch, tmp_path):
    demo = launch("demo", "--seconds", 1)
    output = demo.communicate(timeout=PATIENCE)[0]
    assert demo.returncode == 0, output
    assert "There is no display" in output
    assert re.search(r"harbour: \d+ of \d+ nodes placed", output)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_demos_gateway_solves_the_harbour_and_ends_with_the_demo(launch, ending):
    demo = launch("demo", "--terminal")
    port = demo_port(demo)
    await_whole_harbour(port)
    demo.send_signal(ending)
    eventually(lambda: not is_listening(port))


def test_the_demo_opens_the_window_and_may_keep_its_log(launch, tmp_path):
    demo = launch("demo", "--seconds", 2, "--folder", "kept", QT_QPA_PLATFORM="offscreen")
    output = demo.communicate(timeout=PATIENCE)[0]
    assert demo.returncode == 0, output
    assert "nodes placed" not in output
    assert "Traceback" not in output
    assert list((tmp_path / "kept/log").glob("*.mcap"))


@pytest.mark.parametrize("through", ["pseudo-terminal", "broker"])
def test_simulate_feeds_a_gateway_on_the_site_file_that_it_writes(
    launch, tmp_path, request, through
):
    options = ["--mqtt", request.getfixturevalue("broker").url] if through == "broker" else []
    simulator = launch("simulate", "--folder", "trial", *options)
    assert simulator.stdout.readline().startswith("Playing 25 buoys")
    port = free_port()
    edit_site(tmp_path / "trial/site.toml", {"server": {"listen": f"127.0.0.1:{port}"}})
    launch("run", "trial/site.toml")
    await_whole_harbour(port)
    simulator.terminate()
    assert simulator.wait(PATIENCE) == 0
    assert not (tmp_path / "trial/port").is_symlink()


def test_simulate_does_not_wait_for_a_reader_and_keeps_a_site_file(launch, tmp_path):
    (tmp_path / "site.toml").write_text("# mine\n")
    assert launch("simulate", "--folder", ".", "--seconds", 2, "--buoys", 200).wait(PATIENCE) == 0
    assert (tmp_path / "site.toml").read_text() == "# mine\n"


def test_simulate_names_a_broker_that_is_absent(launch):
    simulator = launch("simulate", "--mqtt", f"mqtt://127.0.0.1:{free_port()}")
    assert simulator.communicate(timeout=PATIENCE)[0].startswith("Error: cannot reach the broker")
