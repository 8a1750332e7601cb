"""Tags among anchors: accuracy, smoothness, and what is learned about the radios."""

import numpy as np
import pytest

from benchmarks.scenes import ROOM, Scene, measure, measured, play, room, score, to_anchors
from fieldfix import Tracker

CEILING = np.column_stack([ROOM, [3.0, 2.9, 3.05, 2.95]])


def follow(scene, anchors=ROOM, **settings):
    return play(Tracker(anchors.shape[1], dict(enumerate(anchors)), **settings), scene)


def along(path, seconds, anchors=ROOM, noise=0.1, outliers=0.0):
    """One tag on this path, ranged ten times a second."""
    rng, pairs = np.random.default_rng(0), to_anchors(len(anchors), 1)
    return measure(
        rng, lambda t: np.vstack([anchors, path(t)]), pairs, seconds, 0.1, noise, outliers
    )


def test_one_exact_sweep_places_a_tag():
    ranges = np.linalg.norm(ROOM - [3, 11], axis=1)
    track = Tracker(2, dict(enumerate(ROOM))).update(0, to_anchors(4, 1), ranges)
    assert track.positions == pytest.approx(np.vstack([ROOM, [3, 11]]), abs=1e-3)
    assert not track.outliers.any()
    assert not track.coasting.any()


@pytest.mark.parametrize(("speed", "limit"), [(0, 0.03), (1, 0.085), (4, 0.18)])
def test_still_tags_do_not_jitter_and_moving_ones_do_not_lag(speed, limit):
    scene = room(np.random.default_rng(1), tags=8, speed=speed, seconds=15)
    times, tracks = follow(scene)
    rmse, covered, given = score(scene, times, tracks, 4, after=3)
    assert rmse < limit
    assert covered > 0.9
    assert given == 1
    assert tracks[-1].noise == pytest.approx(0.1, rel=0.4)


def test_ellipses_are_calibrated_and_outliers_flagged():
    scene = room(np.random.default_rng(2), tags=10, outliers=0.2)
    times, tracks = follow(scene)
    assert 0.9 < score(scene, times, tracks, 4, after=3)[1] < 0.985
    flags = np.concatenate([track.outliers for track in tracks])
    assert flags[scene.wild].mean() > 0.9
    assert flags[~scene.wild].mean() < 0.005


def test_a_tag_that_has_long_been_still_is_followed_when_it_sets_off():
    scene = along(lambda t: [5 + 1.5 * max(t - 20, 0), 5], 26)
    assert score(scene, *follow(scene), 4, after=20)[0] < 0.2


def test_a_stated_speed_sets_the_smoothing():
    scene = room(np.random.default_rng(3), tags=4, seconds=8)
    right, lively = (score(scene, *follow(scene, speed=v), 4, after=2)[0] for v in (1, 30))
    assert right < 0.08 < lively


def test_a_jump_widens_the_ellipse_and_is_then_followed():
    scene = along(lambda t: [5, 5] if t < 5 else [15, 9], 7)
    times, tracks = follow(scene)
    assert max(track.covariance[4, 0, 0] for track in tracks[45:]) > 1
    assert score(scene, times, tracks, 4, after=5.4)[0] < 0.2


def test_a_blocked_anchor_does_not_drag_the_track():
    scene = along(lambda t: [5 + t / 2, 6], 15)
    scene.ranges[(scene.pairs[:, 1] == 1) & (scene.times > 5)] += 2
    assert score(scene, *follow(scene), 4, after=3)[0] < 0.15


def test_late_readings_count_at_their_own_time():
    scene = along(lambda t: [2 + 2 * t, 6], 8, noise=0.02)
    arrivals = scene.times + 0.3 * (scene.pairs[:, 1] < 2)
    tracker = Tracker(2, dict(enumerate(ROOM)))
    for now in np.arange(0.1, 8, 0.1):
        due = (arrivals <= now) & (arrivals > now - 0.1)
        track = tracker.update(now, scene.pairs[due], scene.ranges[due], times=scene.times[due])
    assert track.positions[4] == pytest.approx([2 + 2 * now, 6], abs=0.06)


@pytest.mark.parametrize(("scale", "offset"), [(1.06, 0.0), (1.0, 0.8), (1.0, 0.0)])
def test_a_common_scale_or_offset_is_learned_only_if_it_is_there(scale, offset):
    scene = room(np.random.default_rng(4), tags=8, noise=0.05, seconds=25)
    scene.ranges = scene.ranges * scale + offset
    times, tracks = follow(scene)
    assert tracks[-1].scale == pytest.approx(scale, abs=0.005)
    assert tracks[-1].offset == pytest.approx(offset, abs=0.06)
    assert not tracks[-1].suspect_anchors
    assert score(scene, times, tracks, 4, after=20)[0] < 0.07


@pytest.mark.parametrize("shift", [0.6, 6.0])
def test_a_misplaced_anchor_is_named_and_does_no_harm(shift):
    scene, stated = room(np.random.default_rng(5), tags=8), ROOM.copy()
    stated[2] += shift
    times, tracks = follow(scene, stated)
    assert list(tracks[-1].suspect_anchors) == [2]
    assert score(scene, times, tracks, 4, after=15)[0] < 0.11


def test_under_a_flat_ceiling_only_the_height_is_withheld():
    scene = room(np.random.default_rng(6), tags=4, seconds=10, anchors=CEILING)
    times, tracks = follow(scene, CEILING)
    rmse, _, given = score(scene, times, tracks, 4, after=2)
    assert rmse < 0.1
    assert given == 1
    assert all(np.isnan(track.positions[4:, 2]).all() for track in tracks)
    assert "height" in tracks[-1].reasons[4]


@pytest.mark.parametrize(("side", "z"), [("below", 1.0), ("above", 4.95)])
def test_a_stated_side_settles_the_height(side, z):
    track = follow(along(lambda t: [6, 5, 1], 5, CEILING, 0.03), CEILING, side=side)[1][-1]
    assert track.positions[4] == pytest.approx([6, 5, z], abs=0.15)


def test_three_anchors_and_depth_readings_place_a_diver():
    anchors = CEILING[:3]
    tracker = Tracker(3, dict(enumerate(anchors)))
    for now in np.arange(0, 5, 0.2):
        spot = np.array([8 + now / 2, 5, -now])
        tracker.set_height(3, -now)
        track = tracker.update(now, to_anchors(3, 1), np.linalg.norm(anchors - spot, axis=1))
    assert track.positions[3] == pytest.approx(spot, abs=0.02)


@pytest.mark.parametrize(
    ("anchors", "reason"),
    [
        (ROOM[:1], "heard by 1 anchor, needs 3"),
        (ROOM[:2], "heard by 2 anchors, needs 3"),
        (np.array([[0, 0], [7, 0.02], [14, 0], [20, 0]]), "its anchors lie in a line"),
    ],
)
def test_a_tag_that_could_be_elsewhere_never_gets_a_position(anchors, reason):
    scene = room(np.random.default_rng(7), tags=6, seconds=10, anchors=anchors)
    _, tracks = follow(scene, anchors)
    assert all(np.isnan(track.positions[len(anchors) :]).all() for track in tracks)
    assert tracks[-1].reasons[len(anchors)].startswith(reason)


def test_a_steady_bias_with_no_range_to_spare_still_gives_a_position():
    anchors = np.column_stack([ROOM / 4, [0, 2.5, 0, 2.5]])
    scene = along(lambda t: [2, 2, 1], 6, anchors, noise=0.02)
    scene.ranges[scene.pairs[:, 1] == 2] += 0.5
    rmse, _, given = score(scene, *follow(scene, anchors), 4, after=4)
    assert rmse < 0.5
    assert given == 1


def test_a_silent_tag_coasts_is_lost_and_comes_back():
    scene = along(lambda t: [3 + t / 2, 6], 24)
    times, tracks = follow(scene.only((scene.times < 5) | (scene.times > 20)))
    early, late, lost = (tracks[times.searchsorted(t)] for t in (6, 8.5, 12))
    assert early.coasting[4] & late.coasting[4]
    assert late.covariance[4].trace() > 2 * early.covariance[4].trace()
    assert late.ages[4] == pytest.approx(4, abs=0.2)
    assert np.isnan(lost.positions[4]).all()
    assert lost.reasons == {4: "not heard lately"}
    assert score(scene, times, tracks, 4, after=20.5) == pytest.approx((0, 1, 1), abs=0.15)


def test_a_tag_left_with_two_anchors_coasts_until_it_is_lost():
    scene = along(lambda t: [3 + t / 2, 6], 20)
    times, tracks = follow(scene.only((scene.times < 5) | (scene.pairs[:, 1] < 2)))
    coasting = tracks[times.searchsorted(10)]
    assert coasting.coasting[4]
    assert coasting.positions[4] == pytest.approx([8, 6], abs=0.4)
    assert tracks[-1].reasons == {4: "heard by 2 anchors, needs 3"}


def test_a_tag_that_slows_its_pace_is_soon_held_between_readings():
    scene = along(lambda t: [5, 5], 160)
    times, tracks = follow(scene.only((scene.times < 5) | (scene.times % 10 < 0.0999)))
    assert score(scene, times, tracks, 4, after=100)[2] == 1


def test_doubt_about_the_anchors_shows_in_the_ellipse():
    scene = along(lambda t: [8, 6], 8)
    track = follow(scene, anchor_std=dict.fromkeys(range(4), 1.0))[1][-1]
    assert track.covariance[4].trace() > 0.8


def test_tags_are_tracked_by_signal_strength():
    rng, anchors = np.random.default_rng(8), np.vstack([ROOM, [[10, 0], [10, 15]]])
    scene = room(rng, tags=6, speed=0.5, period=0.2, noise=0, outliers=0, anchors=anchors)
    scene.ranges = -45 - 22 * np.log10(scene.ranges) + rng.normal(0, 3, len(scene.ranges))
    scene.ranges[-1] += 35
    times, tracks = play(Tracker(2, dict(enumerate(anchors))), scene, rssi=True)
    rmse, covered, given = score(scene, times, tracks, 6, after=5)
    assert rmse < 2
    assert covered > 0.9
    assert given == 1
    assert tracks[-1].outliers[-1]


def test_biases_of_single_links_show_in_the_ellipse():
    rng = np.random.default_rng(9)
    scene = room(rng, tags=30, seconds=12, noise=0.05)
    scene.ranges += rng.normal(0, 0.1, (34, 4))[*scene.pairs.T]
    assert score(scene, *follow(scene), 4, after=3)[1] > 0.9


def test_a_burst_of_wild_ranges_does_not_draw_the_track_to_where_three_of_them_meet():
    anchors = np.column_stack([ROOM, np.ones(4)])
    scene = along(lambda t: [5 + t / 2, 6, 1], 10, anchors, noise=0.03)
    burst = (scene.times > 5) & (scene.times < 6.5)
    scene.ranges[burst] += np.array([30, 23, 16, 9])[scene.pairs[burst, 1]]
    assert score(scene, *follow(scene, anchors), 4, after=3)[0] < 0.3


@pytest.mark.parametrize(
    ("log", "start", "end", "pace", "limit"),
    [("plaza1", 1400, 1560, 1, 2.5), ("goats14_acoustic", 1500, 2700, 3, 8)],
)
def test_slow_measured_ranges_are_tracked_from_any_start(shared, log, start, end, pace, limit):
    whole, anchors = measured(shared / "data" / "ranges" / log)
    kept = (whole.times >= start) & (whole.times < end)
    readings = whole.times[kept] * pace, whole.pairs[kept], whole.ranges[kept], None
    scene = Scene(lambda t: whole.truth(t / pace), *readings)
    assert score(scene, *follow(scene, anchors), 4)[0] < limit


@pytest.mark.parametrize("unit", [100, 0.305])
def test_ranges_in_another_unit_give_no_position_until_they_are_mended(unit):
    rng, corners = np.random.default_rng(0), np.array([[0, 0], [20, 0], [20, 15], [0, 15]])
    tracker, pairs = Tracker(anchors=dict(enumerate(corners))), [(n, 4) for n in range(4)]
    true = np.linalg.norm(corners - [6, 5], axis=1)
    for step in range(100):
        track = tracker.update(step / 10, pairs, unit * rng.normal(true, 0.05))
        assert np.isnan(track.positions[4]).all()
    assert "check their unit" in track.reasons[4]
    for step in range(100, 400):
        track = tracker.update(step / 10, pairs, rng.normal(true, 0.05))
    assert track.positions[4] == pytest.approx([6, 5], abs=0.2)
