"""A segment that a real gateway wrote in each version of the format. Never write these again."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from fieldfix.runtime.inputs import Arrival
from fieldfix.runtime.log.reader import DAMAGE, read_log
from fieldfix.runtime.replay import resume
from fieldfix.runtime.store import Store
from fieldfix.runtime.view import snapshot

VERSION_1 = Path(__file__).with_name("version-1.mcap")


def test_version_1_reads_whole():
    records = list(read_log(VERSION_1))
    readings = [r for each in records if isinstance(each, Arrival) for r in each.readings]
    kinds = Counter(type(reading).__name__ for reading in readings)
    assert kinds == {"Range": 32, "Value": 8, "Signal": 1, "Position": 1}
    assert DAMAGE not in [getattr(record, "kind", None) for record in records]


def test_the_engine_resumes_from_version_1(tmp_path):
    shutil.copy(VERSION_1, tmp_path / "00000001.mcap")
    engine = resume(tmp_path, Store(tmp_path))
    assert engine.configuration.layout.targets == {"T": (9, 9)}
    shown = snapshot(engine, [], engine.time)
    assert shown.nodes["T"].position == pytest.approx((4, 6), abs=0.01)
