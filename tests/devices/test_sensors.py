"""The variants of each sensor format, beyond its sample."""

import time

import pytest

from tests.devices.samples import SAMPLES, message, nmea, opened, plain, stream


def values(readings):
    return [each and each[1:3] for each in readings]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("YXMTW,,C", []),
        ("IIMTW,50,F", [("temperature", 10)]),
        (
            "WIXDR,C,+08.5,C,TempAir,P,0.9985,B,BARO,H,071.0,P,RH,A,2.0,D,ROLL,",
            [("air_temperature", 8.5), ("pressure", 998.5), ("humidity", 71)],
        ),
        ("IIXDR,C,85,C,ENGINE#0,C,9,C,,C,,C,", [("engine0_temperature", 85), ("temperature", 9)]),
        (
            "WIMDA,30.00,I,,B,8.0,C,6.5,C,70.0,,2.5,C,180.0,T,,M,10.0,N,,M",
            [
                ("pressure", 1015.9167),
                ("air_temperature", 8),
                ("temperature", 6.5),
                ("humidity", 70),
                ("dew_point", 2.5),
                ("wind_direction", 180),
                ("wind_speed", 5.1444),
            ],
        ),
        ("GPGGA,,,,,,0,,,,,,,,", []),
        ("GPGGA,1,0030.0,S,17930.0,E,1,5,,,,,,,", [("lonlat", (179.5, -0.5))]),
        ("GPGGA,1,,,,,1,5,,,,,,,", [None]),
        ("GPGGA,1,0030.0,S,17930.0", [None]),
        ("PGMTW,1,C", []),
    ],
)
def test_nmea_sentences(body, expected):
    assert values(stream("nmea", nmea(body))) == expected


def test_nmea_checksums():
    bare, summed, wrong = "$YXMTW,9.5,C\n", nmea("YXMTW,9.5,C"), "$YXMTW,9.5,C*00\n"
    good = ("temperature", 9.5)
    assert values(stream("nmea", bare + summed + wrong + bare)) == [good, good, None, None]


def test_nmea_fix_quality_sets_the_uncertainty():
    fixes = "".join(nmea(f"GPGGA,1,0030.0,S,01030.0,E,{q},5,2.0,,,,,,") for q in (1, 4))
    assert [each.std for each in opened("nmea").feed(fixes.encode())] == [6, 0.04]


def test_nmea_transducers_can_be_named():
    line = nmea("IIXDR,C,7,C,KEEL")
    assert stream("nmea", line, node="B", transducers={"KEEL": "temperature"}) == [
        ("B", "temperature", 7, "degC")
    ]


@pytest.mark.parametrize(
    ("pack", "readings"),
    [
        (
            [{"bn": "n1:", "bv": 20, "n": "temp", "v": 1}, {"bn": "n2:", "n": "Noise", "v": 2}],
            [("n1", "temperature", 21, None), ("n2", "noise", 22, None)],
        ),
        (
            [{"n": "urn:dev:ow:77", "u": "Cel", "v": 3}],
            [("urn:dev:ow:77", "temperature", 3, "degC")],
        ),
        ([{"n": "n1/humidity", "u": "%", "v": 0.4}], [("n1", "humidity", 40, "%")]),
        ([{"bn": "n1", "u": "lon", "v": 3}, {"u": "lat", "v": 4}], [("n1", "lonlat", (3, 4))]),
        ([{"bn": "n1:", "n": "door", "vb": True}, {"n": "label", "vs": "x"}], []),
        ([{"n": "temp", "v": 3}], [None]),
        ([{"bn": "n1:", "n": "temp", "v": 3, "must_": 1}], [None]),
        ([{"bn": "n1:", "n": "temp", "v": 3, "bver": 11}], [None]),
    ],
)
def test_senml_packs(pack, readings):
    assert plain(message("senml", "t", pack)) == readings


def test_senml_times_are_unix_or_relative_to_now():
    def times(**base):
        pack = [{"bn": "n:", "n": "temp", "v": 1, "t": -60, **base}, {"n": "temp", "v": 2}]
        return [each.time for each in message("senml", "t", pack)]

    assert times(bt=1.7e9) == [1.7e9 - 60, 1.7e9]
    earlier, now = times()
    assert now - earlier == pytest.approx(60)
    assert now == pytest.approx(time.time(), abs=600)


def test_columns_need_the_stated_count():
    text = "S>\n9.5 35.1\nt1= 9.5, s= 35.1\n9.5\n9.5, x\n"
    row = [("temperature", 9.5), ("salinity", 35.1)]
    found = stream("columns", text, columns=["temperature", "salinity"])
    assert values(found) == [*row, *row, None, None]


@pytest.mark.parametrize("topic", ["bridge/state", "lamp/set", "lamp/set/x", "lamp/availability"])
def test_zigbee2mqtt_skips_what_is_not_a_report(topic):
    assert message("zigbee2mqtt", f"zigbee2mqtt/{topic}", b"online") == []


@pytest.mark.parametrize("failed", [None, True, "nan", [1]])
def test_a_failed_sensor_costs_only_its_own_value(failed):
    found = message("zigbee2mqtt", "z/n", {"temperature": failed, "humidity": 50})
    assert plain(found) == [("n", "humidity", 50, "%"), None]


def test_tasmota_keeps_probes_apart_and_drops_their_fault_codes():
    payload = {f"DS18B20-{k}": {"Temperature": t} for k, t in enumerate([4.5, 85, -127], 1)}
    found = message("tasmota", "tele/tank/SENSOR", payload | {"AM2301": {"Humidity": 60}})
    assert plain(found) == [
        ("tank/DS18B20-1", "temperature", 4.5, "degC"),
        ("tank", "humidity", 60, "%"),
        None,
        None,
    ]


@pytest.mark.parametrize("format", ["things-stack", "chirpstack"])
def test_an_uplink_has_its_time_and_a_repeatable_id(format):
    sample = SAMPLES[format]
    first, again, later = (
        message(format, sample.topic, data)[-1]
        for data in (sample.data, sample.data, sample.data.replace(b"T10", b"T11"))
    )
    assert first.time == pytest.approx(1746439200.123456, abs=1e-5)
    assert first.id == again.id != later.id


def test_an_uplink_without_decoded_values_says_so():
    [refusal] = message("chirpstack", "t", {"deviceInfo": {"deviceName": "n"}, "data": "AQI="})
    assert "no values at object" in refusal.cause


def test_a_topic_for_each_value():
    options = {"node_topic": "farm/{node}/+"}
    found = message("mapping", "farm/barn/Temp", b"7.5", **options)
    assert plain(found) == [("barn", "temperature", 7.5, None)]
    assert "does not match" in message("mapping", "town/barn/temp", b"7.5", **options)[0].cause
