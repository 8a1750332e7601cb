import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader

from fieldfix.runtime.inputs import Checkpoint, Configure, Notice
from fieldfix.runtime.log import segment, writer
from fieldfix.runtime.log.reader import DAMAGE, log_span, read_backward, read_log, segment_at
from fieldfix.runtime.log.segment import segment_paths
from fieldfix.runtime.log.writer import write_log
from tests.log.records import flip, story, write_chunks

RECORDS = story(49)


def whole(records):
    return [record for record in records if not isinstance(record, Notice)]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A finished segment's bytes, where its chunks end, and a path to put variants of it."""
    path = tmp_path_factory.mktemp("log") / "1.mcap"
    sizes = write_chunks(path, RECORDS)
    return path.read_bytes(), sizes, path


@pytest.fixture
def rotated(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_RECORDS", 25)
    write_log(tmp_path, story(200))
    assert len(segment_paths(tmp_path)) == 7
    return tmp_path


def test_records_come_back_as_written(tmp_path):
    write_log(tmp_path, RECORDS)
    assert list(read_log(tmp_path)) == list(read_log(*segment_paths(tmp_path))) == RECORDS
    assert list(read_backward(tmp_path)) == RECORDS[::-1]
    assert log_span(tmp_path) == (100, 148)


def test_other_mcap_readers_find_an_index_and_schemas(tmp_path):
    write_chunks(tmp_path / "1.mcap", RECORDS)
    with (tmp_path / "1.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == len(RECORDS)
        schema, _, message = next(reader.iter_messages(topics=["arrival"]))
    assert json.loads(message.data).keys() <= json.loads(schema.data)["properties"].keys()
    assert message.log_time == 102 * 10**9


def test_each_segment_opens_with_the_settings_and_a_checkpoint(rotated):
    for path in segment_paths(rotated):
        assert [type(record) for record in read_log(path)][:2] == [Configure, Checkpoint]


def test_segments_are_ordered_by_number(tmp_path):
    write_chunks(tmp_path / "99999999.mcap", RECORDS[:20])
    write_log(tmp_path, RECORDS[20:])
    assert list(read_log(tmp_path)) == RECORDS


def test_reading_starts_at_the_latest_checkpoint(rotated):
    everything = list(read_log(rotated))
    for start in [*range(100, 305, 3), 129.999, math.inf]:
        expected = min(start, 290) // 10 * 10
        at = everything.index(Checkpoint(expected, b"state %d" % expected))
        assert list(read_log(rotated, start)) == everything[at:]
    assert list(read_log(rotated, 5)) == everything


def test_seeking_passes_over_ruined_segments(rotated):
    for path in segment_paths(rotated)[2:4]:  # times 160 to 219
        path.write_bytes(b"ruined" * 50)
    starts = [next(read_log(rotated, time)).time for time in (135, 200, 235)]
    assert starts == [130, 150, 230]


def test_segment_at_gives_the_first_that_reaches_a_time(rotated):
    paths = segment_paths(rotated)
    found = [segment_at(rotated, time) for time in (0, 129, 129.5, 130, 299, 300)]
    assert found == [paths[0], paths[0], paths[1], paths[1], paths[-1], None]


def test_a_live_segment_reads_without_complaint(tmp_path):
    write_chunks(tmp_path / "1.mcap", RECORDS, finish=False)
    assert list(read_log(tmp_path)) == RECORDS


@given(cut=st.integers(0, 10**6), tail=st.binary(max_size=60) | st.just(bytes(4096)))
def test_every_chunk_before_a_torn_tail_survives(sample, cut, tail):
    data, sizes, path = sample
    cut %= sizes[-1]
    path.write_bytes(data[:cut] + tail)
    kept = 5 * sum(size <= cut for size in sizes)
    assert whole(read_log(path.parent)) in (RECORDS[:kept], RECORDS[: kept + 5])


def test_any_bad_byte_costs_one_chunk_at_most_and_is_reported(sample):
    data, sizes, path = sample
    for offset in range(sizes[2], sizes[3]):
        path.write_bytes(data)
        flip(path, offset)
        records = list(read_log(path))
        assert whole(records) in (RECORDS, RECORDS[:15] + RECORDS[20:]), offset
        if whole(records) != RECORDS:
            assert (records[15].kind, records[15].time) == (DAMAGE, RECORDS[14].time)


@given(
    st.lists(st.tuples(st.integers(40, 10**6), st.integers(0, 300), st.binary(max_size=40))),
    st.floats(90, 160),
)
def test_no_corruption_raises_or_invents_a_record(sample, splices, start):
    data, _, path = sample
    data = bytearray(data)
    for at, removed, inserted in splices:
        at = 40 + at % max(len(data) - 40, 1)
        data[at : at + removed] = inserted
    path.write_bytes(data)
    for records in (read_log(path), read_log(path, start), read_backward(path)):
        assert all(record in RECORDS for record in whole(records))


def test_an_oversized_chunk_is_not_unpacked(tmp_path, monkeypatch):
    write_chunks(tmp_path / "1.mcap", [Checkpoint(1.0, bytes(10**6)), *RECORDS], per_chunk=1)
    monkeypatch.setattr(segment, "MAX_CHUNK", 10**5)
    notice, *records = read_log(tmp_path)
    assert (notice.kind, records) == (DAMAGE, RECORDS)


def test_a_newer_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "VERSION", 2)
    write_log(tmp_path, RECORDS)
    with pytest.raises(ValueError, match="has version 2, which needs a newer fieldfix"):
        list(read_log(tmp_path))


def test_what_is_no_log_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no fieldfix log"):
        log_span(tmp_path)
    (tmp_path / "notes.mcap").write_text("time,a,b,range\n" * 20)
    with pytest.raises(ValueError, match=r"notes\.mcap is not a fieldfix log"):
        list(read_log(tmp_path / "notes.mcap"))
