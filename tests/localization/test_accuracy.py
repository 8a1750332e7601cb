import subprocess
import sys

import numpy as np
import pytest

from benchmarks.networks import (
    NOISE,
    box,
    c_shape,
    clusters,
    corridor,
    informed_fit,
    lengths,
    measure,
    rmse,
)
from fieldfix.solvers.localization import locate
from tests.localization.cases import HALL, all_pairs, first, misses, squared_errors, star

RADIO = {"radio_range": 35, "outliers": 0.1}
NETWORKS = {
    "paper": (box, {"missing": 0.5, "outliers": 0.2}),
    "sparse": (box, {"missing": 0.8, "outliers": 0.3}),
    "half outliers": (box, {"missing": 0.6, "outliers": 0.5}),
    "3D": (lambda rng: box(rng, dim=3), {"missing": 0.5, "outliers": 0.2}),
    "multi-hop": (box, RADIO),
    "C-shaped": (lambda rng: c_shape(rng, 200, 150), RADIO),
    "corridor": (lambda rng: corridor(rng, 120, 300, 30), RADIO),
    "clustered": (lambda rng: clusters(rng, 120, 4, 40), RADIO),
    "1,500 nodes": (lambda rng: box(rng, 1500, 390), RADIO),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_error_is_near_the_statistical_limit(name, rng):
    layout, conditions = NETWORKS[name]
    ratios = []
    for _ in range(3):
        sample = measure(rng, layout(rng), **conditions)
        fix = locate(sample.pairs, sample.ranges, sample.points.shape[1])
        ratios.append(
            rmse(fix.positions, sample.points) / rmse(informed_fit(sample), sample.points)
        )
    assert np.median(ratios) < 1.25
    assert max(ratios) < 3


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("nodes", [5, 12, 60])
def test_exact_ranges_give_exact_positions(nodes, dim, rng):
    sample = measure(rng, box(rng, nodes, dim=dim), noise=0)
    fix = locate(sample.pairs, sample.ranges, dim, first(sample.points, 4))
    np.testing.assert_allclose(fix.positions, sample.points, atol=1e-5)
    assert not fix.outliers.any()
    assert not fix.suspect_anchors


def test_flags_noise_and_ellipses_match_the_truth(rng):
    sample = measure(rng, box(rng, 200), missing=0.7, outliers=0.2)
    fix = locate(sample.pairs, sample.ranges, anchors=first(sample.points, 10))
    gross = np.abs(sample.ranges - lengths(sample.points, sample.pairs)) > 6 * NOISE
    assert fix.outliers[gross].all()
    assert fix.outliers[~sample.bad].mean() < 0.01
    assert fix.noise == pytest.approx(NOISE, rel=0.05)
    assert 0.9 < np.mean(squared_errors(fix, sample.points) < 5.99) < 0.99
    np.testing.assert_allclose(fix.residuals, sample.ranges - lengths(fix.positions, sample.pairs))
    assert (fix.scale, fix.offset, fix.suspect_anchors) == (1, 0, {})


def test_sampled_covariance_of_a_large_network_is_calibrated(rng):
    sample = measure(rng, box(rng, 1300, 360), radio_range=35)
    fix = locate(sample.pairs, sample.ranges, anchors=first(sample.points, 30))
    assert 0.9 < np.mean(squared_errors(fix, sample.points) < 5.99) < 0.99


def test_anchor_free_ellipses_leave_out_the_frame(rng):
    sample = measure(rng, box(rng, 60))
    fix = locate(sample.pairs, sample.ranges)
    spread = np.sqrt(np.einsum("nii", fix.covariance).mean())
    assert spread == pytest.approx(rmse(fix.positions, sample.points), rel=0.25)


def test_one_tag_among_three_anchors():
    points = np.vstack([HALL[:3], [6, 5]])
    fix = locate(
        star(3, 1),
        lengths(points, star(3, 1)) + np.array([0.05, -0.08, 0.02]),
        anchors=first(points, 3),
    )
    assert misses(fix, points)[3] < 0.15


@pytest.mark.parametrize("method", ["auto", "er-godec"])
@pytest.mark.parametrize("wrong", range(5))
def test_one_tag_shrugs_off_a_bad_range(wrong, method, rng):
    points = np.vstack([HALL, [10, -4], [6, 5]])
    sample = measure(rng, points, pairs=star(5, 1), noise=0.05)
    sample.ranges[wrong] += 4
    fix = locate(sample.pairs, sample.ranges, anchors=first(points, 5), method=method)
    assert misses(fix, points)[5] < 0.2
    assert np.flatnonzero(fix.outliers).tolist() == [wrong]


def test_many_tags(rng):
    points = np.vstack([HALL, rng.uniform(1, 14, (3000, 2))])
    sample = measure(rng, points, pairs=star(4, 3000), noise=0.1)
    fix = locate(sample.pairs, sample.ranges, anchors=first(points, 4))
    assert np.nanmax(misses(fix, points)) < 0.6
    assert len(fix.reasons) < 10


@pytest.mark.parametrize("repeats", [2, 25])
def test_repeated_readings_are_averaged_without_bias(repeats, rng):
    pairs = np.tile(all_pairs(range(20)), (repeats, 1))
    pairs[::2] = pairs[::2, ::-1]
    sample = measure(rng, box(rng, 20), pairs=pairs, outliers=0.03)
    fix = locate(sample.pairs, sample.ranges)
    assert rmse(fix.positions, sample.points) < 1.3 * rmse(informed_fit(sample), sample.points)
    assert fix.noise == pytest.approx(NOISE, rel=0.25)
    assert fix.outliers[~sample.bad].mean() < 0.02
    assert fix.outliers[sample.bad].mean() > 0.8
    assert fix.offset == 0


@pytest.mark.parametrize("cooperative", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1.07, 0), (1, 0.6), (0.96, 0.8)])
def test_a_common_scale_and_offset_are_learned(scale, offset, cooperative, rng):
    points = np.vstack([HALL, rng.uniform(-5, 20, (40, 2))])
    sample = measure(rng, points, pairs=None if cooperative else star(4, 40), noise=0.05)
    fix = locate(sample.pairs, scale * sample.ranges + offset, anchors=first(points, 4))
    assert fix.scale == pytest.approx(scale, abs=0.005)
    assert fix.offset == pytest.approx(offset, abs=0.08)
    assert np.nanmax(misses(fix, points)) < 0.25
    assert not fix.suspect_anchors


def test_gps_anchors_are_corrected_by_the_ranges(rng):
    sample = measure(rng, box(rng, 30), noise=0.1)
    reported = rng.normal(sample.points[:12], 2)
    fix = locate(
        sample.pairs,
        sample.ranges,
        anchors=first(reported, 12),
        anchor_std=dict.fromkeys(range(12), 2),
    )
    assert rmse(fix.positions, sample.points) < 0.1
    assert squared_errors(fix, sample.points).max() < 15
    assert np.einsum("nii->n", fix.covariance).min() > 0.5
    assert not fix.suspect_anchors


def test_a_warm_start_keeps_the_frame_and_takes_in_new_nodes(rng):
    sample = measure(rng, box(rng, 40), missing=0.3, outliers=0.1)
    start = sample.points + rng.normal(0, 1, (40, 2))
    start[-3:] = np.nan
    fix = locate(sample.pairs, sample.ranges, start=start, noise=NOISE)
    assert misses(fix, sample.points).max() < 1.5


def test_a_useless_warm_start_is_dropped(rng):
    sample = measure(rng, box(rng), radio_range=35)
    fix = locate(sample.pairs, sample.ranges, start=box(rng), noise=NOISE)
    assert rmse(fix.positions, sample.points) < 0.4


def test_tags_are_placed_without_loading_scipy():
    code = (
        "import sys; from fieldfix.solvers.localization import locate;"
        "locate([(0, 3), (1, 3), (2, 3)], [5, 5, 5], anchors={0: (0, 0), 1: (6, 0), 2: (0, 8)});"
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
