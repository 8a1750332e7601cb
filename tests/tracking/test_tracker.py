"""The tracker's interface: checkpoints, settings, bad input, and what must not matter."""

import pickle
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.scenes import ROOM, SHORE, bay, epochs, play, room, to_anchors
from fieldfix import Tracker
from fieldfix.solvers.tracking import TrackerState
from tests.tracking.test_networks import swarm

ANCHORS, PAIRS = dict(enumerate(ROOM)), to_anchors(4, 1)
SITES = {
    "tags": (ROOM, lambda rng: room(rng, tags=3, seconds=3)),
    "network": (SHORE, lambda rng: bay(rng, buoys=8, seconds=6, reach=np.inf)),
}


def ranges_to(spot):
    return np.linalg.norm(ROOM - spot, axis=1)


def checkpointed(state):
    packed = msgspec.msgpack.encode(state, enc_hook=lambda a: (a.dtype.str, a.shape, a.tobytes()))

    def unpack(_, array):
        return np.frombuffer(array[2], array[0]).reshape(array[1]).copy()

    return msgspec.msgpack.decode(packed, type=TrackerState, dec_hook=unpack)


@pytest.mark.parametrize(
    ("site", "method", "rssi"),
    [
        ("tags", "auto", False),
        ("tags", "auto", True),
        ("network", "auto", False),
        ("network", "ier-godec", False),
    ],
)
def test_a_restored_tracker_continues_bit_for_bit(site, method, rssi):
    anchors, draw = SITES[site]
    scene = draw(np.random.default_rng(0))
    values = -40 - 20 * np.log10(scene.ranges) if rssi else scene.ranges
    steady, restored = (Tracker(2, dict(enumerate(anchors)), method) for _ in range(2))
    for now, due in epochs(scene.times):
        options = {"times": scene.times[due], "rssi": np.full(len(values[due]), rssi)}
        for tracker in steady, restored:
            tracker.observe(20, now, [now, 3], 1)
        state, restored = checkpointed(restored.state), Tracker()
        restored.state = state
        one, other = (
            t.update(now, scene.pairs[due], values[due], **options) for t in (steady, restored)
        )
        for name in "positions", "covariance", "residuals":
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert np.isfinite(one.positions[len(anchors)]).all()


@pytest.mark.parametrize("defer_above", [None, 20])
def test_a_tracker_restored_between_dense_epochs_continues_bit_for_bit(defer_above):
    steady, restored = (Tracker(defer_above=defer_above) for _ in range(2))
    dense = 0
    for now, (_, pairs, ranges, _) in enumerate(swarm(np.random.default_rng(0), 40, 20)):
        state, restored = checkpointed(restored.state), Tracker()
        restored.state = state
        one, other = (tracker.update(now, pairs, ranges) for tracker in (steady, restored))
        for name in "positions", "velocities", "covariance", "residuals", "outliers":
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        for tracker in steady, restored:
            if job := tracker.take_deferred():
                tracker.seed(job())
        dense += not len(steady.state.links.key)  # that way keeps no links
    assert 10 < dense < 19


@pytest.mark.parametrize("site", SITES)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-3, 3.28, 1000.0]))
def test_units_and_the_order_of_nodes_and_readings_do_not_matter(site, seed, unit):
    rng, (anchors, draw) = np.random.default_rng(seed), SITES[site]
    scene = draw(rng)
    plain = play(Tracker(2, dict(enumerate(anchors))), scene)[1][-1]
    name = rng.permutation(len(plain.positions))
    tracker = Tracker(2, dict(zip(name.tolist(), anchors * unit, strict=False)))
    other = replace(
        scene, pairs=rng.permuted(name[scene.pairs], axis=1), ranges=scene.ranges * unit
    )
    for now, due in epochs(scene.times):
        due = rng.permutation(np.arange(due.start, due.stop))
        track = tracker.update(now, other.pairs[due], other.ranges[due], times=other.times[due])
    np.testing.assert_allclose(track.positions[name] / unit, plain.positions, atol=0.02)


NODES = st.integers(0, 7)
VALUES = st.floats(0.01, 30) | st.sampled_from([-60.0, np.nan, np.inf, 1e9, 1e300])
READINGS = st.lists(st.tuples(NODES, NODES, VALUES, st.floats(0, 2), st.booleans()), max_size=25)


@pytest.mark.filterwarnings("error")
@settings(phases=[Phase.generate])  # shrinking a failure takes minutes
@given(
    dim=st.sampled_from([2, 3]),
    anchors=st.integers(0, 4),
    defer_above=st.sampled_from([None, 2]),
    calls=st.lists(
        st.tuples(st.sampled_from([0, 0.1, 1, 100]), READINGS, st.booleans()), max_size=8
    ),
)
def test_any_readings_give_a_position_with_an_ellipse_or_a_reason(dim, anchors, defer_above, calls):
    spots = np.column_stack([ROOM, [0, 2, 0, 2]])[:anchors, :dim]
    tracker, now = Tracker(dim, dict(enumerate(spots)), defer_above=defer_above), 0.0
    for step, readings, observed in calls:
        now += step
        if observed:
            tracker.observe(7, now, [step, 4], step)
        table = np.array(readings, float).reshape(-1, 5)
        track = tracker.update(
            now, table[:, :2], table[:, 2], times=now - table[:, 3], rssi=table[:, 4]
        )
        if job := tracker.take_deferred():
            tracker.seed(job())
        assert set(track.reasons) == set(np.isnan(track.positions).any(axis=1).nonzero()[0])
        assert np.isfinite(track.covariance[np.isfinite(track.positions[:, 0]), :2, :2]).all()


def test_unusable_readings_are_flagged_and_change_nothing():
    pairs = np.vstack([PAIRS, [[4, 0], [4, 1], [4, 2], [4, 4]]])
    track = Tracker(2, ANCHORS).update(0, pairs, [*ranges_to([5, 6]), np.nan, -1, 1e300, 3])
    assert track.outliers.tolist() == [False] * 4 + [True] * 4
    assert track.positions[4] == pytest.approx([5, 6], abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: Tracker(4), "dim must be"),
        (lambda t: Tracker(method="kalman"), "method must be"),
        (lambda t: t.configure(speed=-1), "speed must be"),
        (lambda t: t.configure(anchors={0: [1, 1], 1: [1, 1]}), "same position"),
        (lambda t: t.update(4, [], []), "never go back"),
        (lambda t: t.update(6, PAIRS, [1, 2]), "as many readings"),
        (lambda t: t.update(6, PAIRS, [1] * 4, times=[7] * 4), "no later"),
        (lambda t: t.update(6, PAIRS, [1] * 4, rssi=[True]), "one entry for each"),
        (lambda t: t.observe(-1, 6, [0, 0], 1), "not a node index"),
        (lambda t: t.observe(4, 6, [0, np.nan], 1), "not a position"),
        (lambda t: t.set_height(4, np.inf), "height of node 4"),
    ],
)
def test_a_bad_call_is_refused_and_loses_nothing(call, message):
    tracker = Tracker(2, ANCHORS)
    tracker.update(5, PAIRS, ranges_to([5, 6]))
    with pytest.raises(ValueError, match=message):
        call(tracker)
    assert tracker.update(5.1, [], []).positions[4] == pytest.approx([5, 6], abs=1e-3)


def test_a_new_anchor_keeps_the_tracks_and_a_moved_one_restarts_them():
    tracker = Tracker(2, ANCHORS)
    tracker.update(0, PAIRS, ranges_to([5, 6]))
    tracker.configure(anchors=ANCHORS | {5: [40, 0]})
    assert tracker.update(0.1, [], []).positions[4:] == pytest.approx(
        np.array([[5, 6], [40, 0]]), abs=1e-3
    )
    tracker.configure(anchors=dict(enumerate(ROOM + 10)))
    assert np.isnan(tracker.update(0.2, [], []).positions[4:]).all()
    track = tracker.update(0.3, PAIRS, ranges_to([5, 6]))
    assert track.positions[4] == pytest.approx([15, 16], abs=1e-3)


def test_after_a_restart_the_next_readings_place_a_tag_afresh():
    tracker = Tracker(2, ANCHORS)
    tracker.update(0, PAIRS, ranges_to([5, 6]))
    tracker.restart()
    assert tracker.update(0.1, PAIRS, ranges_to([15, 2])).positions[4] == pytest.approx(
        [15, 2], abs=1e-3
    )


def test_a_forgotten_index_serves_a_new_node_and_memory_stays_flat():
    rng, tracker, sizes = np.random.default_rng(0), Tracker(2, ANCHORS), []
    for time in range(60):
        spot = rng.choice([3, 11], 2)
        assert tracker.update(time, PAIRS, ranges_to(spot)).positions[4] == pytest.approx(
            spot, abs=1e-3
        )
        tracker.forget([4])
        sizes.append(len(pickle.dumps(tracker.state)))
    assert sizes[-1] < 1.02 * sizes[30]


def test_a_position_without_a_height_gives_x_and_y():
    tracker = Tracker(3)
    tracker.observe(0, 0, [3, 4], 1)
    np.testing.assert_array_equal(tracker.update(0, [], []).positions, [[3, 4, np.nan]])


def test_tags_do_not_wait_for_scipy_to_load():
    script = """
import sys, fieldfix
tracker = fieldfix.Tracker(2, {0: (0, 0), 1: (8, 0), 2: (0, 6)})
assert not tracker.update(0, [(3, 0), (3, 1), (3, 2)], [10, 6, 8]).reasons
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
