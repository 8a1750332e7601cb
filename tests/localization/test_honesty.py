import numpy as np
import pytest

from benchmarks.networks import (
    aligned,
    box,
    corridor,
    junction,
    lengths,
    measure,
    misplaced,
    rmse,
    rooms,
    streets,
    tunnel,
)
from fieldfix.solvers.localization import locate
from fieldfix.solvers.localization.graph import Graph
from fieldfix.solvers.localization.network import Network, Survey
from fieldfix.solvers.localization.placeability import placeable
from fieldfix.solvers.localization.twists import _hinges
from tests.localization.cases import HALL, all_pairs, first, misses, squared_errors, star

LINE = [[-40, -40], [0, -40], [40, -40]]


def solve(rng, points, pairs, anchors, **options):
    sample = measure(rng, np.asarray(points, float), pairs=pairs, noise=0.05)
    return locate(sample.pairs, sample.ranges, len(points[0]), first(points, anchors), **options)


@pytest.mark.parametrize(
    ("links", "words"),
    [
        ([(20, 3), (20, 4)], "heard by 2 anchors, needs 3"),
        ([(20, 9)], "heard by 1 node, needs 3"),
        ([(20, 0), (20, 1), (20, 2)], "nearly in a line"),
        (all_pairs(range(20, 25)), "not connected to any anchor"),
        (all_pairs([7, 8, *range(20, 25)])[1:], "could flip"),
    ],
)
def test_a_loose_part_gets_a_reason_and_spoils_nothing(links, words, rng):
    points = np.vstack([LINE, box(rng, 22)])
    fix = solve(rng, points, np.vstack([all_pairs(range(20)), links]), 6, nodes=25)
    assert np.isnan(fix.positions[20:]).all()
    assert np.isnan(fix.covariance[20:]).all()
    assert words in fix.reasons[20]
    assert misses(fix, points)[:20].max() < 0.3


@pytest.mark.parametrize("offset", [0.1, 0.3, 0.5, 0.8])
def test_nodes_close_to_a_hinge_do_not_lock_it(offset, rng):
    hinge = [[-30, 0], [30, 0], [-10, offset], [10, offset]]
    points = np.vstack([box(rng, 20), hinge, [5, 20]])
    graph = Graph(25, *np.vstack([all_pairs(range(24)), [(20, 24), (21, 24)]]).T)
    placement = placeable(graph, points, Survey.of(25, 2, first(points, 6)), noise=0.6)
    assert np.flatnonzero(~placement.placed).tolist() == [24]


def test_a_part_hinged_on_a_line_of_nodes_is_not_guessed(rng):
    hinge = [[0, 0], [9, 0.02], [20, -0.03]]
    points = np.vstack([rng.uniform(2, 20, (8, 2)), hinge, rng.uniform(2, 20, (6, 2)) * [1, -1]])
    fix = solve(rng, points, np.vstack([all_pairs(range(11)), all_pairs(range(8, 17))]), 4)
    assert sorted(fix.reasons) == list(range(11, 17))


@pytest.mark.parametrize("anchors", [1, 2, 3])
def test_anchors_that_leave_a_mirror_image_place_nothing(anchors, rng):
    fix = solve(rng, np.vstack([LINE, box(rng, 10)]), all_pairs(range(13)), anchors)
    assert np.isnan(fix.positions[3:]).all()


def test_separate_networks_each_use_their_own_anchors(rng):
    points = box(rng, 20)
    fix = solve(rng, points, np.vstack([all_pairs(range(0, 20, 2)), all_pairs(range(1, 20, 2))]), 8)
    assert misses(fix, points).max() < 0.4


def test_without_anchors_the_largest_network_is_kept(rng):
    fix = solve(rng, box(rng, 16), np.vstack([all_pairs(range(5)), all_pairs(range(5, 16))]), 0)
    assert sorted(fix.reasons) == list(range(5))


def test_a_tag_whose_anchors_were_forgotten_places_nothing():
    fix = locate(star(4, 1), [5, 6, 7, 8])
    assert np.isnan(fix.positions).all()
    assert "no anchors" in fix.reasons[4]


def test_tags_that_hear_two_anchors_each_decide_each_other(rng):
    points = np.vstack([HALL, [[7, 4], [15, 9]]])
    fix = solve(rng, points, [(0, 4), (1, 4), (1, 5), (2, 5), (4, 5)], 4)
    assert misses(fix, points).max() < 0.4


def test_a_wheel_is_placed_though_no_node_has_three_placed_neighbours(rng):
    turns = np.array([0, 0.9, 2.1, 3.0, 4.3, 5.2])
    points = np.vstack([[1, 2], 10 * np.column_stack([np.cos(turns), np.sin(turns)])])
    pairs = np.array([(0, i) for i in range(1, 7)] + [(i, i % 6 + 1) for i in range(1, 7)])
    fix = locate(pairs, lengths(points, pairs))
    assert fix.localizable
    assert rmse(fix.positions, points) < 1e-3


def test_ranges_that_are_all_wrong_place_nothing(rng):
    sample = measure(rng, box(rng, 40), outliers=1)
    fix = locate(sample.pairs, sample.ranges)
    assert np.isnan(fix.positions).all()
    assert "fit no layout" in fix.reasons[0]


def test_a_node_whose_ranges_are_all_wrong_gets_no_position(rng):
    sample = measure(rng, box(rng, 40))
    broken = (sample.pairs == 39).any(axis=1)
    sample.ranges[broken] = rng.uniform(0, 100, broken.sum())
    assert list(locate(sample.pairs, sample.ranges).reasons) == [39]


@pytest.mark.parametrize("cooperative", [False, True])
@pytest.mark.parametrize("error", [(1.5, 0), (-6, 5), (200, 0)])
def test_a_wrong_anchor_is_named_and_corrected(error, cooperative, rng):
    points = np.vstack([HALL, rng.uniform(1, 14, (25, 2))])
    sample = measure(rng, points, pairs=None if cooperative else star(4, 25), noise=0.05)
    fix = locate(sample.pairs, sample.ranges, anchors=first(points, 4) | {2: points[2] + error})
    assert list(fix.suspect_anchors) == [2]
    assert misses(fix, points).max() < 0.3


def test_one_of_three_anchors_slightly_wrong_still_settles_the_mirror(rng):
    points = np.vstack([HALL[:3], rng.uniform(1, 14, (15, 2))])
    sample = measure(rng, points, noise=0.05)
    fix = locate(sample.pairs, sample.ranges, anchors=first(points, 3) | {2: points[2] + 1})
    assert list(fix.suspect_anchors) == [2]
    assert misses(fix, points).max() < 0.3


class TestAnchorsOnTheCeiling:
    @pytest.fixture
    def points(self, rng):
        return np.vstack([np.column_stack([HALL, [4] * 4]), rng.uniform(0, [20, 15, 1], (10, 3))])

    @pytest.fixture(params=["tags", "cooperative"])
    def pairs(self, request):
        return star(4, 10) if request.param == "tags" else all_pairs(range(14))

    def test_only_the_height_is_left_open(self, rng, points, pairs):
        fix = solve(rng, points, pairs, 4)
        assert misses(fix, points).max() < 0.25
        assert np.isnan(fix.positions[4:, 2]).all()
        np.testing.assert_allclose(np.abs(fix.heights - 4), 4 - points[:, 2], atol=0.6)
        assert all("height" in fix.reasons[tag] for tag in range(4, 14))

    def test_a_side_settles_it(self, rng, points, pairs):
        fix = solve(rng, points, pairs, 4, side="below")
        np.testing.assert_allclose(fix.positions, points, atol=0.6)

    def test_known_heights_settle_it(self, rng, points, pairs):
        fix = solve(rng, points, pairs, 4, heights={tag: points[tag, 2] for tag in range(4, 14)})
        np.testing.assert_allclose(fix.positions, points, atol=0.25)
        assert (fix.positions[:, 2] == points[:, 2]).all()

    def test_one_known_height_settles_a_network(self, rng, points):
        fix = solve(rng, points, all_pairs(range(14)), 4, heights={9: points[9, 2]})
        np.testing.assert_allclose(fix.positions, points, atol=0.6)


def test_a_flat_network_in_3d_keeps_its_horizontal_accuracy(rng):
    points = rng.uniform(0, [60, 60, 0.4], (40, 3))
    points[:4, :2] = 3 * HALL
    sample = measure(rng, points, radio_range=30, noise=0.1)
    fix = locate(
        sample.pairs, sample.ranges + 2 * (rng.random(len(sample.bad)) < 0.08), 3, first(points, 4)
    )
    assert misses(fix, points).max() < 0.5
    assert np.isnan(fix.positions[4:, 2]).all()


def test_depths_without_anchors_give_an_upright_frame(rng):
    points = rng.uniform(0, [60, 60, 15], (15, 3))
    fix = solve(rng, points, all_pairs(range(15)), 0, heights=dict(enumerate(points[:, 2])))
    assert (fix.positions[:, 2] == points[:, 2]).all()
    assert rmse(fix.positions[:, :2], points[:, :2]) < 0.1


@pytest.mark.parametrize("method", ["auto", "er-godec"])
@pytest.mark.parametrize("seed", range(8))
def test_a_barely_connected_network_is_never_confidently_wrong(seed, method):
    rng = np.random.default_rng(seed)
    sample = measure(rng, box(rng, 30, 45), radio_range=15, noise=0.1)
    fix = locate(
        sample.pairs, sample.ranges, anchors=first(sample.points, 5), method=method, nodes=30
    )
    assert squared_errors(fix, sample.points).max(initial=0) < 50
    assert set(fix.reasons) == set(np.flatnonzero(np.isnan(fix.positions[:, 0])))


@pytest.mark.parametrize(("seed", "width", "anchors"), [(1, 6, 7), (30, 9, 0), (62, 9, 0)])
def test_no_stretch_of_a_corridor_is_mirrored(seed, width, anchors):
    rng = np.random.default_rng(seed)
    points = corridor(rng, 60, 150, width)
    points = points[points[:, 0].argsort()]
    sample = measure(rng, points, radio_range=22, outliers=0.1, noise=0.1)
    known = {node: points[node] for node in [0, 1, 2, 30, 57, 58, 59][:anchors]}
    fix = locate(sample.pairs, sample.ranges, anchors=known)
    errors = np.linalg.norm(aligned(fix.positions, points) - points, axis=1)
    assert np.isfinite(errors).sum() > 35
    assert np.nanmax(errors) < 2


@pytest.mark.parametrize(
    ("seed", "layout", "conditions", "anchors"),
    [
        (5, lambda rng: corridor(rng, 60, 150, 6), {"radio_range": 20, "noise": 0.15}, 6),
        (2, lambda rng: tunnel(rng, 45, [80, 5, 4]), {"radio_range": 20, "noise": 0.1}, 6),
        (20, lambda rng: junction(rng, 150, 300, 15), {"radio_range": 35}, 0),
        (36, lambda rng: rooms(rng, 115, 65, 10), {"radio_range": 35}, 0),
        (14, lambda rng: streets(rng, 250, 73, 29), {"radio_range": 30}, 0),
        (25, lambda rng: streets(rng, 250, 73, 29), {"radio_range": 30}, 0),
    ],
)
def test_nothing_beyond_a_narrow_place_is_out_of_place(seed, layout, conditions, anchors):
    rng = np.random.default_rng(seed)
    sample = measure(rng, layout(rng), outliers=0.1, **conditions)
    points = sample.points
    fix = locate(sample.pairs, sample.ranges, points.shape[1], first(points, anchors))
    wrong = misplaced(fix, points, anchors)
    assert len(wrong) > 0.75 * len(points)
    assert not wrong.any()


def test_ellipses_allow_for_blocked_paths_that_pass_as_good(rng):
    distances = []
    for _ in range(10):
        points = np.vstack([HALL, [[10, 0], [10, 15]], rng.uniform(0, [20, 15], (60, 2))])
        sample = measure(rng, points, pairs=star(6, 60), noise=0.1)
        excess = rng.exponential(1, len(sample.ranges)) * (rng.random(len(sample.ranges)) < 0.3)
        fix = locate(sample.pairs, sample.ranges + excess, anchors=first(points, 6))
        distances.extend(squared_errors(fix, points))
    assert np.mean(np.array(distances) < 5.99) > 0.89


def test_peers_do_not_make_a_mirrored_height_look_sure():
    for rng in map(np.random.default_rng, range(20)):
        points = rng.random((20, 3)) * [30, 20, 4]
        points[:4] = [[0, 0, 4], [30, 0, 4], [0, 20, 4], [30, 20, 4]]
        sample = measure(rng, points, noise=0.1)
        fix = locate(sample.pairs, sample.ranges, 3, first(points, 4))
        assert misses(fix, points).max() < 0.5
        errors = np.abs(fix.positions - points)[:, 2]
        assert not (errors > 4 * np.sqrt(fix.covariance[:, 2, 2])).any()


def test_the_largest_of_many_detached_parts_is_placed(rng):
    points = box(rng, 212)
    parts = [range(low, low + 5) for low in range(0, 200, 5)] + [range(200, 212)]
    fix = solve(rng, points, np.vstack([all_pairs(part) for part in parts]), 0)
    assert sorted(fix.reasons) == list(range(200))
    assert rmse(fix.positions[200:], points[200:]) < 0.1


@pytest.mark.parametrize(
    ("pairs", "anchors", "unit"),
    [(all_pairs(range(30)), count, unit) for count in (3, 5) for unit in (3.28, 0.305)]
    + [(star(4, 26), 4, unit) for unit in (100, 0.305)],
)
def test_ranges_in_another_unit_than_the_anchors_place_nothing(pairs, anchors, unit, rng):
    points = np.vstack([HALL, rng.uniform(0, [20, 15], (26, 2))])
    sample = measure(rng, points, pairs=pairs, noise=0.1)
    fix = locate(sample.pairs, unit * sample.ranges, anchors=first(points, anchors))
    assert np.isnan(fix.positions[anchors:]).all()
    assert "check their unit" in fix.reasons[29]


def test_a_wide_gap_between_two_groups_is_one_hinge(rng):
    points = np.vstack([box(rng, 30, 2), box(rng, 8, 2) + np.array([500, 0])])
    sample = measure(rng, points, noise=0.02)
    graph = Graph(len(points), *sample.pairs.T)
    network = Network(graph, sample.ranges, Survey.of(len(points), 2))
    assert len(list(_hinges(network, points))) < len(points)
