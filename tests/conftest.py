import os
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import pytest
from click.testing import CliRunner
from hypothesis import settings

from fieldfix.cli import cli

pytest_plugins = ["tests.rig"]

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=20_000, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _own_settings(tmp_path_factory):
    """No test, or process that it starts, touches the user's settings or gateway."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("settings"))
    os.environ.pop("FIELDFIX_URL", None)


@pytest.fixture
def shared():
    """Measured data and captures, which other people own and the repository does not hold."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


@pytest.fixture
def run_cli():
    """Run a command in this process. Any exception that would show a traceback fails the test."""
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
