import csv
from itertools import pairwise

import msgspec
import numpy as np
import pytest
import xarray

from fieldfix.drivers.files.output import write_csv
from fieldfix.runtime import commands
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Arrival, Checkpoint, Configure, Tick
from fieldfix.runtime.layout import Layout, Node
from fieldfix.runtime.log.writer import write_log
from fieldfix.runtime.player import Player
from fieldfix.runtime.recording import Recording
from fieldfix.runtime.replay import resume, ticked
from fieldfix.runtime.simulator.harbour import Harbour
from fieldfix.runtime.simulator.site import write_demo_site
from fieldfix.runtime.site import load_site
from fieldfix.runtime.store import Store
from fieldfix.runtime.updates import Playback
from fieldfix.runtime.view import View, snapshot
from tests.engine.conftest import ranges, temperature
from tests.engine.test_fields import SPOTS, WEIGHTS, values
from tests.rig import ANCHORS


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def picture(engine):
    return msgspec.msgpack.encode(View(engine).updates([], engine.time))


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    """The folder of a simulated run's log, and what was shown at each tick."""
    folder = tmp_path_factory.mktemp("harbour")
    layout = load_site(write_demo_site(folder, buoys=10, cells=400)).layout
    engine = Engine(Store(folder / "log"), defer=True)
    files = {path: engine.store.add(folder / path) for path in layout.paths}
    records, shown = [Configure(0.0, layout, files)], {}
    engine.apply(records[0])
    arrivals = (Arrival(s.time, None, "sim", s.readings) for s in Harbour(3, 10).sweeps(40))
    for item in ticked(engine, arrivals):
        engine.apply(item)
        records.append(item)
        if isinstance(item, Tick):
            shown[item.time] = picture(engine)
        if len(records) % 25 == 0:
            records.append(engine.checkpoint())
    write_log(folder / "log", records)
    return folder, records, shown


@pytest.fixture
def walk(tmp_path):
    """A tag that walks east at 0.5 m/s for 30 s, as CSV files."""
    times = np.arange(300) / 10
    readings = [(t, r.a, r.b, r.range) for t in times for r in ranges("T", (2 + t / 2, 5))]
    write_csv(tmp_path / "walk.csv", ["time", "a", "b", "range"], readings)
    write_csv(tmp_path / "anchors.csv", ["node", "x", "y"], [(n, *at) for n, at in ANCHORS.items()])
    return tmp_path / "walk.csv", tmp_path / "anchors.csv"


def test_an_engine_restored_from_any_checkpoint_goes_on_exactly(harbour):
    folder, records, shown = harbour
    starts = [n for n, record in enumerate(records) if isinstance(record, Checkpoint)]
    for start in starts:
        engine = Engine(Store(folder / "log"))
        engine.restore(records[start])
        for record in records[start + 1 : start + 40]:
            if isinstance(record, Checkpoint):
                assert engine.checkpoint() == record
            else:
                engine.apply(record)
            if isinstance(record, Tick):
                assert picture(engine) == shown[record.time]
    assert len(starts) > 3


def test_an_unreadable_checkpoint_is_rebuilt_from_the_readings(harbour, tmp_path):
    folder, records, _ = harbour
    broken = [Checkpoint(r.time, b"other") if isinstance(r, Checkpoint) else r for r in records]
    write_log(tmp_path, broken)
    whole, rebuilt = (resume(log, Store(folder / "log")) for log in (folder / "log", tmp_path))
    nodes = snapshot(rebuilt, [], rebuilt.time).nodes
    for name, node in snapshot(whole, [], whole.time).nodes.items():
        assert nodes[name].position == pytest.approx(node.position, abs=1)


@pytest.mark.parametrize("solved_again", [False, True])
def test_seeking_gives_the_picture_that_playing_gives(harbour, solved_again):
    folder, _, shown = harbour
    player = Player(Recording(folder / "log", folder / "site.toml" if solved_again else None))
    player.scan._spacing = 20
    player.scan.advance(np.inf)
    for time in np.random.default_rng(0).permutation(list(shown))[:12]:
        player.handle(commands.Seek(float(time)))
        player.catch_up(np.inf)
        assert picture(player.engine) == shown[time]


def test_a_player_steps_plays_to_the_end_and_refuses_edits(walk):
    player = Player(Recording(walk[0], anchors=walk[1]))
    times = []
    for command in commands.Step(), commands.Step(), commands.Step(back=True):
        player.handle(command)
        times.append(player.time)
    assert times == pytest.approx([0.18, 0.28, 0.18])
    player.handle(commands.Play(100))
    player.elapse(1)
    player.catch_up(np.inf)
    assert player.updates()[0] == Playback(
        0, pytest.approx(29.98), pytest.approx(29.98), 100, False
    )
    series = player.handle(commands.GetLinkSeries("A0", "T"))
    assert series.fitted[-1] == pytest.approx(series.measured[-1], abs=0.05)
    with pytest.raises(ValueError, match="cannot be changed"):
        player.handle(commands.Undo())


def test_a_csv_becomes_positions_in_time_order(walk, run_cli, tmp_path):
    result = run_cli("replay", walk[0], "--anchors", walk[1], "-o", tmp_path / "out.csv")
    track = rows(tmp_path / "out.csv")
    assert "1 of 1 moving nodes end with a position" in result.output
    assert list(track[0])[:5] == ["time", "node", "x", "y", "accuracy"]
    assert all(float(a["time"]) < float(b["time"]) for a, b in pairwise(track))
    for row in track[30:]:
        assert float(row["x"]) == pytest.approx(2 + float(row["time"]) / 2, abs=0.05)


def test_the_order_of_rows_does_not_matter(walk, run_cli, tmp_path):
    header, *lines = walk[0].read_text().splitlines()
    by_anchor = sorted(lines, key=lambda line: line.split(",")[2])
    (tmp_path / "sorted.csv").write_text("\n".join([header, *by_anchor]))
    for name in "walk", "sorted":
        run_cli("replay", tmp_path / f"{name}.csv", "--anchors", walk[1], "-o", tmp_path / name)
    assert rows(tmp_path / "sorted") == rows(tmp_path / "walk")


def test_a_log_is_solved_again_with_corrected_anchors(harbour, run_cli, tmp_path):
    folder = harbour[0]
    anchors = load_site(folder / "site.toml").anchors
    moved = [(name, x + 100, y) for name, (x, y) in anchors.items()]
    write_csv(tmp_path / "moved.csv", ["node", "x", "y"], moved)
    run_cli("replay", folder / "log", "-o", tmp_path / "a.csv")
    run_cli("replay", folder / "log", "--anchors", tmp_path / "moved.csv", "-o", tmp_path / "b.csv")
    old, new = ({row["node"]: row for row in rows(tmp_path / n)} for n in ("a.csv", "b.csv"))
    shifts = [float(new[name]["x"]) - float(row["x"]) for name, row in old.items() if row["x"]]
    assert shifts == pytest.approx([100] * len(shifts), abs=0.1)
    assert len(shifts) >= 8
    assert all(row["lon"] for row in old.values() if row["x"])


@pytest.mark.parametrize("learned", [True, False])
def test_values_and_fields_are_written(model_path, run_cli, tmp_path, learned):
    nodes = "".join(f"[nodes.{name}]\nposition = {list(at)}\n" for name, at in SPOTS.items())
    model = f'model = "{model_path}"\n' if learned else ""
    (tmp_path / "site.toml").write_text(f"[fields.temperature]\n{model}{nodes}")
    days = [1.7e9 + 86_400 * day for day in range(4)]
    readings = [
        (time, each.node, each.quantity, each.value + 8 * (each.node == "B4" and day == 3))
        for day, time in enumerate(days)
        for each in values(WEIGHTS * (1 + day / 4)).values()
    ]
    write_csv(tmp_path / "in.csv", ["time", "node", "quantity", "value"], readings)
    outputs = "--values", tmp_path / "values.csv", "--fields", tmp_path / "field.nc"
    run_cli("replay", tmp_path / "in.csv", "--site", tmp_path / "site.toml", *outputs)
    written = rows(tmp_path / "values.csv")
    assert len(written) == len(readings)
    assert [(r["node"], r["x"]) for r in written if r["flag"] != "good"] == [("B4", "7.0")]
    with xarray.open_dataset(tmp_path / "field.nc") as dataset:
        middle = dataset.temperature.sel(x=10, y=8, method="nearest").to_numpy()
        assert (dataset.time.to_numpy() == np.array(days).astype("datetime64[s]")).all()
    expected = [temperature([(10, 8)], WEIGHTS * (1 + day / 4))[0] for day in range(4)]
    assert middle == pytest.approx(expected, abs=0.2)


def test_bad_replays_get_a_plain_message_and_write_nothing(walk, run_cli, tmp_path):
    (tmp_path / "junk.mcap").write_bytes(b"not a log")
    for words, message in [
        ([walk[0]], "say what to write"),
        ([walk[0], "-o", walk[0]], "is also an input"),
        ([tmp_path / "junk.mcap", "-o", tmp_path / "out.csv"], "not a fieldfix log"),
        ([walk[0], "--fields", tmp_path / "out.txt"], "must end in .nc or .csv"),
        ([walk[0], "--fields", tmp_path / "out.nc"], "no field under [fields] got a value"),
    ]:
        result = run_cli("replay", *words)
        assert result.exit_code
        assert message in result.output
    assert not list(tmp_path.glob("out*"))


def test_a_replay_says_when_no_id_matches_an_anchor(walk, run_cli, tmp_path):
    walk[1].write_text(walk[1].read_text().replace("A", "anchor"))
    result = run_cli("replay", walk[0], "--anchors", walk[1], "-o", tmp_path / "out.csv")
    assert "ids must match exactly, and the readings use: A0, A1" in result.output


def test_new_anchors_join_the_last_settings_of_a_log(walk, tmp_path):
    layouts = Layout(), Layout(anchors=ANCHORS), Layout(nodes={"T": Node(offset=0.2)})
    write_log(tmp_path / "log", [Configure(float(n), layout) for n, layout in enumerate(layouts)])
    layout = Recording(tmp_path / "log", anchors=walk[1]).settings.layout
    assert (layout.anchors, layout.nodes["T"].offset) == (ANCHORS, 0.2)
