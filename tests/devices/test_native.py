import json

import pytest

from fieldfix.drivers.decoders import make_decoder
from tests.devices.samples import message, opened, plain, stream

RANGE = {"a": "T", "b": "A", "range": 2.5}


def ids(*records):
    decoder = make_decoder("json", {})
    return [decoder.message("t", json.dumps(RANGE | each).encode())[0].id for each in records]


@pytest.mark.parametrize(
    ("record", "reading"),
    [
        ({"a": 1, "b": "0837", "range": 3, "note": [1]}, ("1", "0837", 3)),
        ({"a": "T", "b": "A", "range": "350", "unit": "cm"}, ("T", "A", 3.5)),
        ({"a": "T", "b": "A", "range": -0.2, "rssi": -60}, ("T", "A", -0.2)),
        ({"a": "T", "b": "A", "rssi": -60}, ("T", "A", -60, "dBm")),
        ({"node": "B", "x": 1, "y": 2, "z": 3}, ("B", "at", (1, 2, 3))),
        ({"node": "B", "lon": 4.5, "lat": -3}, ("B", "lonlat", (4.5, -3))),
        ({"node": "B", "quantity": "ozone", "value": 0}, ("B", "ozone", 0, None)),
        ({"node": "B", "quantity": "depth", "value": 10, "unit": "ft"}, ("B", "depth", 3.048, "m")),
        ({"node": "B", "quantity": "rise", "value": 2, "unit": "kelvin"}, ("B", "rise", 2, "K")),
    ],
)
def test_json_and_csv_share_their_keys(record, reading):
    assert plain(message("json", "t", record)) == [reading]
    table = ",".join(record) + "\n" + ",".join(map(str, record.values())) + "\n"
    assert stream("csv", table) == [reading]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"range": "far"}, "range"),
        ({"range": "nan"}, "not a possible range"),
        ({"range": 1e300}, "not a possible range"),
        ({"range": True}, "range"),
        ({"range": None}, "a reading needs"),
        ({"unit": "degC"}, "cannot convert"),
        ({"b": "T"}, "same node"),
        ({"a": " "}, "empty"),
        ({"a": "x" * 129}, "over 128"),
        ({"a": "T\x1b[2J"}, "control character"),
        ({"time": "noon"}, "ISO 8601"),
    ],
)
def test_a_bad_record_costs_only_itself(change, cause):
    refusal, good = message("json", "t", [RANGE | change, RANGE])
    assert cause in refusal.cause
    assert plain([good]) == [("T", "A", 2.5)]


@pytest.mark.parametrize(
    "time",
    [1.7e9, "1700000000", 1_700_000_000_000, "2023-11-14T22:13:20", "2023-11-15T00:13:20+02:00"],
)
def test_times(time):
    assert message("json", "t", RANGE | {"time": time})[0].time == 1.7e9


def test_a_message_may_be_indented_or_hold_several_lines():
    assert len(message("json", "t", b"\xef\xbb\xbf " + json.dumps(RANGE, indent=2).encode())) == 1
    lines = "\r\n".join([json.dumps(RANGE)] * 3).encode()
    assert plain(message("json", "t", lines)) == [("T", "A", 2.5)] * 3


def test_brackets_in_text_and_long_arrays_are_not_nesting():
    assert (
        plain(message("json", "t", [RANGE | {"note": '\\"[' * 50}] * 50)) == [("T", "A", 2.5)] * 50
    )


@pytest.mark.parametrize("identity", [{"seq": 4, "boot": 9}, {"seq": 4, "time": 1.7e9}])
def test_only_a_true_repeat_shares_an_id(identity):
    changes = [{"a": "U"}, {"b": "B"}, {"range": 2.6}, {"seq": 5}, {"boot": 10}, {"time": 1.8e9}]
    first, again, *others = ids(identity, identity, *[identity | each for each in changes])
    assert first == again
    assert len({None, first, *others}) == len(changes) + 2


def test_a_counter_that_may_restart_identifies_nothing():
    assert ids({"seq": 0}, {"seq": 0, "time": 0.5}, {"boot": 1}) == [None] * 3


@pytest.mark.parametrize("top", [2**8, 2**16])
def test_a_counter_that_wraps_makes_no_false_duplicate(top):
    laps = [*range(20), *range(top - 20, top)] * 3
    given = [each for each in ids(*[{"seq": seq, "boot": 1} for seq in laps]) if each]
    assert len(given) == len(set(given)) == 40


def test_a_whole_first_json_line_is_kept():
    assert plain(make_decoder("json", {}).feed(json.dumps(RANGE).encode() + b"\n")) == [
        ("T", "A", 2.5)
    ]


def test_a_first_csv_line_is_kept_only_after_silence():
    assert plain(opened("csv").feed(b"12,A,3.5\n")) == [("12", "A", 3.5)]
    busy = make_decoder("csv", {})
    busy.poll(0)
    busy.feed(b"2,A,")
    busy.poll(5)
    assert plain(busy.feed(b"3.5\n12,A,3.5\n")) == [None, ("12", "A", 3.5)]


@pytest.mark.parametrize(
    "table",
    [
        "T,A,2.5\n",
        "17.0,T,A,2.5\r",
        "\ufeffRange, B, A\r\n\r\n,,\r\n2.5, A, T\r\n",
        'a;b;range\n"T";"A";2.5\n',
        "time;a;b;range\n0,5;T;A;2,5\n",
        "a\tb\trange\nT\tA\t02.50\n",
    ],
)
def test_csv_as_devices_print_it(table):
    assert stream("csv", table) == [("T", "A", 2.5)]


def test_csv_without_a_header_does_not_guess():
    assert stream("csv", "T,A,-71\nT,3.0,4.0\n1,2,3.5,-70\nT,A,1,2,3\nT,A,x\n") == [None] * 5
    assert stream("csv", 'T,A,"1,203"\n') == [None]
    assert stream("csv", "B,temperature,9\n") == [("B", "temperature", 9, None)]
    assert stream("csv", "T,A,-71\n", columns=["a", "b", "rssi"]) == [("T", "A", -71, "dBm")]


def test_a_csv_header_belongs_to_its_topic():
    decoder = make_decoder("csv", {})
    decoder.message("one", b"b,a,range")
    assert plain(decoder.message("one", b"A,T,1")) == [("T", "A", 1)]
    assert plain(decoder.message("two", b"A,T,1")) == [("A", "T", 1)]


@pytest.mark.parametrize("key", ["password", "api_key", "AppSKey", "token"])
def test_an_excerpt_stops_at_a_secret(key):
    [refusal] = message("json", "t", {"user": "x", key: "hunter2"})
    assert "user" in refusal.excerpt
    assert "hunter2" not in refusal.excerpt
