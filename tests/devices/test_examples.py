from pathlib import Path

import pytest

from fieldfix.drivers.decoders import FORMATS
from fieldfix.runtime.site import load_site
from tests.devices.samples import SAMPLES, opened, plain

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_has_an_example_that_checks_and_decodes(format, run_cli, monkeypatch):
    monkeypatch.setenv("THINGS_KEY", "key")
    path = EXAMPLES / f"{format}.toml"
    result = run_cli("check", path)
    assert result.exit_code == 0, result.output
    assert all("/dev/tty" in line for line in result.output.splitlines() if "Warning" in line)

    source, sample = load_site(path).sources[0], SAMPLES[format]
    assert source.format == format
    decoded = plain(opened(format, **source.options).message(sample.topic or "t", sample.data))
    assert decoded
    assert None not in decoded
