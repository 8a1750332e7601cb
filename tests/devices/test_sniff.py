import sys
import termios
import time
from itertools import count
from math import inf

import pytest
from serial.tools.list_ports_common import ListPortInfo

from fieldfix.drivers import sniffing
from fieldfix.drivers.decoders import FORMATS
from fieldfix.drivers.decoders.guess import guess_message, guess_stream
from fieldfix.runtime.site import parse_site
from tests.devices.samples import SAMPLES
from tests.rig import PATIENCE

KEY = "5f2c9ab07d41e6883c1bd09e47a6f215"


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(sniffing, "LISTEN", 0.3)


@pytest.fixture
def sniff_until(run_cli, monkeypatch):
    """Runs `sniff`, whose time is up once it has shown all the `texts`. Gives its output."""

    def sniff(texts, *words):
        def clock():
            shown = sys.stdout.buffer.getvalue().decode()
            return inf if all(text in shown for text in texts) else time.monotonic()

        monkeypatch.setattr(sniffing, "monotonic", clock)
        return run_cli("sniff", *words, "--seconds", PATIENCE).output

    return sniff


def suggested(output, tmp_path):
    tables = [part[part.index("[[sources]]") :] for part in output.split("The format that")[1:]]
    return parse_site("".join(tables), tmp_path).sources


@pytest.mark.parametrize("format", [name for name, each in FORMATS.items() if each.baud])
def test_each_stream_is_named_despite_a_banner(format):
    data = SAMPLES[format].data
    if format == "mapping":
        data = b'{"air": {"temp": 20}}\n'
    assert guess_stream(b"\xff\xfeboot v2\r\n" + data * 3).format == format


@pytest.mark.parametrize("format", [name for name, each in SAMPLES.items() if each.topic])
def test_each_message_is_named(format):
    assert guess_message(SAMPLES[format].topic, SAMPLES[format].data).format == format


def test_nothing_fits_prose():
    assert guess_stream(b"Hello, world\r\nlogin: ") is None
    assert guess_message("status", b"online") is None


def test_ports_are_listed_by_their_lasting_names(run_cli, device, monkeypatch):
    monkeypatch.setattr(sniffing, "BY_ID", device.port.parent)
    monkeypatch.setattr(sniffing, "comports", lambda: [ListPortInfo(str(device.port.resolve()))])
    assert run_cli("sniff").output.startswith(f"{device.port}  ")


def test_a_talking_device_is_shown_and_never_written_to(sniff_until, device, animate, tmp_path):
    animate(lambda _: device.write(SAMPLES["trek1000"].data))
    output = sniff_until(["T3 to A0"], device.port)
    assert any("mc 05" in line and "| T3 to A0: 3.000 m" in line for line in output.splitlines())
    [source] = suggested(output, tmp_path)
    assert (source.serial, source.format) == (str(device.port), "trek1000")
    assert device.read() == b""


@pytest.mark.usefixtures("brisk")
def test_the_speed_is_found(sniff_until, device, animate, tmp_path):
    def talk(_):
        right = termios.tcgetattr(device._near)[4] == termios.B4800
        device.write(SAMPLES["nmea"].data if right else b"\xf8\x80\x00\xfe")

    animate(talk)
    [source] = suggested(sniff_until(["| sensor"], device.port), tmp_path)
    assert (source.format, source.baud) == ("nmea", 4800)


@pytest.mark.usefixtures("brisk")
def test_a_modem_is_found_without_a_ping(sniff_until, device, animate, tmp_path):
    asked = []

    def modem(_):
        asked.append(device.read())
        device.write(b"#A001V21000\r\n" * (b"$?" in asked[-1]))

    animate(modem)
    [source] = suggested(sniff_until(["#A001"], device.port), tmp_path)
    assert (source.format, source.baud) == ("nm3", 9600)
    assert b"$P" not in b"".join(asked)


@pytest.mark.usefixtures("brisk")
def test_passive_sniffing_of_a_silent_port(run_cli, device):
    result = run_cli("sniff", device.port, "--passive", "--seconds", 0.6)
    assert result.exit_code == 1
    assert "no reading was heard" in result.output
    assert device.read() == b""


def test_a_given_format_takes_options(sniff_until, device, animate):
    animate(lambda _: device.send("50.0"))
    options = ["--option", "node=probe", "--option", 'columns=["temperature degF"]']
    output = sniff_until(["| probe"], device.port, "--format", "columns", *options)
    assert "probe: temperature 10 degC" in output


def test_a_broker_with_several_formats_and_secrets(sniff_until, broker, animate, tmp_path):
    tags = count()

    def publish(_):
        broker.publish(f"yard/T{next(tags)}/ranges", {"a": "T", "b": "A", "range": 2})
        broker.publish(f"espresense/devices/irk:{KEY}/hall", {"irk": KEY, "distance": 3})
        broker.publish("setup/password", "hunter2")
        broker.publish("notes", "\x1b[2J")

    broker.publish("notes", "connected")
    animate(publish)
    output = sniff_until(["to hall", "setup/", "notes", "9/ranges", "0/ranges"], broker.url)
    assert {(each.format, each.topic) for each in suggested(output, tmp_path)} == {
        ("json", "yard/+/ranges"),
        ("espresense", "espresense/devices/+/+"),
    }
    assert "to hall: 3.000 m" in output
    assert not any(secret in output for secret in (KEY[:8], "irk", "hunter2", "\x1b"))


def test_a_missing_port_is_a_plain_error(run_cli, tmp_path):
    assert "no such port" in run_cli("sniff", tmp_path / "absent").output
