"""Output of real devices, which other people published and the repository does not hold."""

import pytest

from fieldfix.runtime.advice import geometry_warnings
from tests.devices.samples import message, plain, stream


@pytest.fixture
def lines(shared):
    return lambda name: (shared / "devices/captures" / name).read_bytes().strip().splitlines()


@pytest.fixture(params=[b"\n", b"\r\n"], ids=["LF", "CRLF"])
def play(request, lines):
    def play(format, name, **options):
        return stream(format, request.param.join([*lines(name), b""]), **options)

    return play


def links(node, others, ranges):
    return [(node, other, each) for other, each in zip(others.split(), ranges, strict=True)]


def test_dwm1001_still_tag(play):
    found = play("dwm1001", "dwm1001_les_tag_static.txt")
    assert None not in found
    assert {node: at for node, kind, at in found if kind == "anchor"} == {
        "CD37": (0, 0, 0),
        "1495": (0, 3.99, 0),
        "592F": (5, 0, 0),
        "5B01": (5, 3.99, 0),
    }
    assert found[4:8] == links("tag", "CD37 1495 592F 5B01", [2.80, 2.74, 3.60, 3.70])
    assert found[8] == ("tag", "at", (1.90, 1.96, 0.15))
    assert found[-5:-1] == links("tag", "1495 CD37 5B01 592F", [2.72, 2.84, 3.64, 3.62])
    assert found[-1] == ("tag", "at", (1.91, 2.02, 0))


def test_dwm1001_corridor(play):
    found = play("dwm1001", "dwm1001_les_tag_corridor.txt")
    assert found[4:8] == links("tag", "12B9 578F 0837 0F24", [3.38, 19.19, 51.89, 21.07])
    assert (found[8][2], found[-1][2]) == ((52.44, 1.50, -0.21), (52.37, 2.42, 1.92))
    assert "corridor" in geometry_warnings({node: at for node, _, at in found[:4]})[0]


def test_dwm1001_lec(play):
    found = play("dwm1001", "dwm1001_lec_tag.txt")
    assert found[0] == ("0E15", "anchor", (1.75, 4.55, 2.33))
    assert found[4:] == [
        *links("tag", "0E15 1516 41B1 089F", [0, 1.12, 4.38, 4.45]),
        ("tag", "at", (1.54, 4.57, 2.11)),
        *links("tag", "0E15 1516 41B1 089F", [1.61, 2.15, 4.23, 4.37]),
        ("tag", "at", (1.49, 4.02, 0.78)),
    ]


def test_dwm1001_listener(play):
    assert play("dwm1001", "dwm1001_lec_listener.txt") == [
        ("4D18", "at", (-1.31, 0.17, 0.39)),
        ("4CAD", "at", (4.56, 3.29, 1.54)),
    ]


def test_trek1000(play):
    found = play("trek1000", "trek1000_anchor0.txt")
    assert found[:3] == [("A0", "A1", 1.753), ("A0", "A2", 1.692), ("A1", "A2", 0.619)]
    assert found[3:6] == links("T0", "A0 A1 A2", [1.260, 2.286, 2.174])
    assert found.index(None) == len(found) - 1 == 18
    raw = play("trek1000", "trek1000_anchor0.txt", corrected=False)
    assert raw[:3] == links("T0", "A0 A1 A2", [1.031, 2.091, 1.955])
    assert play("trek1000", "trek1000_tag0.txt")[:3] == links("T0", "A0 A1 A2", [1.2, 2.277, 2.132])


def test_dwm3001cdk(play):
    assert play("dwm3001cdk", "dwm3001cdk_cli_four_anchors.txt") == [
        None,
        *links("tag", "0001 0002 0003 0004", [1.46, 2.33, 3.30, 2.22]),
        *links("tag", "0001 0002 0004", [1.47, 2.29, 2.27]),
        *links("tag", "0001 0002 0003 0004", [1.47, 2.33, 3.30, 2.24]),
    ]


def test_linktrack(lines):
    def tag(name, ranges, at=None):
        return links(name, "A0 A1 A2 A3", ranges) + ([(name, "at", at)] if at else [])

    frames = [bytes.fromhex(line.decode()) for line in lines("linktrack_frames.hex")]
    found = [stream("linktrack", frame) for frame in frames]
    assert found[0] == [
        *tag("T0", [3.64, 3.34, 4.90, 4.93], (2.895, 2.419, -0.263)),
        *tag("T2", [3.18, 2.98, 5.30, 5.31], (2.435, 2.399, -1.117)),
    ]
    assert found[1] == tag("T1", [3.125, 5.539, 6.861, 4.684], (2.702, -0.091, 1))
    assert found[2] == []
    assert [kind for _, kind, _ in found[3]] == ["at", "at"]
    assert found[4] == tag("T1", [3.179, 5.548, 6.728, 4.651], (2.782, -0.033, 1))
    assert found[5] == found[7] == tag("T1", [2.850, 6.051, 7.304, 5.350])
    assert len(found[6]) == 32
    assert found[6][:4] == tag("T2", [2.445, 1.748, 2.038, 1.709])
    assert found[6][4:8] == tag("T5", [2.744, 1.427, 2.408, 1.347])
    assert stream("linktrack", b"".join(frames)) == [each for part in found for each in part]


@pytest.mark.parametrize(
    ("use", "expected"), [("distance", [1.53, 3.93, 6.53]), ("rssi", [-65, -93, -89])]
)
def test_espresense(lines, use, expected):
    payloads = lines("espresense_payloads.jsonl")
    found = [message("espresense", "espresense/rooms/hall", each, use=use) for each in payloads]
    assert [plain(each)[0][2] for each in found] == expected


def published(format, rows):
    pairs = [row.split(b"\t") for row in rows]
    found = [plain(message(format, topic.decode(), payload)) for topic, payload in pairs]
    return [{(node, quantity): value for node, quantity, value, _ in each} for each in found]


def test_tasmota(lines):
    found = published("tasmota", lines("tasmota_sensor_mqtt.txt"))
    assert found[0] == {
        ("node1/DS18B20", "temperature"): 27.9,
        ("node1/BME280", "temperature"): 27.8,
        ("node1", "humidity"): 54.5,
        ("node1", "dew_point"): 17.8,
        ("node1", "pressure"): 1018,
        ("node1", "illuminance"): 171,
    }
    assert list(found[1].values()) == [21.125, 20.438, 28.52, pytest.approx(1004.3, abs=0.05)]
    assert [each["node3", "pressure"] for each in found[2:]] == [993.2, 991.3]


def test_zigbee2mqtt(lines):
    found = published("zigbee2mqtt", lines("zigbee2mqtt_mqtt.txt"))
    assert found[0]["Gefrierschrank Keller", "temperature"] == -16.31
    assert [list(found[k].values()) for k in (0, 2, 3)] == [
        [-16.31, 34.35, 1022.6],
        [],
        [23.44, 62.04, 1030.07],
    ]


def test_sea_bird(play):
    columns = ["temperature", "conductivity", "salinity", "sound_speed"]
    found = play("columns", "seabird_sbe45_ship.log", columns=columns)
    assert len(found) == 800
    assert [each[2:] for each in found[:4]] == [
        (21.8054, "degC"),
        (5.1765, "S/m"),
        (36.5878, "psu"),
        (1528.105, "m/s"),
    ]
    found = play("columns", "seabird_sbe38_ship.log", columns=["temperature"])
    assert None not in found
    assert (len(found), found[0][2]) == (100, 21.7652)


def test_gps(play):
    found = play("nmea", "nmea_gps_ship.log")
    assert [kind for _, kind, _ in found] == ["lonlat"] * 30
    assert found[0][2] == (-17.939337, -22.001868)
