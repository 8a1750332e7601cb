import numpy as np
import pytest

from benchmarks.networks import lengths
from fieldfix.solvers.localization import locate_rssi
from tests.localization.cases import HALL, all_pairs, first, misses, squared_errors, star


def strengths(rng, points, pairs, shadowing):
    return rng.normal(-40 - 30 * np.log10(lengths(points, pairs)), shadowing)


@pytest.fixture
def points(rng):
    return np.vstack([HALL, rng.uniform(0, [20, 15], (30, 2))])


def test_the_law_and_both_gains_are_recovered(points, rng):
    pairs = np.vstack([all_pairs(range(34)), all_pairs(range(34))[:, ::-1]])
    transmit, receive = rng.normal(0, 3, (2, 34))
    rssi = strengths(rng, points, pairs, 0.3) + transmit[pairs[:, 0]] + receive[pairs[:, 1]]
    fix = locate_rssi(pairs, rssi, anchors=first(points, 4))
    assert misses(fix, points).max() < 0.3
    assert fix.path_loss.exponent == pytest.approx(3, abs=0.05)
    assert fix.path_loss.power == pytest.approx(-40 + transmit.mean() + receive.mean(), abs=0.5)
    np.testing.assert_allclose(fix.path_loss.receive_gains, receive - receive.mean(), atol=0.5)
    np.testing.assert_allclose(fix.path_loss.transmit_gains, transmit - transmit.mean(), atol=0.5)


def test_shadowing_gives_wide_but_honest_ellipses(points, rng):
    pairs = all_pairs(range(34))
    rssi = strengths(rng, points, pairs, 4)
    rssi[:3] = np.nan, 9999, rssi[2] + 40
    fix = locate_rssi(pairs, rssi, anchors=first(points, 4))
    assert np.sqrt(np.mean(misses(fix, points) ** 2)) < 1.6
    assert np.mean(squared_errors(fix, points) < 5.99) > 0.9
    assert fix.noise == pytest.approx(4, rel=0.2)
    assert fix.outliers[:3].all()
    warm = locate_rssi(pairs, rssi, anchors=first(points, 4), start=fix.positions)
    assert np.median(misses(warm, fix.positions)) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_nodes_may_lie_outside_the_anchors(points, seed):
    points[:4] = 0.4 * HALL + 5
    pairs = all_pairs(range(34))
    rssi = strengths(np.random.default_rng(seed), points, pairs, 3)
    assert (
        np.sqrt(np.mean(misses(locate_rssi(pairs, rssi, anchors=first(points, 4)), points) ** 2))
        < 2
    )


def test_one_tag_under_ceiling_anchors_gets_no_height(rng):
    points = np.vstack([np.column_stack([HALL, [3] * 4]), [6, 5, 1]])
    fix = locate_rssi(star(4, 1), strengths(rng, points, star(4, 1), 1), 3, first(points, 4))
    assert misses(fix, points)[4] < 3
    assert np.isnan(fix.positions[4, 2])
    assert "height" in fix.reasons[4]


def test_two_anchors_are_not_enough(points, rng):
    pairs = all_pairs(range(34))
    fix = locate_rssi(pairs, strengths(rng, points, pairs, 1), anchors=first(points, 2))
    assert np.isnan(fix.positions[2:]).all()
    assert "need 3 anchors" in fix.reasons[5]


def test_the_exponent_is_not_overrated_for_tags_among_anchors(points, rng):
    pairs = star(4, 30)
    fixes = [
        locate_rssi(pairs, strengths(rng, points, pairs, 4), anchors=first(points, 4))
        for _ in range(6)
    ]
    assert np.mean([fix.path_loss.exponent for fix in fixes]) == pytest.approx(3, abs=0.5)
    assert not any(fix.reasons for fix in fixes)


def test_ellipses_cover_tags_that_lie_outside_scattered_anchors(rng):
    pairs, distances = star(8, 30), []
    for _ in range(6):
        points = rng.uniform(0, [20, 15], (38, 2))
        fix = locate_rssi(pairs, strengths(rng, points, pairs, 4), anchors=first(points, 8))
        distances.extend(squared_errors(fix, points))
    assert np.mean(np.array(distances) < 5.99) > 0.9
    assert np.median(distances) > 0.5


@pytest.mark.filterwarnings("error")
def test_a_crowd_that_hears_no_anchor_gets_no_position(points):
    pairs = np.vstack([star(4, 1), all_pairs(range(5, 34))])
    fix = locate_rssi(pairs, np.full(len(pairs), -60.0), anchors=first(points, 4))
    assert np.isnan(fix.positions[5:]).all()
