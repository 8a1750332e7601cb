import csv
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text, encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def save_rows(name, header, rows):
    return save(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def load_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def succeed(run_cli):
    """Run a command line, and give what it printed."""

    def run(line):
        result = run_cli(*line.split())
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def refuse(run_cli):
    """Run a command line that must fail and leave the folder as it was, and give its message."""

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def run(line):
        before = contents()
        result = run_cli(*line.split())
        assert result.exit_code != 0, result.output
        assert contents() == before
        return result.output

    return run
