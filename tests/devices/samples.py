"""Traffic in every format, written from the format descriptions, with what it decodes to."""

import json
import struct
from functools import reduce
from operator import xor
from typing import NamedTuple

from fieldfix.drivers.decoders import make_decoder
from fieldfix.drivers.readings import Position, Range, Rejected, Signal, Value


def plain(decoded):
    """Readings as short tuples, rounded; a rejection as None."""
    return [_plain(each) for each in decoded]


def _plain(reading):
    match reading:
        case Range():
            return reading.a, reading.b, round(reading.range, 4)
        case Signal():
            return reading.a, reading.b, reading.rssi, "dBm"
        case Value():
            return reading.node, reading.quantity, round(reading.value, 4), reading.unit
        case Position():
            at = tuple(round(each, 6) for each in reading.position or reading.lonlat)
            kind = "anchor" if reading.anchor else "lonlat" if reading.lonlat else "at"
            return reading.node, kind, at
        case Rejected():
            return None


def opened(format, **options):
    """A decoder whose port was quiet on opening."""
    decoder = make_decoder(format, options)
    decoder.poll(0.0)
    decoder.poll(0.2)
    return decoder


def stream(format, data, **options):
    return plain(opened(format, **options).feed(data.encode() if isinstance(data, str) else data))


def message(format, topic, payload, **options):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return make_decoder(format, options).message(topic, payload)


def nmea(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"


def linktrack_frame(kind, body):
    frame = struct.pack("<BBH", 0x55, kind, len(body) + 5) + body
    return frame + bytes([sum(frame) % 256])


def linktrack_ranges(tag, millimetres):
    entries = [bytes([1, k]) + mm.to_bytes(3, "little") + b"\xb0\xa0" for k, mm in millimetres]
    return linktrack_frame(5, bytes([2, tag, *[0] * 14, len(entries)]) + b"".join(entries))


class Sample(NamedTuple):
    data: bytes
    readings: list
    options: dict = {}
    topic: str | None = None  # for the formats that come over MQTT


def _sample(data, readings, topic=None, **options):
    data = json.dumps(data) if isinstance(data, dict | list) else data
    return Sample(data.encode() if isinstance(data, str) else data, readings, options, topic)


SAMPLES = {
    "json": _sample(
        '{"a": 7, "b": "A0", "range": 4.25}\r\n[{"node": "B1", "x": 1, "y": 2}]\r\n',
        [("7", "A0", 4.25), ("B1", "at", (1, 2))],
    ),
    "csv": _sample(
        "time,a,b,range\r\n1.5,0837,0E15,4.25\r\n1.6,T1,A0,+.5\r\n",
        [("0837", "0E15", 4.25), ("T1", "A0", 0.5)],
    ),
    "dwm1001": _sample(
        "dwm> lec\r\nDIST,2,AN0,0A11,0.00,0.00,2.00,3.10,AN1,1B22,6.00,-0.00,2.00,4.45,"
        "POS,2.10,1.30,0.90,71\r\n",
        [
            ("0A11", "anchor", (0, 0, 2)),
            ("1B22", "anchor", (6, 0, 2)),
            ("tag", "0A11", 3.1),
            ("tag", "1B22", 4.45),
            ("tag", "at", (2.1, 1.3, 0.9)),
        ],
    ),
    "dwm1001-gateway": _sample(
        {"position": {"x": 4.5, "y": 7.25, "z": 0.5, "quality": 80}, "superFrameNumber": 3},
        [("0A1F", "at", (4.5, 7.25, 0.5))],
        topic="dwm/node/0a1f/uplink/location",
    ),
    "trek1000": _sample(
        "mc 05 00000bb8 00000fa0 00001388 00000000 0102 1f 0001e240 a3:0\r\n"
        "mr 05 00000af0 00000ed8 000012c0 00000000 0102 1f 40224022 a3:0\r\n"
        "ma 0e 00000000 00001770 00001f40 00002710 0105 20 0001e2a4 a0:0\r\n",
        [("T3", "A0", 3), ("T3", "A2", 5), ("A0", "A1", 6), ("A0", "A2", 8), ("A1", "A2", 10)],
    ),
    "dwm3001cdk": _sample(
        "SESSION_INFO_NTF: {session_handle=1, sequence_number=9, n_measurements=3\r\n"
        ' [mac_address=0x0001, status="SUCCESS", distance[cm]=512, RSSI[dBm]=-70.5];\r\r\n\r\n'
        ' [mac_address=0x0002, status="RX_TIMEOUT"];\r\n'
        ' [mac_address=0x000a, status="SUCCESS", distance[cm]=-3]}\r\n',
        [("tag", "0001", 5.12), ("tag", "000A", -0.03)],
    ),
    "mauwb": _sample(
        "AT+RANGE=tid:4,mask:0B,seq:17,range:(250,0,999,1210,0,0,0,0),"
        "ancid:(0,1,-1,19,-1,-1,-1,-1)\r\n",
        [("T4", "A0", 2.5), ("T4", "A19", 12.1)],
    ),
    "arduino-dw1000": _sample(
        "### TAG ###\r\nfrom: 2B81\t Range: 7.35 m\t RX power: -71.20 dBm\r\n",
        [("tag", "2B81", 7.35)],
    ),
    "linktrack": _sample(
        linktrack_ranges(3, [(0, 0x5555), (1, 0), (2, 4200)]),
        [("T3", "A0", 21.845), ("T3", "A2", 4.2)],
    ),
    "espresense": _sample(
        {"id": "tile:77", "rssi@1m": -60, "rssi": -72.5, "distance": 2.9, "temp": 19.5},
        [("tile:77", "hall", 2.9), ("tile:77", "temperature", 19.5, "degC")],
        topic="espresense/devices/tile:77/hall",
    ),
    "micromodem": _sample(
        nmea("CAMPC,1,5") + nmea("CAMPR,5,1,0.2000") + nmea("SNTTA,0.1000,,0.0400,,101500.00"),
        [("1", "5", 300), ("1", "north", 150), ("1", "south", 60)],
        address=1,
        beacons=["north", "", "south"],
    ),
    "nm3": _sample("$P007\r\n#R007T03200\r\n#B01205helloQ55\r\n", [("modem", "7", 150)]),
    "nmea": _sample(
        nmea("GNGGA,101500.00,5430.000000,N,00415.000000,W,4,12,0.8,3.1,M,49.0,M,,")
        + nmea("GPVTG,10.0,T,,M,1.0,N,,K,A")
        + nmea("YXMTW,11.5,C"),
        [("sensor", "lonlat", (-4.25, 54.5)), ("sensor", "temperature", 11.5, "degC")],
    ),
    "senml": _sample(
        '[{"bn":"buoy4/","bu":"K","n":"temp","v":285.15},{"n":"pressure","u":"Pa","v":101200}]\n',
        [("buoy4", "temperature", 12, "degC"), ("buoy4", "pressure", 1012, "hPa")],
    ),
    "columns": _sample(
        "# 12.5000,  41.2000, 03 Mar 2021, 08:15:00\r\n",
        [("sensor", "temperature", 12.5, "degC"), ("sensor", "conductivity", 4.12, "S/m")],
        columns=["temperature", "conductivity mS/cm", "-", "-"],
    ),
    "zigbee2mqtt": _sample(
        {"battery": 90, "linkquality": 120, "temperature": 4.5, "humidity": 81},
        [("cellar/süd", "temperature", 4.5, "degC"), ("cellar/süd", "humidity", 81, "%")],
        topic="zigbee2mqtt/cellar/süd",
    ),
    "tasmota": _sample(
        {
            "Time": "2025-05-05T10:00:00",
            "BMP280": {"Temperature": 68, "Pressure": 760},
            "ESP32": {"Temperature": 120},
            "PressureUnit": "mmHg",
            "TempUnit": "F",
        },
        [("shed", "temperature", 20, "degC"), ("shed", "pressure", 1013.2501, "hPa")],
        topic="tele/shed/SENSOR",
    ),
    "things-stack": _sample(
        {
            "end_device_ids": {"device_id": "well-2"},
            "received_at": "2025-05-05T10:00:00.123456789Z",
            "uplink_message": {
                "decoded_payload": {"temperature_1": 8.5, "battery": 3.1},
                "locations": {"user": {"latitude": 52.5, "longitude": 5.25}},
            },
        },
        [("well-2", "lonlat", (5.25, 52.5)), ("well-2", "temperature", 8.5, None)],
        topic="v3/farm@ttn/devices/well-2/up",
    ),
    "chirpstack": _sample(
        {
            "time": "2025-05-05T10:00:00.123456789+00:00",
            "deviceInfo": {"deviceName": "row 9"},
            "object": {"soilMoisture": 31},
        },
        [("row 9", "soil_moisture", 31, None)],
        topic="application/5/device/00aa00bb00cc00dd/event/up",
    ),
    "mapping": _sample(
        '{"unit": {"serial": 41}, "probes": [{"t": "50"}, {"t": 0}]}\n',
        [("41", "temperature", 10, "degC")],
        node_path="unit.serial",
        values={"probes.0.t": "temperature °F"},
    ),
}
