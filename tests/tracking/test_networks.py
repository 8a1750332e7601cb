"""Nodes that range to each other."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks import networks
from benchmarks.scenes import ROOM, SHORE, bay, epochs, measure, play, score, wander
from fieldfix import Tracker, locate
from fieldfix.solvers.localization.frame import align
from fieldfix.solvers.tracking import cooperative


def swarm(rng, count, steps, moving=1.0):
    """Epochs of a dense network: the truth, pairs, ranges, and which ranges are wild."""
    truth, every = rng.uniform(0, 100, (count, 2)), np.column_stack(np.triu_indices(count, 1))
    velocity = rng.normal(0, 0.7, (count, 2)) * (np.arange(count) >= (1 - moving) * count)[:, None]
    for _ in range(steps):
        truth = truth + velocity
        pairs = every[rng.random(len(every)) < 0.7]
        distances = np.linalg.norm(truth[pairs[:, 0]] - truth[pairs[:, 1]], axis=1)
        wild = rng.random(len(pairs)) < 0.1
        ranges = np.abs(distances + rng.normal(0, 0.5, len(pairs)))
        yield truth, pairs, ranges + wild * rng.uniform(4, 50, len(pairs)), wild


def shape_error(positions, truth):
    return np.sqrt(np.square(align(positions, positions, truth) - truth).sum(axis=1).mean())


def test_buoys_are_followed_from_slices_of_a_slow_sweep():
    scene = bay(np.random.default_rng(0), seconds=30)
    times, tracks = play(Tracker(2, dict(enumerate(SHORE))), scene)
    rmse, covered, given = score(scene, times, tracks, 5, after=5)
    assert rmse < 0.45
    assert 0.92 < covered < 0.995
    assert given == 1
    assert tracks[-1].localizable
    flags = np.concatenate([track.outliers for track in tracks])[scene.times > 5]
    wild = scene.wild[scene.times > 5]
    assert flags[wild].mean() > 0.95
    assert flags[~wild].mean() < 0.005


def test_a_single_sweep_is_solved_at_a_later_tick():
    rng = np.random.default_rng(0)
    scene = bay(rng, seconds=1, period=1, reach=np.inf)
    tracker = Tracker(2, dict(enumerate(SHORE)))
    play(tracker, scene)
    track = tracker.update(3.0, [], [])
    assert np.abs(track.positions - scene.truth(0.5)).max() < 2


@pytest.mark.parametrize("anchors", [0, 6])
def test_dense_epochs_beat_solving_each_afresh(anchors):
    steps = list(swarm(np.random.default_rng(1), 60, 15, moving=0.9))
    known = dict(enumerate(steps[0][0][:anchors]))
    tracker = Tracker(2, known)
    tracks = [tracker.update(time, *step[1:3]) for time, step in enumerate(steps)]
    truth, pairs, ranges, wild = steps[-1]
    afresh = locate(pairs, ranges, anchors=known).positions
    assert shape_error(tracks[-1].positions, truth) < shape_error(afresh, truth)
    assert (tracks[-1].outliers == wild).mean() > 0.998
    assert np.abs(tracks[-1].residuals[~wild]).max() < 2.5
    if anchors:
        assert np.abs(tracks[-1].positions - truth).max() < 1


def test_a_node_that_jumps_in_a_dense_network_is_found_at_once():
    steps = list(swarm(np.random.default_rng(2), 40, 6))
    tracker = Tracker()
    for time, (_, pairs, ranges, _) in enumerate(steps[:-1]):
        tracker.update(time, pairs, ranges)
    truth, pairs = steps[-1][:2]
    truth[7] += 30
    ranges = np.linalg.norm(truth[pairs[:, 0]] - truth[pairs[:, 1]], axis=1)
    for time in (5, 6):
        track = tracker.update(time, pairs, ranges)
    assert shape_error(track.positions, truth) < 0.6


def test_with_no_anchors_still_nodes_hold_the_frame():
    rng = np.random.default_rng(3)
    pairs = np.column_stack(np.triu_indices(5, 1))
    scene = measure(rng, wander(rng, ROOM, [[10, 7]], 4, 1), pairs, 15, 0.2, 0.05)
    positions = np.array([track.positions for track in play(Tracker(), scene)[1][40:]])
    assert positions[:, :4].std(axis=0).max() < 0.08
    assert positions[:, 4].std(axis=0).max() > 1
    assert shape_error(positions[-1, :4], ROOM) < 0.06


def test_nodes_come_and_go_and_a_dangling_one_spoils_nothing():
    scene = bay(np.random.default_rng(4), buoys=12, seconds=40, reach=np.inf, outliers=0)
    a, b = scene.pairs.T
    early, late = scene.times < 10, scene.times > 20
    kept = ((a != 5) & (b != 5) | early) & ((a != 6) & (b != 6) | late)
    kept &= (b != 16) | (a == 7) | (a == 8)
    times, tracks = play(Tracker(2, dict(enumerate(SHORE))), scene.only(kept))
    assert tracks[-1].reasons == {5: "not heard lately", 16: "heard by 2 nodes, needs 3"}
    assert tracks[-1].localizable is False
    assert np.abs(tracks[-1].positions - scene.truth(times[-1]))[6:16].max() < 1.5


def test_a_part_out_of_the_anchors_reach_gets_no_position():
    scene = bay(np.random.default_rng(5), buoys=8, seconds=6)
    track = play(Tracker(2, dict(enumerate(SHORE))), scene.only(scene.pairs[:, 0] >= 5))[1][-1]
    assert np.isnan(track.positions[5:]).all()


def test_nodes_with_gps_anchor_the_others_until_it_fails():
    rng, tracker = np.random.default_rng(6), Tracker()
    scene = bay(rng, buoys=15, seconds=45, anchors=SHORE[:0], reach=np.inf)
    times, tracks = [], []
    for index, (now, due) in enumerate(epochs(scene.times)):
        for node in range(5) if index % 10 == 0 and now < 20 else ():
            tracker.observe(node, now, scene.truth(now)[node] + rng.normal(0, 2, 2), 2.0)
        track = tracker.update(now, scene.pairs[due], scene.ranges[due], times=scene.times[due])
        if now < 20:
            times.append(now)
            tracks.append(track)
    rmse, covered, given = score(scene, times, tracks, 5, after=5)
    assert rmse < 3
    assert covered > 0.9
    assert given == 1
    assert np.isnan(track.positions).all()


def test_a_network_learns_its_scale_and_names_a_misplaced_anchor():
    scene = bay(np.random.default_rng(7), seconds=10)
    stated = SHORE + np.outer([0, 1, 0, 0, 0], [10, 10])
    assert list(play(Tracker(2, dict(enumerate(stated))), scene)[1][-1].suspect_anchors) == [1]
    scene.ranges *= 1.03
    assert play(Tracker(2, dict(enumerate(SHORE))), scene)[1][-1].scale == pytest.approx(1.03, 3e-3)


def test_tags_and_a_network_share_one_site():
    scene = bay(np.random.default_rng(8), buoys=10, seconds=20, reach=np.inf)
    a, b = scene.pairs.T
    times, tracks = play(Tracker(2, dict(enumerate(SHORE))), scene.only((b < 12) | (a < 5)))
    rmse, _, given = score(scene, times, tracks, 5, after=8)
    assert rmse < 0.8
    assert given == 1


def test_ier_godec_takes_fewer_passes_than_er_godec_even_when_a_node_leaves():
    first, (truth, pairs, ranges, _) = swarm(np.random.default_rng(9), 50, 2, moving=0.2)
    tracker = Tracker(method="ier-godec")
    tracker.update(0, *first[1:3])
    tracker.forget([49])
    stays = pairs[:, 1] < 49
    warm = tracker.update(1, pairs[stays], ranges[stays])
    assert warm.iterations < locate(pairs[stays], ranges[stays], method="er-godec").iterations
    assert shape_error(warm.positions[:49], truth[:49]) < 0.5


def test_a_large_cold_solve_is_handed_over_once():
    steps, tracker = list(swarm(np.random.default_rng(10), 40, 3)), Tracker(defer_above=20)
    assert set(tracker.update(0, *steps[0][1:3]).reasons.values()) == {"solving the network"}
    job = pickle.loads(pickle.dumps(tracker.take_deferred()))
    assert np.isnan(tracker.update(1, *steps[1][1:3]).positions).all()
    assert tracker.take_deferred() is None
    tracker.seed(job())
    assert shape_error(tracker.update(2, *steps[2][1:3]).positions, steps[2][0]) < 0.5


def test_a_large_network_is_never_searched_inline_and_goes_on_meanwhile(monkeypatch):
    monkeypatch.setattr(cooperative, "locate", Mock(side_effect=AssertionError))
    scene = bay(np.random.default_rng(11), seconds=60)
    a, b = scene.pairs.T
    late, dangling = (a == 10) | (b == 10), (b == 29) & (a != 7) & (a != 8)
    scene = scene.only((~late | (scene.times > 25)) & ~dangling)
    tracker = Tracker(2, dict(enumerate(SHORE)), defer_above=5)
    jobs, times, tracks = [], [], []
    for now, due in epochs(scene.times):
        if jobs and now > jobs[0][0] + 4:
            tracker.seed(np.frombuffer(jobs.pop()[1]().tobytes()).reshape(-1, 2))
        times.append(now)
        tracks.append(
            tracker.update(now, scene.pairs[due], scene.ranges[due], times=scene.times[due])
        )
        if job := tracker.take_deferred():
            assert not jobs
            jobs.append((now, job))
    assert set(tracks[np.searchsorted(times, 20)].reasons) == {10, 29}
    assert "needs 3" in tracks[-1].reasons[29]
    first = np.searchsorted(times, 40)
    rmse, covered, given = score(scene, times[first:], tracks[first:], 5)
    assert rmse < 0.5
    assert covered > 0.9
    assert given == pytest.approx(24 / 25)


@pytest.mark.parametrize(("low", "high"), [(0, 2), (2.6, 3)])
def test_a_network_under_a_flat_ceiling_lacks_only_its_heights(low, high):
    rng, anchors = np.random.default_rng(1), np.column_stack([[*ROOM, [10, 0]], np.full(5, 3)])
    truth = wander(rng, anchors, rng.uniform([4, 4, low], [16, 11, high], (8, 3)), 3, 0.7)
    pairs = np.column_stack(np.triu_indices(13, 1))
    scene = measure(rng, truth, pairs[pairs[:, 1] >= 5], 12, 0.5, 0.1, 0.05)
    times, tracks = play(Tracker(3, dict(enumerate(anchors))), scene)
    rmse, covered, given = score(scene, times, tracks, 5, after=2)
    assert rmse < 0.15
    assert covered > 0.92
    assert given == 1
    assert all(np.isnan(track.positions[5:, 2]).all() for track in tracks)
    flags, settled = np.concatenate([track.outliers for track in tracks]), scene.times > 2
    assert flags[scene.wild & settled].mean() > 0.85
    assert flags[~scene.wild & settled].mean() < 0.005


def test_a_disputed_stretch_of_a_corridor_is_not_placed_unchecked_later():
    rng = np.random.default_rng(28)
    points = networks.corridor(rng, 40, 100, 4)
    tracker = Tracker(anchors=dict(enumerate(points[:5])))
    for time in range(3):
        sample = networks.measure(rng, points, radio_range=20, outliers=0.1, noise=0.1)
        wrong = networks.misplaced(tracker.update(time, sample.pairs, sample.ranges), points, 5)
        assert len(wrong) > 20
        assert not wrong.any()
