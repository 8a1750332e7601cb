"""What every decoder promises, whatever it is fed."""

import math
import pickle
import re
import subprocess
import sys
import unicodedata

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.drivers.decoders import FORMATS, make_decoder
from fieldfix.drivers.decoders.base import MAX_LINE, MAX_MESSAGE
from fieldfix.drivers.decoders.redaction import EXCERPT
from fieldfix.drivers.readings import MAX_NAME, Range, Reading, Rejected, Signal
from tests.devices.samples import SAMPLES, opened, plain

every_format = pytest.mark.parametrize("format", FORMATS)
serial_formats = pytest.mark.parametrize("format", [f for f in FORMATS if FORMATS[f].baud])

AWKWARD = [
    *b'nan -inf 1e999 1e308 null true [] {} "" " \\u0000 \\ud800 \xff \x00 \x1b'.split(),
    *b", ; * $ # -".split(),
    *[b"", b" ", b"\r", b"\n", b"9" * 400, b"9" * 5000, b"[" * 2000, b"0001-01-01T00:00+23:00"],
]
KEY = "5f2c9ab07d41e6883c1bd09e47a6f215"


def fresh(format):
    return opened(format, **SAMPLES[format].options)


def as_message(format, data):
    return fresh(format).message(SAMPLES[format].topic or "topic", data)


@st.composite
def damaged(draw, format):
    """Good traffic with some of its words replaced, which reaches deeper than random bytes."""
    words = re.split(rb"([\w.]+)", SAMPLES[format].data * draw(st.integers(1, 2)))
    junk = st.sampled_from(AWKWARD) | st.sampled_from(words) | st.binary(max_size=6)
    for _ in range(draw(st.integers(0, 4))):
        words[draw(st.integers(0, len(words) - 1))] = draw(junk)
    return b"".join(words)


def assert_sound(decoded):
    for each in decoded:
        if isinstance(each, Rejected):
            assert each.cause
            assert (each.cause + each.excerpt).isprintable()
            assert len(each.excerpt) <= EXCERPT
            continue
        assert msgspec.json.decode(msgspec.json.encode(each), type=Reading) == each
        if isinstance(each, Range | Signal):
            assert each.a != each.b
        for key, part in msgspec.structs.asdict(each).items():
            if isinstance(part, float):
                assert math.isfinite(part)
            elif isinstance(part, str) and key != "id":
                assert 0 < len(part) <= MAX_NAME
                assert "Cc" not in map(unicodedata.category, part)


def texts(decoded):
    return [
        each if isinstance(each, Rejected) else plain([each])  # SenML may read the clock
        for each in decoded
    ]


@every_format
def test_the_sample_decodes_as_a_message(format):
    assert plain(as_message(format, SAMPLES[format].data)) == SAMPLES[format].readings


@serial_formats
def test_the_sample_decodes_byte_by_byte(format):
    decoder, sample = fresh(format), SAMPLES[format]
    decoded = [each for byte in sample.data for each in decoder.feed(bytes([byte]))]
    assert plain(decoded) == sample.readings


@serial_formats
@given(data=st.data())
def test_any_split_gives_the_same(format, data):
    traffic = data.draw(damaged(format))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(traffic)), max_size=8)))
    decoder = fresh(format)
    pieces = [traffic[a:b] for a, b in zip([0, *cuts], [*cuts, len(traffic)], strict=True)]
    in_pieces = [each for piece in pieces for each in decoder.feed(piece)]
    assert texts(in_pieces) == texts(fresh(format).feed(traffic))


@every_format
@given(data=st.data())
def test_junk_never_raises_or_makes_an_unsound_reading(format, data):
    traffic = data.draw(damaged(format) | st.binary())
    assert_sound(fresh(format).feed(traffic + b"\n"))
    assert_sound(as_message(format, traffic))
    assert_sound(fresh(format).message(data.draw(st.text()), traffic))


@every_format
def test_each_awkward_word_in_each_place(format):
    words = re.split(rb"([\w.]+)", SAMPLES[format].data)
    for at in range(1, len(words), 2):
        for word in AWKWARD:
            assert_sound(as_message(format, b"".join([*words[:at], word, *words[at + 1 :]])))


@serial_formats
def test_a_port_opened_in_mid_record_gives_nothing_wrong(format):
    sample = SAMPLES[format]
    for cut in range(1, len(sample.data)):
        decoded = plain(make_decoder(format, sample.options).feed(sample.data[cut:]))
        assert set(decoded) <= {None, *sample.readings}, sample.data[cut:]


@serial_formats
@pytest.mark.parametrize("filler", [b"x", b"\x55\x05", b"SESSION_INFO_NTF" + b"[x\n" * 5000])
def test_buffers_are_bounded_and_the_stream_recovers(format, filler):
    decoder, sample = fresh(format), SAMPLES[format]
    decoded = []
    for _ in range(5):
        decoded += decoder.feed(filler * (MAX_LINE // 2 // len(filler)))
        buffers = [part for part in vars(decoder).values() if isinstance(part, bytes | bytearray)]
        assert len(pickle.dumps(buffers)) < 2 * MAX_LINE
    assert set(plain(decoded)) == {None}
    recovered = plain(decoder.feed(b"\n" * 5000 + sample.data))
    assert [each for each in recovered if each] == sample.readings


@every_format
def test_a_message_past_the_size_limit_is_refused(format):
    [refusal] = as_message(format, SAMPLES[format].data.ljust(MAX_MESSAGE + 1))
    assert str(MAX_MESSAGE) in refusal.cause


@pytest.mark.parametrize(
    ("format", "payload"),
    [("csv", b"x\n" * 30_001), *[(f, b"[" + b"{}," * 30_000 + b"{}]") for f in ("json", "senml")]],
    ids=["csv", "json", "senml"],
)
def test_a_message_of_too_many_records_is_refused(format, payload):
    [refusal] = as_message(format, payload)
    assert "over 30000 records" in refusal.cause


@pytest.mark.parametrize("format", [f for f, s in SAMPLES.items() if s.data[:1] in b"[{"])
def test_nesting_past_the_limit_is_refused(format):
    [refusal] = as_message(format, b'{"x":' * 33 + b"1" + b"}" * 33)
    assert "nested more than 32" in refusal.cause


@every_format
def test_a_phone_key_never_shows(format):
    payload = f'{{"id":"irk:{KEY}","irk":"{KEY}","a":"irk:{KEY}","b":"A","range":2,"distance":2}}'
    damage = [payload[:cut] for cut in range(len(payload) + 1)]
    damage += [payload[cut:] for cut in range(len(payload))]
    for text in damage:
        decoder = fresh(format)
        decoded = decoder.message(f"espresense/devices/irk:{KEY}/hall", text.encode())
        shown = repr(decoded + decoder.feed(text.encode() + b"\n"))
        assert "irk" not in shown
        assert not any(KEY[at : at + 17] in shown for at in range(16))


def test_no_decoder_imports_numpy_or_another_format():
    script = (
        "import sys; from importlib import import_module;"
        "from fieldfix.drivers.decoders import FORMATS, make_decoder; make_decoder('json', {});"
        "assert 'pynmea2' not in sys.modules;"
        "[import_module('fieldfix.drivers.decoders.' + f.decoder.split('.')[0])"
        " for f in FORMATS.values()]; assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("dwm101", {}, "did you mean 'dwm1001'"),
        ("zzz", {}, "the choices are json, csv"),
        ("dwm1001", {"nod": "T"}, "did you mean 'node'"),
        ("json", {"node": "T"}, "takes none"),
        ("dwm1001", {"node": ""}, "node"),
        ("nm3", {"ping": [300]}, r"ping\[0\]"),
        ("micromodem", {"ping": [2]}, "own address"),
        ("columns", {}, "columns"),
        ("columns", {"columns": ["temperature m"]}, "'m' does not convert"),
        ("csv", {"columns": ["a", "b"]}, "must include a,b,range"),
        ("mapping", {}, "must name the node"),
        ("mapping", {"node_topic": "a/+"}, "{node}"),
    ],
)
def test_a_bad_format_or_option_is_named(format, options, message):
    with pytest.raises(ValueError, match=message):
        make_decoder(format, options)
