"""The variants of each ranging format, beyond its sample."""

import pytest

from tests.devices.samples import (
    linktrack_frame,
    linktrack_ranges,
    message,
    nmea,
    opened,
    plain,
    stream,
)

LES = "00A1[0.00,0.00,1.00]=2.00 1E10[4.00,0.00,1.00]=3.00"


@pytest.mark.parametrize(
    ("format", "text", "readings"),
    [
        ("dwm1001", "POS,1.00,-2.00,0.50,60", [("tag", "at", (1, -2, 0.5))]),
        ("dwm1001", "lePOS,2,0B0C,1.00,2.00,3.00,88,x01", [("0B0C", "at", (1, 2, 3))]),
        ("dwm1001", "POS,2,0B0C,nan,nan,nan,0,x01", []),
        (
            "dwm1001",
            "[000012.340 INF] loc_data: 1\n 0) 0B0C[1.00,2.00,3.00,88,x0A]",
            [("0B0C", "at", (1, 2, 3))],
        ),
        (
            "dwm1001",
            "00A1[0.00,0.00,0.00]=2.00 00A2[0.00,-0.00,0.00]=3.00",  # nobody surveyed these
            [("tag", "00A1", 2), ("tag", "00A2", 3)],
        ),
        ("dwm1001", "DIST,2,AN0,00A1,1.00,0.00,0.00,2.00", [None]),
        ("dwm1001", "DIST,1,AN0,00A1,1.00,0,AN0,00A1,1.00,0.00,0.00,2.00", [None]),
        ("dwm1001", "00A1[1.00,0.00,0.00]=2.0" + LES, [None]),
        ("dwm1001", "@\x01\x01\ndwm> si\n Help      :  ? or help\nDIST,0", []),
        (
            "trek1000",
            "mc 00 000003e8 ffffffff 00000000 000007d0 0001 02 00000003 t1:0 2260 ",
            [("T1", "A0", 1), ("T1", "A3", 2)],
        ),
        (
            "trek1000",
            "mc 00" + " ffffffff" * 7 + " 000003e8 0001 02 0 a2:0 2260",
            [("T2", "A7", 1)],
        ),
        ("trek1000", "me 00 1 2\n$RANGE_ERROR,1", []),
        ("trek1000", "mc 0f 000003e8 000003e8 000003e8 0001 02 0 a2:0", [None]),
        (
            "dwm3001cdk",
            '{"Block":4, "results":[{"Addr":"0x1b","Status":"Ok","D_cm":88},'
            '{"Addr":"0x1c","Status":"Err","D_cm":5}]}',
            [("tag", "001B", 0.88)],
        ),
        (
            "dwm3001cdk",
            'SESSION_INFO_NTF: {n_measurements=2\n[mac_address=0x1, status="SUCCESS", '
            "distance[cm]=5]}",
            [None],
        ),
        ("dwm3001cdk", 'ok\nSESSION_STATUS_NTF: {state="IDLE"}', []),
        (
            "mauwb",
            "A0,AT+RANGE=tid:0,timer:5,mask:03,seq:1,range:(0,120,0,0,0,0,0,0),"
            "rssi:(0.00,-80.00,0.00,0.00,0.00,0.00,0.00,0.00)",
            [("T0", "A1", 1.2)],
        ),
        ("mauwb", '{"id":2,"range":[0,75,0,0,0,0,0,0]}\nOK', [("T2", "A1", 0.75)]),
        ("mauwb", "AT+RANGE=tid:0,mask:01,seq:1,range:(50,0,0,0,0,0,0,0)", [None]),
        ("arduino-dw1000", "from: 0x0a1  Range: -0.125 m", [("tag", "A1", -0.125)]),
        ("arduino-dw1000", "84,3.20", [("tag", "84", 3.2)]),
        ("arduino-dw1000", 'delete inactive device: 84\n{"links":[{"A":"84","R":"1.0"}]}', []),
        ("arduino-dw1000", "from: 84\t Range: 1", [None]),
        ("micromodem", nmea("CAMPR,2,1,") + nmea("CAREV,101500,AUV,2.0"), []),
        ("micromodem", "$CAMPR,2,1,0.1000*00", [None]),
        ("nm3", "#B01216\r\n#R009T99999\r\nxQ55\r\n#TO", []),
        ("nm3", "#A001V21000\r\n#U02\r\n\r\n#R012T0320\r\nE", [None, None]),
    ],
)
def test_variants(format, text, readings):
    assert stream(format, text + "\r\n") == readings


def test_dwm1001_states_anchors_when_they_move_and_now_and_then():
    decoder = opened("dwm1001", node="cart")
    first = plain(decoder.feed(f"{LES} le_us=900 est[1.00,1.00,0.00,50]\n".encode()))
    assert first == [
        ("00A1", "anchor", (0, 0, 1)),
        ("1E10", "anchor", (4, 0, 1)),
        ("cart", "00A1", 2),
        ("cart", "1E10", 3),
        ("cart", "at", (1, 1, 0)),
    ]
    assert plain(decoder.feed(f"{LES}\n".encode() * 120)).count(first[0]) == 2
    moved = plain(decoder.feed(f"{LES}\n".replace("4.00", "5.00").encode()))
    assert moved[0] == ("1E10", "anchor", (5, 0, 1))


def test_trek1000_can_use_the_uncorrected_lines():
    lines = "".join(
        f"{kind} 01 {mm:08x}{' 00000000' * 3} 0001 02 00000003 t0:0\n"
        for kind, mm in [("mc", 1200), ("mr", 1000)]
    )
    assert stream("trek1000", lines, corrected=False) == [("T0", "A0", 1)]


def test_a_sketch_that_names_nobody_needs_a_peer():
    line = "Range: 2.50 m\t RX power: -75.00 dBm\t Sampling: 8.00 Hz\n"
    assert "option peer" in opened("arduino-dw1000").feed(line.encode())[0].cause
    assert stream("arduino-dw1000", line, node="A", peer="T") == [("A", "T", 2.5)]


def test_dwm1001_gateway_topics():
    def uplink(kind, payload):
        return plain(message("dwm1001-gateway", f"dwm/node/00c4/uplink/{kind}", payload))

    anchor = {"configuration": {"anchor": {"position": {"x": 1, "y": 2, "z": 3}}}}
    assert uplink("config", anchor) == [("00C4", "anchor", (1, 2, 3))]
    assert uplink("config", {"configuration": {"nodeType": "TAG"}}) == []
    assert uplink("location", {"position": dict.fromkeys("xyz", "NaN")}) == []
    assert uplink("status", {"present": True}) == []


def millimetres(*values):
    return b"".join(each.to_bytes(3, "little", signed=True) for each in values)


def test_linktrack_frames_of_each_type():
    own = b"\x55\x01\x04\x02" + millimetres(1000, -2000, 500, 0, 0, 0, 0, 3000)
    own = own.ljust(127, b"\0")
    every = b"\x55\x00\x04\x02" + millimetres(1000, -2000, 500) + b"\0\0\x2c\x01" + bytes(12)
    entry = b"\x01\x01" + millimetres(3000)
    fix, link = ("T4", "at", (1, -2, 0.5)), ("T4", "A1", 3)
    frames = {
        own + bytes([sum(own) % 256]): [link, fix],
        every.ljust(895, b"\xff") + b"\xee": [link, fix],
        linktrack_frame(2, b"user data"): [],
        linktrack_frame(3, bytes(22) + b"\1\2\4" + millimetres(1000, -2000, 500) + bytes(9)): [fix],
        linktrack_frame(
            4, (b"\2\4" + bytes(7) + millimetres(1000, -2000, 500)).ljust(114, b"\0")
            + b"\1" + entry + bytes(8)
        ): [link, fix],
        linktrack_frame(6, bytes(16) + b"\1\4\0\0\0" + entry): [link],
        linktrack_frame(
            8, b"\2\4" + bytes(17) + b"\1\1\1\0\0\0" + millimetres(3000) + bytes(2)
        ): [link],
    }  # fmt: skip
    for frame, readings in frames.items():
        assert stream("linktrack", frame) == readings


def test_linktrack_finds_the_frame_after_a_damaged_one():
    good = linktrack_ranges(1, [(0, 2000)])
    miscounted = linktrack_frame(5, good[4:20] + b"\2" + good[21:-1])
    for bad in (good[:-1] + b"\0", good[:9], miscounted):
        assert stream("linktrack", bad + good) == [None, ("T1", "A0", 2)]


@pytest.mark.parametrize(
    ("topic", "options", "readings"),
    [
        ("devices/node:attic/hall", {}, [("attic", "hall", 4)]),
        ("devices/watch/hall", {"use": "rssi"}, [("watch", "hall", -80, "dBm")]),
        ("rooms/hall", {}, [("fob", "hall", 4)]),
        ("rooms/hall/telemetry", {}, []),
        ("devices/watch/hall/rssi", {}, []),
        ("devices/node:hall/hall", {}, [None]),
    ],
)
def test_espresense_topics(topic, options, readings):
    payload = {"id": "fob", "distance": 4, "rssi": -80}
    assert plain(message("espresense", f"espresense/{topic}", payload, **options)) == readings


def test_phones_named_by_their_keys_stay_apart():
    keys = ["0" * 32, "0" * 32, "1" * 32]
    topics = [f"espresense/devices/irk:{key}/hall" for key in keys]
    one, same, other = (message("espresense", topic, {"distance": 1})[0].a for topic in topics)
    assert one == same != other
