import math

import numpy as np
import pytest

from fieldfix.drivers.readings import Position, Range, Value
from fieldfix.runtime.engine import clocks, roster
from fieldfix.runtime.frames import Frame
from fieldfix.runtime.inputs import Proposed
from fieldfix.runtime.updates import Move, Proposal, Setup, Trails
from fieldfix.solvers.tracking import Tracker
from tests.engine.conftest import Bench, ranges
from tests.rig import ANCHORS

HERE = (6.0, 4.0)


def near(point, tolerance=0.03):
    return pytest.approx(tuple(point), abs=tolerance)


def test_a_tag_is_fixed_then_coasts_then_is_lost_and_forgotten():
    bench = Bench(anchors=ANCHORS)
    bench.hold("T", HERE, 3)
    assert bench.node("T").position == near(HERE)
    assert bench.node("T").rate == pytest.approx(40, rel=0.2)
    assert bench.snapshot.unconfigured == ["T"]
    bench.wait(3)
    assert bench.node("T").status == "coasting"
    bench.wait(30)
    assert (bench.node("T").position, bench.node("T").status) == (None, "lost")
    assert bench.node("T").last_position == near(HERE)
    assert bench.node("T").reason in bench.events("node")[0]
    bench.wait(300)
    assert (list(bench.snapshot.nodes), bench.snapshot.links) == (list(ANCHORS), [])


def test_an_empty_map_says_why():
    bench = Bench(anchors=ANCHORS)
    assert bench.snapshot.hint == "No readings have arrived yet."
    bench.hold("T", HERE, anchors={name: ANCHORS[name] for name in ("A0", "A1")})
    assert bench.snapshot.hint == "No node has a position. T: heard by 2 anchors, needs 3"


def test_aliases_name_nodes_and_the_allow_list_keeps_strangers_out():
    bench = Bench(
        site={"allow": ["T*"]}, anchors=ANCHORS, nodes={"forklift": {"aliases": ["0E15"]}}
    )
    for name in "0E15", "T1", "phone":
        bench.hold(name, HERE, 1)
    assert set(bench.snapshot.nodes) == {*ANCHORS, "forklift", "T1"}
    assert bench.node("forklift").position == near(HERE)
    assert bench.snapshot.unconfigured == ["T1", "phone"]
    assert bench.snapshot.ignored == {"node not allowed": 40}


def test_adopting_a_node_under_another_name_removes_the_old_one():
    bench = Bench(anchors=ANCHORS)
    bench.hold("0837", HERE)
    bench.configure("edit", anchors=ANCHORS, nodes={"cart": {"aliases": ["0837"]}})
    bench.hold("0837", HERE)
    assert set(bench.snapshot.nodes) == {*ANCHORS, "cart"}
    assert bench.node("cart").position == near(HERE)


def test_offsets_are_taken_off_the_ranges():
    bench = Bench(anchors=ANCHORS, nodes={"T": {"offset": 0.5}, "A1": {"offset": 0.3}})
    for _ in range(20):
        extra = {"A1": 0.3}
        bench.send(*(Range(r.a, r.b, r.range + 0.5 + extra.get(r.b, 0)) for r in ranges("T", HERE)))
    assert bench.node("T").position == near(HERE)


def test_a_bad_link_is_flagged_and_once_excluded_still_shows_its_residual():
    anchors = ANCHORS | {"A4": (10.0, 20.0), "A5": (10.0, -5.0)}
    bench, rng = Bench(anchors=anchors), np.random.default_rng(0)

    def run():
        for _ in range(30):
            sweep = ranges("T", HERE, anchors)
            bench.send(
                *(Range(r.a, r.b, rng.normal(r.range + 4 * (r.b == "A2"), 0.02)) for r in sweep)
            )
        return next(link for link in bench.snapshot.links if link.a == "A2")

    assert run().flag == "outlier"
    assert len(bench.events("outlier")) == 1
    bench.configure("edit", anchors=anchors, exclude={"links": [["T", "A2"]]})
    link = run()
    assert (link.flag, link.residual) == ("excluded", pytest.approx(4, abs=0.2))
    assert bench.node("T").position == near(HERE, 0.1)


def test_an_edited_anchor_counts_from_the_edit():
    bench = Bench(anchors={name: (x + 5, y) for name, (x, y) in ANCHORS.items()})
    bench.hold("T", HERE)
    assert bench.node("T").position == near((11, 4))
    bench.configure("edit", anchors=ANCHORS)
    assert bench.node("A0").position == (0, 0)
    bench.hold("T", HERE, 3)
    assert bench.node("T").position == near(HERE, 0.1)


def test_anchors_come_from_the_stream_unless_the_site_file_gives_them():
    bench = Bench(anchors={"A0": ANCHORS["A0"]})
    stated = ANCHORS | {"A0": (3.0, 3.0)}
    for _ in range(20):
        anchors = [Position(name, (*at, 0.0), anchor=True) for name, at in stated.items()]
        bench.send(*anchors, *ranges("T", HERE), Position("T", (7.0, 7.0, 0.0)))
    assert (bench.node("T").position, bench.node("T").basis) == (near(HERE), "solved")
    assert bench.node("A2").basis == "anchor"


@pytest.mark.parametrize("source", ["site", "node", "depth"])
def test_a_known_height_settles_the_side_of_level_anchors(source):
    anchors = {name: (*at, 0.0) for name, at in ANCHORS.items()}
    tables = {"site": {"site": {"tag_height": -3}}, "node": {"nodes": {"T": {"height": -3}}}}
    bench = Bench(anchors=anchors, **tables.get(source, {}))
    if source == "depth":
        bench.send(Value("T", "depth", 300, "cm"))
    bench.hold("T", (*HERE, -3), anchors=anchors)
    assert bench.node("T").position == near((*HERE, -3))


def test_a_geographic_site_is_solved_in_metres_across_the_date_line():
    frame = Frame(origin=(179.9999, -17.0))
    lonlat = {name: frame.to_lonlat(at).tolist() for name, at in ANCHORS.items()}
    bench = Bench(site={"frame": "geographic"}, anchors=lonlat)
    bench.hold("T", (15, 4))
    assert frame.from_lonlat(bench.node("T").lonlat) == near((15, 4))
    assert np.ptp([node.position[0] for node in bench.snapshot.nodes.values()]) < 0.001


def test_gps_makes_a_bare_site_geographic_and_needs_an_origin_on_a_local_one():
    fix = Position("ship", lonlat=(-4.5, 48.4))
    bare, local = Bench(), Bench(anchors=ANCHORS)
    tied = Bench(site={"origin": [-4.5, 48.399], "bearing": 90}, anchors=ANCHORS)
    for bench in bare, local, tied:
        bench.send(fix)
    assert bare.update(Setup).geographic
    assert (bare.node("ship").position, bare.node("ship").basis) == ((-4.5, 48.4), "reported")
    assert local.node("ship").position is None
    assert "no site origin" in next(iter(local.snapshot.ignored))
    assert tied.node("ship").position == near((-111.2, 0), 0.1)


def test_zone_events_do_not_flap_at_the_edge():
    bench = Bench(zones={"dock": {"polygon": [[0, 0], [10, 0], [10, 10], [0, 10]]}})
    rng = np.random.default_rng(1)
    for x in [*[15] * 20, *[10] * 300, *[5] * 20, *[10] * 300, *[15] * 20]:
        bench.send(Position("T", (rng.normal(x, 0.3), 5.0), std=0.3))
        if x == 5:
            zones = bench.node("T").zones
    assert zones == ["dock"]
    assert bench.events("enter", "leave") == ["T entered dock", "T left dock"]


def test_a_move_is_pending_until_the_node_arrives():
    bench = Bench(targets={"T": [10, 0]})
    for x in np.linspace(0, 10, 100).tolist() + [10.0] * 30:
        bench.send(Position("T", (x, 0.0)))
        if x < 7:
            left = bench.node("T").to_target
    assert 3 < left < 6
    assert bench.node("T").to_target is None
    assert bench.events("plan")[-1] == "T is at its target"


def test_trails_hold_the_recent_path():
    bench = Bench()
    for x in range(100):
        bench.send(Position("T", (float(x), 1.0)), then=1.01)
    trails = bench.update(Trails)
    assert trails.nodes == ["T"]
    assert np.frombuffer(trails.points).reshape(-1, 2)[[0, -1]].tolist() == [[40, 1], [99, 1]]


def test_ids_that_keep_changing_leave_the_state_bounded(monkeypatch):
    monkeypatch.setattr(roster, "MAX_NODES", 50)
    monkeypatch.setattr(clocks, "KEPT_ORPHANS", 20)
    monkeypatch.setattr(roster, "MAX_UNPACED", 20)
    bench, sizes = Bench(anchors=ANCHORS), []
    for number in range(600):
        name, stamp = f"{number:03}", bench.time + 1
        sweep = [Range(each.b, name, each.range, time=stamp) for each in ranges(name, HERE)]
        bench.send(*sweep, Value(name, "x", 1.0, time=1.0), then=0.5)
        sizes.append(len(bench.engine.checkpoint().state))
    assert max(sizes[300:]) < 1.1 * max(sizes[:300])
    assert bench.snapshot.ignored == {}


def test_a_solver_fault_is_an_alarm_and_solving_goes_on(monkeypatch):
    bench = Bench(anchors=ANCHORS)
    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "update", lambda *_, **__: math.sqrt(-1))
        bench.hold("T", HERE)
    assert len(bench.events("solver")) == 1
    bench.hold("T", HERE)
    assert bench.engine.state.positions.places["T"].position == near(HERE)


def test_a_retained_message_still_says_where_an_anchor_stands():
    bench = Bench()
    bench.send(
        Position("A", (1.0, 2.0), anchor=True), Position("T", (3.0, 4.0)), skipped="retained"
    )
    assert {name: node.position for name, node in bench.snapshot.nodes.items()} == {"A": (1, 2)}
    assert bench.snapshot.ignored == {"retained": 1}


def test_a_side_waits_for_anchors_with_heights():
    bench = Bench(site={"side": "below"})
    ceiling = {name: (*at, 3.0) for name, at in ANCHORS.items()}
    bench.send(*(Position(name, at, anchor=True) for name, at in ceiling.items()))
    bench.hold("T", (4, 5, 1), anchors=ceiling)
    assert bench.node("T").position == pytest.approx((4, 5, 1), abs=0.05)


def test_anchors_that_all_state_the_factory_position_are_not_used():
    bench = Bench()
    bench.send(*(Position(name, (0.0, 0.0, 0.0), anchor=True) for name in ANCHORS))
    bench.hold("T", (4, 5))
    assert "A0, A1, A2, A3 each state the same position" in bench.update(Setup).warnings[0]
    bench.send(*(Position(name, at, anchor=True) for name, at in ANCHORS.items()))
    bench.hold("T", (4, 5))
    assert bench.node("T").position == pytest.approx((4, 5), abs=0.05)


def test_two_radios_may_share_a_mast():
    bench = Bench(anchors=ANCHORS, nodes={"twin": {"position": ANCHORS["A0"]}})
    bench.hold("T", (4, 5), anchors=ANCHORS | {"twin": ANCHORS["A0"]})
    assert bench.node("T").position == pytest.approx((4, 5), abs=0.05)


def test_an_anchor_from_the_stream_can_be_renamed():
    bench = Bench()
    bench.send(*(Position(name, at, anchor=True) for name, at in ANCHORS.items()))
    bench.configure("edit", nodes={"door": {"aliases": ["A0"]}})
    bench.hold("T", (4, 5))
    assert set(bench.snapshot.nodes) == {"T", "door", "A1", "A2", "A3"}
    assert bench.node("door").basis == "anchor"


def test_stated_positions_with_heights_make_a_site_3d():
    masts = {name: (*at, 6.0 * (number % 2)) for number, (name, at) in enumerate(ANCHORS.items())}
    bench = Bench(nodes={name: {"position": at} for name, at in masts.items()})
    bench.hold("T", (4, 5, 1), anchors=masts)
    assert bench.node("T").position == pytest.approx((4, 5, 1), abs=0.05)


def test_floats_on_the_far_side_of_the_earth_stay_where_their_gps_says():
    floats = {"N1": (5.0, 52.0), "N2": (5.001, 52.0), "S1": (170.0, -40.0), "S2": (170.001, -40.0)}
    bench = Bench()
    for _ in range(6):
        fixes = (Position(name, lonlat=at) for name, at in floats.items())
        bench.send(*fixes, Range("N1", "N2", 68.7), Range("S1", "S2", 85.4), then=1)
    for name, at in floats.items():
        assert bench.node(name).lonlat == pytest.approx(at, abs=1e-5)


def test_the_plane_follows_a_gps_site_that_is_shipped_far_away():
    bench = Bench()
    for origin in (5.0, 52.0), (170.0, -40.0):
        frame = Frame(origin=origin)
        spots = {name: tuple(frame.to_lonlat([at])[0].tolist()) for name, at in ANCHORS.items()}
        for _ in range(8):
            fixes = (Position(name, lonlat=at, std=0.05) for name, at in spots.items())
            bench.send(*fixes, *ranges("T", HERE), then=1)
        assert bench.node("T").lonlat == pytest.approx(frame.to_lonlat([HERE])[0], abs=5e-6)


def test_a_stray_gps_fix_leaves_a_site_in_metres():
    for site in {}, {"origin": (5, 52)}:
        bench = Bench(site=site)
        bench.send(Position("T", (4.0, 5.0)))
        bench.send(Position("T", lonlat=(-175.0, -52.0)))
        assert bench.node("T").position == (4, 5)
        assert sum(bench.snapshot.ignored.values()) == 1


def test_degrees_are_not_shown_as_metres_once_a_site_becomes_local():
    bench = Bench()
    bench.send(Position("F", lonlat=(5.0, 52.0)))
    bench.configure("edit", anchors=ANCHORS)
    bench.wait(2)
    assert bench.node("F").position is None


def test_a_depth_sensor_s_offset_counts_for_the_height():
    level = {name: (*at, 0.0) for name, at in ANCHORS.items()}
    bench = Bench(anchors=level, nodes={"T": {"sensors": {"depth": {"offset": 1.0}}}})
    bench.send(Value("T", "depth", 4.0))
    bench.hold("T", (4, 5, -3), anchors=level)
    assert bench.node("T").position == pytest.approx((4, 5, -3), abs=0.05)


def test_a_node_that_is_to_stay_has_no_pending_move_though_it_drifts():
    bench, targets = Bench(anchors=ANCHORS), {"T": (4.0, 5.0), "U": (9.0, 9.0)}
    moves = [Move("T", (4.0, 5.0), (4.0, 5.0), 0.0, None), Move("U", (5, 9), (9, 9), 4.0, 90.0)]
    bench.apply(Proposed(0.0, Proposal(moves, {}, {}, {})))
    bench.configure("edit", anchors=ANCHORS, targets=targets)
    for _ in range(4):
        bench.send(Position("T", (5.0, 5.0)), Position("U", (5.0, 9.0)), then=1)
    assert [bench.node(name).to_target for name in targets] == [None, 4]


def test_no_position_outlasts_the_anchors_that_gave_it_its_frame():
    bench = Bench(anchors=ANCHORS)
    bench.hold("T", (4, 5))
    bench.configure("edit")
    bench.wait(1.5)
    assert bench.node("T").position is None


def test_passing_nodes_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(roster, "MAX_PASSED", 5)
    bench = Bench(anchors=ANCHORS)
    for number in range(60):
        bench.send(*ranges(f"T{number}", HERE), then=1)
    assert 15 <= len(bench.snapshot.unconfigured) <= 18
    assert "T59" in bench.snapshot.nodes
