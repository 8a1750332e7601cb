"""Handshakes and polling, against stand-in devices on a simulated clock."""

import pytest

from fieldfix.drivers.decoders import make_decoder
from fieldfix.drivers.readings import Value
from tests.devices.dwm1001 import Dwm1001
from tests.devices.samples import SAMPLES, nmea, plain

LINES = [b"DIST,1,AN0,00A1,0.00,0.00,0.00,2.00"]


def converse(decoder, device, until, start=0):
    """What was written and what was decoded, each with its time."""
    written, decoded = [], []
    for tenth in range(start * 10, until * 10):
        now = tenth / 10
        if command := decoder.poll(now):
            written.append((now, command))
        decoded += [(now, each) for each in plain(decoder.feed(device(command, now)))]
    return written, decoded


def commands(written):
    return [command for _, command in written]


@pytest.mark.parametrize(
    ("state", "within"), [({}, 4), ({"deaf_entries": 8}, 20), ({"shell": True}, 15)]
)
def test_a_silent_dwm1001_is_started(state, within):
    tag = Dwm1001(LINES, **state)
    written, decoded = converse(make_decoder("dwm1001", {}), tag.exchange, 60)
    assert decoded[0][0] < within
    assert {reading for _, reading in decoded} == {("tag", "00A1", 2)}
    assert commands(written).count(b"lec\r") == 1


@pytest.mark.parametrize("period", [0.1, 3, 10])
def test_a_running_dwm1001_is_never_stopped(period):
    tag = Dwm1001(LINES, period, shell=True, streaming=True)
    written, decoded = converse(make_decoder("dwm1001", {}), tag.exchange, 120)
    assert tag.stops == 0
    assert len(decoded) >= 50 / period
    assert set(commands(written)) <= ({b"si\r"} if period > 2 else set())


def test_a_dwm1001_out_of_range_is_left_on_and_a_rebooted_one_is_restarted():
    tag, decoder = Dwm1001(LINES), make_decoder("dwm1001", {})
    converse(decoder, tag.exchange, 10)
    tag.period = 1000
    converse(decoder, tag.exchange, 200, start=10)
    assert tag.stops == 0
    tag.period = 0.1
    tag.reboot()
    assert converse(decoder, tag.exchange, 240, start=200)[1]
    assert tag.stops == 0


def test_dwm3001cdk_is_started_only_when_silent():
    options = {"address": 11, "responders": [1, 2]}
    record = SAMPLES["dwm3001cdk"].data
    start = b"INITF -MULTI -ADDR=11 -PADDR=[1,2]\r\n"
    assert not converse(make_decoder("dwm3001cdk", options), lambda *_: record, 60)[0]
    assert not converse(make_decoder("dwm3001cdk", {}), lambda *_: b"", 60)[0]
    written, _ = converse(
        make_decoder("dwm3001cdk", options), lambda _, now: record * (3 < now < 30), 50
    )
    assert commands(written) == [start, b"STOP\r\n", start]
    assert written[1][0] > 40


def test_nm3_pings_in_turn_and_waits_out_an_absent_modem():
    def modem(command, now):
        return command + b"\r\n#R001T06400\r\n" if command == b"$P001" else b""

    decoder = make_decoder("nm3", {"ping": [1, 20], "sound_speed": 1480})
    written, decoded = converse(decoder, modem, 10)
    assert commands(written) == [b"$P001", b"$P020"] * 2
    assert [now for now, _ in written] == pytest.approx([0, 2, 7, 9], abs=0.25)
    assert [reading for _, reading in decoded] == [("modem", "1", 296)] * 2


def test_micromodem_pings_modems_then_transponders():
    options = {"address": 1, "ping": [2], "beacons": ["N", "", "S"]}
    written, _ = converse(make_decoder("micromodem", options), lambda *_: b"", 6)
    expected = [nmea("CCMPC,1,2"), nmea("CCPDT,1,1,0,0,2500,1,0,1,0")]
    assert commands(written) == [each.encode() for each in expected]


def test_micromodem_ignores_replies_to_others():
    decoder = make_decoder("micromodem", {"address": 1})
    assert decoder.feed(nmea("CAMPR,2,3,0.1000").encode()) == []


def test_sound_speed_follows_its_sensor():
    decoder, reply = make_decoder("nm3", {"sound_speed_from": "ctd"}), b"#R001T03200\r\n"
    assert "no sound speed has come from ctd" in decoder.feed(reply)[0].cause
    decoder.hear(Value("ctd", "sound_speed", 1528.0, "m/s"))
    decoder.hear(Value("other", "sound_speed", 1400.0, "m/s"))
    decoder.hear(Value("ctd", "sound_speed", 0.0, "m/s"))  # lifted out of the water
    assert plain(decoder.feed(reply)) == [("modem", "1", 152.8)]


def test_an_instrument_is_woken_and_asked():
    def instrument(command, now):
        return {b"\r": b"\r\nS>", b"TS\r": b"TS\r\n9.5\r\nS>"}.get(command, b"")

    decoder = make_decoder("columns", {"columns": ["temperature"], "request": "TS", "interval": 5})
    _, decoded = converse(decoder, instrument, 15)
    assert [reading for _, reading in decoded] == [("sensor", "temperature", 9.5, "degC")] * 3
