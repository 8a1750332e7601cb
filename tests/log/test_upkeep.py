import errno
from types import SimpleNamespace

import pytest

from fieldfix.runtime.log.reader import DAMAGE, read_log
from fieldfix.runtime.log.segment import is_finished, segment_paths
from fieldfix.runtime.log.upkeep import MB, claimed, repair, require_space, retain
from fieldfix.runtime.log.writer import SegmentWriter
from tests.log.records import flip, story, write_chunks

RECORDS = story(49)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_unfinished_segment_is_finished_quietly(tmp_path):
    write_chunks(tmp_path / "1.mcap", RECORDS, finish=False)
    assert not is_finished(tmp_path / "1.mcap")
    assert list(repair(tmp_path)) == []
    assert is_finished(tmp_path / "1.mcap")
    assert list(read_log(tmp_path)) == RECORDS


def test_a_sound_segment_is_left_alone(tmp_path):
    write_chunks(tmp_path / "1.mcap", RECORDS)
    before = contents(tmp_path)
    assert list(repair(tmp_path)) == []
    assert contents(tmp_path) == before


@pytest.mark.parametrize("finish", [False, True])
def test_damage_is_cut_out_and_the_original_kept(tmp_path, finish):
    path = tmp_path / "1.mcap"
    flip(path, write_chunks(path, RECORDS, finish=finish)[1] + 100)
    original = path.read_bytes()
    (trouble,) = repair(tmp_path)
    (kept,) = tmp_path.glob("*.damaged")
    assert kept.name in trouble
    assert kept.read_bytes() == original
    records = list(read_log(tmp_path))
    assert records.pop(10).kind == DAMAGE
    assert records == RECORDS[:10] + RECORDS[15:]
    assert list(repair(tmp_path)) == []


def test_a_repair_that_fails_changes_nothing(tmp_path, monkeypatch):
    write_chunks(tmp_path / "1.mcap", RECORDS, finish=False)
    before = contents(tmp_path)

    def full(_writer):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SegmentWriter, "sync", full)
    assert list(repair(tmp_path)) == ["1.mcap could not be repaired: No space left on device"]
    assert contents(tmp_path) == before


def test_a_segment_that_never_got_a_record_goes(tmp_path):
    (tmp_path / "1.mcap").touch()
    assert list(repair(tmp_path)) == []
    assert contents(tmp_path) == {}


def test_retention_deletes_the_oldest_and_nothing_else(tmp_path):
    for name in ("1.mcap", "1.ab.damaged", "2.mcap", "3.mcap", "10.mcap", "mine.mcap"):
        (tmp_path / name).write_bytes(bytes(1000))
    retain(tmp_path, 2500 / MB)
    assert contents(tmp_path).keys() == {"3.mcap", "10.mcap", "mine.mcap"}
    retain(tmp_path, 1 / MB)
    assert segment_paths(tmp_path) == [tmp_path / "10.mcap"]


def test_a_reserve_is_left_free(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=8000 * MB, free=20 * MB)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    require_space(tmp_path)
    disk.free = 15 * MB
    with pytest.raises(OSError, match="the disk is full"):
        require_space(tmp_path)


def test_a_folder_has_one_holder_and_a_lasting_id(tmp_path):
    with claimed(tmp_path / "a") as first, claimed(tmp_path / "b") as other:
        assert first != other
        with pytest.raises(ValueError, match="another gateway"), claimed(tmp_path / "a"):
            pass
    with claimed(tmp_path / "a") as again:
        assert again == first
