"""The manual's examples run, its links lead somewhere, and its commands exist."""

import re
import shlex
from pathlib import Path

import click
import pytest

from fieldfix.cli import COMMANDS, cli
from fieldfix.runtime.site import parse_site

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)


def test_site_file_examples_load(page):
    for block in blocks(page, "toml"):
        assert parse_site(block, page).version == 1


def test_shell_examples_use_real_commands_and_options(page):
    text = "\n".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|[ /])fieldfix (?!-)(.*)", text, re.MULTILINE):
        name, *words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        if name == "fieldfix":  # after `sudo -u fieldfix`
            name, *words = words
        command = cli.get_command(click.Context(cli), name)
        assert name in COMMANDS
        known = {option for each in command.params for option in each.opts + each.secondary_opts}
        assert {word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known


def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
