import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.networks import NOISE, box, measure
from fieldfix.solvers.localization import locate, locate_rssi
from tests.localization.cases import first

SEEDS = st.integers(0, 2**32 - 1)


def network(seed):
    rng = np.random.default_rng(seed)
    sample = measure(rng, box(rng, 20), missing=0.2, outliers=0.1)
    return rng, sample, first(sample.points, rng.choice([0, 4]))


@given(SEEDS, st.floats(-3, 3))
def test_units_do_not_matter(seed, power):
    _, sample, anchors = network(seed)
    unit = 10**power
    fix = locate(sample.pairs, sample.ranges, anchors=anchors)
    other = locate(
        sample.pairs, unit * sample.ranges, anchors={i: unit * it for i, it in anchors.items()}
    )
    np.testing.assert_allclose(other.positions / unit, fix.positions, atol=NOISE / 10)
    assert (other.outliers == fix.outliers).all()


@given(SEEDS)
def test_the_order_of_nodes_and_readings_does_not_matter(seed):
    rng, sample, anchors = network(seed)
    name, order = rng.permutation(20), rng.permutation(len(sample.pairs))
    pairs = rng.permuted(name[sample.pairs[order]], axis=1)
    fix = locate(sample.pairs, sample.ranges, anchors=anchors)
    other = locate(pairs, sample.ranges[order], anchors={name[i]: it for i, it in anchors.items()})
    np.testing.assert_allclose(other.positions[name], fix.positions, atol=NOISE / 10)
    assert (other.outliers == fix.outliers[order]).all()


def test_a_distant_origin_does_not_matter():
    _, sample, _ = network(1)
    fixes = [
        locate(sample.pairs, sample.ranges, anchors=first(sample.points + at, 4)) for at in (0, 5e6)
    ]
    np.testing.assert_allclose(fixes[1].positions - 5e6, fixes[0].positions, atol=1e-3)


def test_impossible_readings_are_flagged_and_change_nothing():
    _, sample, _ = network(1)
    pairs = np.vstack([sample.pairs, [(0, 1), (0, 2), (0, 3), (0, 4), (5, 5)]])
    fix = locate(pairs, np.append(sample.ranges, [np.nan, np.inf, -3, 1e300, 0]))
    assert fix.outliers[-5:].all()
    np.testing.assert_allclose(fix.positions, locate(sample.pairs, sample.ranges).positions)


@pytest.mark.parametrize("solver", [locate, locate_rssi])
def test_no_readings(solver):
    fix = solver([], [], anchors={0: (1, 2)}, nodes=2)
    np.testing.assert_array_equal(fix.positions, [[1, 2], [np.nan, np.nan]])
    assert fix.reasons == {1: "no usable ranges"}


@pytest.mark.filterwarnings("error")
@given(
    readings=st.lists(
        st.tuples(
            st.integers(0, 7),
            st.integers(0, 7),
            st.sampled_from([0, 1e-300, 1, 1, 2, 5, 40, np.nan]),
        ),
        max_size=30,
    ),
    dim=st.sampled_from([2, 3]),
    anchors=st.integers(0, 5),
    method=st.sampled_from(["auto", "er-godec", "rssi"]),
)
def test_nonsense_gives_a_consistent_answer(readings, dim, anchors, method):
    pairs, values = [it[:2] for it in readings], np.array([it[2] for it in readings])
    known = first(
        np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 1, 0], [1, 1, 1]])[:, :dim], anchors
    )
    if method == "rssi":
        fix = locate_rssi(pairs, -values, dim, known, nodes=8)
    else:
        fix = locate(pairs, values, dim, known, method, nodes=8)
    assert set(fix.reasons) == set(np.flatnonzero(np.isnan(fix.positions).any(axis=1)))
    assert np.isfinite(fix.covariance[np.isfinite(fix.positions[:, 0])]).all()
    assert fix.outliers.shape == fix.residuals.shape == values.shape
    assert fix.localizable in (True, False, None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pairs": [0, 1]}, "shape"),
        ({"pairs": [(0, -1)]}, "whole numbers"),
        ({"pairs": [(0, 1.5)]}, "whole numbers"),
        ({"pairs": [("A", "B")]}, "whole numbers"),
        ({"pairs": [(0, 10**9)]}, "at most"),
        ({"ranges": [1, 2]}, "as many"),
        ({"dim": 4}, "dim"),
        ({"method": "magic"}, "method"),
        ({"nodes": 1}, "node 1 is named"),
        ({"anchors": {0: (0, 0, 0)}}, "2 finite coordinates"),
        ({"anchors": {0: (0, np.nan)}}, "2 finite coordinates"),
        ({"anchors": {"A": (0, 0)}}, "not a node index"),
        ({"anchors": {0: (1, 1), 1: (1, 1)}}, "same position"),
        ({"anchor_std": {0: 1}}, "not an anchor"),
        ({"anchors": {0: (1, 1)}, "anchor_std": {0: -1}}, "0 or more"),
        ({"heights": {0: 1}}, "dim=3"),
        ({"dim": 3, "side": "left"}, "above"),
        ({"start": [[0, 0]]}, "start"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(change, words):
    with pytest.raises(ValueError, match=words):
        locate(**{"pairs": [(0, 1)], "ranges": [1.0]} | change)
